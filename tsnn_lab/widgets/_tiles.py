"""What a frame is made of: tiles of an image, dots and lines, in the data's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
SIDE = 256
"""The pixels along each side of a tile."""
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#666666"

_VIRIDIS = "440154 472d7b 3b528b 2c728e 21918c 28ae80 5ec962 addc30 fde725"
_MAGMA = "000004 1d1147 51127c 832681 b73779 e75263 fc8961 fec488 fcfdbf"
_BLUE_TO_RED = "2166ac 4393c3 92c5de d1e5f0 f7f7f7 fddbc7 f4a582 d6604d b2182b"


def _ramp(stops: str) -> NDArray[np.uint8]:
    colours = np.frombuffer(bytes.fromhex(stops), np.uint8).reshape(-1, 3)
    places, known = np.linspace(0, 1, 255), np.linspace(0, 1, len(colours))
    ramp = np.column_stack([np.interp(places, known, channel) for channel in colours.T])
    return np.vstack([ramp.round(), [204] * 3]).astype(np.uint8)


HEIGHTS, ERRORS, RATIOS = map(_ramp, (_VIRIDIS, _MAGMA, _BLUE_TO_RED))
"""255 colours from low to high, then a grey for NaN."""


@dataclass(frozen=True)
class Mark:
    points: NDArray[Any]
    """(n, 2), or (lines, n, 2). NaN breaks a line."""
    colour: str
    width: float = 0
    """Of the line, in pixels. 0 draws dots."""
    opacity: float = 1
    label: str = ""


@dataclass(frozen=True)
class Tile:
    title: str
    image: NDArray[np.uint8] | None = None
    """RGB, top row first. It fills the axes, or without any keeps its proportions."""
    limits: NDArray[Any] | None = None
    """The values at the left and right, and at the bottom and top."""
    labels: Sequence[str] = ("", "")
    marks: Sequence[Mark] = ()
    log_y: bool = False
    """Whether the second coordinate is the base-10 logarithm of what the ticks should say."""
    note: str = ""
    """Shown in place of a picture."""


def coloured(values: NDArray[Any], ramp: NDArray[np.uint8] = HEIGHTS) -> NDArray[np.uint8]:
    """Values from 0 to 1 as an image."""
    indices = np.nan_to_num(np.clip(values, 0, 1) * 254, nan=255).astype(np.uint8)
    return np.asarray(ramp[indices])


def as_rgb(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """The first three channels of values from 0 to 1, or else the first as grey."""
    shown = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., :1].repeat(3, axis=2)
    return np.asarray(np.clip(np.nan_to_num(shown), 0, 1) * 255 + 0.5).astype(np.uint8)


def centres(limits: Floats, cells: int) -> Floats:
    """Those of a grid's cells, (cells, 1) or (cells * cells, 2), in the order of an image."""
    axes = [np.linspace(low, high, 2 * cells + 1)[1::2] for low, high in limits]
    axes[1:] = [axis[::-1] for axis in axes[1:]]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(limits))


def histogram(points: Floats, limits: Floats, cells: int, weights: Floats | None = None) -> Floats:
    """The sum in each cell, in the order of `centres`."""
    places = np.floor((points - limits[:, 0]) / (limits[:, 1] - limits[:, 0]) * cells)
    inside = ((places >= 0) & (places < cells)).all(axis=1)
    columns, *rows = places[inside].astype(np.intp).T
    flat = (cells - 1 - rows[0]) * cells + columns if rows else columns
    sums = np.bincount(flat, None if weights is None else weights[inside], cells ** len(limits))
    return sums.astype(np.float64).reshape((cells,) * len(limits))


def blurred(grid: Floats) -> Floats:
    """Smoothed over neighbouring cells, to calm a histogram's noise."""
    for _ in range(grid.ndim):
        padded = np.concatenate([grid[:1], grid, grid[-1:]])
        grid = ((padded[:-2] + 2 * grid + padded[2:]) / 4).T
    return grid


def bulk(points: NDArray[Any], support: Floats | None = None) -> Floats:
    """Limits around nearly all of each column's values, (columns, 2)."""
    low, high = np.quantile(points, [0.003, 0.997], axis=0).astype(np.float64)
    margin = np.where(high > low, 0.1 * (high - low), 0.5 + 1e-6 * np.abs(high))
    limits = np.column_stack([low - margin, high + margin])
    return limits if support is None else np.clip(limits, support[:, :1], support[:, 1:])
