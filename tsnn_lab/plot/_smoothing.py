"""A kernel density estimate of two columns, on a grid."""

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.signal import fftconvolve

from tsnn_lab.plot._points import Floats, Points, quantiles

CELLS = 96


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
