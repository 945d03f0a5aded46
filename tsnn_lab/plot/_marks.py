"""Histograms, dots, and credible regions: the smallest that hold given shares of probability."""

from typing import Any, Final

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates
from scipy.signal import fftconvolve

from tsnn_lab.base import Floats, InputError
from tsnn_lab.data import real_array
from tsnn_lab.plot._points import Points, quantiles
from tsnn_lab.plot._view import Density


def bin_edges(points: Points, limits: Floats, most: int) -> Floats:
    """Equal bins over the limits. Rounded values get bins a whole number of their steps wide."""
    low, high = limits
    # Freedman and Diaconis' rule, which resolves a narrow peak between long tails.
    quartiles = np.ptp(quantiles(points.values[:, 0], points.weights, [0.25, 0.75]))
    spans = max((high - low) / (2 * quartiles), 2.5) if quartiles else 2.5
    count = int(np.clip(spans * points.effective_size ** (1 / 3), 8, most))
    distinct = np.unique(points.values[:100_000, 0])
    distinct = distinct[(distinct >= low) & (distinct <= high)]
    if len(distinct) > 2:
        gaps = np.diff(distinct)
        step = np.median(gaps)
        on_lattice = np.mean(abs(gaps / step - np.rint(gaps / step)) < 0.01) > 0.9
        if on_lattice and (high - low) / step < 20 * count:
            width = step * max(round((high - low) / count / step), 1)
            anchor = distinct[len(distinct) // 2] - step / 2
            first, last = np.floor((low - anchor) / width), np.ceil((high - anchor) / width)
            return np.asarray(anchor + width * np.arange(first, last + 1))
    return np.linspace(low, high, count + 1)


def histogram(ax: Axes, points: Points, edges: Floats, **style: Any) -> Artist:
    """A density: samples beyond the edges still count towards the whole."""
    mass, _ = np.histogram(points.values[:, 0], edges, weights=points.weights)
    return ax.stairs(mass / np.diff(edges), edges, **style)


def scatter(
    ax: Axes, points: Floats, colour: str, *, size: float = 1.0, alpha: float = 0.5
) -> Artist:
    """Dots that shrink as they grow in number, so that what lies beneath shows through."""
    area = size * float(np.clip(200 / np.sqrt(max(len(points), 1)), 2, 14))
    x, y = points.T
    return ax.scatter(x, y, s=area, color=colour, alpha=alpha, lw=0, zorder=2, rasterized=True)


def uncrowded(dots: Floats, limits: Floats, cells: int) -> Floats:
    """One dot to each cell of a grid, so that a heap of them does not cover what lies beneath."""
    places = np.floor((dots - limits[:, 0]) / np.diff(limits).ravel() * cells)
    return dots[np.unique(places, axis=0, return_index=True)[1]]


CELLS = 96
"""Along each side of the grid of a kernel density estimate."""
_DASHES: Final = ("solid", "dashed", "dotted", "dashdot")


def as_levels(levels: object) -> Floats:
    """Distinct shares in rising order."""
    shares = np.unique(real_array(levels, "levels")).astype(np.float64)
    if not ((shares > 0) & (shares < 1)).all():
        raise InputError(f"levels must be probabilities between 0 and 1, got {levels!r}.")
    return shares


def grid_thresholds(log_grid: Floats, levels: ArrayLike) -> Floats:
    """The log densities above which a grid holds these shares of its own mass."""
    values = log_grid[np.isfinite(log_grid)]
    return quantiles(values, np.exp(values - values.max()), 1 - np.asarray(levels))


def thresholds(density: Density, log_grid: Floats, levels: Floats) -> Floats:
    """By the model's samples if it has any: they count mass that the grid misses (Hyndman 1996)."""
    if density.draws is None:
        return grid_thresholds(log_grid, levels)
    return quantiles(density.log_prob(density.draws.values), density.draws.weights, 1 - levels)


def draw_regions(
    ax: Axes,
    centres: list[Floats],
    log_grid: Floats,
    heights: Floats,
    *,
    colour: str,
    width: float = 1.4,
    fill: float = 0.0,
) -> None:
    """Outline where the grid reaches each height, and shade it with the opacity `fill`."""
    for index, height in enumerate(heights):
        if not np.isfinite(height):
            continue
        # The small shift puts a plateau, as of a uniform density, inside its region.
        excess = np.clip(log_grid - height + 1e-6, -10, 10)
        if fill and excess.max() > 0:
            ax.contourf(*centres, excess, [0, 11], colors=[colour], alpha=fill, zorder=1)
        if excess.min() < 0 < excess.max():
            dashes = [_DASHES[index % len(_DASHES)]]
            ax.contour(
                *centres,
                excess,
                [0],
                colors=[colour],
                linewidths=width,
                linestyles=dashes,
                zorder=3,
            )


def level_entries(levels: Floats, colour: str) -> list[tuple[Artist, str]]:
    """The legend of `draw_regions`."""
    return [
        (Line2D([], [], color=colour, linestyle=_DASHES[i % len(_DASHES)]), f"{100 * level:.6g}%")
        for i, level in enumerate(levels)
    ]


def smoothed_regions(points: Points, limits: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """A log density indexed [y, x], and the heights above which `levels` of the points lie.

    The heights are counted from the points, so smoothing does not inflate the regions.
    """
    cells = ((points.values - limits[:, 0]) / np.diff(limits).ravel() * CELLS)[:, ::-1]
    inside = ((cells >= 0) & (cells <= CELLS)).all(axis=1)
    if inside.sum() < 10:
        return np.zeros((CELLS, CELLS)), np.full(len(levels), -np.inf)
    cells, weights = cells[inside], points.weights[inside]
    mass, _ = np.histogramdd(cells, CELLS, [(0, CELLS)] * 2, weights=weights)
    kernel = _kernel(cells, weights, points.effective_size)
    # Dividing by the part of the kernel that is on the grid keeps the density up at a bound.
    covered = fftconvolve(np.ones_like(mass), kernel, "same")
    log_grid = np.log(np.maximum(fftconvolve(mass, kernel, "same") / covered, 1e-14))
    at_points = np.full(len(points.values), -np.inf)
    at_points[inside] = map_coordinates(log_grid, cells.T - 0.5, order=1, mode="nearest")
    return log_grid, quantiles(at_points, points.weights, 1 - levels)


def _kernel(cells: Floats, weights: Floats, size: float) -> Floats:
    """A normal with the points' own correlation, a little narrower than Scott's rule."""
    covariance = np.cov(cells.T, aweights=weights, ddof=0) * (0.7 * size ** (-1 / 6)) ** 2
    covariance += 0.5 * np.eye(2)
    reach = int(min(4 * np.sqrt(covariance.max()), CELLS)) + 1
    offsets = np.moveaxis(np.mgrid[-reach : reach + 1, -reach : reach + 1], 0, -1)
    return np.asarray(np.exp(-0.5 * np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=-1)))
