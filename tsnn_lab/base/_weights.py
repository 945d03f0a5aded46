"""Weighted draws."""

import numpy as np

from tsnn_lab.base._types import Floats, Indices


def effective_size(weights: Floats) -> float:
    """How many equally weighted draws they are worth (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def systematic_picks(weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Rows in proportion to their weights, as evenly as can be, and in random order."""
    totals = weights.cumsum()
    marks = (np.arange(count) + rng.random()) / count * totals[-1]
    return rng.permutation(np.minimum(np.searchsorted(totals, marks, "right"), len(weights) - 1))
