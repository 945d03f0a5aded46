"""Decodes each kind of image file, at its full depth and with all that it holds."""

import math
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from tsnn_lab.base import AnyArray, Floats32, InputError
from tsnn_lab.runtime import read_bitmap

MAX_SIDE = 8192
"""A file may hold as many pixels as a square of this side."""
MAX_CHANNELS = 16
"""At that size. A smaller TIFF may have more."""
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)

_PILLOW_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "WEBP", "TGA", "DDS")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DEEP_DDS = {
    **dict.fromkeys((2, 116), ("<f4", 4)),
    **dict.fromkeys((10, 113), ("<f2", 4)),
    **dict.fromkeys((11, 36), ("<u2", 4)),
    **dict.fromkeys((16, 115), ("<f4", 2)),
    **dict.fromkeys((34, 112), ("<f2", 2)),
    **dict.fromkeys((41, 114), ("<f4", 1)),
    **dict.fromkeys((54, 111), ("<f2", 1)),
    6: ("<f4", 3),
    35: ("<u2", 2),
    49: ("u1", 2),
    56: ("<u2", 1),
    61: ("u1", 1),
}
"""The uncompressed formats that Pillow lacks, by their DXGI and Direct3D 9 numbers."""
_BC6H = (95, 96)


def decode(file: Path, header: bytes) -> AnyArray:
    """(h, w) or (h, w, channels): floats, or unsigned integers of 8 or 16 bits."""
    try:
        return _decode(file, header)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(file, "too many") from error
    except UnidentifiedImageError as error:
        known = ", ".join([*_PILLOW_FORMATS, "TIFF", "HDR", "EXR"])
        raise InputError(f"{file} is not an image in one of the formats {known}.") from error
    except NotImplementedError as error:
        raise InputError(f"Cannot read {file}: {error}. Save it as a PNG or EXR.") from error
    except (*DECODING_ERRORS, LookupError, TypeError, ArithmeticError) as error:
        raise InputError(f"{file} is cut short or damaged: {error}") from error


def from_pillow(image: Image.Image) -> AnyArray:
    if image.mode in ("F", "I") or image.mode.startswith("I;16"):
        widened = image.mode == "I" and image.format in ("PNG", "PPM")  # from 16 bits, by Pillow
        pixels = np.asarray(image, np.uint16 if widened else None)
    else:
        colour = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        pixels = np.asarray(image.convert(colour + "A" * image.has_transparency_data))
    return _upright(pixels, image.getexif().get(ExifTags.Base.Orientation))


def _decode(file: Path, header: bytes) -> AnyArray:
    if header.startswith(_TIFF_SIGNATURES):
        return _tiff(file)
    if header.startswith(b"DDS ") and (deep := _deep_dds(file, header)) is not None:
        return deep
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
        if image.format != "MPO" and getattr(image, "is_animated", False):  # MPO is a camera's JPEG
            raise InputError(f"{file} is an animation. Save the frame that you want as an image.")
        # Pillow holds colour in 8 bits, whatever the file has.
        if image.format == "PNG" and header[24] == 16 and image.mode in ("RGB", "RGBA", "LA"):
            image.load()  # finds damage, and EXIF data that follow the pixels
            return _upright(read_bitmap(file), image.getexif().get(ExifTags.Base.Orientation))
        if image.format == "PPM" and (deep := _deep_ppm(file, header, image.size)) is not None:
            return deep
        pixels = from_pillow(image)
        # Most compressed DDS formats have an alpha, whether or not the source had.
        padded = image.format == "DDS" and image.mode == "RGBA" and pixels[..., 3].min() == 255
        return pixels[..., :3] if padded else pixels


def _tiff(file: Path) -> AnyArray:
    """The bands of all its pages, but for those that are smaller copies of another."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if not page.is_reduced] or pages
        if not pages:
            raise EOFError("it has no page")
        sizes = [(page.imagewidth, page.imagelength) for page in pages]
        # The mips of a .tx file are not marked as such.
        if len(pages) > 1 and "PixarTextureFormat" in pages[0].tags:
            pages, sizes = pages[:1], sizes[:1]
        if len(set(sizes)) > 1:
            listed = ", ".join(f"{width}x{height}" for width, height in dict.fromkeys(sizes))
            raise InputError(f"{file} has pages of different sizes: {listed}. Save each apart.")
        _check_size(file, *sizes[0])
        if sum(math.prod(page.shape) for page in pages) > MAX_CHANNELS * MAX_SIDE**2:
            raise _too_large(file, f"{len(pages)} pages of {pages[0].shape}")
        for page in pages:
            ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
            if max(ends) > tiff.filehandle.size:
                raise EOFError("its last rows are missing")
        pixels = np.dstack([_tiff_page(page) for page in pages])
        return _upright(pixels, pages[0].tags.valueof("Orientation"))


def _tiff_page(page: Any) -> Floats32:
    kind = getattr(page.photometric, "name", "unknown")
    stored = page.asarray().reshape(page.shaped)
    stored = np.moveaxis(stored, (2, 3), (0, 1)).reshape(page.imagelength, page.imagewidth, -1)
    as_rgb = kind == "YCBCR" and page.compression.name in ("JPEG", "OJPEG")  # by its decoder
    known = as_rgb or kind in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED")
    if not known or stored.dtype.kind == "c":
        raise NotImplementedError(f"it holds {kind} colour as {stored.dtype}, not grey or RGB")
    white = 2 ** (np.max(page.bitspersample).item() - (stored.dtype.kind == "i")) - 1
    values = stored.astype(np.float32) / np.float32(1 if stored.dtype.kind == "f" else white)
    if kind == "MINISWHITE":
        values[..., 0] = 1 - values[..., 0]
    elif kind == "PALETTE":  # of 16 bits, in which most programs put 8 bits times 256 or 257
        palette = (page.colormap.T >> 8).astype(np.float32) / 255
        values = np.dstack([palette[stored[..., 0].astype(int)], values[..., 1:]])
    elif kind == "SEPARATED":
        values = np.dstack([(1 - values[..., :3]) * (1 - values[..., 3:4]), values[..., 4:]])
    if page.extrasamples == (1,):  # its colour is multiplied by its alpha
        alpha = values[..., -1:]
        np.divide(values[..., :-1], alpha, out=values[..., :-1], where=alpha > 0)
    return np.asarray(values if stored.dtype.kind == "f" else values.clip(-1, 1))


def _deep_dds(file: Path, header: bytes) -> AnyArray | None:
    """Mip 0 of a DDS that Pillow cannot read, or would cut to 8 bits; None for any other."""
    height, width = struct.unpack_from("<2I", header, 12)
    flags, number, bits, red = struct.unpack_from("<4I", header, 80)
    extended, layers = header[84:88] == b"DX10", 1
    if extended:
        number, _, _, layers = struct.unpack_from("<4I", header, 128)
    elif not flags & 4:  # it is described by masks, and not by a number
        number = 56 if (bits, red) == (16, 0xFFFF) else 0
    if layers > 1 or struct.unpack_from("<I", header, 112)[0]:
        raise InputError(f"{file} is a cube map, an array or a volume. Save each layer apart.")
    _check_size(file, width, height)
    start = 148 if extended else 128
    if number in _BC6H:
        import imagecodecs

        down, across = -(-height // 4), -(-width // 4)
        blocks = np.fromfile(file, "V16", down * across, offset=start).reshape(down, across)
        shape, signed = (4 * down, 4 * across, 3), number == _BC6H[1]
        decoded = imagecodecs.bcn_decode(blocks.tobytes(), -6 if signed else 6, shape=shape)
        return np.asarray(decoded)[:height, :width]
    if number not in _DEEP_DDS or (extended and number > 100):
        return None
    kind, channels = _DEEP_DDS[number]
    values = np.fromfile(file, kind, height * width * channels, offset=start)
    return values.reshape(height, width, channels)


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


def _deep_ppm(file: Path, header: bytes, size: tuple[int, int]) -> AnyArray | None:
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


def _upright(pixels: AnyArray, orientation: int | None) -> AnyArray:
    """Apply an EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
