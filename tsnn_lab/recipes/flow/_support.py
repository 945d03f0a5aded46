"""Where a flow's density is not zero: the settings `bounds` and `periodic`."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab._errors import InputError
from tsnn_lab.io._columns import as_list, position
from tsnn_lab.io._table import Table


@dataclass(frozen=True)
class Support:
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    periodic: NDArray[np.bool_]

    @classmethod
    def from_settings(cls, bounds: Any, periodic: Any, table: Table) -> "Support":
        dims = table.values.shape[1]
        limits = np.tile([-np.inf, np.inf], (dims, 1))
        for column, pair in _pairs_by_column(bounds, table).items():
            limits[column] = _check_pair(pair, table.label(column))
        keys = [] if periodic is None else as_list(periodic)
        circular = np.zeros(dims, bool)
        if len(keys) == dims and all(isinstance(key, bool | np.bool_) for key in keys):
            circular[:] = keys
        else:
            circular[[position(key, table.names, dims, "periodic") for key in keys]] = True
        for open_ended in np.flatnonzero(circular & ~np.isfinite(limits).all(axis=1)):
            raise InputError(
                f"The {table.label(int(open_ended))} is periodic, so it needs two finite bounds, "
                "such as (0, 360)."
            )
        return cls(limits[:, 0], limits[:, 1], circular)

    def require_inside(self, table: Table, name: str) -> None:
        """Periodic columns wrap around, so they may hold anything."""
        for column in map(int, np.flatnonzero(~self.periodic)):
            values, low, high = table.values[:, column], self.lower[column], self.upper[column]
            if np.isfinite([low, high]).any() and (outside := (values < low) | (values > high)).any():
                row = int(outside.argmax())
                raise InputError(
                    f"The {table.label(column)} of {name} has {outside.sum():,} values outside its "
                    f"bounds ({low:g}, {high:g}); the first is {float(values[row])!r} in row {row}. "
                    "Widen the bounds or remove those rows."
                )


def _is_pair(value: Any) -> bool:
    return (
        isinstance(value, tuple | list | np.ndarray)
        and np.shape(np.asarray(value, object)) == (2,)
        and all(end is None or isinstance(end, numbers.Real) for end in value)
    )


def _pairs_by_column(bounds: Any, table: Table) -> dict[int, Any]:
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


def _check_pair(pair: Any, label: str) -> tuple[float, float]:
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
