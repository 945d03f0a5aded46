"""A text table as a DataFrame. Arrow splits it into cells; this decides which rows are data."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.data._text_header import (
    SPACES,
    UNDIVIDED,
    Layout,
    Row,
    find_delimiter,
    find_layout,
    split,
    warn_skipped,
)
from tsnn_lab.data._text_numbers import (
    SPREADSHEET_ERROR,
    as_numbers,
    as_text,
    is_number,
    is_word,
    parse_number,
)

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 30, 1000
_FOOTER_ROWS = 16
_COMMENT = re.compile(rf"\n[ \t]*(?!{SPREADSHEET_ERROR.pattern})(?:#|%|//).*")
_TAGGED_ROW = re.compile(r"\n#(?:[0-9a-fA-F]{6}|\d+)[,;\t|](?:.*[,;\t|])?[-+]?[\d.]+(?:[,;\t|].*)?")
"""Here the # belongs to the first cell, as in a colour or a rank."""
_RULE = re.compile(r'\n(?:[-+|: \t]*---[-+|: \t]*|"?sep=."?)(?=\n)')
_DATE_AND_TIME = re.compile(r"(?<!\S)\d+[-/.]\w+[-/.]\d+ +\d\d?:\d\d\S*(?: [AP]M)?(?!\S)")
_STATISTICS: dict[str, Any] = {
    "(grand )?totals?|sum|summe|gesamt": np.sum,
    "mean|average|avg|mittelwert|moyenne": np.mean,
    "median": np.median,
    r"s\.?d|std|st(d|andard)?\.? ?dev(iation)?": lambda x: [x.std(), x.std(ddof=1)],
    r"sem?|st(d|andard)\.? ?err(or)?": lambda x: x.std(ddof=1) / len(x) ** 0.5,
    "var(iance)?": lambda x: [x.var(), x.var(ddof=1)],
    "min(imum)?": np.min,
    "max(imum)?": np.max,
    "n|count": len,
}
"""The labels of summary rows, and the values that each may have."""
_ALSO_A_NAME = re.compile(r"n|se|sd|sem|var|min|max|\w+\W+(?!dev|err|total)\w.*", re.IGNORECASE)
"""Labels that are also a person, a state or a direction, or only start as a summary's does."""


def read_text_table(
    text: str,
    path: Path,
    delimiter: str | None = None,
    header: int | None = None,
    footer: int | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """A column that is neither text nor numbers stays text, with a message in attrs["problems"]."""
    text, marked = _without_comments(text)
    comments = {
        number: line.lstrip(" \t").lstrip("#%/").strip(" ") for number, line in marked.items()
    }
    sample = _first_lines(text)
    delimiter = delimiter or find_delimiter(sample, path)
    if delimiter == SPACES and any(map(_DATE_AND_TIME.search, sample.values())):
        # A date and its time are one cell, unless the header names each.
        joined = _DATE_AND_TIME.sub(r'"\g<0>"', text)
        lines = [*comments.values(), *_first_lines(joined).values()]
        *others, last = (split(line, SPACES) for line in lines)
        named = {len(cells) for cells in others if not any(map(is_number, cells))}
        if len(last) in named and len(last) + 1 not in named:
            text, sample = joined, _first_lines(joined)
    layout = find_layout(sample, comments, delimiter, header, path)
    layout = replace(layout, mark=decimal or layout.mark)
    body = _Body(text, layout, path)
    body.leave_out_strays(comments, marked)
    body.leave_out_footer(footer)
    return body.frame()


def _without_comments(text: str) -> tuple[str, dict[int, str]]:
    """The text with comments and ruled lines made blank, and the comments by their line."""
    # Joining files leaves byte-order marks inside; DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "")
    if not text.endswith("\n") or text.endswith(("\n\n", "\x1a\n")):
        text = text.rstrip("\x1a\n") + "\n"
    comments, line, end = {}, 0, 0

    def blank(match: re.Match[str]) -> str:
        nonlocal line, end
        if _TAGGED_ROW.fullmatch(match[0]):
            return match[0]
        line, end = line + match.string.count("\n", end, match.end()), match.end()
        comments[line] = match[0][1:]
        return "\n"

    if "#" in text or "%" in text or ("/" in text and "//" in text):
        text = _COMMENT.sub(blank, "\n" + text)[1:]
    start = text[: 10 * _SAMPLE_CHARACTERS]
    return _RULE.sub("\n", "\n" + text)[1:] if "---" in start or "sep=" in start else text, comments


def _first_lines(text: str) -> dict[int, str]:
    """Enough lines to see past a long title. Lines with words may be part of it."""
    lines: dict[int, str] = {}
    size = 0
    for number, match in enumerate(re.finditer(r"(.*)\n", text), 1):
        if match[1].strip(" \t,;"):
            lines[number] = match[1]
            size += 0 if re.search(r"[^\W\d]{3}", match[1]) and len(lines) < 100 else len(match[1])
        if len(lines) >= (_SAMPLE_LINES if size > _SAMPLE_CHARACTERS else 10 * _SAMPLE_LINES):
            break
    return lines


class _Body:
    """The rows below the header, as columns of text."""

    def __init__(self, text: str, layout: Layout, path: Path) -> None:
        self._text, self._layout, self._path = text, layout, path
        self._ragged: dict[int, int] = {}
        """The count of cells on each line where it is wrong."""
        start = 0
        for _ in range(layout.start):
            start = text.index("\n", start) + 1
        delimiter, all_numeric = layout.delimiter, len(layout.numeric) == layout.width
        # Numbers are converted while the lines are split, unless a cell turns out to be unusual.
        split_up = None
        if layout.mark and (delimiter != SPACES or all_numeric):
            split_up = self._split_regular(text, start, delimiter, layout.numeric)
        if not split_up and delimiter == SPACES:
            plain, lines = '"' not in text and "#" not in text, text[start:].split("\n")
            cells = (line.split() if plain else split(line, SPACES) for line in lines)
            text, start, delimiter = "\n".join(map(UNDIVIDED.join, cells)), 0, UNDIVIDED
        split_up = split_up or self._split_regular(text, start, delimiter, [])
        self._table, self._lines = split_up or self._split(text[start:], delimiter)
        self._leave_out(self._rows_equal_to([""] * layout.width))

    def _split_regular(
        self, text: str, start: int, delimiter: str, numeric: list[int]
    ) -> tuple[pa.Table, NDArray[Any]] | None:
        """None unless each line from `start` on is a row of the right width, and plain numbers."""
        layout, quoted = self._layout, self._layout.delimiter != SPACES and '"' in text
        types = {
            str(i): pa.float64() if i in numeric else pa.large_string() for i in range(layout.width)
        }
        with suppress(pa.ArrowInvalid):
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(text.encode())[len(text[:start].encode()) :]),
                arrow_csv.ReadOptions(column_names=list(types)),
                arrow_csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char=quoted and '"',
                    ignore_empty_lines=False,
                    newlines_in_values=quoted,
                ),
                arrow_csv.ConvertOptions(
                    column_types=types,
                    null_values=[""] * (delimiter != SPACES),
                    decimal_point=layout.mark or ".",
                    check_utf8=False,
                ),
            )
            # Arrow keeps the quotes of a cell that starts with a space.
            if not quoted or (
                len(table) == text.count("\n", start) and f'{delimiter} "' not in text
            ):
                return table, layout.start + 1 + np.arange(len(table))
        return None

    def _rows_equal_to(self, cells: list[str]) -> NDArray[np.bool_]:
        same = np.ones(len(self._lines), bool)
        for i in sorted(range(len(cells)), key=lambda i: i not in self._layout.numeric):
            if same.any():
                same &= self._cells_equal_to(i, cells[i])
        return same

    def _cells_equal_to(self, column: int, text: str) -> NDArray[np.bool_]:
        if (cells := self._table[column]).type == pa.float64():
            return np.asarray(np.asarray(cells.is_null()) & (not text))
        return np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), text))

    def _split(self, body: str, delimiter: str) -> tuple[pa.Table, NDArray[Any]]:
        width, rows, lines = self._layout.width, [], [self._layout.start + 1]
        quoting: Any = csv.QUOTE_NONE if self._layout.delimiter == SPACES else csv.QUOTE_MINIMAL
        reader = csv.reader(
            io.StringIO(body),
            delimiter=delimiter,
            skipinitialspace=True,
            quoting=quoting,
            strict=True,
        )
        try:
            for cells in reader:
                line = lines[-1]
                lines.append(self._layout.start + 1 + reader.line_num)
                if lines[-1] > line + 1:
                    # Two stray quotes would make one cell of all the rows between them.
                    two = self._row(line), self._row(line + 1)
                    kinds = [list(map(is_number, row.line.split(delimiter))) for row in two]
                    if any(kinds[0]) and kinds[0] == kinds[1]:
                        lines.pop()
                        raise csv.Error
                    cells = [cell.replace("\n", " ") for cell in cells]
                if len(cells) != width:
                    if "".join(cells[width if len(cells) > width else 0 :]).strip():
                        self._ragged[line] = len(cells)
                    cells = (cells + [""] * width)[:width]
                rows.append(cells)
        except csv.Error:
            raise InputError(
                f"Line {self._quote(lines[-1])}, has a quote that does not enclose a "
                "whole cell. Close or remove the quote."
            ) from None
        columns = {str(i): pa.array([row[i] for row in rows], pa.string()) for i in range(width)}
        return pa.table(columns), np.array(lines[:-1], int)

    def _row(self, number: int) -> Row:
        """A line of the file, for a message."""
        return Row(number, next(islice(io.StringIO(self._text), number - 1, None)), [])

    def _quote(self, number: int) -> str:
        return self._row(number).of(self._path)

    def _cells(self, index: int) -> list[str]:
        mark = self._layout.mark or "."
        return [
            repr(cell).replace(".", mark) if isinstance(cell, float) else (cell or "").strip()
            for cell in self._table.slice(index, 1).to_pylist()[0].values()
        ]

    def _leave_out(self, rows: NDArray[np.bool_], why: str = "") -> None:
        if rows.any():
            if why:
                first = self._row(self._lines[rows.argmax()])
                warn_skipped(self._path, [first] * int(rows.sum()), why)
            self._table, self._lines = self._table.filter(~rows), self._lines[~rows]

    def leave_out_strays(self, comments: dict[int, str], marked: dict[int, str]) -> None:
        """Repeats of the header, and the warm-up draws that CmdStan can be asked to save."""
        layout = self._layout
        if layout.names:
            self._leave_out(self._rows_equal_to(layout.names), "it repeats the header")
        doubtful = []
        for number, comment in comments.items():
            cells = split(comment, layout.delimiter)
            if comment == "Adaptation terminated" and "lp__" in (layout.names or ()):
                self._leave_out(self._lines < number, "these are the sampler's warm-up draws")
            elif number > layout.start and len(cells) == layout.width:
                found = [cells[i] for i in layout.numeric]
                if any(map(is_number, found)) and not any(map(is_word, found)):
                    doubtful.append(row := Row(number, marked[number], cells))
                    if 0 not in layout.numeric and not row.line.lstrip().startswith("# "):
                        raise InputError(
                            f"Line {row.of(self._path)}, can be a comment or a row. Start a "
                            "comment with # and a space, or put the row's first cell in quotes."
                        )
        warn_skipped(self._path, doubtful, "it is a comment, but looks like a row of data")

    def leave_out_footer(self, count: int | None) -> None:
        """The last `count` rows. By default, notes, and summaries whose numbers prove them such."""
        rows = np.arange(len(self._lines))
        if count is not None:
            self._leave_out(rows >= len(rows) - count)
        elif self._layout.numeric:
            self._leave_out(rows >= self._end_of_data(), "it is a note or a summary of the data")

    def _end_of_data(self) -> int:
        layout, lines = self._layout, self._lines
        tail = {i: self._cells(i) for i in range(len(lines))[:-_FOOTER_ROWS:-1]}
        labels = {i: next(filter(None, cells)) for i, cells in tail.items()}
        end, summaries = len(lines), list[int]()
        for i, cells in tail.items():
            numbers, words = (sum(map(kind, cells)) for kind in (is_number, is_word))
            ragged = lines[i] in self._ragged
            if numbers and _statistic(labels[i]):
                end, summaries = i, [*summaries, i]
            elif not is_word(cells[0]) or layout.width == 1:
                break
            elif ragged and (not numbers or (layout.delimiter == SPACES and words > numbers)):
                end = i
            elif numbers or words > 1:
                break
            elif 0 in layout.numeric or (i and lines[i] > lines[i - 1] + 1):
                end = i  # Otherwise a lone word may name a row whose numbers are missing.
        for i in summaries:
            at, label = tail[i].index(labels[i]), labels[i]
            if not end or label in pc.unique(self._table[at][:end]).to_pylist():
                return i + 1  # The label is one of the data's categories.
            # Small numbers agree by chance, so a lone summary needs three digits.
            if self._agreement(tail[i], end) < max(3 // len(summaries), 1):
                if not _ALSO_A_NAME.fullmatch(label) or at in layout.numeric or i > end:
                    raise self._may_be_summary(i)
                return i + 1
        for i, cells in tail.items():  # A summary, followed by rows with labels that we don't know.
            if i < end and _statistic(labels[i]) and self._agreement(cells, i) >= 3:
                raise self._may_be_summary(i)
        return end

    def _agreement(self, cells: list[str], end: int) -> int:
        """How many digits a summary row has, if all are right for the first `end` rows; else 0."""
        statistic, digits = _statistic(next(filter(None, cells))), 0
        for i, cell in enumerate(cells):
            value = parse_number(cell, self._layout.mark or ".")
            values = None if value is None else self._numbers_if_any(i, end)
            if value is not None and values is not None and np.isfinite(values).sum() > 1:
                places = len(f"{value:.12g}".partition(".")[2].partition("e")[0])
                gap = np.abs(np.subtract(statistic(values[np.isfinite(values)]), value)).min()
                if not gap <= 0.51 * 10.0**-places + 1e-5 * abs(value):
                    return 0
                digits += len(re.sub(r"\D", "", cell).strip("0"))
        return digits

    def _may_be_summary(self, index: int) -> InputError:
        return InputError(
            f"Line {self._quote(self._lines[index])}, can be data or a summary of the rows above. "
            "Start each summary line with # and a space. If it is data, move it up, or give "
            "read_table "
            "footer=0."
        )

    def _numbers_if_any(self, column: int, end: int | None = None) -> Any | None:
        with suppress(InputError), warnings.catch_warnings(action="ignore", category=DataWarning):
            return self._numbers(column, "", end)
        return None

    def _numbers(self, column: int, what: str, end: int | None = None) -> Any | None:
        if (cells := self._table[column][:end]).type == pa.float64():
            return cells.to_numpy()
        return as_numbers(cells, self._layout.mark, what, lambda row: int(self._lines[row]))

    def frame(self) -> pd.DataFrame:
        path, width = self._path, self._layout.width
        for line in self._lines[np.isin(self._lines, list(self._ragged))]:
            cure = "Quote cells that hold the delimiter, and keep the delimiters of empty cells."
            if self._layout.delimiter == SPACES:
                cure = "Quote text that holds spaces, and write nan for a missing value."
            raise InputError(
                f"Line {self._quote(line)}, has {self._ragged[line]} cells, but the table has "
                f"{width} columns. {cure} To leave it out, start it with # and a space."
            )
        if not len(self._lines):
            raise InputError(f"{path} has a header but no rows of data.")
        names = self._layout.names or [""] * width
        kept = [i for i in range(width) if names[i] or not self._cells_equal_to(i, "").all()]
        index = None
        if any(names) and len(kept) > 1 and names[kept[0]] in ("", "Unnamed: 0"):
            index = self._index(kept.pop(0))
        columns, problems = {}, {}
        for i, label in zip(kept, _labels([names[i] for i in kept]), strict=True):
            values = None
            try:
                values = self._numbers(i, f"The column {label!r} of {path}")
            except InputError as error:
                problems[label] = str(error)
            columns[label] = as_text(self._table[i]).to_pandas() if values is None else values
        frame = pd.DataFrame(columns)
        frame.attrs["problems"] = problems
        return frame if index is None else frame.set_axis(index)

    def _index(self, column: int) -> Any | None:
        """An unnamed first column labels the rows. Mere row numbers are not kept."""
        if (values := self._numbers_if_any(column)) is None:
            return as_text(self._table[column]).to_pylist()
        if (values == values.round()).all() and pd.Index(values).is_unique:
            return None
        warn(
            f"The first column of {self._path} has no name, so it is the table's index. If it is "
            "data, name it in the header.",
            DataWarning,
        )
        return values


def _statistic(label: str) -> Any:
    name = label.lower()
    return next(
        (f for words, f in _STATISTICS.items() if re.match(rf"(?:{words})(?!\w)", name)), None
    )


def _labels(names: list[str]) -> Sequence[str | int]:
    numbers = range(len(names))
    return numbers if not any(names) or names == list(map(str, numbers)) else unique_names(names)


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
