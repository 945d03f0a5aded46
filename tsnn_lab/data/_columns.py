"""Opens what a user gives as a table, and chooses its columns by name or by number."""

import glob
import numbers
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeGuard, Unpack

from tsnn_lab.base import (
    Data,
    DataWarning,
    Frame,
    InputError,
    PathLike,
    as_path,
    check_choice,
    check_int,
    keep_source,
    suggestion,
    warn,
)
from tsnn_lab.data._table import (
    Layout,
    Names,
    Table,
    as_pandas,
    as_table,
    frame_names,
    is_frame,
    unlabelled,
)

_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s.,]{1,6}|[$€£]\s?\d[\d.,]*")
_SAMPLERS_OWN = re.compile(r"\w+__|\.(chain|iteration|draw)")
"""Stan's diagnostics, and the counters of R's posterior package."""


def read_table(
    path: PathLike | Sequence[PathLike],
    *,
    header: int | None = None,
    footer: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    text: Sequence[str | int] = (),
    sheet: str | None = None,
) -> Frame:
    """A pandas DataFrame from a text table, a spreadsheet, or a Parquet, Feather or NumPy file.

    The options are needed only where an error says that the file is ambiguous.

    Args:
        path: A file. A list of files, or a pattern such as "chain_*.csv", gives all their rows.
        header: The line that holds the names, counted from 1, or 0 if none does.
        footer: How many rows at the end are not data.
        delimiter: What splits the cells: ",", ";", "|", a tab, or " " for any run of spaces.
        decimal: The decimal mark, "." or ",".
        text: The columns that may mix words with numbers. They stay text.
        sheet: The name of a spreadsheet's sheet.

    >>> import pathlib, tsnn_lab as tl
    >>> _ = pathlib.Path("run.csv").write_text("mass;speed\\n1,5;20\\n2,25;30\\n")
    >>> tl.read_table("run.csv").to_dict("list")
    {'mass': [1.5, 2.25], 'speed': [20.0, 30.0]}
    """
    frame = _read_files(
        _files(path),
        sheet=sheet,
        header=header and check_int("header", header, 0),
        footer=footer and check_int("footer", footer, 0),
        delimiter=delimiter and check_choice("delimiter", delimiter, tuple(",;|\t ")),
        decimal=decimal and check_choice("decimal", decimal, (".", ",")),
    )
    names, count = frame_names(frame), frame.shape[1]
    allowed = [frame.columns[position(key, names, count, "text")] for key in as_list(text)]
    for label, problem in frame.attrs.pop("problems", {}).items():
        if label not in allowed:
            raise InputError(f"{problem} To keep it as text, give read_table text=[{label!r}].")
    return frame


def _files(paths: object) -> list[Path]:
    files: list[Path] = []
    for path in map(as_path, paths if is_paths(paths) else [paths]):
        matches = [] if path.exists() else sorted(glob.glob(str(path)))
        files += [Path(match) for match in matches] or [path]
    return files


def _read_files(files: list[Path], sheet: str | None = None, **options: Unpack[Layout]) -> Frame:
    """A faulty column is text, and `attrs["problems"]` has the error for whoever wants it."""
    import pandas

    from tsnn_lab.data._table_file import read_file

    frames = [read_file(file, sheet, options) for file in files]
    for file, frame in zip(files, frames, strict=True):
        if odd := sorted(map(str, set(frame.columns) ^ set(frames[0].columns))):
            raise InputError(f"{files[0]} and {file} must have the same columns; one lacks {odd}.")
    if len(frames) == 1:
        return frames[0]
    whole = pandas.concat(frames, ignore_index=True)
    whole.attrs["problems"] = {k: v for f in frames for k, v in f.attrs.get("problems", {}).items()}
    return whole


def is_paths(x: object) -> TypeGuard[Sequence[PathLike]]:
    """Whether `x` is a list of files."""
    items = x if isinstance(x, list | tuple) else ()
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)


def open_table(x: Data) -> Data:
    """`as_pandas`, which also reads a path or a list of them."""
    if isinstance(x, str | os.PathLike) or is_paths(x):
        for file in (files := _files(x)):
            keep_source(file)
        return unlabelled(_read_files(files))
    return as_pandas(x)


def as_list(keys: object) -> list[object]:
    return list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]


def position(key: object, names: Names, count: int, setting: str) -> int:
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


def names_columns(value: object, frame: Data) -> bool:
    """Whether an argument such as `context=` names columns of `frame`, or holds values itself."""
    if isinstance(value, str):
        return True
    if not isinstance(value, list | tuple) or not all(isinstance(key, str) for key in value):
        return False
    return is_frame(frame) and (len(value) != len(frame) or set(value) <= set(map(str, frame)))


def take(frame: Data, keys: object, setting: str) -> Frame:
    """The columns of a DataFrame that `keys` stands for."""
    if not is_frame(frame) or frame.ndim != 2:
        raise InputError(f"{setting}={keys!r} names columns, but the data are not a named table.")
    names = frame_names(frame)
    taken = frame.iloc[:, [position(key, names, frame.shape[1], setting) for key in as_list(keys)]]
    raise_problems(taken)
    return taken


def raise_problems(frame: Frame) -> None:
    """Report a fault that the file reader found in one of these columns."""
    for label, problem in frame.attrs.get("problems", {}).items():
        if label in frame.columns:
            raise InputError(problem)


def numeric_table(x: Data, columns: object, name: str, used: list[object]) -> Table:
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
    own = [
        label for label in x.columns if label not in used and _SAMPLERS_OWN.fullmatch(str(label))
    ]
    if own and any(label in own for label in ("lp__", ".chain")):
        warn(f"Left out the columns {own}, which are the sampler's own.", DataWarning)
        used = [*used, *own]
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


def _advice_on_units(frame: Frame) -> str:
    """A sentence on the first column that starts with a number and its unit, if there is one."""
    for label, column in frame.head(20).items():
        for cell in column.dropna().head(1):
            if isinstance(cell, str) and _WITH_UNIT.fullmatch(cell):
                return f" To use {label!r}, take the unit out of cells such as {cell!r}."
    return ""


def _named(part: Frame, whole: Frame) -> Frame:
    """Columns taken from a table without names have none either."""
    return part if frame_names(whole) else part.set_axis(range(part.shape[1]), axis=1)
