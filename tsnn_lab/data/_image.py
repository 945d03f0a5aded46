"""Images from files, Pillow and arrays, all as (height, width, channels) float32; and to files."""

import io
import os
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from tsnn_lab.base._checks import check_float
from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.base._files import IMAGE, PathLike, as_path, keep_source, save_file
from tsnn_lab.data._table import real_array
from tsnn_lab.runtime._bitmap import encode_bitmap, read_bitmap

Pixels = NDArray[np.float32]

MAX_SIDE = 8192
"""A file may hold as many pixels as a square of this side."""

_PILLOW_FORMATS = ("PNG", "JPEG", "PPM", "TIFF", "BMP", "GIF", "WEBP", "TGA")
WRITTEN = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".ppm": "PPM",
    ".pgm": "PPM",
    ".exr": "EXR",
}
_HEADER_BYTES = 1 << 16
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)


def read_image(path: PathLike) -> Pixels:
    """An image file as (height, width, channels) float32, the way up that a viewer shows it.

    The channels are grey, grey and alpha, RGB or RGBA. Integers are scaled to 0-1 at their full
    depth, with no change of gamma; HDR and EXR files keep their values.
    """
    file = as_path(path)
    if file.is_fifo():
        raise InputError(f"{file} is a pipe. Save the image to a file, and give its path.")
    try:
        with file.open("rb") as stream:
            header = stream.read(_HEADER_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    try:
        pixels = _decode(file, header)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(file, "too many") from error
    except UnidentifiedImageError as error:
        known = ", ".join([*_PILLOW_FORMATS, "HDR", "EXR"])
        raise InputError(f"{file} is not an image in one of the formats {known}.") from error
    except _DECODING_ERRORS as error:
        raise InputError(f"{file} is cut short or damaged: {error}") from error
    return _as_pixels(pixels, str(file))


def as_image(x: Any, name: str) -> Pixels:
    """A path, a PIL image or an array (h, w) or (h, w, channels), as a new float32 array."""
    if isinstance(x, str | os.PathLike):
        keep_source(x)
        return read_image(x)
    if isinstance(x, Image.Image):
        try:
            x = _upright(_pillow_pixels(x), x)
        except _DECODING_ERRORS as error:
            raise InputError(f"{name} cannot be decoded: {error}") from error
    return _as_pixels(real_array(x, name), name)


def luminance(pixels: NDArray[Any]) -> NDArray[np.float64]:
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


def tone_map(image: Any, exposure: float = 1.0) -> Pixels:
    """Linear radiance as sRGB in 0-1, for a screen or a PNG: x / (1 + x), after `exposure`."""
    scaled = np.maximum(as_image(image, "image"), 0) * check_float("exposure", exposure)
    return linear_to_srgb(np.asarray(scaled / (1 + scaled), np.float32))


def write_image(path: PathLike, image: Any, *, bits: int = 8, overwrite: bool = False) -> None:
    """Write a PNG, JPEG, PPM or PGM, clipped to 0-1, or a float32 EXR, by the extension.

    `bits` may be 16 for a PNG. An image that this function wrote is replaced, unless it has since
    been edited or fitted. Any other file is replaced only with `overwrite=True`.
    """
    save_file(path, [encode_image(as_path(path), image, bits)], IMAGE, overwrite)


def encode_image(file: Path, image: Any, bits: int = 8) -> bytes:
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


def _as_pixels(array: NDArray[Any], name: str) -> Pixels:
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


def _decode(file: Path, header: bytes) -> NDArray[Any]:
    if size := _high_range_size(header):
        _check_size(file, *size)
        if header.startswith(b"#?") and not _hdr_is_whole(file.read_bytes(), *size):
            raise EOFError("its last rows are missing")
        return read_bitmap(file)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        image = Image.open(file, formats=_PILLOW_FORMATS)
    with image:
        _check_size(file, *image.size)
        # Pillow holds colour in 8 bits, whatever the file has.
        if image.format == "PNG" and header[24] == 16 and image.mode in ("RGB", "RGBA", "LA"):
            image.load()  # finds damage, and EXIF data that follow the pixels
            return _upright(read_bitmap(file), image)
        if image.format == "PPM" and (deep := _deep_ppm(file, header, image.size)) is not None:
            return deep
        if image.format == "TIFF" and image.mode in ("RGB", "RGBA", "CMYK"):
            bits = np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8))
            if bits > 8:
                message = f"{file} has {bits}-bit colour, of which 8 bits were read. Use a PNG."
                warn(message, DataWarning)
        return _upright(_pillow_pixels(image), image)


def _high_range_size(header: bytes) -> tuple[int, int] | None:
    """The width and height of a Radiance HDR or OpenEXR file; None for any other format."""
    if header.startswith((b"#?RADIANCE", b"#?RGBE")):
        if found := re.search(rb"\n[-+]Y +(\d+) +[-+]X +(\d+)", header):
            return int(found[2]), int(found[1])
    elif header.startswith(b"\x76\x2f\x31\x01"):
        if found := re.search(rb"dataWindow\0box2i\0\x10\0\0\0(.{16})", header, re.DOTALL):
            left, top, right, bottom = struct.unpack("<4i", found[1])
            return right - left + 1, bottom - top + 1
    else:
        return None
    raise ValueError("its header gives no size")


def _hdr_is_whole(content: bytes, width: int, height: int) -> bool:
    """Whether a Radiance file reaches its last pixel. Its decoder pads one that does not."""
    start = content.index(b"\n", content.index(b"\n\n") + 2) + 1
    marker = b"\2\2" + (width & 0xFFFF).to_bytes(2, "big")  # opens a run-length coded row
    if not 8 <= width < 1 << 15 or not content.startswith(marker, start):
        return len(content) - start >= 4 * width * height
    # Pixels can look like a marker by chance; the last row cannot then be told from them.
    if (rows := content.count(marker, start)) != height:
        return rows > height
    at, left = content.rindex(marker) + len(marker), 4 * width
    while left > 0 and at < len(content):
        code = content[at]
        left, at = (left - (code - 128), at + 2) if code > 128 else (left - code, at + 1 + code)
    return left == 0 and at <= len(content)


def _deep_ppm(file: Path, header: bytes, size: tuple[int, int]) -> Pixels | None:
    """A binary colour PPM of two bytes a value; None for any other kind."""
    found = re.match(rb"P6(?:(?:\s|#[^\r\n]*+)++(\d++)){3}\s", header)
    if not found or (white := int(found[1])) < 256:
        return None
    values = np.fromfile(file, ">u2", count=size[0] * size[1] * 3, offset=found.end())
    return values.reshape(size[1], size[0], 3).astype(np.float32) / np.float32(white)


def _check_size(file: Path, width: int, height: int) -> None:
    if width * height > MAX_SIDE**2:
        raise _too_large(file, f"{width}x{height}")


def _too_large(file: Path, pixels: str) -> InputError:
    return InputError(
        f"{file} has {pixels} pixels; the limit is {MAX_SIDE}x{MAX_SIDE}. Shrink or crop it."
    )


def _pillow_pixels(image: Image.Image) -> NDArray[Any]:
    if image.mode == "F" or image.mode.startswith("I;16"):
        return np.asarray(image)
    if image.mode == "I":  # Pillow widens some 16-bit files to this mode
        values = np.asarray(image)
        return values.astype(np.uint16) if values.min() >= 0 and values.max() < 2**16 else values
    colour = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    return np.asarray(image.convert(colour + "A" * image.has_transparency_data))


def _upright(pixels: NDArray[Any], image: Image.Image) -> NDArray[Any]:
    """Apply the EXIF orientation of the loaded image that the pixels came from."""
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
