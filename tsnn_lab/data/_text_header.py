"""The delimiter and the header of a text table, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.data._text_numbers import decimal_mark, is_number, is_word

SPACES = " "
"""The delimiter that stands for any run of white space."""
UNDIVIDED = "\x1f"
"""The delimiter of a single column: a character that no text file holds."""
_DELIMITERS = ("\t", ";", "|", ",", SPACES)
"""The earlier wins a tie: a comma is more often part of a cell than a semicolon is."""

_QUOTED_OR_BARE = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(#\s.*)|(\S+)')
_UNSPLIT_NUMBERS = re.compile(r"(?=.*\d)(?=.*[,;|\s])[-+\d.eE,;|\s]+")
_UNIT = re.compile(r"[(\[].*[)\]]|-?")
_WHOLE = re.compile(r"[-+]?\d{1,18}")
_SAY_WHICH = "Say which line holds the names with read_table(header=N), or header=0 if none does."


class Row(NamedTuple):
    number: int
    line: str
    cells: list[str]

    def of(self, path: Path) -> str:
        """For a message, after the word line."""
        line = self.line.strip()
        return f"{self.number} of {path}, {line if len(line) <= 60 else line[:57] + '...'!r}"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    start: int
    """The lines that come before the data."""
    names: list[str] | None
    numeric: list[int]
    """The columns that start with numbers."""
    mark: str | None
    """The decimal mark, if it is known."""


def split(line: str, delimiter: str) -> list[str]:
    if '"' in line and delimiter != SPACES and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    elif delimiter == SPACES:
        cells = [quoted or bare for quoted, note, bare in _QUOTED_OR_BARE.findall(line) if not note]
    else:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]


def warn_skipped(path: Path, rows: list[Row], why: str) -> None:
    if rows:
        more = f", and {len(rows) - 1:,} more" * (len(rows) > 1)
        warn(f"Skipped line {rows[0].of(path)}{more}: {why}.", DataWarning)


def _rows(lines: dict[int, str], delimiter: str) -> tuple[list[Row], list[Row]]:
    """All the rows, and the typical ones: those with the count of cells that numbers come in."""
    rows = [Row(number, line, split(line, delimiter)) for number, line in lines.items()]
    rows = [row for row in rows if any(row.cells)]
    numeric = [row for row in rows if any(map(is_number, row.cells))]
    widths = Counter(len(row.cells) for row in (numeric if 3 * len(numeric) >= len(rows) else rows))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return rows, [row for row in rows if len(row.cells) == width]


def find_delimiter(lines: dict[int, str], path: Path) -> str:
    """The one that divides most lines alike, leaves no numbers joined, and fits a line of names."""
    merits = {}
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in lines.values()):
            continue
        rows, typical = _rows(lines, delimiter)
        counted = [row for row in rows if re.search(r"\d", row.line)] or rows
        if not typical or len(typical[0].cells) == 1 or 2 * len(typical) < len(counted):
            continue
        joined = sum(
            any(_UNSPLIT_NUMBERS.fullmatch(cell) and not is_number(cell) for cell in row.cells)
            for row in typical
        )
        named = any(
            not any(map(is_number, row.cells)) and not row.cells[0].endswith((",", ";", "|"))
            for row in typical[:3]
        )
        if delimiter != SPACES or any(is_number(cell) for row in typical for cell in row.cells):
            merits[delimiter] = (named and delimiter != SPACES) or 2 * joined < len(typical), named
    best = max(merits, key=merits.__getitem__, default=UNDIVIDED)
    if best not in (",", SPACES) or merits[best][1]:
        return best
    # Lines such as 1,5 or 1 234 are one column if the line above them has one name.
    rows = _rows(lines, UNDIVIDED)[0]
    data = [row for row in rows if re.match(r"\W*\d", row.line)]
    if data and all(is_number(row.cells[0]) for row in data):
        if data[0] is not rows[0] and best not in rows[rows.index(data[0]) - 1].line:
            return UNDIVIDED
        for row in data:
            if re.search(r",0\d|^\s*-0,", row.line):
                raise InputError(
                    f"Line {row.of(path)}, can be one number with a decimal comma or two whole "
                    "numbers. Add a first line that names the columns."
                )
    return best


def find_layout(
    lines: dict[int, str], comments: dict[int, str], delimiter: str, header: int | None, path: Path
) -> Layout:
    """`header` is the line of the names, 0 if there is none, or None to find out."""
    rows, typical = _rows(lines, delimiter)
    # A header alone can hold a number once it is split at its spaces, as in Delta 13 C.
    cells = typical[0].cells if len(typical) == 1 or len(rows) == 1 else []
    wordy = delimiter == SPACES and sum(map(str.isalpha, cells)) > sum(map(is_number, cells))
    if not rows or (header != 0 and (wordy or (len(rows) == 1 and any(map(is_word, cells))))):
        raise InputError(f"{path} has no rows of data, only a header, comments or blank lines.")
    width = len(typical[0].cells)
    columns = list(zip(*(row.cells for row in typical), strict=True))
    numeric = [
        i
        for i, cells in enumerate(columns)
        if sum(map(is_number, cells)) >= max(sum(map(is_word, cells[1:])), 1)
    ]
    if header is None:
        start, names = _find_header(rows, typical, numeric, delimiter, path)
    elif header and header not in lines and header not in comments:
        raise InputError(f"header={header}, but that is not among the first lines of {path}.")
    else:
        start, names = header, split((lines | comments)[header], delimiter) if header else None
    data = [row for row in typical if row.number > start]
    if names is None and header is None and data:
        above = [line for n, line in comments.items() if n < data[0].number and line.strip("-= \t")]
        names = _commented_names(above[-1], delimiter, width) if above else None
    if names and len(names) == width - 1 and _has_row_names(data):
        names = ["", *names]
    used = max((i + 1 for row in data for i, cell in enumerate(row.cells) if cell), default=0)
    if names and data and (len(names) < used or any(names[width:])):
        raise InputError(
            f"Line {start} names {len(names)} columns, but line {data[0].of(path)}, has "
            f"{width} cells. Give each column one name, and quote cells that hold the "
            "delimiter; if the line is a title, start it with #."
        )
    # Semicolons separate the cells where the comma is the decimal mark, so 1.234 is unclear there.
    cells = [row.cells[i] for row in data for i in numeric]
    unclear = delimiter == ";" or any("," in cell for cell in cells)
    mark = decimal_mark(cells) or (None if unclear else ".")
    return Layout(delimiter, width, start, names and (names + [""] * width)[:width], numeric, mark)


def _find_header(
    rows: list[Row], typical: list[Row], numeric: list[int], delimiter: str, path: Path
) -> tuple[int, list[str] | None]:
    """The last line before the data, and the names."""
    width = len(typical[0].cells)
    used = max(i + 1 for row in typical for i, cell in enumerate(row.cells) if cell)

    def count(kind: Callable[[str], bool], row: Row) -> int:
        return sum(kind(row.cells[i]) for i in numeric if i < len(row.cells))

    first = next((r for r in typical if count(is_number, r) and not count(is_word, r)), None)
    top = rows[: rows.index(first)] if first else rows[: rows.index(typical[0]) + 1]
    labels = [
        row
        for row in top
        if len(row.cells) >= used
        and not any(row.cells[width:])
        and (count(is_word, row) or not numeric)
        and (used < 3 or any(row.cells[1:]))  # A spreadsheet pads a title with empty cells.
    ]
    labels = [row for row in labels if any(row.cells[1:])] or labels
    # Beside a line of names, one with numbers is faulty data, and is reported with its column.
    labels = [row for row in labels if not count(is_number, row)] or labels[:1]
    units = [row for row in labels[1:] if all(map(_UNIT.fullmatch, row.cells))]
    labels = [row for row in labels if row not in units]
    if labels:
        header = labels[-1]
        spacing = typical[-1].number - typical[-2].number if len(typical) > 1 else 1
        if len(labels) > 1 and header.number - labels[-2].number <= spacing:
            raise InputError(
                f"Line {header.of(path)}, and the line above could each be the header. "
                "Start the one that does not with #, or correct it if it is data."
            )
        if count(is_number, header) >= max(count(is_word, header), 1) and not _counts(header.cells):
            raise InputError(f"Line {header.of(path)}, can be names or faulty data. {_SAY_WHICH}")
        above = [row for row in top if row.number < header.number]
        doubtful = [r for r in above if 2 * sum(map(is_number, r.cells)) >= sum(map(bool, r.cells))]
        warn_skipped(path, doubtful, "it is above the header")
        warn_skipped(path, units, "it holds units")
        return max(row.number for row in [header, *units]), header.cells
    if first and _is_numbered_header(first, typical[typical.index(first) + 1 :], numeric, path):
        return first.number, first.cells
    # Rows that are mostly numbers, or fit the table, are data even if they are faulty.
    titles: list[Row] = []
    for row in top:
        numbers, words = (sum(map(kind, row.cells)) for kind in (is_number, is_word))
        if numbers >= words or (len(row.cells) == width and any(row.cells[1:])):
            break
        titles.append(row)
    if not titles:
        return 0, None
    last = titles[-1]
    if delimiter == SPACES:
        if len(spaced := re.split(r"\s{2,}|\t", last.line.strip())) == width:
            return last.number, spaced
        if len(last.cells) == width - 1 and (0 not in numeric or _has_row_names(typical)):
            return last.number, last.cells
    elif sum(map(bool, last.cells)) > 1 or (
        len(last.cells) + 1 == width and _has_row_names(typical)
    ):
        return last.number, last.cells
    warn_skipped(path, titles, "it is above the data, and does not name each column")
    return last.number, None


def _counts(cells: list[str]) -> bool:
    """Whether the numbers among these cells are whole and rise evenly, as years or channels do."""
    numbers = [cell for cell in cells if is_number(cell)]
    if not all(map(_WHOLE.fullmatch, numbers)):
        return False
    steps = set(np.diff([int(cell) for cell in numbers]))
    return len(steps) == 1 and (min(steps) == 1 or (len(numbers) > 2 and min(steps) > 0))


def _is_numbered_header(row: Row, below: list[Row], numeric: list[int], path: Path) -> bool:
    """Whether the names are numbers, such as pandas' 0, 1, 2, above data that are not whole."""
    if row.cells == ["", *map(str, range(len(row.cells) - 1))] and all(r.cells[0] for r in below):
        return True
    names = [row.cells[i] for i in numeric]
    data = [other.cells[i] for other in below for i in numeric]
    if len(data) < 2 or sum(bool(_WHOLE.fullmatch(cell)) for cell in data) >= 0.1 * len(data):
        return False
    if not (_counts(names) or row.cells == ["0"]):
        return False
    if len(names) < 3:
        raise InputError(f"Line {row.of(path)}, can be names or data. {_SAY_WHICH}")
    warn(f"Line {row.of(path)}, counts the columns, so it names them. {_SAY_WHICH}", DataWarning)
    return True


def _has_row_names(rows: list[Row]) -> bool:
    """Whether the first cells are labels that the header leaves unnamed, as R and pandas write."""
    first = [row.cells[0] for row in rows]
    if all(row.line.startswith('"') for row in rows):
        return len(set(first)) == len(first)
    return any(first == [str(start + i) for i in range(len(first))] for start in (0, 1))


def _commented_names(comment: str, delimiter: str, width: int) -> list[str] | None:
    """The names in the last comment above the data, where numpy.savetxt writes them."""
    for divider in (",", delimiter, SPACES) if delimiter != UNDIVIDED else SPACES:
        names = split(comment, divider)
        prose = any(name.endswith((":", "=", ".")) or is_number(name) for name in names)
        if len(names) == width and any(names) and not prose:
            return names
    return None
