"""A text table as a DataFrame. CleverCSV finds the delimiter, and Arrow splits and converts."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tsnn_lab.base import DataWarning, InputError, warn
from tsnn_lab.data._table import Layout
from tsnn_lab.data._text_header import (
    Row,
    column_names,
    commented_names,
    find_header,
    split,
    typical_rows,
)
from tsnn_lab.data._text_numbers import (
    MISSING_TEXT,
    SPREADSHEET_ERROR,
    as_numbers,
    as_text,
    decimal_mark,
    is_number,
    is_word,
)

_SAMPLE_LINES = 120
"""Enough to see past a long title."""
_UNDIVIDED = "\x1f"
"""The delimiter of a single column: a character that no text file holds."""
_NO_ROW = re.compile(
    rb'\n(?![\d.]|-\d)(?:(?:""[,;\t]"*|[ \t,;|\x1a])++|[-+|: \t]*---[-+|: \t]*+|"?sep=."?|[ \t]*+'
    rb"(?!%b|#(?:[0-9a-fA-F]{6}|\d+)[,;\t|])((?:#|%%|//).*))(?=\n)"
    % SPREADSHEET_ERROR.pattern.encode()
)
"""An empty row, a ruled line, Excel's sep=, or a comment. #ff0000 and #1 are cells."""
_DATE_AND_TIME = re.compile(rb"(?<!\S)\d+[-/.]\w+[-/.]\d+ \d\d?:\d\d\S*(?: [AP]M)?(?!\S)")
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|moyenne|median|std|stdev"
    r"|standard (dev|err)\w*|variance|minimum|maximum)\b.*"
    r"|(?P<short>n|count|s\.?d|sem?|var|min|max)\W*",
    re.IGNORECASE,
)
"""The short labels are also states and people, so they count only in the last three rows."""


def read_text_table(content: bytes, path: Path, layout: Layout) -> pd.DataFrame:
    """`content` is UTF-8. A faulty column stays text, with a message in attrs["problems"]."""
    text = _Text(content, path, layout)
    names, sample, numeric = text.read_header(layout.get("header"))
    text.check_comments(names, numeric)
    if layout.get("footer") is None and numeric:
        text.check_last_rows(numeric)
    # Semicolons separate the cells where the comma is the decimal mark, so 1.234 is unclear there.
    cells = [cell for row in sample for cell in row.at(numeric)]
    unclear = text.delimiter == ";" or any("," in cell for cell in cells)
    mark = layout.get("decimal") or (decimal_mark(cells) if unclear else ".")
    table = text.columns(len(names), numeric, mark)
    empty = [not name and not any(row.cells[i] for row in sample) for i, name in enumerate(names)]
    kept = [i for i, x in enumerate(table) if not (empty[i] and as_text(x).null_count == len(x))]
    labels: Sequence[str | int] = unique_names(given := [names[i] for i in kept])
    indexed = any(given) and len(kept) > 1 and given[0] in ("", "Unnamed: 0")
    if not any(given) or given[indexed:] == list(map(str, range(len(kept) - indexed))):
        labels = range(-indexed, len(kept) - indexed)
    columns, problems = {}, {}
    for i, label in zip(kept, labels, strict=True):
        values = None
        try:
            values = as_numbers(table[i], mark, f"The column {label!r} of {path}", text.line_of)
        except InputError as error:
            problems[label] = str(error)
        columns[label] = as_text(table[i]).to_pandas() if values is None else values
    index = pd.Index(columns.pop(labels[0])).rename(None) if indexed else None
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs["problems"] = {label: problems[label] for label in columns if label in problems}
    if index is not None and index.dtype.kind == "f":
        if index.is_unique and (index % 1 == 0).all():
            return frame  # Mere row numbers are not kept.
        message = "so it is the table's index. If it is data, name it in the header."
        warn(f"The first column of {path} has no name, {message}", DataWarning)
    return frame if index is None else frame.set_axis(index)


class _Text:
    """A file whose lines are rows or blank. Python reads its two ends, or on to a fault."""

    def __init__(self, content: bytes, path: Path, layout: Layout) -> None:
        self.path, self.start = path, 0
        """`start` counts the lines above the data."""
        self.comments: dict[int, str] = {}
        line = end = 0

        def blank(match: re.Match[bytes]) -> bytes:
            nonlocal line, end
            if match[1]:
                line, end = line + match.string.count(b"\n", end, match.end()), match.end()
                self.comments[line] = match[1].decode()
            return b"\n"

        # Each line is kept between two line feeds, so the first is line 0, and empty.
        self.content = _NO_ROW.sub(blank, b"".join([b"\n", content, b"\n"]))
        for _ in range(layout.get("footer") or 0):
            self.content = self.content[: self.content.rstrip(b"\n").rfind(b"\n") + 1]
        lines = filter(bytes.strip, io.BytesIO(self.content))
        self.head = [line.decode() for line in islice(lines, _SAMPLE_LINES)]
        if not self.head:
            raise InputError(f"{path} has no rows of data, only comments or blank lines.")
        self.delimiter = layout.get("delimiter") or self._find_delimiter(layout.get("decimal"))
        if self.delimiter == " ":
            self.content = _single_spaced(self.content)
        elif f'{self.delimiter} "' in "".join(self.head):  # Arrow would keep these quotes.
            self.content = re.sub(rb'(?<=[,;|\t]) +"(?!")', b'"', self.content)

    def _find_delimiter(self, decimal: str | None) -> str:
        lines = self.head[-max(3, 400 // len(self.head[-1])) :]
        sample = "\n".join(re.sub(r" *([,;|\t ]) *", r"\1", line.strip(" \n")) for line in lines)
        dialect = clevercsv.Detector().detect(sample, delimiters=["\t", ";", "|", ",", " "])
        if dialect is None:
            cure = 'Save it with commas, or give read_table delimiter=",", ";" or " ".'
            raise InputError(f"It is unclear what splits the cells of {self.path}. {cure}")
        delimiter = dialect.delimiter or _UNDIVIDED
        data = [line for line in self.head if re.match(r"\W*\d", line)]
        if not data or not all(map(is_number, data)):
            return delimiter
        # Lines such as 1,5 are one column if the line above them has one name, or the user says so.
        above = self.head[: self.head.index(data[0])]
        is_mark = delimiter == "," and ("," not in above[-1] if above else decimal == ",")
        if is_mark or not any(delimiter in line.strip() for line in data):
            return _UNDIVIDED
        if delimiter == "," and not above and (odd := re.search(rb",0\d|\n-0,", self.content)):
            line = self.content.count(b"\n", 0, odd.end())
            raise InputError(
                f"Line {line} of {self.path} can be one number with a decimal comma or two whole "
                'numbers. Name the columns, or give read_table decimal="," or delimiter=",".'
            )
        return delimiter

    def rows(self, after: int) -> Iterator[Row]:
        """The rows below the line `after`."""
        taken: list[str] = []
        lines = map(bytes.decode, islice(io.BytesIO(self.content), after + 1, None))
        noted = (taken.append(line) or line for line in lines)  # type: ignore[func-returns-value]
        with suppress(csv.Error):
            for cells in csv.reader(noted, delimiter=self.delimiter):
                if cells:
                    yield Row(self.path, after + 1, "".join(taken), [c.strip() for c in cells])
                after += len(taken)
                taken.clear()
            return
        raise _stray_quote(Row(self.path, after + 1, taken[0], []))

    def line_of(self, row: int) -> int:
        return next(islice(self.rows(self.start), row, None)).line

    def read_header(self, line: int | None) -> tuple[list[str], list[Row], list[int]]:
        """The names, which may be empty, the first rows of data, and their numeric columns."""
        rows = list(islice(self.rows(max((line or 0) - 1, 0)), len(self.head)))
        header, certain = None, True
        if line is None:
            header, certain = find_header(rows, self.delimiter)
        elif line in self.comments:
            cells = split(self.comments[line].lstrip("#%/"), self.delimiter)
            header = Row(self.path, line, "\n", cells)
        elif line and (header := next((row for row in rows if row.line == line), None)) is None:
            raise InputError(f"header={line}, but that line of {self.path} is empty.")
        self.start = header.line + header.text.count("\n") - 1 if header else 0
        if not (rows := [row for row in rows if row.line > self.start]):
            raise InputError(f"{self.path} has a header but no rows of data.")
        data, numeric = typical_rows(rows)
        width, names = len(data[0].cells), None
        if header and self.delimiter == " " and len(header.cells) != width:
            first = data[0].text.encode()
            if len(header.cells) < width and _DATE_AND_TIME.search(first) and b'"' not in first:
                self.content = _DATE_AND_TIME.sub(rb'"\g<0>"', self.content)  # They share a name.
                return self.read_header(line)
            written = next((text for text in self.head if text.split() == header.cells), "")
            # In a printed table, names with spaces are further apart, and row labels have none.
            if len(spaced := re.split(r"\s{2,}|\t", written.rstrip())) == width:
                header = header._replace(cells=spaced)
            certain = certain and (line is not None or len(numeric) < width)
        if header and not (names := column_names(header, data, certain)):
            warn(f"Skipped line {header} since it does not name each column.", DataWarning)
        above = [text.lstrip("#%/ ") for n, text in self.comments.items() if n < rows[0].line]
        if not names and line is None and (above := [t for t in above if t.strip("-= \t")]):
            names = commented_names(above[-1], self.delimiter, width)
        return names or [""] * width, data[:20] + data[-20:], numeric

    def check_comments(self, names: list[str], numeric: list[int]) -> None:
        """Pass over CmdStan's warm-up draws, and report comments that look like rows."""
        doubtful = []
        for line, text in self.comments.items():
            row = Row(self.path, line, text, split(text.lstrip("#%/"), self.delimiter))
            if text == "# Adaptation terminated" and "lp__" in names:
                if next(self.rows(self.start)).line < line:
                    warn(
                        f"Skipped the warm-up draws above line {line} of {self.path}.", DataWarning
                    )
                    self.start = line
            elif line > self.start and len(row.cells) == len(names) and row.has_numbers(numeric):
                if 0 not in numeric and not text.startswith("# "):
                    raise InputError(
                        f"Line {row} can be a comment or a row. Start a comment with # and a "
                        "space, or put the row's first cell in quotes."
                    )
                doubtful.append(row)
        for row in doubtful[:1]:
            count = f"{len(doubtful):,} in all"
            warn(f"Skipped line {row} a comment that looks like a row ({count}).", DataWarning)

    def check_last_rows(self, numeric: list[int]) -> None:
        """Refuse summaries and notes under the data."""
        tail = re.findall(r"\n(.+)", self.content[-100_000:].decode(errors="ignore"))[-12:]
        for left, text in zip(range(len(tail), 0, -1), tail, strict=True):
            cells = split(text, self.delimiter)
            label = next(filter(None, cells), "")
            at, found = cells.index(label), _SUMMARY.fullmatch(label)
            if found and (left <= 3 or not found["short"]) and any(map(is_number, cells)):
                same = (row for row in self.rows(self.start) if row.at([at]) == [label])
                odd = list(islice(same, 2))
            elif left == 1 and is_word(label) and sum(map(bool, cells)) == 1 < len(cells):
                ends = deque(self.rows(self.start), 2)
                odd = [ends[-1]] if at in numeric or ends[-1].line > ends[0].line + 1 else []
            else:
                continue
            if len(odd) == 1 and odd[0] != next(self.rows(self.start)):  # A category comes again.
                raise InputError(
                    f"Line {odd[0]} can be data, or a summary or note. Start each such line with # "
                    f"and a space, or move it up if it is data, or give read_table footer={left} "
                    "to leave out the rows from there on, or footer=0 to keep them."
                )

    def columns(self, width: int, numeric: list[int], mark: str | None) -> pa.Table:
        """Numbers are converted while the lines are split, unless a cell proves unusual."""
        quoted, table, names = b'"' in self.content, None, list(map(str, range(width)))
        lines = arrow_csv.ReadOptions(column_names=names, skip_rows=self.start + 1)
        cells = arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=quoted)
        values = arrow_csv.ConvertOptions(null_values=list(MISSING_TEXT), strings_can_be_null=True)
        values.decimal_point = mark or "."
        for numbers in (set(numeric if mark else ()), set()):
            types = [pa.float64() if i in numbers else pa.large_string() for i in range(width)]
            values.column_types = dict(zip(names, types, strict=True))
            with suppress(pa.ArrowInvalid):
                table = table or arrow_csv.read_csv(
                    pa.py_buffer(self.content), lines, cells, values
                )
        texts = [c for c in table.columns if c.type != pa.float64()] if table and quoted else []
        if table and not any(pc.any(pc.match_substring(c, "\n")).as_py() for c in texts):
            return table
        for row in self.rows(self.start):
            # Two stray quotes would make one cell of all the rows between them.
            parts = [line.split(self.delimiter) for line in row.text.splitlines()]
            if sum(len(part) == width and any(map(is_number, part)) for part in parts) > 1:
                raise _stray_quote(row)
            if len(row.cells) != width:
                raise InputError(
                    f"Line {row} has {len(row.cells)} cells, but the table has {width} columns. "
                    "Quote cells that hold the delimiter, and write nan for a missing value. To "
                    "leave a line out, start it with # and a space, or give read_table footer=."
                )
        if not table:
            raise InputError(f"{self.path} has no rows of data, or a row of over a megabyte.")
        return table


def _stray_quote(row: Row) -> InputError:
    return InputError(f"Line {row} has a quote that does not enclose a cell. Close or remove it.")


def _single_spaced(content: bytes) -> bytes:
    """One space between cells and none around a line. Quoted text stays as it is."""
    codes = np.frombuffer(content.replace(b"\t", b" "), np.uint8)
    for later in (1, 0):  # Of two blanks in a row the later goes, and then a space before a break.
        gap = codes <= ord(" ")
        extra = np.flatnonzero(gap[1:] & gap[:-1]) + later
        extra = extra[codes[extra] == ord(" ")]
        if b'"' in content:
            extra = extra[np.flatnonzero(codes == ord('"')).searchsorted(extra) % 2 == 0]
        codes = np.delete(codes, extra) if len(extra) else codes
    return codes.tobytes()


def unique_names(names: Sequence[str]) -> list[str]:
    """Stripped names, with blank and repeated ones made distinct as pandas does: a, a.1, a.2."""
    wanted = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(names)]
    unique: dict[str, None] = {}
    for name in wanted:
        candidate, copy = name, 0
        while candidate in unique or (copy and candidate in wanted):
            copy += 1
            candidate = f"{name}.{copy}"
        unique[candidate] = None
    return list(unique)
