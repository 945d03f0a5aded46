"""The setting `bounds`."""

import numbers
from collections.abc import Mapping, Sequence
from typing import TypeGuard

import numpy as np

from tsnn_lab.base import Floats, InputError
from tsnn_lab.data._columns import position
from tsnn_lab.data._table import Table


def resolve_bounds(bounds: object, table: Table) -> Floats:
    """A (lower, upper) row for each of the table's columns, with infinities for open sides."""
    limits = np.tile([-np.inf, np.inf], (table.values.shape[1], 1))
    for column, pair in _pairs_by_column(bounds, table).items():
        limits[column] = _check_pair(pair, table.label(column))
    return limits


def count_pairs(bounds: object) -> int | None:
    """The number of columns that `bounds` implies, if any. A lone pair implies one."""
    if _is_pair(bounds):
        return 1
    return len(bounds) if isinstance(bounds, tuple | list | np.ndarray) else None


def _is_pair(value: object) -> TypeGuard[Sequence[float | None]]:
    return (
        isinstance(value, tuple | list | np.ndarray)
        and np.shape(np.asarray(value, object)) == (2,)
        and all(end is None or isinstance(end, numbers.Real) for end in value)
    )


def _pairs_by_column(bounds: object, table: Table) -> dict[int, object]:
    dims = table.values.shape[1]
    if bounds is None:
        return {}
    if isinstance(bounds, Mapping):
        return {position(key, table.names, dims, "bounds"): pair for key, pair in bounds.items()}
    if _is_pair(bounds):
        return dict.fromkeys(range(dims), bounds)
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != dims:
        raise InputError(
            f"bounds must be a (lower, upper) pair for each of the {dims} columns, one pair for "
            f"all, or a dict of pairs by column; got {bounds!r}."
        )
    return dict(enumerate(bounds))


def _check_pair(pair: object, label: str) -> tuple[float, float]:
    if pair is None:
        return -np.inf, np.inf
    if _is_pair(pair):
        low = -np.inf if pair[0] is None else float(pair[0])
        high = np.inf if pair[1] is None else float(pair[1])
        if low < high:
            return low, high
    raise InputError(
        f"The bounds of {label} must be (lower, upper) with lower < upper, and None for an open "
        f"side; got {pair!r}."
    )
