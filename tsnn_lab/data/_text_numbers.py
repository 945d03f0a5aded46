"""The cells of a text table as numbers, in the ways that people and spreadsheets write them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsnn_lab.base import DataWarning, Floats, Indices, InputError, warn

MISSING_TEXT = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
MISSING = MISSING_TEXT | {"na", "NAN", "-nan", "+nan", "-NaN", "None", "missing", "\\N"}
"""Empty cells among numbers. Among text, words such as None can be categories."""
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|[A-Z/0]+!)|Err:\d{3}")

_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_TYPOGRAPHY |= {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # Full-width forms.
_TO_PYTHON = {".": str.maketrans("dD(", "ee-", ", ')"), ",": str.maketrans(",dD(", ".ee-", ". ')")}


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '](?:\d\d,)*\d{{3}})+(?:[{decimal}]\d+)?"
    plain = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[ed][-+]?\d+)?"
    size = rf"(?:{plain}|{grouped}|inf(?:inity)?)"
    return re.compile(rf"[-+]?{size}|\({size}\)", re.ASCII | re.IGNORECASE)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(cell: str, decimal: str) -> float | None:
    """The value of a cell if `decimal` is the decimal mark; None if it is no number then."""
    cell = (cell if cell.isascii() else cell.translate(_TYPOGRAPHY)).strip().strip("'")
    found = _PATTERNS[decimal].fullmatch(cell)
    return float(cell.translate(_TO_PYTHON[decimal])) if found else None


@lru_cache(4096)
def is_number(cell: str) -> bool:
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def is_word(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell) and not SPREADSHEET_ERROR.fullmatch(cell)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one mark that these cells prove, if any: 0,5 proves the comma, but 1,234 nothing."""
    marked = {cell for cell in cells if "." in cell or "," in cell or not cell.isascii()}
    fits = {tuple(mark for mark in ".," if parse_number(cell, mark) is not None) for cell in marked}
    proven = [marks[0] for marks in fits if len(marks) == 1]
    return proven[0] if len(proven) == 1 else None


def as_text(cells: pa.ChunkedArray, missing: set[str] = MISSING_TEXT) -> pa.ChunkedArray:
    """Trimmed, and null where missing. Unpadded `MISSING_TEXT` is null from the start."""
    trimmed = cells if cells.type == pa.float64() else pc.utf8_trim_whitespace(cells)
    if trimmed is cells or (missing is MISSING_TEXT and trimmed.equals(cells)):
        return cells
    return pc.if_else(pc.is_in(trimmed, pa.array(list(missing))), None, trimmed)


def as_numbers(
    cells: pa.ChunkedArray, mark: str | None, what: str, line_of: Callable[[int], int]
) -> Floats | None:
    """A column as float64, or None if it is text. One that is neither raises an InputError.

    `mark` is the file's decimal mark if that is known, and `what` names the column in messages.
    """
    if cells.type == pa.float64():
        return np.asarray(np.require(cells.to_numpy(), requirements="W"))
    spread = (cells[i].as_py() or "" for i in range(0, len(cells), len(cells) // 100 + 1))
    some = [cell for cell in map(str.strip, spread) if cell not in MISSING]
    if len(some) > 20 and all(map(is_word, set(some))):
        return None
    cells = as_text(cells, MISSING)
    if mark == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        with suppress(pa.ArrowInvalid):
            plain = pc.replace_substring(cells, ",", ".") if mark == "," else cells
            return np.array(pc.cast(plain, pa.float64()))

    encoded = pc.dictionary_encode(cells.combine_chunks())
    distinct = encoded.dictionary.to_pylist()
    codes: Indices = encoded.indices.fill_null(len(distinct)).to_numpy()
    counts = np.bincount(codes, minlength=len(distinct) + 1)[:-1]

    def at(i: int) -> str:
        return f"{distinct[i][:40]!r} on line {line_of(int((codes == i).argmax()))}"

    errors = [i for i, cell in enumerate(distinct) if SPREADSHEET_ERROR.fullmatch(cell)]
    point, comma = ([parse_number(cell, decimal) for cell in distinct] for decimal in ".,")
    for i in errors:
        point[i] = comma[i] = np.nan
    if words := [i for i in range(len(distinct)) if point[i] is None and comma[i] is None]:
        share = counts[words].sum() / counts.sum()
        if share > 0.5 or (share > 0.1 and len(words) > 20):  # The latter are codes, such as 113B.
            return None
        others = f" ({counts[words].sum():,} such cells in all)" if counts[words].sum() > 1 else ""
        raise InputError(
            f"{what} holds numbers, but {at(words[0])} is not one{others}. Correct the cell, or "
            "empty it if the value is missing."
        )
    if None in point and None in comma:
        raise InputError(
            f"{what} mixes two ways to write numbers: {at(comma.index(None))} and "
            f"{at(point.index(None))}. Use one decimal mark throughout."
        )
    if mark is None and None not in point and None not in comma:
        for i in (i for i in range(len(distinct)) if point[i] != comma[i] and i not in errors):
            raise InputError(
                f"{what} is ambiguous: {at(i)} can mean {point[i]:g} or {comma[i]:g}. Save the "
                'file without thousands separators, or give read_table decimal="." or ",".'
            )
    signs = [cell[0] for cell in distinct]
    if "(" in signs and "-" in signs:
        raise InputError(
            f"{what} has both {at(signs.index('('))} and {at(signs.index('-'))}, so brackets may "
            "not mean a negative number. Write them all in one way."
        )
    if errors:
        warn(
            f"{what} has the spreadsheet error {at(errors[0])}, which is read as missing "
            f"({counts[errors].sum():,} in all).",
            DataWarning,
        )
    by_comma = None in point or (None not in comma and mark == ",")
    return np.array([*(comma if by_comma else point), np.nan], np.float64)[codes]
