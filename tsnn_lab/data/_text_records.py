"""Lines split into cells, with comments told from rows."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._text_numbers import is_number
from tsnn_lab.data._text_source import Line

SPACES = " "
"""The delimiter that stands for any run of white space."""
UNDIVIDED = "\x1f"
"""The delimiter of a single column: a character that no text file holds."""

Record = tuple[int, str, list[str] | None]
"""The number of a record's first line, that line, and its cells; a comment has none."""

_COMMENT = re.compile(r"\s*(?:#+|%+|//)")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|[A-Z/0]+!)")
_QUOTED_OR_BARE = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line)) and not _SPREADSHEET_ERROR.match(line)


def uncomment(line: str) -> str:
    return _COMMENT.sub("", line, count=1).strip(" \n")


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line."""
    line = line.rstrip("\n")
    if '"' not in line:
        return line.split() if delimiter == SPACES else line.split(delimiter)
    if delimiter == SPACES:
        return [quoted or bare for quoted, bare in _QUOTED_OR_BARE.findall(line)]
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # A cell beyond the csv module's size limit.
        return line.split(delimiter)


def records(lines: Iterator[Line], delimiter: str, path: Path) -> Iterator[Record]:
    """Every comment and row. Blank lines, ruled lines and Excel's `sep=` line are passed over."""
    for number, line in lines:
        first = line.lstrip()[:1]
        if not first or ("---" in line and not line.strip("-+|: \t\n")):
            continue
        if number == 1 and re.fullmatch(r'"?sep=."?\s*', line):
            continue
        if first in "#%/" and is_comment(line) and not _is_tagged_row(line, delimiter):
            yield number, line, None
        elif '"' in line and line.count('"') % 2 and delimiter != SPACES:
            yield number, line, _split_across_lines((number, line), lines, delimiter, path)
        else:
            yield number, line, split(line, delimiter)


def _is_tagged_row(line: str, delimiter: str) -> bool:
    """Whether the # belongs to the first cell, as in a colour or a rank."""
    first, *others = split(line, delimiter)
    return (
        delimiter != SPACES and bool(re.fullmatch(r"#\w+", first)) and any(map(is_number, others))
    )


def _split_across_lines(first: Line, rest: Iterator[Line], delimiter: str, path: Path) -> list[str]:
    """A record with an odd number of quotes, in which a cell may run over line ends."""
    taken = [first[1]]

    def feed() -> Iterator[str]:
        yield taken[0]
        for _, line in rest:
            taken.append(line)
            yield line

    def pattern(line: str) -> list[bool]:
        return [is_number(cell) for cell in line.split(delimiter)]

    try:
        cells = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        cells = []
    # Two stray quotes would make one cell of all the rows between them.
    swallowed = len(taken) > 1 and any(pattern(taken[0])) and pattern(taken[0]) == pattern(taken[1])
    if swallowed or not cells:
        raise InputError(
            f"Line {first[0]} of {path} opens a quote that is not closed: {excerpt(first[1])}. "
            "Close or remove the quote."
        )
    return [cell.replace("\n", " ") for cell in cells]


def excerpt(line: str) -> str:
    line = line.strip()
    return repr(line if len(line) <= 60 else line[:57] + "...")
