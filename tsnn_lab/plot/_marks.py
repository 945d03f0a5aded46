"""Samples drawn as histograms and as scattered points."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from tsnn_lab.plot._points import Floats, Points, quantiles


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
