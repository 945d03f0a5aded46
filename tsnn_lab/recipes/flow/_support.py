"""Where a flow's density is not zero: the settings `bounds` and `periodic`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._bounds import resolve_bounds
from tsnn_lab.data._columns import as_list, position
from tsnn_lab.data._table import Table


@dataclass(frozen=True)
class Support:
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    periodic: NDArray[np.bool_]

    @classmethod
    def from_settings(cls, bounds: Any, periodic: Any, table: Table) -> "Support":
        dims = table.values.shape[1]
        limits = resolve_bounds(bounds, table)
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
            if (
                np.isfinite([low, high]).any()
                and (outside := (values < low) | (values > high)).any()
            ):
                row = int(outside.argmax())
                raise InputError(
                    f"The {table.label(column)} of {name} has {outside.sum():,} values outside its "
                    f"bounds ({low:g}, {high:g}); the first is {float(values[row])!r} in row "
                    f"{row}. Widen the bounds or remove those rows."
                )
