"""The maximum mean discrepancy."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist, pdist

from tsnn_lab.base._checks import Seed, check_flag, check_float, check_int, generator
from tsnn_lab.metrics._samples import Floats, standardized, subsample, two_samples

_BLOCK = 512


def mmd(
    x: ArrayLike,
    y: ArrayLike,
    *,
    bandwidth: float | None = None,
    standardize: bool = True,
    max_rows: int | None = 5000,
    seed: Seed = None,
) -> float:
    """The unbiased estimate of the squared MMD between samples (n, d) and (m, d).

    It scatters around 0, on both sides, if they share a density (Gretton et al., 2012).

    Args:
        bandwidth: h in the kernel exp(-|a - b|^2 / 2h^2), after any standardising. The default is
            the median distance between distinct rows.
        standardize: Scale each column by a robust spread of both samples together.
        max_rows: A larger sample is cut to this many random rows, since the time is quadratic.
            None uses all.
    """
    a, b = two_samples(x, y, min_rows=2)
    rng = generator(seed)
    if max_rows is not None:
        rows = check_int("max_rows", max_rows, 2)
        a, b = subsample(a, rows, rng), subsample(b, rows, rng)
    if check_flag("standardize", standardize):
        a, b = standardized(a, b)
    width = _median_distance(a, b) if bandwidth is None else check_float("bandwidth", bandwidth)
    a, b = a / width, b / width
    return _mean_within(a) + _mean_within(b) - 2 * _kernel_sum(a, b) / (len(a) * len(b))


def _median_distance(a: Floats, b: Floats) -> float:
    """From evenly spaced rows, so that the result does not depend on a seed."""
    rows = [x[np.linspace(0, len(x) - 1, min(len(x), _BLOCK)).astype(int)] for x in (a, b)]
    distances = pdist(np.concatenate(rows))
    distances = distances[distances > 0]
    return float(np.median(distances)) if len(distances) else 1.0


def _kernel_sum(a: Floats, b: Floats) -> float:
    return sum(
        float(np.exp(-0.5 * cdist(a[i : i + _BLOCK], b[j : j + _BLOCK], "sqeuclidean")).sum())
        for i in range(0, len(a), _BLOCK)
        for j in range(0, len(b), _BLOCK)
    )


def _mean_within(a: Floats) -> float:
    """The mean of the kernel over pairs of different rows."""
    total = 0.0
    for i in range(0, len(a), _BLOCK):
        block = a[i : i + _BLOCK]
        total += _kernel_sum(block, block) - len(block) + 2 * _kernel_sum(block, a[i + _BLOCK :])
    return total / (len(a) * (len(a) - 1))
