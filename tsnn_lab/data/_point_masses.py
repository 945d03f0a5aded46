"""Finds the values of a column that repeat far more often than their neighbours."""

import numpy as np

from tsnn_lab.base import AnyArray, Floats, Indices

_FEW_VALUES = 8
"""A column with no more distinct values is a category or a short count, and has no masses."""
_LEAST_ROWS, _LEAST_SHARE = 5, 0.005
_RATIO = 5
"""A mass has this many times the rows that its neighbours suggest, and a margin for chance."""
_NEIGHBOURS = 4
_STRAY = 0.02
"""A value with less than this share of another's rows is not on its grid of rounded values."""


def find_point_masses(values: AnyArray, weights: Floats | None = None) -> Floats:
    """The point masses among `values`, (n,), such as 57% zeros or 1% of -999; heaviest first.

    The values of a rounded or whole-number column all repeat, so none stands out. A mass needs 5
    rows and 0.5% of the weight. Cells that are not finite, or have no weight, are ignored.

    >>> rain = np.random.default_rng(0).exponential(size=1000).round(1)
    >>> find_point_masses(rain).tolist()
    []
    >>> rain[:570], rain[-10:] = 0, -999
    >>> find_point_masses(rain).tolist()
    [0.0, -999.0]
    """
    weights = np.ones(len(values)) if weights is None else weights
    counted = np.isfinite(values) & (weights > 0)
    distinct, places, counts = np.unique(values[counted], return_inverse=True, return_counts=True)
    if len(distinct) <= _FEW_VALUES:
        return np.empty(0)
    distinct = distinct.astype(np.float64) + 0.0  # the sum turns -0.0 into 0.0
    shares = np.bincount(places, weights[counted]) / weights[counted].sum()
    candidates = np.flatnonzero((counts >= _LEAST_ROWS) & (shares >= _LEAST_SHARE))
    found = []
    for at in candidates[np.argsort(-shares[candidates], kind="stable")]:
        # Where only some rows were rounded, the true neighbours lie beyond the finer values.
        common = counts >= max(_LEAST_ROWS, counts[at] * _STRAY)
        among_common = distinct[common], counts[common], int(common[:at].sum())
        if _stands_out(distinct, counts, int(at)) and (
            common.sum() <= _FEW_VALUES or _stands_out(*among_common)
        ):
            found.append(distinct[at])
            counts[at] = 1  # so that it does not hide a lighter mass beside it
    return np.array(found)


def _stands_out(distinct: Floats, counts: Indices, at: int) -> bool:
    """Whether one of the sorted values has far more rows than those around it."""
    window = np.arange(max(at - _NEIGHBOURS, 0), min(at + _NEIGHBOURS + 1, len(distinct)))
    near = window[window != at]
    # A neighbour across a wide gap says little, since the values in between have no rows.
    usual = np.quantile(np.diff(distinct[window]), 0.5, method="lower") * np.abs(near - at)
    closeness = np.minimum(usual / np.abs(distinct[near] - distinct[at]), 1)
    needed = _RATIO * (counts[near] * closeness).max()
    return bool(counts[at] >= needed + 2 * np.sqrt(needed))
