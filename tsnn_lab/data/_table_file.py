"""A table from a file: NumPy's formats here, text in the `_text_*` modules."""

import math
import re
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from numpy.typing import NDArray

from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.base._files import PathLike, as_path
from tsnn_lab.data._text_table import read_text_table, unique_names

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")

_OTHER_FORMATS = [
    ("a spreadsheet", "read_excel", (b"\xd0\xcf\x11\xe0", *_ZIP), ()),
    ("a Parquet file", "read_parquet", (b"PAR1\x15",), (".parquet",)),
    ("a Feather file", "read_feather", (b"ARROW1",), (".feather",)),
    ("an HDF5 file", "read_hdf", (b"\x89HDF",), (".h5", ".hdf5")),
    ("a JSON file", "read_json", (), (".json", ".jsonl")),
]
"""What a file is, pandas' reader for it, how it starts, and its extensions."""

_DAMAGE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


def read_table(path: PathLike) -> pd.DataFrame:
    """Read a .npy or .npz file, or a text table, which may be compressed.

    Numbers come as float64, with NaN in empty cells, and everything else as text. Columns have
    unique names, or are numbered from 0 if the file names none. A column that is meant to hold
    numbers but cannot be read as such stays text, and `attrs["problems"]` maps its label to a
    message for the caller to raise if that column is wanted.
    """
    file = as_path(path)
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the path of a table file in it.")
    if file.is_fifo():
        # The reader makes several passes, and each would find less in a pipe.
        raise InputError(f"{file} is a pipe. Save the table to a file, and give its path.")
    try:
        return _read(file)
    except FileNotFoundError as error:
        raise InputError(f"The file {file.absolute()} does not exist.") from error
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error


def _read(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        start = file.read(8)
    suffix = path.suffix.lower()
    if not start:
        raise InputError(f"{path} is empty.")
    if start.startswith(npy.MAGIC_PREFIX) or suffix in (".npy", ".npz"):
        return _read_numpy(path, archive=start.startswith(_ZIP))
    if suffix == ".zip":
        raise InputError(f"{path} is a zip archive. Unpack it, and give the path of the table.")
    for kind, reader, starts, suffixes in _OTHER_FORMATS:
        if start.startswith(starts) or suffix in suffixes:
            raise InputError(
                f"{path} is {kind}, not a text table, .npy or .npz. Save it as CSV, or load it "
                f"with pandas.{reader} and pass the DataFrame."
            )
    return read_text_table(path)


def _read_numpy(path: Path, archive: bool) -> pd.DataFrame:
    try:
        if archive:
            frame = _archive_frame(path, _read_archive(path))
        else:
            with path.open("rb") as file:
                frame = _array_frame(path, _read_array(file, path.stat().st_size, str(path)))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or was not saved by NumPy: {error}") from error
    except MemoryError as error:
        raise InputError(f"{path} describes more data than fit in memory.") from error
    if frame.empty:
        raise InputError(f"{path} holds no data: its table has the shape {frame.shape}.")
    frame.attrs["problems"] = {}
    return frame


def _read_archive(path: Path) -> dict[str, NDArray[Any]]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                arrays[name] = _read_array(file, member.file_size, f"The array {name!r} in {path}")
    return arrays


def _read_array(file: IO[bytes], size: int, where: str) -> NDArray[Any]:
    """One array, after checking its header against the `size` of the file in bytes."""
    version = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{where} holds pickled Python objects, which are never loaded because they can run "
            "code. Save an array of numbers instead, for example with .astype(float)."
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > size - file.tell():
        raise InputError(
            f"{where} is cut short or damaged: it claims the shape {shape} of {dtype}, but has "
            f"only {size:,} bytes. Save or copy it again."
        )
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _array_frame(path: Path, array: NDArray[Any]) -> pd.DataFrame:
    if array.dtype.names and array.ndim == 1:
        return _named_frame(path, {name: array[name] for name in array.dtype.names})
    if array.ndim not in (1, 2):
        raise InputError(
            f"{path} must hold an array of the shape (rows, columns) or (rows,), got "
            f"{array.shape}. Load it with numpy.load, reshape it and pass the array."
        )
    return pd.DataFrame(_numbers_or_text(path, array), copy=False)


def _archive_frame(path: Path, arrays: dict[str, NDArray[Any]]) -> pd.DataFrame:
    tables = {name: array for name, array in arrays.items() if array.ndim}
    matrices = sum(array.ndim > 1 and array.shape[1] > 1 for array in tables.values())
    unnamed = any(re.fullmatch(r"arr_\d+", name) for name in tables)
    first = next(iter(tables.values()), np.empty(0))
    if len(tables) == 1 and (first.ndim > 1 or first.dtype.names or unnamed):
        frame = _array_frame(path, first)
    elif len({len(array) for array in tables.values()}) == 1 and matrices + unnamed <= 1:
        frame = _named_frame(path, tables)
    else:
        listed = ", ".join(f"{name!r} {array.shape}" for name, array in arrays.items())
        raise InputError(
            f"{path} must hold one table, or named columns of one length, but holds "
            f"{listed or 'no arrays'}. Pass the array that you want: numpy.load(path)[name]."
        )
    if scalars := [name for name in arrays if name not in tables]:
        warn(f"Left out {scalars} of {path}: they are single values, not columns.", DataWarning)
    return frame


def _named_frame(path: Path, arrays: dict[str, NDArray[Any]]) -> pd.DataFrame:
    """Arrays side by side. The columns of a matrix `a` are named `a_0`, `a_1` and so on."""
    names: list[str] = []
    columns: list[NDArray[Any]] = []
    for name, array in arrays.items():
        if array.ndim > 2:
            raise InputError(
                f"{name!r} in {path} must have the shape (rows, columns) or (rows,), got "
                f"{array.shape}."
            )
        parts = list(np.atleast_2d(_numbers_or_text(path, array).T))
        names += [name] if len(parts) == 1 else [f"{name}_{i}" for i in range(len(parts))]
        columns += parts
    return pd.DataFrame(dict(zip(unique_names(names), columns, strict=True)))


def _numbers_or_text(path: Path, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8", "replace")
    if array.dtype.kind in "UMm":
        return array.astype(str)
    raise InputError(f"{path} must hold real numbers, but holds {array.dtype}.")
