"""Chooses columns of a table by name or by number."""

import numbers
import os
import re
from typing import Any

import numpy as np

from tsnn_lab.base._checks import suggestion
from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.base._files import PathLike, keep_source
from tsnn_lab.data._table import Names, Table, as_table, frame_names, is_frame

_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s.,]{1,6}|[$€£]\s?\d[\d.,]*")


def read_table(path: PathLike) -> Any:
    """A DataFrame from a text table or a .npy or .npz file, read as `SplineFlow.fit` reads it."""
    from tsnn_lab.data import _table_file

    return _table_file.read_table(path)


def open_table(x: Any) -> Any:
    """A DataFrame for a path, a dict of columns or a structured array; anything else as it is."""
    if isinstance(x, str | os.PathLike):
        keep_source(x)
        return read_table(x)
    if isinstance(x, dict) or (isinstance(x, np.ndarray) and x.dtype.names):
        import pandas

        try:
            return pandas.DataFrame(x)
        except ValueError:
            if isinstance(x, dict) and not any(np.ndim(value) for value in x.values()):
                return pandas.Series(x)
            raise InputError("The columns of a table must be 1-D and equally long.") from None
    return x


def as_list(keys: Any) -> list[Any]:
    single = isinstance(keys, str | numbers.Integral) or not hasattr(keys, "__iter__")
    return [keys] if single else list(keys)


def position(key: Any, names: Names, count: int, setting: str) -> int:
    """Where the column is that a name or a number stands for."""
    if isinstance(key, numbers.Integral) and not isinstance(key, bool):
        if -count <= int(key) < count:
            return int(key) % count
        raise InputError(f"{setting} names column {key}, but the columns are 0 to {count - 1}.")
    if names is None:
        raise InputError(
            f"{setting} names the column {key!r}, but the data have no names. Use numbers from 0."
        )
    if key not in names:
        recased = [name for name in names if name.casefold() == str(key).casefold()]
        raise InputError(
            f"{setting} names the column {key!r}, which is not among {list(names)}."
            f"{suggestion(recased[0] if recased else key, names)}"
        )
    return names.index(key)


def names_columns(value: Any, frame: Any) -> bool:
    """Whether an argument such as `context=` names columns of `frame`, or holds values itself."""
    if isinstance(value, str):
        return True
    if not isinstance(value, list | tuple) or not all(isinstance(key, str) for key in value):
        return False
    return is_frame(frame) and (len(value) != len(frame) or set(value) <= set(map(str, frame)))


def take(frame: Any, keys: Any, setting: str) -> Any:
    """The columns of a DataFrame that `keys` stands for."""
    if not is_frame(frame) or frame.ndim != 2:
        raise InputError(f"{setting}={keys!r} names columns, but the data are not a named table.")
    names = frame_names(frame)
    taken = frame.iloc[:, [position(key, names, frame.shape[1], setting) for key in as_list(keys)]]
    raise_problems(taken)
    return taken


def raise_problems(frame: Any) -> None:
    """Report a fault that the file reader found in one of these columns."""
    for label, problem in frame.attrs.get("problems", {}).items():
        if label in frame.columns:
            raise InputError(problem)


def numeric_table(x: Any, columns: Any, name: str, used: list[Any]) -> Table:
    """The chosen columns, or else all the numeric ones that are not `used` for something else."""
    if not is_frame(x) or x.ndim == 1:
        table = as_table(x, name)
        if columns is None:
            return table
        count = table.values.shape[1]
        at = [position(key, table.names, count, "columns") for key in as_list(columns)]
        return Table(table.values[:, at], table.names and tuple(table.names[i] for i in at))
    if columns is not None:
        return as_table(_named(take(x, columns, "columns"), x), name)
    rest = x.loc[:, [label not in used for label in x.columns]].infer_objects()
    raise_problems(rest)
    numeric = [
        dtype.kind in "biuf" and (rest.empty or bool(rest.iloc[:, i].notna().any()))
        for i, dtype in enumerate(rest.dtypes)
    ]
    if not all(numeric):
        left_out = [str(label) for label, kept in zip(rest, numeric, strict=True) if not kept]
        advice = _advice_on_units(rest)
        if not any(numeric):
            raise InputError(f"{name} has no numeric column; it has {left_out}.{advice}")
        warn(
            f"Left out the columns {left_out}, which hold no numbers.{advice} Choose columns with "
            "columns=[...] to silence this.",
            DataWarning,
        )
    return as_table(_named(rest.loc[:, numeric], x), name)


def _advice_on_units(frame: Any) -> str:
    """A sentence on the first column that starts with a number and its unit, if there is one."""
    for label, column in frame.head(20).items():
        for cell in column.dropna().head(1):
            if isinstance(cell, str) and _WITH_UNIT.fullmatch(cell):
                return f" To use {label!r}, take the unit out of cells such as {cell!r}."
    return ""


def _named(part: Any, whole: Any) -> Any:
    """Columns taken from a table without names have none either."""
    return part if frame_names(whole) else part.set_axis(range(part.shape[1]), axis=1)
