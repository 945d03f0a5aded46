"""Arrays and any library's data frames as tables of numbers."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import TypedDict, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import (
    CHUNK_VALUES,
    AnyArray,
    Data,
    Frame,
    InputError,
    Mask,
    check_shape,
    fill_masked,
)
from tsnn_lab.runtime import convert_rows, is_foreign, on_host

Names = tuple[str, ...] | None


class Layout(TypedDict, total=False):
    """What a user says about a text table. The reader finds the rest."""

    header: int | None
    footer: int | None
    delimiter: str | None
    decimal: str | None


@dataclass(frozen=True)
class Table:
    values: AnyArray
    """(rows, columns) of any real type. It may be the caller's own array: never write to it."""
    names: Names = None

    def label(self, column: int) -> str:
        return f"column {column}" if self.names is None else f"column {self.names[column]!r}"


def is_frame(x: object) -> TypeGuard[Frame]:
    """Whether `x` is a pandas DataFrame or Series. If pandas is not imported, it cannot be."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(x, pandas.DataFrame | pandas.Series)


def as_pandas(x: Data) -> Data:
    """Any table with named columns as a pandas DataFrame or Series; anything else as it is.

    That is a dict of columns, a structured array, a frame of a library that narwhals knows, such
    as polars or Arrow, or ArviZ's draws.
    """
    if isinstance(x, np.ndarray):
        return as_pandas({name: x[name] for name in x.dtype.names}) if x.dtype.names else x
    if is_frame(x):
        return x
    if isinstance(x, dict):
        return _from_columns(x)
    if hasattr(x, "posterior") or hasattr(x, "data_vars"):
        return unlabelled(_from_draws(getattr(x, "posterior", x)))
    if hasattr(x, "__arrow_c_stream__") or hasattr(x, "collect_schema"):
        import narwhals

        found = narwhals.from_native(x, pass_through=True, allow_series=True)
        if found is x:
            found = narwhals.from_arrow(x, backend="pyarrow")
        converted = (found.collect() if hasattr(found, "collect") else found).to_pandas()
        return unlabelled(
            converted.rename(converted.name or None) if converted.ndim == 1 else converted
        )
    return x


def _from_columns(columns: dict[object, ArrayLike]) -> Frame:
    import pandas

    if not any(np.ndim(value) for value in columns.values()):
        return pandas.Series({name: fill_masked(value) for name, value in columns.items()})
    check_aligned({f"the column {name!r}": value for name, value in columns.items()})
    try:
        frame = pandas.DataFrame({name: fill_masked(value) for name, value in columns.items()})
    except ValueError:
        raise InputError("The columns of a table must be 1-D and equally long.") from None
    return frame if any(map(is_frame, columns.values())) else unlabelled(frame)


def _from_draws(posterior: Frame) -> Frame:
    """An xarray Dataset, chain after chain. Columns are named as in ArviZ, such as theta[0]."""
    import pandas

    columns = {}
    for name, variable in posterior.data_vars.items():
        rows = [dim for dim in ("chain", "draw", "sample") if dim in variable.dims]
        if not rows:
            raise InputError(f"{name!r} must have the dimensions chain and draw: {variable.dims}.")
        variable = variable.transpose(*rows, ...)
        places = list(product(*(variable[dim].values for dim in variable.dims[len(rows) :])))
        for place, values in zip(places, variable.values.reshape(-1, len(places)).T, strict=True):
            columns[f"{name}[{', '.join(map(str, place))}]" if place else str(name)] = values
    if not columns:
        raise InputError("The draws have no posterior group, or it is empty.")
    return pandas.DataFrame(columns)


def unlabelled(frame: Frame) -> Frame:
    """Mark a frame whose index we made up, so that its rows are paired by position."""
    frame.attrs["unlabelled"] = True
    return frame


def check_aligned(arguments: Mapping[str, Data]) -> None:
    """Refuse pandas arguments whose rows would be paired although their labels differ.

    Pairing them by label is no safer: a Series made from an array has labels that mean nothing.
    """
    labelled = [
        (name, x.index)
        for name, x in arguments.items()
        if is_frame(x) and len(x) > 1 and "unlabelled" not in x.attrs
    ]
    for (first, a), (second, b) in combinations(labelled, 2):
        if len(a) == len(b) and not a.equals(b):
            raise InputError(
                f"The indexes of {first} and {second} differ, so it is unclear which of their rows "
                "belong together. To pair them by label, reorder one with .loc[other.index]. To "
                "pair them by position, pass one as .to_numpy()."
            )


def row_chunks(rows: int, columns: int) -> Iterator[slice]:
    size = max(CHUNK_VALUES // max(columns, 1), 1)
    for start in range(0, rows, size):
        yield slice(start, min(start + size, rows))


def real_array(x: Data, name: str) -> AnyArray:
    """`x` as an array of real numbers, without a copy if it is one. Masked means NaN."""
    x = on_host(x, name) if is_foreign(x) else x
    try:
        array = np.asarray(fill_masked(x))
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, but holds {array.dtype}.")
    return array


def as_table(x: Data, name: str) -> Table:
    """An array of shape (n, d) or (n,), or a DataFrame or Series of numbers."""
    if is_frame(x := as_pandas(x)):
        return _frame_table(x, name)
    values = real_array(x, name)
    if values.ndim not in (1, 2):
        raise InputError(
            f"{name} must have the shape (rows, columns) or (rows,), got {values.shape}."
        )
    return Table(values[:, None] if values.ndim == 1 else values)


def query_table(x: Data, name: str, columns: int, names: Names) -> Table:
    """Points with the columns of a fit. A DataFrame is matched by name; (d,) is one point."""
    x = as_pandas(x)
    if is_frame(x) and names is not None:
        if x.ndim == 1 and set(names) <= set(map(str, x.index)):
            x = x.to_frame().T.infer_objects()
        if x.ndim == 2:
            x = named_columns(x, names, name)
    given = x if is_frame(x) else np.atleast_1d(real_array(x, name))
    values = as_table(given, name).values
    if given.ndim == 1 and len(given) in (0, columns):
        values = values.reshape(-1, columns)
    check_shape(name, values.shape[1], columns, given.shape)
    return Table(values, names)


def named_columns(frame: Frame, names: Names, name: str) -> Frame:
    """These columns of a DataFrame, in this order. If either side has no names, all of them."""
    if not (names and (present := frame_names(frame))):
        return frame
    if absent := [column for column in names if column not in present]:
        raise InputError(f"{name} lacks the columns {absent}. It has {list(present)}.")
    return frame.iloc[:, [i for column in names for i, has in enumerate(present) if has == column]]


def frame_names(frame: Frame) -> Names:
    """The column names, unless they are only pandas' default numbering."""
    labels = list(frame.columns)
    return None if labels == list(range(len(labels))) else tuple(map(str, labels))


def _frame_table(x: Frame, name: str) -> Table:
    frame = (x.to_frame() if x.ndim == 1 else x).infer_objects()
    names = frame_names(frame)
    if names and len(set(names)) < len(names):
        twice = sorted({column for column in names if names.count(column) > 1})
        raise InputError(f"{name} has more than one column named {twice[0]!r}. Rename one.")
    for column, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf" and len(frame):
            raise InputError(f"The column {str(column)!r} of {name} holds {dtype}, not numbers.")
    return Table(frame.to_numpy(np.float64, na_value=np.nan), names)


def finite_rows(table: Table) -> Mask:
    finite = np.ones(len(table.values), bool)
    if table.values.dtype.kind == "f":
        convert_rows(_are_finite, table.values, finite)
    return finite


def _are_finite(rows: AnyArray) -> AnyArray:
    """One value may stand for all the rows, since a reduction along short rows is slow."""
    cells = np.isfinite(rows)
    return np.asarray(cells.all() or cells.all(axis=1))


def require_finite(table: Table, name: str, cure: str = "Remove or fill them.") -> None:
    bad = np.flatnonzero(~finite_rows(table))
    if len(bad):
        cells = ~np.isfinite(table.values[bad])
        count = int(cells.sum())
        raise InputError(
            f"{name} has {count:,} NaN or infinite cell{'s' * (count > 1)} in {len(bad):,} "
            f"row{'s' * (len(bad) > 1)}; the first is in row {bad[0]} (counting from 0), "
            f"{table.label(int(cells[0].argmax()))}. {cure}"
        )
