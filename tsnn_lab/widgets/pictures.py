"""Pictures that several recipes share: densities, and results against their targets."""

import math

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import Floats, Indices, Reals
from tsnn_lab.widgets.tiles import BLUE, ERRORS, GREY, Mark, Tile, as_rgb, bulk, centres, coloured
from tsnn_lab.widgets.views import Choice, Control, Slider, Values

SHOWN_ROWS = 2000
_WIPE, _ZOOM, _PAN_X, _PAN_Y = "wipe", "zoom", "pan across", "pan down"
_BRIGHTEST_ERROR = 0.1


def image_controls(size: tuple[int, int], has_original: bool) -> list[Control]:
    controls: list[Control] = [Slider(_WIPE, 0.5, 0, 1)] * has_original
    zooms = tuple(2**i for i in range(max(max(size) // 16, 1).bit_length()))
    if len(zooms) > 1:
        controls.append(Choice(_ZOOM, 1, zooms, ordered=True))
        controls += [Slider(_PAN_X, 0.5, 0, 1), Slider(_PAN_Y, 0.5, 0, 1)]
    return controls


def window(size: tuple[int, int], values: Values, most: int) -> tuple[Indices, Indices]:
    """The rows and columns to show, up to `most` of each, as an index into the image."""
    side = max(max(size) // values.get(_ZOOM, 1), 1)
    picked = []
    for length, pan in zip(size, (_PAN_X, _PAN_Y), strict=True):
        span = min(side, length)
        count = max(round(span * min(most / side, 1)), 1)
        first = round(values.get(pan, 0.5) * (length - span))
        picked.append(first + ((np.arange(count) + 0.5) * span / count).astype(np.intp))
    return picked[1][:, None], picked[0][None]


def comparison(original: Reals | None, decoded: Reals, word: str, values: Values) -> list[Tile]:
    """Two tiles: the original and the result, divided by the wipe, and their difference.

    The images have a peak of 1, and `word` names the result.
    """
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


def parity_tile(name: str, targets: Reals, predictions: Reals) -> Tile:
    limits = bulk(targets[:, None]).repeat(2, axis=0)
    points = np.column_stack([targets, predictions])
    marks = [Mark(limits.T, GREY, 1), Mark(points, BLUE, opacity=0.45)]
    return Tile(name, None, limits, ("target", "predicted"), marks)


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


def of_draws(points: Floats, limits: Floats, cells: int, weights: Floats | None = None) -> Floats:
    """A smoothed histogram, in units of density."""
    total = len(points) if weights is None else weights.sum()
    cell = np.prod(np.ptp(limits, axis=1) / cells)
    return np.asarray(blurred(histogram(points, limits, cells, weights)) / (total or 1) / cell)


def heat(density: Floats, scale: Floats) -> NDArray[np.uint8]:
    """A density as an image. The colours cover the heights at which most of the mass of `scale`
    lies, so that one sharp peak does not leave the rest dark."""
    heights = np.sort(scale.ravel())
    mass = heights.cumsum()
    if not 0 < mass[-1] < np.inf:
        return coloured(np.zeros(density.shape))
    faint, top = heights[np.searchsorted(mass, np.array([0.1, 0.98]) * mass[-1])]
    top = max(top, 1.5 * faint)  # which keeps a flat density off the brightest colour
    return coloured(np.arcsinh(density / faint) / np.arcsinh(top / faint))


def curve(density: Floats, limits: Floats, colour: str, label: str = "") -> Mark:
    return Mark(np.column_stack([centres(limits, len(density)), density]), colour, 2, label=label)


def curves_tile(title: str, marks: list[Mark], limits: Floats, labels: tuple[str, str]) -> Tile:
    """A tile of curves. The first sets its height, so the axes stand still as others move."""
    top = np.nan_to_num(marks[0].points[:, 1], posinf=0).max() or 1.0
    return Tile(title, None, np.array([limits[0], (0, 1.3 * top)]), labels, marks)
