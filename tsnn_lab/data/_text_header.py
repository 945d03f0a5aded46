"""Which of a text table's first rows holds the names, and which columns hold numbers."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tsnn_lab.base import DataWarning, InputError, warn
from tsnn_lab.data._text_numbers import is_number, is_word

_WHOLE = re.compile(r"[-+]?\d{1,18}")
_SAY_WHICH = "Say which line holds the names with read_table(header=N), or header=0 if none does."


class Row(NamedTuple):
    path: Path
    line: int
    text: str
    cells: list[str]

    def __str__(self) -> str:
        """For a message, after the word line."""
        text = self.text.strip()
        return f"{self.line} of {self.path}, {text if len(text) <= 60 else text[:57] + '...'!r},"

    def at(self, columns: list[int]) -> list[str]:
        return [self.cells[i] for i in columns if i < len(self.cells)]

    def has_numbers(self, columns: list[int]) -> bool:
        """Whether these columns hold numbers and no words."""
        return any(map(is_number, self.at(columns))) and not any(map(is_word, self.at(columns)))


def split(text: str, delimiter: str) -> list[str]:
    reader = csv.reader([text.strip(" \n")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def typical_rows(rows: list[Row]) -> tuple[list[Row], list[int]]:
    """The rows with the usual count of cells, and their columns that are mostly numbers."""
    widths = Counter(len(row.cells) for row in rows[-20:] if any(map(is_number, row.cells)))
    widths = widths or Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    typical = [row for row in rows if len(row.cells) == width]
    columns = enumerate(zip(*(row.cells for row in typical[-20:]), strict=True))
    counts = [(i, sum(map(is_number, c)), sum(map(is_word, c[1:]))) for i, c in columns]
    return typical, [i for i, numbers, words in counts if numbers >= max(words, 1)]


def find_header(rows: list[Row], delimiter: str) -> tuple[Row | None, bool]:
    """The last row above the data, and whether it holds names rather than a title."""
    typical, numeric = typical_rows(rows)
    used = max((i + 1 for row in typical for i, cell in enumerate(row.cells) if cell), default=0)
    data = list(islice((row for row in typical if row.has_numbers(numeric)), 20))
    top = rows[: rows.index(data[0]) if data else rows.index(typical[0]) + 1]
    # A spreadsheet pads a title with empty cells, and R and pandas leave their row labels unnamed.
    named = [row for row in top if any(map(is_word, row.at(numeric) or row.cells))]
    named = [row for row in named if used == 1 or any(row.cells[1:]) or len(row.cells) == used - 1]
    full = [row for row in named if len(row.cells) >= used and not any(row.cells[used + 1 :])]
    # Beside a row of names, one with numbers is faulty data, and is reported with its column.
    if full := [row for row in full if not any(map(is_number, row.at(numeric)))] or full[:1]:
        header, spacing = full[-1], min(np.diff([row.line for row in typical]), default=1)
        if len(full) > 1 and header.line - full[-2].line <= spacing:
            raise InputError(
                f"Line {header} and the line above could each be the header. Start the one that "
                "does not hold the names with #, or correct it if it is data."
            )
        numbers, words = (sum(map(kind, header.at(numeric))) for kind in (is_number, is_word))
        if numbers >= max(words, 1) and not _counts(header.cells):
            raise InputError(f"Line {header} can be names or faulty data. {_SAY_WHICH}")
        for row in top[: top.index(header)]:
            if 2 * sum(map(is_number, row.cells)) >= sum(map(bool, row.cells)):
                warn(f"Skipped line {row} since it is above the header.", DataWarning)
        return header, True
    first, below = data[0] if data else typical[0], [row.at(numeric) for row in data[1:]]
    if first.cells == ["", *map(str, range(used - 1))] and all(row.cells[0] for row in data[1:]):
        return first, True  # As pandas writes an array.
    whole = all(_WHOLE.fullmatch(cell) for cells in below for cell in cells)
    counts = _counts(first.at(numeric)) or first.cells == ["0"]
    telling = not whole or len(numeric) > 2 or any(len(cell) == 4 for cell in first.at(numeric))
    alone = not below and any(map(is_word, first.cells)) and (delimiter == " " or not top)
    if alone or (below and counts and telling and not any(map(_counts, below))):
        raise InputError(f"Line {first} can be names or data. {_SAY_WHICH}")
    titles = []
    for row in top:  # One that is mostly numbers, or fits the table, is data even if it is faulty.
        fits = len(row.cells) == len(first.cells) and any(row.cells[1:])
        numbers, words = (sum(map(kind, row.cells)) for kind in (is_number, is_word))
        if fits or numbers > words or (numbers == words and delimiter != " "):
            break
        titles.append(row)
    return (
        (titles[-1], titles[-1] in named and any(titles[-1].cells[1:])) if titles else (None, False)
    )


def _counts(cells: list[str]) -> bool:
    """Whether the numbers among these cells are whole and rise evenly, as years or channels do."""
    numbers = [int(cell) if _WHOLE.fullmatch(cell) else np.nan for cell in cells if is_number(cell)]
    steps = set(np.diff(numbers))
    return len(steps) == 1 and bool(min(steps) == 1 or (len(numbers) > 2 and min(steps) > 0))


def column_names(header: Row, data: list[Row], certain: bool) -> list[str] | None:
    """A name for each column. A row that is not `certain` to be the header may be a title."""
    names, width = header.cells, len(data[0].cells)
    labels = [row.cells[0] for row in data]
    numbered = all(map(_WHOLE.fullmatch, labels)) and labels[0] in "01" and _counts(labels)
    quoted = all(row.text.startswith('"') for row in data) and len(set(labels)) == len(labels)
    if len(names) == width - 1 and (numbered or quoted):
        return ["", *names]
    if not any(names[width:]) and not any(any(row.cells[len(names) :]) for row in data):
        return (names + [""] * width)[:width]
    if certain:
        raise InputError(
            f"Line {header.line} names {len(names)} columns, but line {data[0]} has {width} cells. "
            "Give each column one name, and quote cells that hold the delimiter. If the line is a "
            "title, start it with #."
        )
    return None


def commented_names(comment: str, delimiter: str, width: int) -> list[str] | None:
    """The names in the last comment above the data, where numpy.savetxt writes them."""
    for divider in (",", delimiter, " ") if width > 1 else " ":
        names = split(comment, divider)
        prose = any(name.endswith((":", "=", ".", "--")) or is_number(name) for name in names)
        if len(names) == width and any(names) and not prose:
            return names
    return None
