"""A table from a file of any format."""

import bz2
import csv
import gzip
import io
import lzma
import math
import re
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.lib import format as npy

from tsnn_lab.base import AnyArray, DataWarning, InputError, as_utf8, check_choice, warn
from tsnn_lab.data._table import Layout
from tsnn_lab.data._text_table import read_text_table, unique_names

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSIONS = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ": lzma}
_HDF5 = "an HDF5 file. Load it with pandas.read_hdf, or arviz.from_netcdf, and pass the result"
_JSON = "a JSON file. Load it with pandas.read_json and pass the DataFrame"
_REFUSED = {".zip": "a zip archive. Unpack it, and give the path of the table"}
_REFUSED |= {".h5": _HDF5, ".hdf5": _HDF5, ".nc": _HDF5, ".json": _JSON, ".jsonl": _JSON}
_DAMAGE = (
    *(ValueError, EOFError, RuntimeError, tokenize.TokenError, pa.ArrowException),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


def read_file(path: Path, sheet: str | None, layout: Layout) -> pd.DataFrame:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of a table file in it.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the table to a file first.")
    try:
        frame = _read(path, sheet, layout)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"The file {path.absolute()} does not exist.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is cut short, damaged or of another kind: {error}") from error
    except MemoryError as error:
        raise InputError(f"{path} describes more data than fit in memory.") from error
    if frame.empty:
        raise InputError(f"{path} holds no data: its table has the shape {frame.shape}.")
    return frame


def _read(path: Path, sheet: str | None, layout: Layout) -> pd.DataFrame:
    with path.open("rb") as file:
        start, suffix = file.read(8), path.suffix.lower()
        file.seek(0)
        if not start:
            raise InputError(f"{path} is empty.")
        if suffix in _REFUSED:
            raise InputError(f"{path} is {_REFUSED[suffix]}.")
        if suffix == ".npz" and start.startswith(_ZIP):
            return _archive_frame(path, _read_archive(path))
        if start.startswith(npy.MAGIC_PREFIX) or suffix in (".npy", ".npz"):
            return _array_frame(path, _read_array(file, path.stat().st_size, str(path)))
        if start.startswith(b"PAR1\x15") or suffix == ".parquet":
            return pd.read_parquet(file)
        if start.startswith(b"ARROW1") or suffix == ".feather":
            return pd.read_feather(file)
        if start.startswith((b"\xd0\xcf\x11\xe0", *_ZIP)):
            layout = layout | {"delimiter": ","}
            return read_text_table(_sheet_as_csv(file, sheet, path), path, layout)
    content = path.read_bytes()
    for mark, module in _COMPRESSIONS.items():
        if start.startswith(mark):
            content = module.decompress(content)
    return read_text_table(as_utf8(content, path), path, layout)


def _sheet_as_csv(file: IO[bytes], sheet: str | None, path: Path) -> bytes:
    """A sheet has titles, notes and totals as a text table does, so it is read as one."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        names = [check_choice("sheet", sheet, book.sheet_names)] if sheet else book.sheet_names
        filled = {name: found for name in names if (found := book.get_sheet_by_name(name)).height}
    except CalamineError as error:
        raise InputError(f"{path} is damaged, or is not a spreadsheet: {error}") from error
    if len(filled) > 1:
        raise InputError(
            f"{path} has the sheets {list(filled)}. Save one of them as a file of its own, or "
            "choose it with read_table(sheet=NAME)."
        )
    text = io.StringIO()
    for found in filled.values():
        csv.writer(text, lineterminator="\n").writerows(
            [repr(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row]
            for row in found.to_python(skip_empty_area=False)
        )
    return text.getvalue().encode()


def _read_archive(path: Path) -> dict[str, AnyArray]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                arrays[name] = _read_array(file, member.file_size, f"The array {name!r} in {path}")
    return arrays


def _read_array(file: IO[bytes], size: int, where: str) -> AnyArray:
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


def _array_frame(path: Path, array: AnyArray) -> pd.DataFrame:
    if array.dtype.names and array.ndim == 1:
        return _named_frame(path, {name: array[name] for name in array.dtype.names})
    if array.ndim not in (1, 2):
        raise InputError(
            f"{path} must hold an array of the shape (rows, columns) or (rows,), got "
            f"{array.shape}. Load it with numpy.load, reshape it and pass the array."
        )
    return pd.DataFrame(_numbers_or_text(path, array), copy=False)


def _archive_frame(path: Path, arrays: dict[str, AnyArray]) -> pd.DataFrame:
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


def _named_frame(path: Path, arrays: dict[str, AnyArray]) -> pd.DataFrame:
    """Arrays side by side. The columns of a matrix `a` are named `a_0`, `a_1` and so on."""
    names: list[str] = []
    columns: list[AnyArray] = []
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


def _numbers_or_text(path: Path, array: AnyArray) -> AnyArray:
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8", "replace")
    if array.dtype.kind in "UMm":
        return array.astype(str)
    raise InputError(f"{path} must hold real numbers, but holds {array.dtype}.")
