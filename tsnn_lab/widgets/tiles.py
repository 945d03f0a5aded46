"""What a frame is made of: tiles of an image, dots and lines, in the data's units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tsnn_lab.base import Floats, InputError, Reals

SIDE = 256
"""The pixels along each side of a tile."""
_CELLS = 128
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
    points: Reals
    """(n, 2), or (lines, n, 2). NaN breaks a line."""
    colour: str
    width: float = 0
    """The width of the line, in pixels. With 0, the points are drawn as dots."""
    opacity: float = 1
    label: str = ""


@dataclass(frozen=True)
class Tile:
    """One picture beside the training curve. `image`, `heat_map` and `points` make them."""

    title: str
    image: NDArray[np.uint8] | None = None
    """RGB, top row first. It fills the axes, or without any keeps its proportions."""
    limits: Floats | None = None
    """The values at the left and right, and at the bottom and top."""
    labels: Sequence[str] = ("", "")
    marks: Sequence[Mark] = ()
    log_y: bool = False
    """Whether the second coordinate is the base-10 logarithm of what the ticks should say."""
    note: str = ""
    """Shown in place of a picture."""


def coloured(values: Reals, ramp: NDArray[np.uint8] = HEIGHTS) -> NDArray[np.uint8]:
    """Values from 0 to 1 as an image."""
    indices = np.nan_to_num(np.clip(values, 0, 1) * 254, nan=255).astype(np.uint8)
    return np.asarray(ramp[indices])


def as_rgb(pixels: Reals) -> NDArray[np.uint8]:
    """The first three channels of values from 0 to 1, or else the first as grey."""
    shown = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., :1].repeat(3, axis=2)
    return np.asarray(np.clip(np.nan_to_num(shown), 0, 1) * 255 + 0.5).astype(np.uint8)


def centres(limits: Floats, cells: int) -> Floats:
    """The centres of a grid's cells, (cells, 1) or (cells * cells, 2), top row first."""
    axes = [np.linspace(low, high, 2 * cells + 1)[1::2] for low, high in limits]
    axes[1:] = [axis[::-1] for axis in axes[1:]]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(limits))


def bulk(points: Reals, support: Floats | None = None) -> Floats:
    """Limits around nearly all of each column's values, (columns, 2)."""
    low, high = np.quantile(points, [0.003, 0.997], axis=0).astype(np.float64)
    margin = np.where(high > low, 0.1 * (high - low), 0.5 + 1e-6 * np.abs(high))
    limits = np.column_stack([low - margin, high + margin])
    return limits if support is None else np.clip(limits, support[:, :1], support[:, 1:])


def image(pixels: ArrayLike, title: str = "") -> Tile:
    """A tile of `pixels`, (height, width) or (height, width, channels), from 0 to 1.

    >>> image(np.eye(8), "a diagonal").image.shape
    (8, 8, 3)
    """
    array = _numbers("pixels", pixels, "(height, width) or (height, width, channels)", 2, 3)
    return Tile(title, as_rgb(np.atleast_3d(array)))


def heat_map(
    values: ArrayLike | Callable[[Floats], ArrayLike],
    limits: ArrayLike = ((0, 1), (0, 1)),
    title: str = "",
    labels: Sequence[str] = ("", ""),
    *,
    signed: bool = False,
) -> Tile:
    """A tile of numbers as colours. Its title gains their range.

    Args:
        values: A grid, (rows, columns) with the top row first, or a function from points (n, 2)
            to values (n,).
        limits: `[(left, right), (bottom, top)]`.
        title: Goes above the tile.
        labels: Those of the two axes.
        signed: Shows negative values in blue, 0 in white and positive values in red.

    >>> heat_map(lambda xy: np.hypot(*xy.T) - 0.5, [(-1, 1), (-1, 1)], "circle", signed=True).title
    'circle, -0.489 to 0.903'
    """
    box = _limits(limits)
    if callable(values):
        values = np.asarray(values(centres(box, _CELLS)))
        if values.size != _CELLS**2:
            raise InputError(f"The function must give one value a point, got {values.shape}.")
        values = values.reshape(_CELLS, _CELLS)
    grid = _numbers("values", values, "(rows, columns)", 2)
    finite = grid[np.isfinite(grid)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    title = f"{title}, " * bool(title) + f"{low:.3g} to {high:.3g}"
    if signed:  # the square root keeps the line of zeros thin
        shares = np.sign(grid) * np.sqrt(np.abs(grid) / (max(-low, high) or 1))
        return Tile(title, coloured(shares / 2 + 0.5, RATIOS), box, labels)
    return Tile(title, coloured((grid - low) / (high - low or 1)), box, labels)


def points(
    xy: ArrayLike,
    limits: ArrayLike | None = None,
    title: str = "",
    labels: Sequence[str] = ("", ""),
) -> Tile:
    """A tile of dots, (n, 2). With `limits`, as for `heat_map`, its axes stand still.

    >>> points(np.eye(2), [(0, 2), (0, 1)]).limits.tolist()
    [[0.0, 2.0], [0.0, 1.0]]
    """
    array = _numbers("xy", xy, "(n, 2)", 2)
    if array.shape[1] != 2:
        raise InputError(f"xy must have the shape (n, 2), got {array.shape}.")
    finite = array[np.isfinite(array).all(axis=1)]
    box = bulk(finite if len(finite) else np.eye(2)) if limits is None else _limits(limits)
    opacity = float(np.clip(20 / len(array) ** 0.5, 0.3, 0.9))
    return Tile(title, None, box, labels, [Mark(finite, BLUE, opacity=opacity)])


def _numbers(name: str, value: ArrayLike, shape: str, *ndims: int) -> Floats:
    array = np.asarray(value, np.float64)
    if array.ndim not in ndims or not array.size:
        raise InputError(f"{name} must have the shape {shape}, got {array.shape}.")
    return array


def _limits(limits: ArrayLike) -> Floats:
    box = np.asarray(limits, np.float64)
    if box.shape != (2, 2) or not np.isfinite(box).all() or not np.diff(box).all():
        raise InputError(f"limits must be [(left, right), (bottom, top)], got {limits!r}.")
    return box
