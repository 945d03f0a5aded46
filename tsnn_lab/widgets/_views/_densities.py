"""Densities on a grid, as tiles."""

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.widgets._tiles import Floats, Mark, Tile, blurred, centres, coloured, histogram


def of_draws(points: Floats, limits: Floats, cells: int, weights: Floats | None = None) -> Floats:
    """A smoothed histogram, in units of density."""
    total = len(points) if weights is None else weights.sum()
    cell = np.prod(np.ptp(limits, axis=1) / cells)
    return np.asarray(blurred(histogram(points, limits, cells, weights)) / (total or 1) / cell)


def heat(density: Floats, scale: Floats) -> NDArray[np.uint8]:
    """Colours are spent on the heights at which the mass of `scale` lies, not on its peak."""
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
    """The first curve sets the height, so that the axes stand still while the others move."""
    top = np.nan_to_num(marks[0].points[:, 1], posinf=0).max() or 1.0
    return Tile(title, None, np.array([limits[0], (0, 1.3 * top)]), labels, marks)
