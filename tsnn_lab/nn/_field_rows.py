"""Reads and checks the rows that a field is given."""

from collections.abc import Sequence

import numpy as np

from tsnn_lab.base import Data, DataWarning, InputError, warn
from tsnn_lab.data import (
    Names,
    Table,
    as_table,
    check_aligned,
    query_table,
    require_finite,
)
from tsnn_lab.nn._scaling import ColumnScaling
from tsnn_lab.runtime import DeviceArray, Stream, device_rows


def read_pairs(x: Data, y: Data) -> tuple[Table, Table]:
    """Inputs and targets on the host, with whatever columns they have."""
    return checked_pairs(x, y, as_table(x, "x"), as_table(y, "y"))


def checked_pairs(x: Data, y: Data, inputs: Table, targets: Table) -> tuple[Table, Table]:
    check_aligned({"x": x, "y": y})
    check_same_rows(len(inputs.values), len(targets.values))
    require_finite(inputs, "x")
    require_finite(targets, "y")
    return inputs, targets


def axes(x: Data) -> int:
    return getattr(x, "ndim", 0) or np.asarray(x).ndim


def output_columns(y: Data, targets: Table) -> int | Sequence[str] | None:
    """The `outputs` of a `Field` for these targets. If `y` has one axis, so do the results."""
    if axes(y) == 1:
        return targets.names[0] if targets.names else None
    return targets.names or targets.values.shape[1]


def check_same_rows(x_rows: int, y_rows: int) -> None:
    if x_rows != y_rows or not x_rows:
        raise InputError(
            f"x and y must have the same number of rows, at least 1; got {x_rows:,} and {y_rows:,}."
        )


def read_stream(x: Data, name: str, names: Names, scaling: ColumnScaling) -> tuple[int, Stream]:
    """The number of rows, and the checked rows, which the stream scales."""
    columns = len(scaling.unit)
    if isinstance(x, DeviceArray):
        if not scaling.fits_float32:
            message = f"The offset of {name} is too large for a DeviceArray, which is float32."
            warn(message, DataWarning)
        return device_rows(x, name, columns), Stream(x, columns)
    table = query_table(x, name, columns, names)
    require_finite(table, name)
    return len(table.values), Stream(table.values, columns, scaling.scale)
