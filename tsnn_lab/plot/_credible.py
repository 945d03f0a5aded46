"""Highest-density regions: the smallest regions that hold given shares of the probability."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._table import real_array
from tsnn_lab.plot._density import Density
from tsnn_lab.plot._points import Floats, quantiles

_DASHES: tuple[Any, ...] = ("solid", "dashed", "dotted", "dashdot")


def as_levels(levels: Any) -> Floats:
    """Distinct shares in rising order."""
    shares = np.unique(real_array(levels, "levels")).astype(np.float64)
    if not ((shares > 0) & (shares < 1)).all():
        raise InputError(f"levels must be probabilities between 0 and 1, got {levels!r}.")
    return shares


def grid_thresholds(log_grid: Floats, levels: Any) -> Floats:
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
