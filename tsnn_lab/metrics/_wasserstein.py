"""The sliced Wasserstein distance."""

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base._checks import Seed, check_flag, check_float, check_int, generator
from tsnn_lab.base._errors import InputError
from tsnn_lab.metrics._samples import Floats, standardized, two_samples


def sliced_wasserstein(
    x: ArrayLike,
    y: ArrayLike,
    *,
    projections: int = 128,
    p: float = 2,
    standardize: bool = False,
    seed: Seed = None,
) -> float:
    """The sliced p-Wasserstein distance between samples (n, d) and (m, d), in their units.

    It is the p-th root of the mean of W_p^p over random directions (Bonneel et al., 2015), and
    the exact Wasserstein distance if d is 1. `standardize` first scales each column by a robust
    spread of both samples together.
    """
    a, b = two_samples(x, y)
    count = check_int("projections", projections, 1)
    power = check_float("p", p)
    if power < 1:
        raise InputError(f"p must be at least 1, got {p!r}.")
    rng = generator(seed)
    if check_flag("standardize", standardize):
        a, b = standardized(a, b)
    directions = rng.normal(size=(count, a.shape[1])) if a.shape[1] > 1 else np.ones((1, 1))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)

    # Both quantile functions are constant between these levels, counted in units of 1 / nm.
    n, m = len(a), len(b)
    levels = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    masses, in_a, in_b = np.diff(levels) / (n * m), levels[:-1] // m, levels[:-1] // n
    distances = [
        _power_mean(np.abs(np.sort(a @ u)[in_a] - np.sort(b @ u)[in_b]), power, masses)
        for u in directions
    ]
    return _power_mean(np.array(distances), power, None)


def _power_mean(values: Floats, power: float, weights: Floats | None) -> float:
    size = values.max() or 1.0  # Keeps the powers from overflowing.
    return float(size * np.average((values / size) ** power, weights=weights) ** (1 / power))
