"""Round trips through other image codecs, for comparison. All but JPEG's encoder are optional."""

import importlib
import importlib.util
import io
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image, features

from tsnn_lab.base import Floats
from tsnn_lab.data._image import Pixels

Bytes = NDArray[np.uint8]
Codec = Callable[[Bytes, int], tuple[int, Bytes]]
"""From an image of 1 or 3 channels and a setting, to the encoded size and the decoded image."""


def _through_pillow(pixels: Bytes, kind: str, **options: object) -> tuple[int, Bytes]:
    image, file = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]), io.BytesIO()
    image.save(file, kind, **options)
    return file.getbuffer().nbytes, np.atleast_3d(np.asarray(Image.open(file).convert(image.mode)))


def _jpeg(pixels: Bytes, quality: int) -> tuple[int, Bytes]:
    return _through_pillow(pixels, "JPEG", quality=quality, subsampling=0, optimize=True)


def _avif(pixels: Bytes, quality: int) -> tuple[int, Bytes]:
    subsampling = "4:4:4" if pixels.shape[2] == 3 else "4:0:0"
    return _through_pillow(pixels, "AVIF", quality=quality, subsampling=subsampling)


def _astc(pixels: Bytes, side: int) -> tuple[int, Bytes]:
    importlib.import_module("astc_encoder.pil_codec")
    height, width, channels = pixels.shape
    padded = np.pad(pixels, [(0, -height % side), (0, -width % side), (0, 3 - channels)], "edge")
    image = Image.fromarray(padded).convert("RGBA")
    data = image.tobytes("astc", (1, 60, side, side))  # linear LDR, at medium effort
    decoded = Image.frombytes("RGBA", image.size, data, "astc", (1, side, side))
    return len(data), np.asarray(decoded)[:height, :width, :channels]


def _bc(pixels: Bytes, number: int) -> tuple[int, Bytes]:
    """BC1 or BC7 for colour, and BC4 for grey."""
    encoder = importlib.import_module("ispc_texcomp")
    height, width, channels = pixels.shape
    padded = np.pad(pixels, [(0, -height % 4), (0, -width % 4), (0, int(channels == 3))], "edge")
    padded[..., 3:] = 255
    size, number = padded.shape[1::-1], number if channels == 3 else 4
    raw = padded.tobytes()
    surface = encoder.RGBASurface(raw, *size, padded.strides[0])
    options = [encoder.BC7EncSettings.from_profile("basic")] if number == 7 else []
    data = getattr(encoder, f"compress_blocks_bc{number}")(surface, *options)
    data = data[: size[0] * size[1] // (1 if number == 7 else 2)]  # BC1's buffer is twice too long
    decoded = Image.frombytes("L" if number == 4 else "RGBA", size, data, "bcn", number)
    return len(data), np.atleast_3d(np.asarray(decoded))[:height, :width, :channels]


def installed() -> dict[str, tuple[Codec, tuple[int, ...], bool]]:
    """Each codec that can run, its settings, and whether grey maps should share an RGB image."""
    found: dict[str, tuple[Codec, tuple[int, ...], bool]] = {}
    if importlib.util.find_spec("ispc_texcomp"):
        found["BC1, BC7"] = _bc, (1, 7), False
    if importlib.util.find_spec("astc_encoder"):
        found["ASTC"] = _astc, (12, 10, 8, 6, 5, 4), True
    found["JPEG"] = _jpeg, (20, 50, 75, 90, 97), False
    if "avif" in features.modules and features.check("avif"):
        found["AVIF"] = _avif, (30, 50, 70, 85, 95), False
    return found


def _images(maps: Mapping[str, Pixels], pack_grey: bool) -> Iterator[Pixels]:
    greys = []
    for pixels in maps.values():
        colours = 3 * (pixels.shape[2] // 3)
        yield from (pixels[..., i : i + 3] for i in range(0, colours, 3))
        greys += [pixels[..., i : i + 1] for i in range(colours, pixels.shape[2])]
    while pack_grey and len(greys) >= 3:
        yield np.dstack([greys.pop(0) for _ in range(3)])
    yield from greys


def rates_and_errors(maps: Mapping[str, Pixels]) -> dict[str, Floats]:
    """For each codec, rows of bits a texel and the mean squared error over all channels."""
    height, width, _ = next(iter(maps.values())).shape
    values, curves = sum(pixels.size for pixels in maps.values()), {}
    for name, (codec, settings, pack_grey) in installed().items():
        totals = np.zeros((len(settings), 2))
        for pixels in _images(maps, pack_grey):
            for total, setting in zip(totals, settings, strict=True):
                size, decoded = codec(np.rint(pixels * 255).astype(np.uint8), setting)
                total += 8 * size, np.square(decoded / 255 - pixels).sum()
        curves[name] = totals / (width * height, values)
    return curves
