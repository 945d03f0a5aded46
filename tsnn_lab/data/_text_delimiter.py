"""Which character separates the cells of a text table."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.data._text_numbers import is_number
from tsnn_lab.data._text_records import SPACES, UNDIVIDED, excerpt, records, split, uncomment
from tsnn_lab.data._text_source import Line

_DELIMITERS = ("\t", ";", "|", ",", SPACES, UNDIVIDED)
"""The earlier wins a tie: a comma is more often part of a cell than a semicolon is."""

_UNSPLIT_NUMBERS = re.compile(r"(?=.*\d)(?=.*[,;|\s])[-+\d.eE,;|\s]+")


@dataclass(frozen=True)
class Row:
    number: int
    line: str
    cells: list[str]


@dataclass(frozen=True)
class Sample:
    """The start of a file, split at one delimiter."""

    delimiter: str
    rows: list[Row]
    comments: list[Line]
    typical: list[Row]
    """The rows that hold a number and have the most common count of cells."""


def split_sample(lines: list[Line], path: Path) -> Sample:
    """The lines split at the delimiter that makes the most regular table of numbers."""
    samples = {delimiter: _split(lines, delimiter, path) for delimiter in _DELIMITERS}
    usable = [
        sample
        for sample in samples.values()
        if sample.typical and (len(sample.typical[0].cells) > 1 or sample.delimiter == UNDIVIDED)
    ]
    if not usable:
        return max(samples.values(), key=_regular_text_rows)
    # Cells such as "39.6 mm" give numbers only at spaces, which then do not split the header alike.
    if [sample.delimiter for sample in usable] == [SPACES] and not _is_rectangle(usable[0]):
        return next(filter(_is_rectangle, samples.values()), usable[0])
    single = samples[UNDIVIDED]
    if any("," in row.line for row in single.typical) and _has_decimal_commas(single, usable, path):
        return single
    divided = [sample for sample in usable if sample is not single]
    plain = sum(not re.search(r"[,\s]", row.line.strip()) for row in single.typical)
    most = max([plain] + [len(sample.typical) for sample in divided])
    return max((s for s in divided if len(s.typical) >= 0.9 * most), key=_merit, default=single)


def _split(lines: list[Line], delimiter: str, path: Path) -> Sample:
    rows, comments = [], []
    # A bad quote is reported when the whole file is read, if this is the delimiter.
    with suppress(InputError):
        for number, line, cells in records(iter(lines), delimiter, path):
            if cells is None:
                comments.append((number, line))
            elif any(stripped := [cell.strip() for cell in cells]):
                rows.append(Row(number, line, stripped))
    numeric = [row for row in rows if any(map(is_number, row.cells))]
    widths = Counter(len(row.cells) for row in numeric)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return Sample(delimiter, rows, comments, [row for row in numeric if len(row.cells) == width])


def _is_rectangle(sample: Sample) -> bool:
    widths = {len(row.cells) for row in sample.rows}
    return len(widths) == 1 and widths != {1}


def _merit(sample: Sample) -> tuple[bool, bool]:
    """Whether the numbers came apart, and whether the line above has a name for each column."""
    unsplit = sum(
        any(_UNSPLIT_NUMBERS.fullmatch(cell) and not is_number(cell) for cell in row.cells)
        for row in sample.typical
    )
    first = sample.typical[0]
    above = [row for row in sample.rows if row.number < first.number]
    names = above[-1].cells if above else []
    named = len(names) == len(first.cells) and not names[0].endswith((",", ";", "|"))
    return (named and sample.delimiter != SPACES) or 2 * unsplit < len(sample.typical), named


def _regular_text_rows(sample: Sample) -> float:
    widths = Counter(len(row.cells) for row in sample.rows if len(row.cells) > 1)
    if sample.delimiter in (SPACES, UNDIVIDED):
        return len(sample.rows) / 2 if sample.delimiter == UNDIVIDED else 0
    return max(widths.values(), default=0)


def _has_decimal_commas(single: Sample, usable: list[Sample], path: Path) -> bool:
    """Whether lines such as 1,5 are one column, rather than two columns of whole numbers."""
    if len(single.typical) < 0.9 * max(len(sample.typical) for sample in usable):
        return False
    rows = [row for row in single.typical if "," in row.line]
    if '"' in rows[0].line:
        return True
    start = single.typical[0].number
    above = [row.line for row in single.rows if row.number < start] or [
        uncomment(line) for number, line in single.comments if number < start
    ]
    telling = [row for row in rows if re.search(r",0\d|^\s*-0,", row.line)]
    if above and len(split(above[-1], ",")) > 1:
        return False
    if not any(row.number < start for row in single.rows):
        if telling and not above:
            raise InputError(
                f"Line {telling[0].number} of {path}, {excerpt(telling[0].line)}, can be one "
                "number with a decimal comma or two whole numbers. Add a first line that names "
                "the columns."
            )
        return bool(telling)
    if not telling and len(rows) == len(single.typical):
        warn(
            f"Read {excerpt(rows[0].line)} on line {rows[0].number} of {path} as one number, since "
            "the line above has one name. If there are two columns, name both.",
            DataWarning,
        )
    return True
