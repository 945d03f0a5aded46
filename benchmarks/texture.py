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


def mips(options):
    """Each map's PSNR in mip 0, and how far its other mips lie above that."""
    if path := data_file(options, "materials/Bricks102"):
        texture = tl.NeuralTexture(mips=True, device=options.device)
        took = seconds(texture.fit, path, progress=False)
        report, count = texture.evaluate(), len(texture.mip_sizes)
        for name in texture.maps:
            first = report[name]["PSNR, dB"]
            gains = [report[f"{name}, mip {mip}"]["PSNR, dB"] - first for mip in range(1, count)]
            worst = {"worse of mips 1, 2": min(gains[:2]), "worst coarser mip": min(gains[2:])}
            yield {"map": name, "mip 0, dB": first, **worst, "seconds": took}


def rates(options):
    """The colour map alone, from low rates to an exact copy."""
    if path := data_file(options, "materials/Bricks102"):
        for rate in (2, 3, 4.5, 8, 16, 24):
            texture = tl.NeuralTexture(bits_per_texel=rate, device=options.device)
            took = seconds(texture.fit, path / "Color.jpg", progress=False)
            size = 8 * texture.nbytes / np.prod(texture.mip_sizes[0])
            yield {"bits a texel": size, "PSNR, dB": texture.psnr(), "seconds": took}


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
    main(__doc__, [quality, mips, rates, codecs, large])
