"""A text table as a DataFrame.

pandas converts the columns of plain numbers, a block of rows at a time. Any other columns are
gathered as text in a second pass, and read cell by cell.
"""

import csv
import io
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.data._text_layout import Layout, find_layout, warn_skipped
from tsnn_lab.data._text_numbers import MISSING, read_column
from tsnn_lab.data._text_records import UNDIVIDED
from tsnn_lab.data._text_rows import DataRows
from tsnn_lab.data._text_source import TextFile

_BLOCK_CELLS = 200_000
_SWAP_MARKS = bytes.maketrans(b",.", b".,")

_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
"""From 3.1 on, pandas rounds correctly by default and deprecates the option."""


def read_text_table(path: Path) -> pd.DataFrame:
    file = TextFile(path)
    layout = find_layout(file)
    rows = DataRows(file, layout)
    columns: dict[int, NDArray[Any]] = _plain_columns(rows, layout, path)
    for why, skipped in rows.skipped.items():
        warn_skipped(path, skipped, why)

    names = [name.strip() for name in layout.names or [""] * layout.width]
    others = [
        i for i, name in enumerate(names) if i not in columns or (not name and _empty(columns[i]))
    ]
    texts, lines = _text_columns(DataRows(file, layout), layout.width, others)
    kept = [
        i
        for i, name in enumerate(names)
        if name or i not in texts or any(block.strip() for block in texts[i])
    ]
    if any(names) and len(kept) > 1 and names[kept[0]] in ("", "Unnamed: 0"):
        _check_index(columns.get(kept.pop(0)), path)

    labels = _labels([names[i] for i in kept])
    problems = {}
    for i, label in zip(kept, labels, strict=True):
        if i not in columns:
            cells = "\n".join(texts.pop(i)).split("\n")
            columns[i], problem = read_column(cells, lines, layout.marks, label, path)
            if problem:
                problems[label] = problem
    frame = pd.DataFrame({i: columns[i] for i in kept}, copy=False)
    frame.columns = labels
    frame.attrs["problems"] = problems
    return frame


def unique_names(names: Sequence[str]) -> list[str]:
    """Stripped names, with blank and repeated ones made distinct as pandas does: a, a.1, a.2."""
    wanted = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(names)]
    taken = set(wanted)
    unique: dict[str, None] = {}
    for name in wanted:
        candidate, copy = name, 0
        while candidate in unique or (copy and candidate in taken):
            copy += 1
            candidate = f"{name}.{copy}"
        unique[candidate] = None
    return list(unique)


def _labels(names: list[str]) -> Sequence[str | int]:
    numbers = range(len(names))
    return numbers if not any(names) or names == list(map(str, numbers)) else unique_names(names)


def _empty(column: NDArray[np.float64]) -> bool:
    return bool(np.isnan(column).all())


def _check_index(column: NDArray[np.float64] | None, path: Path) -> None:
    """Warn if the unnamed first column holds numbers that do not look like row labels."""
    if column is not None and not (np.all(column == column.round()) and pd.Index(column).is_unique):
        warn(
            f"Left out the first column of {path}: it has no name, like a row index. If it is "
            "data, name it in the header.",
            DataWarning,
        )


def _blocks(rows: DataRows, width: int) -> Iterator[list[tuple[int, str]]]:
    joined = ((number, UNDIVIDED.join(cells)) for number, cells in rows)
    while block := list(islice(joined, max(_BLOCK_CELLS // width, 100))):
        yield block


def _plain_columns(rows: DataRows, layout: Layout, path: Path) -> dict[int, NDArray[np.float64]]:
    """The columns in which every cell is a plain number or is missing."""
    # Semicolons separate the cells where the comma is the decimal mark.
    commas = layout.marks == {","} or (not layout.marks and layout.delimiter == ";")
    parts: dict[int, list[NDArray[np.float64]]] = {i: [] for i in range(layout.width)}
    count = 0
    for block in _blocks(rows, layout.width):
        text = "".join(f"{line}\n" for _, line in block).encode()
        parsed = pd.read_csv(
            io.BytesIO(text.translate(_SWAP_MARKS) if commas else text),
            sep=UNDIVIDED,
            names=range(layout.width),
            usecols=list(parts) or [0],
            quoting=csv.QUOTE_NONE,
            na_values=MISSING,
            keep_default_na=False,
            skip_blank_lines=False,
            low_memory=False,
            **_EXACT,
        )
        count += len(block)
        for i in list(parts):
            if parsed[i].dtype.kind in "iuf":
                parts[i].append(parsed[i].to_numpy(np.float64, copy=True))
            else:
                del parts[i]
    if not count:
        raise InputError(f"{path} has a header but no rows of data.")
    return {i: np.concatenate(parts.pop(i)) for i in list(parts)}


def _text_columns(
    rows: DataRows, width: int, wanted: list[int]
) -> tuple[dict[int, list[str]], Sequence[int]]:
    """The wanted columns as blocks of one cell a line, which is compact, and the rows' lines."""
    texts: dict[int, list[str]] = {i: [] for i in wanted}
    lines = array("q")
    for block in _blocks(rows, width) if wanted else ():
        lines.extend(number for number, _ in block)
        cells = UNDIVIDED.join(line for _, line in block).split(UNDIVIDED)
        for i in wanted:
            texts[i].append("\n".join(cells[i::width]))
    return texts, lines
