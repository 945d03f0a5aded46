"""Reads what a user passes to a field."""

from typing import Any

import numpy as np

from tsnn_lab.base._checks import check_float
from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.data._split import held_back
from tsnn_lab.data._table import Names, Table, as_table, check_aligned, query_table, require_finite
from tsnn_lab.recipes.field._objective import FieldData
from tsnn_lab.recipes.field._scaling import ColumnScaling
from tsnn_lab.recipes.field._structure import FieldStructure
from tsnn_lab.runtime._array import DeviceArray
from tsnn_lab.runtime._streams import Stream, device_rows


def read_pairs(x: Any, y: Any, structure: FieldStructure | None = None) -> tuple[Table, Table]:
    """Inputs and targets on the host, with the columns of `structure` if there is one."""
    check_aligned({"x": x, "y": y})
    if structure is None:
        tables = as_table(x, "x"), as_table(y, "y")
    else:
        shape, columns = structure.shape, structure.columns
        tables = (
            query_table(x, "x", shape.inputs, columns.inputs),
            query_table(y, "y", shape.outputs, columns.outputs),
        )
    check_same_rows(*(len(table.values) for table in tables))
    for name, table in zip("xy", tables, strict=True):
        require_finite(table, name)
    return tables


def check_same_rows(x_rows: int, y_rows: int) -> None:
    if x_rows != y_rows or not x_rows:
        raise InputError(
            f"x and y must have the same number of rows, at least 1; got {x_rows:,} and {y_rows:,}."
        )


def read_stream(x: Any, name: str, names: Names, scaling: ColumnScaling) -> tuple[int, Stream]:
    columns = len(scaling.unit)
    if isinstance(x, DeviceArray):
        if not scaling.fits_float32:
            warn(
                f"The offset of {name} is too large for a DeviceArray, which is float32.",
                DataWarning,
            )
        return device_rows(x, name, columns), Stream(x, columns)
    table = query_table(x, name, columns, names)
    require_finite(table, name)
    return len(table.values), Stream(table.values, columns, scaling.scale)


def warn_if_off_grid(structure: FieldStructure, x: Any) -> None:
    """A grid learns nothing outside its bounds, where it has the value of its edge."""
    at = structure.shape.plan.grid_columns
    if at and not isinstance(x, DeviceArray) and len(x):
        ends = structure.inputs.scale(np.stack([x.min(axis=0), x.max(axis=0)]))[:, at]
        if np.abs(ends - 0.5).max() > 0.55:
            bounds = structure.config()["bounds"]
            warn(
                f"Some rows of x are outside the grid's bounds, {[bounds[i] for i in at]}, and "
                "count as on its edge. Make the field with wider bounds=.",
                DataWarning,
            )


def table_data(
    structure: FieldStructure, x: Table, y: Table, validation: float, seed: int
) -> FieldData:
    warn_if_off_grid(structure, x.values)
    inputs, targets = structure.inputs.scale(x.values), structure.targets.scale(y.values)
    rng, held = np.random.default_rng([seed, 2]), np.zeros(len(inputs), bool)
    order = rng.permutation(len(inputs))
    if share := check_float("validation", validation, zero_allowed=True, below=1):
        held = held_back(np.hstack([inputs, targets]), share, False, rng)
        order = order[np.argsort(~held[order], kind="stable")]
    return FieldData(inputs[order], targets[order], int(held.sum()))


def image_data(structure: FieldStructure, image: Any) -> FieldData:
    height, width, channels = image.shape
    if (structure.shape.inputs, structure.shape.outputs) != (2, channels):
        raise InputError(
            f"An image of {channels} channels needs a field with 2 inputs and {channels} outputs, "
            f"and this one has {structure.shape.inputs} and {structure.shape.outputs}."
        )
    return FieldData(
        None, structure.targets.scale(image.reshape(-1, channels)), image_size=(width, height)
    )
