"""Numbers as people write them: decimal commas, grouped digits, Fortran exponents."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MISSING_TEXT = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
MISSING = _MISSING_TEXT | {"na", "NAN", "-nan", "+nan", "-NaN", "None", "missing", "\\N"}
"""Empty cells among numbers. Among text, words such as None can be categories."""


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '](?:\d\d,)*\d{{3}})+"
    plain = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[ed][-+]?\d+)?"
    return re.compile(
        rf"[-+]?(?:{plain}|{grouped}(?:[{decimal}]\d+)?|inf(?:inity)?)", re.ASCII | re.IGNORECASE
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_TYPOGRAPHY |= {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # Full-width forms.
_TO_PYTHON = {".": str.maketrans("dD", "ee", ", '"), ",": str.maketrans(",dD", ".ee", ". '")}


def _tidy(cell: str) -> str:
    return (cell if cell.isascii() else cell.translate(_TYPOGRAPHY)).strip().strip("'")


def parse_number(cell: str, decimal: str) -> float | None:
    """The value of a cell if `decimal` is the decimal mark; None if it is no number then."""
    cell = _tidy(cell)
    return (
        float(cell.translate(_TO_PYTHON[decimal])) if _PATTERNS[decimal].fullmatch(cell) else None
    )


def is_number(cell: str) -> bool:
    cell = _tidy(cell)
    return bool(_PATTERNS["."].fullmatch(cell) or _PATTERNS[","].fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell.strip() not in MISSING and not is_number(cell)


def is_whole(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d{1,18}", cell.strip()) is not None


def proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell must have: 0,5 proves the comma, but 1,234 nothing."""
    marks = set()
    for cell in cells:
        possible = [mark for mark in ".," if parse_number(cell, mark) is not None]
        if len(possible) == 1:
            marks.add(possible[0])
    return marks


def read_column(
    cells: list[str], lines: Sequence[int], marks: set[str], label: str | int, path: Path
) -> tuple[NDArray[Any], str | None]:
    """A column as numbers or else as text, and what is wrong if it should have been numbers.

    `marks` are the decimal marks that the file is known to use.
    """
    cells = [cell.strip() for cell in cells]
    distinct = [cell for cell in dict.fromkeys(cells) if cell not in MISSING]
    words = {cell for cell in distinct if not is_number(cell)}

    def at(cell: str) -> str:
        return f"{cell[:40]!r} on line {lines[cells.index(cell)]}"

    problem = None
    if words:
        strays = [cell for cell in cells if cell in words]
        if 2 * len(strays) <= sum(cell not in MISSING for cell in cells):
            others = f" ({len(strays):,} such cells in all)" if len(strays) > 1 else ""
            problem = (
                f"holds numbers, but {at(strays[0])} is not one{others}. Correct the cell, or "
                "empty it if the value is missing."
            )
    else:
        point, comma = ([parse_number(cell, mark) for cell in distinct] for mark in ".,")
        if None in point and None in comma:
            problem = (
                f"mixes two ways to write numbers: {at(distinct[comma.index(None)])} and "
                f"{at(distinct[point.index(None)])}. Use one decimal mark throughout."
            )
        elif None in point or None in comma or point == comma or len(marks) == 1:
            by_comma = None in point or (None not in comma and marks == {","})
            values = dict(zip(distinct, comma if by_comma else point, strict=True))
            return np.array([values.get(cell, np.nan) for cell in cells], np.float64), None
        else:
            i = next(i for i in range(len(distinct)) if point[i] != comma[i])
            problem = (
                f"is ambiguous: {at(distinct[i])} can mean {point[i]:g} or {comma[i]:g}. Save the "
                "file without thousands separators, or load it with pandas.read_csv, giving "
                "decimal= and thousands=, and pass the DataFrame."
            )
    text = np.array([None if cell in _MISSING_TEXT else cell for cell in cells], object)
    return text, problem and f"The column {label!r} of {path} {problem}"
