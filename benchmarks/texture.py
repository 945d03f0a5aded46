"""NeuralTexture on the material Bricks102. See docs/benchmarks.md."""

import numpy as np
from report import data_file, main, peak_megabytes, seconds
from timestamps import cuda_memory

import tsnn_lab as tl
from tsnn_lab.data._codecs import rates_and_errors
from tsnn_lab.data._material import read_material


def quality(options):
    """Each material in the folder, with default settings. The time includes reading the files."""
    folder = data_file(options, "materials")
    for path in sorted(folder.iterdir()) if folder else ():
        maps = read_material(path)
        for rate in (4.5, 8) if path.name == "Bricks102" else (4.5,):
            texture = tl.NeuralTexture(bits_per_texel=rate, device=options.device)
            took = seconds(texture.fit, path, progress=False)
            report = texture.evaluate()
            yield {
                "material": path.name,
                "channels": sum(texture.maps.values()),
                "bits a texel": report["all"]["bits a texel"],
                "PSNR, dB": tl.metrics.psnr(texture.decode(), np.dstack(list(maps.values()))),
                "normals, degrees": report["NormalGL"]["angle, degrees"],
                "training, s": texture.history.seconds,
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
    """Bricks102, tiled to 4096x4096: the whole fit, and decoding into a device array. Only a GPU
    runs the default schedule. The host's memory includes the maps."""
    if not (path := data_file(options, "materials/Bricks102")):
        return
    maps = {name: np.tile(pixels, (8, 4, 1)) for name, pixels in read_material(path).items()}
    texture = tl.NeuralTexture(
        steps=300 if options.device == "cpu" else None, device=options.device
    )
    with cuda_memory(options.device) as used:
        took = seconds(texture.fit, maps, progress=False)
    row = {"fit, s": took, "PSNR, dB": texture.psnr(), "bytes": texture.nbytes}
    row |= {"host memory, MB": peak_megabytes(), "device memory, MB": used.megabytes}
    out = tl.to_device(np.zeros((4096, 4096, 9), np.float32), options.device)
    took = np.median([seconds(lambda: texture.decode(out=out).wait()) for _ in range(3)])
    yield {**row, "million texels a second": 4096**2 / took / 1e6}


if __name__ == "__main__":
    main(__doc__, [large, quality, mips, rates, codecs])
