"""Chooses the rows that validate a fit, so that they tell something that training has not seen."""

import numbers
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import AnyArray, Floats32, Indices, InputError, Mask, check_float
from tsnn_lab.data._table import row_chunks

DEFAULT_SHARE = 0.1
MAX_ROWS = 20_000
"""More validation rows would cost time and add little."""
_MIN_BLOCKS = 50
_CORRELATED = 0.3


def is_share(validation: object) -> TypeGuard[float]:
    return isinstance(validation, numbers.Real)


def held_back(
    rows: Floats32, validation: float | AnyArray, lattice: bool, rng: np.random.Generator
) -> Mask:
    """`validation` is a share, a mask, or a group label for each row.

    On a `lattice` equal rows arise by chance, so only neighbours count as copies.
    """
    if isinstance(validation, np.ndarray) and validation.dtype == bool:
        held = validation
    else:
        held = validation_folds(rows, validation, lattice, 1, rng) == 0
    if held.all():
        raise InputError("validation= holds back every row, which leaves none to train on.")
    return held


def validation_folds(
    rows: Floats32,
    validation: float | AnyArray,
    lattice: bool,
    count: int,
    rng: np.random.Generator,
) -> NDArray[np.int8]:
    """Each row's fold, from 0 to `count` - 1, or -1 for none. Any fold could be `held_back`.

    `validation` is a fold's share, or a group label for each row. Later folds are empty if the rows
    run out.
    """
    if isinstance(validation, np.ndarray):
        return _deal_units(validation, DEFAULT_SHARE, count, rng)
    share = check_float("validation", validation, zero_allowed=True, below=1)
    keys = _row_keys(rows)
    runs = np.cumsum(np.r_[0, keys[1:] != keys[:-1]])
    units = runs // _block_length(rows[np.r_[True, np.diff(runs) > 0]])
    folds = _deal_units(units, share, count, rng)
    return folds if lattice or folds.max() < 0 else _keep_copies_together(folds, keys)


def _deal_units(
    labels: Indices, share: float, count: int, rng: np.random.Generator
) -> NDArray[np.int8]:
    """Gives each fold whole units, labelled from 0, that add up to about `share` of the rows."""
    sizes = np.bincount(labels)
    target = min(share * len(labels), MAX_ROWS)
    order = rng.permutation(np.flatnonzero(sizes))
    modest = sizes[order] <= max(2 * target, sizes[order].min())
    order = order[modest][: len(order) - 1]
    folds = np.full(len(sizes), -1, np.int8)
    for fold in range(count):
        taken = np.count_nonzero(np.cumsum(sizes[order]) - sizes[order] < target)
        folds[order[:taken]], order = fold, order[taken:]
    return folds[labels]


def _row_keys(rows: Floats32) -> NDArray[np.uint64]:
    """A hash that equal rows share."""
    factors = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) * 2 + 1
    return np.concatenate(
        [rows[part].view(np.uint32).astype(np.uint64) @ factors for part in row_chunks(*rows.shape)]
    )


def _keep_copies_together(folds: NDArray[np.int8], keys: NDArray[np.uint64]) -> NDArray[np.int8]:
    """Send all the copies of a row where the first went, or to no fold if they are very many."""
    candidates = np.unique(keys[folds >= 0])
    nearest = candidates[np.minimum(np.searchsorted(candidates, keys), len(candidates) - 1)]
    related = np.flatnonzero(nearest == keys)
    _, first, group, sizes = np.unique(keys[related], True, True, True)
    together = folds.copy()
    together[related] = np.where(sizes <= np.sum(folds == 0), folds[related[first]], -1)[group]
    return together


def _block_length(rows: Floats32) -> int:
    """How many neighbouring rows go together: one, unless they are steps of a Markov chain."""
    ranks = np.argsort(np.argsort(rows[:20_000], axis=0, kind="stable"), axis=0).astype(np.float64)
    if len(ranks) < 2 * _MIN_BLOCKS:
        return 1

    def correlation(lag: int) -> float:
        # For independent rows the mean squared step is twice the variance.
        steps = ranks[lag:] - ranks[:-lag]
        return float(np.median(1 - np.mean(steps**2, axis=0) / (2 * ranks.var(axis=0))))

    # A table sorted by a column, or by region, is correlated too, but blocks of it would be holes
    # in the distribution. Unlike a chain, it never forgets where it has been.
    is_sorted = (np.abs(np.sign(np.diff(ranks, axis=0)).mean(axis=0)) > 0.9).any()
    near, far = correlation(1), correlation(len(ranks) // _MIN_BLOCKS)
    if is_sorted or near < _CORRELATED or far > _CORRELATED:
        return 1
    return int(min(10 * (1 + near) / (1 - near), len(rows) / _MIN_BLOCKS, MAX_ROWS / 10))
