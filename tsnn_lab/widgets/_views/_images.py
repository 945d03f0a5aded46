"""A decoded image against its original, which textures and fields share."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.widgets._controls import Choice, Control, Slider, Values
from tsnn_lab.widgets._tiles import ERRORS, Tile, as_rgb, coloured

_WIPE, _ZOOM, _PAN_X, _PAN_Y = "wipe", "zoom", "pan across", "pan down"
_BRIGHTEST_ERROR = 0.1


def image_controls(size: tuple[int, int], has_original: bool) -> list[Control]:
    controls: list[Control] = [Slider(_WIPE, 0.5, 0, 1)] * has_original
    zooms = tuple(2**i for i in range(max(max(size) // 16, 1).bit_length()))
    if len(zooms) > 1:
        controls.append(Choice(_ZOOM, 1, zooms, ordered=True))
        controls += [Slider(_PAN_X, 0.5, 0, 1), Slider(_PAN_Y, 0.5, 0, 1)]
    return controls


def window(size: tuple[int, int], values: Values, most: int) -> tuple[Any, Any]:
    """The rows and columns to show, up to `most` of each, as an index into the image."""
    side = max(max(size) // values.get(_ZOOM, 1), 1)
    picked = []
    for length, pan in zip(size, (_PAN_X, _PAN_Y), strict=True):
        span = min(side, length)
        count = max(round(span * min(most / side, 1)), 1)
        first = round(values.get(pan, 0.5) * (length - span))
        picked.append(first + ((np.arange(count) + 0.5) * span / count).astype(np.intp))
    return picked[1][:, None], picked[0][None]


def comparison(
    original: NDArray[Any] | None, decoded: NDArray[Any], word: str, values: Values
) -> list[Tile]:
    """Images whose peak is 1. The wipe has the original on its left."""
    if original is None:
        return [Tile(word, as_rgb(decoded)), Tile("error", note="It needs the original.")]
    errors, both = np.abs(decoded - original), as_rgb(decoded)
    edge = round(values[_WIPE] * both.shape[1])
    both[:, :edge] = as_rgb(original[:, :edge])
    if 0 < edge < both.shape[1]:
        ends = max(len(both) // 16, 1)
        both[:ends, edge] = both[-ends:, edge] = 255
    square = float(np.square(errors).mean(dtype=np.float64))
    psnr = -10 * math.log10(square) if square else math.inf
    title = word if not edge else "original" if edge == both.shape[1] else f"original | {word}"
    shown = coloured(errors.mean(axis=2) / _BRIGHTEST_ERROR, ERRORS)
    return [Tile(title, both), Tile(f"error, 0 to {_BRIGHTEST_ERROR}; PSNR {psnr:.1f} dB", shown)]
