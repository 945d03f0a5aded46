"""Images from files, Pillow and arrays, all as (height, width, channels) float32; and to files."""

import io
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tsnn_lab.base import (
    IMAGE,
    AnyArray,
    Data,
    Floats,
    InputError,
    PathLike,
    as_path,
    check_float,
    keep_source,
    save_file,
)
from tsnn_lab.data._image_formats import DECODING_ERRORS, decode, from_pillow
from tsnn_lab.data._table import real_array
from tsnn_lab.runtime import encode_bitmap

Pixels = NDArray[np.float32]

WRITTEN = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".ppm": "PPM",
    ".pgm": "PPM",
    ".exr": "EXR",
}
_HEADER_BYTES = 1 << 16


def read_image(path: PathLike) -> Pixels:
    """An image file as (height, width, channels) float32, the way up that a viewer shows it.

    The channels are grey, grey and alpha, RGB or RGBA, or a TIFF's bands and pages. Integers are
    scaled to 0-1 at their full depth, with no change of gamma. Floats keep their values.

    >>> import tsnn_lab as tl
    >>> tl.write_image("grey.png", [[0.0, 1.0]])
    >>> tl.read_image("grey.png").shape
    (1, 2, 1)
    """
    file = as_path(path)
    if file.is_fifo():
        raise InputError(f"{file} is a pipe. Save the image to a file, and give its path.")
    try:
        with file.open("rb") as stream:
            header = stream.read(_HEADER_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    return _as_pixels(decode(file, header), str(file))


def as_image(x: Data, name: str) -> Pixels:
    """A path, a PIL image or an array (h, w) or (h, w, channels), as a new float32 array."""
    if isinstance(x, str | os.PathLike):
        keep_source(x)
        return read_image(x)
    if isinstance(x, Image.Image):
        try:
            x = from_pillow(x)
        except DECODING_ERRORS as error:
            raise InputError(f"{name} cannot be decoded: {error}") from error
    return _as_pixels(real_array(x, name), name)


def luminance(pixels: AnyArray) -> Floats:
    """The Rec. 709 sum of the stored values, or the grey, without any alpha."""
    if pixels.shape[2] > 4:
        raise InputError(
            f"image must have 1 to 4 channels (grey or RGB, alpha), got {pixels.shape[2]}."
        )
    weights = [0.2126, 0.7152, 0.0722] if pixels.shape[2] > 2 else [1.0]
    return np.asarray(pixels[..., : len(weights)] @ np.array(weights))


def srgb_to_linear(values: Pixels) -> Pixels:
    curved = ((np.maximum(values, 0.04045) + 0.055) / 1.055) ** 2.4
    return np.where(values <= 0.04045, values / 12.92, curved)


def linear_to_srgb(values: Pixels) -> Pixels:
    curved = 1.055 * np.maximum(values, 0.0031308) ** (1 / 2.4) - 0.055
    return np.where(values <= 0.0031308, 12.92 * values, curved)


def tone_map(image: Data, exposure: float = 1.0) -> Pixels:
    """Linear radiance as sRGB in 0-1, for a screen or a PNG: x / (1 + x), after `exposure`."""
    scaled = np.maximum(as_image(image, "image"), 0) * check_float("exposure", exposure)
    return linear_to_srgb(np.asarray(scaled / (1 + scaled), np.float32))


def write_image(path: PathLike, image: Data, *, bits: int = 8, overwrite: bool = False) -> None:
    """Write a PNG, JPEG, PPM or PGM, clipped to 0-1, or a float32 EXR, by the extension.

    `bits` may be 16 for a PNG. An image that this function wrote is replaced, unless it has since
    been edited or fitted. Any other file is replaced only with `overwrite=True`.
    """
    save_file(path, [encode_image(as_path(path), image, bits)], IMAGE, overwrite)


def encode_image(file: Path, image: Data, bits: int = 8) -> bytes:
    """The content that `write_image` gives `file`."""
    suffix = file.suffix.lower()
    if suffix not in WRITTEN:
        raise InputError(f"Cannot write {file}: its name must end in one of {', '.join(WRITTEN)}.")
    pixels = as_image(image, "image")
    channels = pixels.shape[2]
    allowed = {".png": (1, 2, 3, 4), ".exr": (1, 2, 3, 4), ".pgm": (1,)}.get(suffix, (1, 3))
    if channels not in allowed:
        raise InputError(
            f"Cannot write {file}: image has {channels} channels, and a {suffix} file holds "
            f"{' or '.join(map(str, allowed))}. Select channels, or use .png for up to 4."
        )
    if bits not in ((8, 16) if suffix in (".png", ".exr") else (8,)):
        raise InputError(f"bits must be 8, or 16 for a PNG; got {bits!r}.")
    if suffix == ".exr" or bits == 16:
        deep = pixels if suffix == ".exr" else np.rint(np.clip(pixels, 0, 1) * 65535).astype("u2")
        return encode_bitmap(deep, suffix)
    levels = np.rint(np.clip(pixels, 0, 1) * 255).astype(np.uint8)
    picture = Image.fromarray(levels[..., 0] if channels == 1 else levels)
    if suffix == ".ppm":
        picture = picture.convert("RGB")
    encoded = io.BytesIO()
    options = {"quality": 95, "subsampling": 0} if WRITTEN[suffix] == "JPEG" else {}
    try:
        picture.save(encoded, WRITTEN[suffix], **options)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {file}: {error}") from error
    return encoded.getvalue()


def _as_pixels(array: AnyArray, name: str) -> Pixels:
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(
            f"{name} must have the shape (height, width) or (height, width, channels) and at "
            f"least one pixel, got {array.shape}."
        )
    with np.errstate(over="ignore"):
        pixels = np.array(np.atleast_3d(array), np.float32, order="C")
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        pixels /= np.iinfo(array.dtype).max
    elif not (finite := np.isfinite(pixels)).all():
        row, column, _ = np.unravel_index(finite.argmin(), finite.shape)
        raise InputError(
            f"{name} has NaN or infinite values ({finite.size - finite.sum():,} in all); the first "
            f"is in row {row}, column {column}. Replace them, for example with np.nan_to_num."
        )
    return pixels
