"""Where the header and the data of a text table are, judged from its first lines."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.data._text_delimiter import Row, Sample, split_sample
from tsnn_lab.data._text_numbers import MISSING, is_number, is_whole, is_word, proven_marks
from tsnn_lab.data._text_records import SPACES, UNDIVIDED, excerpt, is_comment, split, uncomment
from tsnn_lab.data._text_source import Line, TextFile

_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 100_000
_FAULTY_NUMBER = re.compile(r"[-+<>~]?\d|#[A-Z/0]+[!?]$")
"""Such as <0.5, or a spreadsheet's #DIV/0!."""
_UNIT = re.compile(r"[(\[].*[)\]]|.{0,3}|\S*[/°%^]\S*")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    start: int
    """The number of the first line of data."""
    names: list[str] | None
    """One a column; empty where the header has none."""
    header: list[str] | None
    """The cells of the header line, by which to know it if it comes again."""
    numeric: list[int]
    """The columns that start with numbers."""
    marks: set[str]
    """The decimal marks that the first rows prove."""


def find_layout(file: TextFile) -> Layout:
    sample = split_sample(_first_lines(file), file.path)
    if not sample.rows:
        raise InputError(f"{file.path} has no rows of data, only blank lines or comments.")
    typical = sample.typical or sample.rows
    width = len(typical[0].cells) if sample.typical else max(len(row.cells) for row in typical)
    numeric = [i for i in range(width) if _mostly_numbers([r.cells[i] for r in sample.typical])]
    top = _rows_above_data(sample, numeric, width)
    header, names, skipped = _find_header(sample, top, numeric, width, file.path)
    if skipped_rows := [row for row in skipped if header is None or _may_matter(row, width)]:
        warn_skipped(file.path, [(r.number, r.line) for r in skipped_rows], "above the data")
    start = max((row.number for row in [*skipped, header] if row), default=0) + 1
    data = [row for row in sample.rows if row.number >= start]
    if names is None and data:
        names = _commented_names(sample, data[0].number, width)
    # Trailing delimiters make columns with no name and no cells, which not every row has.
    filled = [row.cells for row in data if len(row.cells) == width] + [names or []]
    width = max((i + 1 for cells in filled for i, cell in enumerate(cells) if cell), default=width)
    marks = proven_marks(row.cells[i] for row in typical if row.number >= start for i in numeric)
    names = names and (names + [""] * width)[:width]
    header_cells = header.cells if header else None
    return Layout(sample.delimiter, width, start, names, header_cells, numeric, marks)


def warn_skipped(path: Path, lines: list[Line], why: str) -> None:
    number, line = lines[0]
    more = f", and {len(lines) - 1:,} more" if len(lines) > 1 else ""
    warn(f"Skipped line {number} of {path}, {excerpt(line)}{more}: {why}.", DataWarning)


def _first_lines(file: TextFile) -> list[Line]:
    taken, rows, characters = [], 0, 0
    with file.lines() as lines:
        for number, line in lines:
            taken.append((number, line))
            if line.strip() and not is_comment(line):
                rows, characters = rows + 1, characters + len(line)
            if rows >= _SAMPLE_LINES or (rows >= 20 and characters > _SAMPLE_CHARACTERS):
                break
            if len(taken) > 100 * _SAMPLE_LINES:
                break
    return taken


def _mostly_numbers(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) >= max(sum(map(is_word, cells)), 1)


def _under(row: Row, columns: list[int]) -> list[str]:
    return [row.cells[i] for i in columns if i < len(row.cells)]


def _rows_above_data(sample: Sample, numeric: list[int], width: int) -> list[Row]:
    """The rows before the first that has numbers, and no words, in the numeric columns."""
    for i, row in enumerate(sample.rows):
        cells = _under(row, numeric)
        if len(row.cells) == width and any(map(is_number, cells)) and not any(map(is_word, cells)):
            return sample.rows[:i]
    return sample.rows


def _find_header(
    sample: Sample, top: list[Row], numeric: list[int], width: int, path: Path
) -> tuple[Row | None, list[str] | None, list[Row]]:
    """The header, its names, and the other rows that come before the data."""
    if not numeric:
        first = next(row for row in sample.rows if len(row.cells) == width)
        return first, first.cells, [row for row in sample.rows if row.number < first.number]
    labels = [row for row in top if _is_labels(row, sample, numeric, width)]
    labels = [row for row in labels if not _may_be_faulty_data(row, sample, numeric)] or labels[:1]
    if labels:
        header = labels[-1]
        if width > 1 and len(labels) > 1 and labels[-2].number == header.number - 1:
            header = labels[-2] if all(map(_UNIT.fullmatch, header.cells)) else header
        cells = _under(header, numeric)
        if sum(map(is_number, cells)) >= sum(map(is_word, cells)):
            _warn_numeric_header(header, path)
        skipped = [row for row in top if row.number <= labels[-1].number and row is not header]
        return header, header.cells, skipped
    below = sample.rows[len(top) :]
    if below and _is_numbered_header(below[0], below[1:], numeric):
        if below[0].cells[0]:
            _warn_numeric_header(below[0], path)
        return below[0], below[0].cells, top
    # Rows with numbers are data even if they are faulty, so that the fault is reported.
    titles = top[: next((i for i, r in enumerate(top) if _is_data(r, sample, width)), len(top))]
    if not titles:
        return None, None, []
    last = titles[-1]
    if names := _uneven_names(last, sample, width):
        return last, names, titles[:-1]
    if sample.delimiter != SPACES and sum(map(bool, last.cells)) > 1:
        raise InputError(
            f"Line {last.number} of {path}, {excerpt(last.line)}, names {len(last.cells)} columns, "
            f"but line {sample.typical[0].number}, {excerpt(sample.typical[0].line)}, has {width} "
            "cells. Give each column one name, and quote cells that hold the delimiter; if the "
            "line is a title, start it with #."
        )
    return None, None, titles


def _is_labels(row: Row, sample: Sample, numeric: list[int], width: int) -> bool:
    """Whether the row has a cell for each column, with words where the data have numbers."""
    cells = _under(row, numeric)
    used = max(i for i in range(width) if any(r.cells[i] for r in sample.typical)) + 1
    if len(row.cells) < used or any(row.cells[width:]) or not any(map(is_word, cells)):
        return False
    if used > 2 and not any(row.cells[1:]):  # A title that a spreadsheet padded with empty cells.
        return False
    numbers = [cell for cell in cells if is_number(cell)]
    return all(map(is_whole, numbers)) or 2 * len(numbers) < len(cells)


def _may_be_faulty_data(row: Row, sample: Sample, numeric: list[int]) -> bool:
    """Whether it has a number or something like one, or repeats a category of the data."""
    cells = _under(row, numeric)
    if any(map(is_number, cells)) or all(map(_FAULTY_NUMBER.match, filter(is_word, cells))):
        return True
    return any(
        is_word(cell) and cell == below
        for other in sample.typical
        if other.number > row.number
        for cell, below in zip(row.cells, other.cells, strict=False)
    )


def _is_data(row: Row, sample: Sample, width: int) -> bool:
    numbers = sum(map(is_number, row.cells))
    if all(cell in MISSING for cell in row.cells):
        return True
    if sample.delimiter == SPACES:
        return 2 * numbers > len(row.cells) or (numbers > 0 and len(row.cells) == width)
    return numbers > 0 or (len(row.cells) == width and any(row.cells[1:]))


def _is_numbered_header(row: Row, below: list[Row], numeric: list[int]) -> bool:
    """Whether the row counts the columns, as pandas' 0, 1, 2 or a run of years does."""
    counting = list(map(str, range(len(row.cells))))
    if len(row.cells) > 1 and row.cells == ["", *counting[:-1]]:
        return all(other.cells[0] for other in below)
    cells = _under(row, numeric)
    if not all(map(is_whole, cells)) or any(int(b) - int(a) != 1 for a, b in pairwise(cells)):
        return False
    data = [cell for other in below for cell in _under(other, numeric)]
    fractions = len(data) > 1 and sum(map(is_whole, data)) < 0.1 * len(data)
    return fractions and (row.cells == counting or (len(cells) > 1 and int(cells[0]) > 1000))


def _warn_numeric_header(row: Row, path: Path) -> None:
    warn(
        f"Took line {row.number} of {path}, {excerpt(row.line)}, for the names of the columns. If "
        "it is data, put a line of names above it.",
        DataWarning,
    )


def _uneven_names(row: Row, sample: Sample, width: int) -> list[str] | None:
    """The names in a header that is a cell short, as R writes it, or has spaces in its names."""
    if sample.delimiter == SPACES:
        spaced = re.split(r"\s{2,}|\t", row.line.strip())
        if len(spaced) == width:
            return spaced
    first = [other.cells[0] for other in sample.typical]
    counts = all(map(is_whole, first)) and all(int(b) - int(a) == 1 for a, b in pairwise(first))
    quoted = all(other.line.startswith('"') for other in sample.typical)
    row_names = len(set(first)) == len(first) and (quoted or all(map(is_word, first)))
    if len(row.cells) == width - 1 and ((counts and first[0] in ("0", "1")) or row_names):
        return ["", *row.cells]
    return None


def _commented_names(sample: Sample, start: int, width: int) -> list[str] | None:
    """The names in the last comment above the data, where numpy.savetxt writes them."""
    above = [uncomment(line) for number, line in sample.comments if number < start]
    text = next((line for line in reversed(above) if line.strip("-= \t")), "")
    for delimiter in (",", sample.delimiter, SPACES) if sample.delimiter != UNDIVIDED else SPACES:
        names = [cell.strip() for cell in split(text, delimiter)]
        prose = any(name.endswith((":", "=", ".")) or is_number(name) for name in names)
        if len(names) == width and any(names) and not prose:
            return names
    return None


def _may_matter(row: Row, width: int) -> bool:
    """Whether a row beside the header could be data or another header, rather than a title."""
    filled = [cell for cell in row.cells if cell]
    return (
        2 * sum(map(is_number, filled)) >= len(filled)
        or len(filled) == width
        or (len(row.cells) == width and len(filled) > 1)
    )
