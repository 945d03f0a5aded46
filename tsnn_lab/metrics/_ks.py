"""The Kolmogorov-Smirnov statistic."""

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.metrics._samples import Floats, two_samples


def ks(x: ArrayLike, y: ArrayLike) -> Floats:
    """For each column of samples (n, d) and (m, d), the largest gap between their empirical CDFs.

    Returns (d,) values from 0 to 1, in the order of x's columns.
    """
    a, b = two_samples(x, y)
    return np.array([_largest_gap(np.sort(u), np.sort(v)) for u, v in zip(a.T, b.T, strict=True)])


def _largest_gap(a: Floats, b: Floats) -> float:
    points = np.concatenate([a, b])
    gaps = a.searchsorted(points, "right") / len(a) - b.searchsorted(points, "right") / len(b)
    return float(np.abs(gaps).max())
