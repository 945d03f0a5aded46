"""Writes block-compressed DDS files, which a GPU samples as they are. ispc-texcomp encodes them."""

import importlib
import struct
from collections.abc import Sequence
from enum import IntEnum
from types import ModuleType

import numpy as np

from tsnn_lab.base import InputError
from tsnn_lab.data._image import Pixels

_FLAGS = 0xA1007
"""The header has capabilities, a height, a width, a pixel format, a mip count and a size."""
_TEXTURE, _WITH_MIPS, _FOUR_CC, _TWO_DIMENSIONS = 0x1000, 0x400008, 4, 3


class BlockFormat(IntEnum):
    """Their numbers in Direct3D's DXGI_FORMAT."""

    BC4 = 80
    BC5 = 83
    BC6H = 95
    BC7 = 98
    BC7_SRGB = 99


def block_format(pixels: Pixels, is_srgb: bool, is_normal: bool) -> BlockFormat:
    """For a map of up to four channels. A normal map keeps its x and y."""
    if pixels.min() < 0:
        raise InputError("DDS maps cannot have negative values. Write them as EXR instead.")
    if pixels.max() > 1:
        return BlockFormat.BC6H
    if is_srgb:
        return BlockFormat.BC7_SRGB
    channels = 2 if is_normal and pixels.shape[2] == 3 else pixels.shape[2]
    return {1: BlockFormat.BC4, 2: BlockFormat.BC5}.get(channels, BlockFormat.BC7)


def encode_dds(mips: Sequence[Pixels], kind: BlockFormat) -> list[bytes]:
    """The pieces of the file."""
    blocks, (height, width, _) = [_blocks(mip, kind) for mip in mips], mips[0].shape
    sizes = struct.pack("<7I44x", 124, _FLAGS, height, width, len(blocks[0]), 0, len(mips))
    capabilities = _TEXTURE | _WITH_MIPS * (len(mips) > 1)
    rest = struct.pack("<2I4s20xI16x", 32, _FOUR_CC, b"DX10", capabilities)
    return [b"DDS " + sizes + rest + struct.pack("<5I", kind, _TWO_DIMENSIONS, 0, 1, 0), *blocks]


def _encoder() -> ModuleType:
    try:
        return importlib.import_module("ispc_texcomp")
    except ImportError:
        raise InputError("To write DDS files, run: pip install ispc-texcomp") from None


def _blocks(pixels: Pixels, kind: BlockFormat) -> bytes:
    encoder, (height, width, channels) = _encoder(), pixels.shape
    values = np.pad(pixels, [(0, -height % 4), (0, -width % 4), (0, 0)], "edge")
    options = []
    if kind in (BlockFormat.BC4, BlockFormat.BC5):
        values = values[..., :2]
    else:
        is_grey = channels == 1 or (channels == 2 and kind == BlockFormat.BC7_SRGB)
        values = values[..., [0, 0, *range(channels)]] if is_grey else values
        has_alpha = values.shape[2] == 4
        values = np.pad(values, [(0, 0), (0, 0), (0, 4 - values.shape[2])], constant_values=1)
        settings = encoder.BC6HEncSettings if kind == BlockFormat.BC6H else encoder.BC7EncSettings
        options = [settings.from_profile("alpha_basic" if has_alpha else "basic")]
    if kind == BlockFormat.BC6H:
        stored = np.clip(values, 0, np.finfo(np.float16).max).astype(np.float16, order="C")
    else:
        stored = np.rint(np.clip(values, 0, 1) * 255).astype(np.uint8, order="C")
    raw = stored.tobytes()  # the surface does not keep it alive
    surface = encoder.RGBASurface(raw, *stored.shape[1::-1], stored.strides[0])
    name = kind.name.removesuffix("_SRGB").lower()
    size = stored.shape[0] * stored.shape[1] // (2 if kind == BlockFormat.BC4 else 1)
    return bytes(getattr(encoder, f"compress_blocks_{name}")(surface, *options))[:size]
