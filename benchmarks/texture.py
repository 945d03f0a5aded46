"""NeuralTexture on the material Bricks102. See docs/benchmarks.md."""

import numpy as np
from report import data_file, main, seconds
from timestamps import cuda_memory

import tsnn_lab as tl
from tsnn_lab.data._codecs import rates_and_errors
from tsnn_lab.data._material import read_material


def quality(options):
    """With default settings. The time includes reading the files, and any compiling."""
    if path := data_file(options, "materials/Bricks102"):
        original = np.dstack(list(read_material(path).values()))
        for rate in (4.5, 8):
            texture = tl.NeuralTexture(bits_per_texel=rate, device=options.device)
            took = seconds(texture.fit, path, progress=False)
            yield {
                "bits a texel": 8 * texture.nbytes / original[..., 0].size,
                "PSNR, dB": tl.metrics.psnr(texture.decode(), original),
                "seconds": took,
            }


def codecs(options):
    if not options.no_peers and (path := data_file(options, "materials/Bricks102")):
        for name, rows in rates_and_errors(read_material(path)).items():
            for rate, error in rows:
                yield {"codec": name, "bits a texel": rate, "PSNR, dB": -10 * np.log10(error)}


def large(options):
    """A 4096x4096 set of 9 channels: memory in training, and decoding into a device array."""
    tile = np.random.default_rng(0).integers(256, size=(512, 512, 9), dtype=np.uint8)
    texture = tl.NeuralTexture(steps=20, device=options.device)
    with cuda_memory(options.device) as used:
        texture.fit(np.tile(tile, (8, 8, 1)), progress=False)
    out = tl.to_device(np.zeros((4096, 4096, 9), np.float32), options.device)
    took = np.median([seconds(lambda: texture.decode(out=out).wait()) for _ in range(5)])
    yield {"million texels a second": 4096**2 / took / 1e6, "device memory, MB": used.megabytes}


if __name__ == "__main__":
    main(__doc__, [quality, codecs, large])
