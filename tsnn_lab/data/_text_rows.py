"""The rows of data in a text table: each is delivered, reported as skipped, or refused."""

from collections.abc import Iterator

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._text_layout import Layout
from tsnn_lab.data._text_numbers import is_number, is_word
from tsnn_lab.data._text_records import SPACES, excerpt, records, split, uncomment
from tsnn_lab.data._text_source import Line, TextFile

_SUMMARIES = {
    spell(word) + colon
    for word in ("total", "totals", "grand total", "sum", "mean", "average")
    for spell in (str.lower, str.upper, str.title, str.capitalize)
    for colon in ("", ":")
}


class DataRows:
    """Iterates over line numbers and cells, `layout.width` to a row."""

    def __init__(self, file: TextFile, layout: Layout) -> None:
        self._file = file
        self._layout = layout
        self.skipped: dict[str, list[Line]] = {}
        """The lines left out that a user may miss, by the reason."""

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        layout, width = self._layout, self._layout.width
        first_name = layout.header[0] if layout.header else None
        # Notes and totals are a footer if the file ends with them, and otherwise rows.
        held: list[tuple[int, str, list[str]]] = []
        summaries_are_data = False
        with self._file.lines() as lines:
            for number, line, cells in records(lines, layout.delimiter, self._file.path):
                if cells is None:
                    self._check_comment(number, line)
                    continue
                if number < layout.start:
                    continue
                first = cells[0].strip()
                if first == first_name and [cell.strip() for cell in cells] == layout.header:
                    self._skip(number, line, "it repeats the header")
                    continue
                whole = len(cells) == width and cells[-1].strip()
                if not whole and not any(map(str.strip, cells)):
                    continue
                summary = first in _SUMMARIES and not summaries_are_data
                if summary or (not whole and self._is_note(cells)):
                    held.append((number, line, cells))
                    continue
                for row in held:
                    summaries_are_data |= row[2][0].strip() in _SUMMARIES
                    yield row[0], self._fit(*row)
                held.clear()
                yield number, cells if whole else self._fit(number, line, cells)
        for number, line, _ in held:
            self._skip(number, line, "a note or a total below the data")

    def _skip(self, number: int, line: str, why: str) -> None:
        self.skipped.setdefault(why, []).append((number, line))

    def _is_note(self, cells: list[str]) -> bool:
        if not self._layout.numeric or not is_word(cells[0]):
            return False
        if len(cells) == self._layout.width:
            return not any(map(str.strip, cells[1:]))
        numbers = sum(map(is_number, cells))
        return 2 * numbers < len(cells) if self._layout.delimiter == SPACES else numbers == 0

    def _check_comment(self, number: int, line: str) -> None:
        layout = self._layout
        cells = split(uncomment(line), layout.delimiter)
        if len(cells) >= layout.width and not any(cells[layout.width :]):
            found = [cells[i] for i in layout.numeric if i < layout.width]
            if any(map(is_number, found)) and not any(map(is_word, found)):
                self._skip(number, line, "a comment that looks like a row of data")

    def _fit(self, number: int, line: str, cells: list[str]) -> list[str]:
        """The cells without trailing delimiters or a trailing comment."""
        width = self._layout.width
        extra = "".join(cells[width:]).strip()
        if len(cells) >= width and (not extra or extra.startswith("#")):
            return cells[:width]
        cure = (
            "Quote text that holds spaces, and write nan for a missing value."
            if self._layout.delimiter == SPACES
            else "Quote cells that hold the delimiter, and keep the delimiters of empty cells."
        )
        raise InputError(
            f"Line {number} of {self._file.path} has {len(cells)} cell{'s' * (len(cells) != 1)}, "
            f"but the table has {width} column{'s' * (width != 1)}: {excerpt(line)}. {cure} "
            "Start the line with # to leave it out."
        )
