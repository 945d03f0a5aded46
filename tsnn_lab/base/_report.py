"""Tables as plain text and as HTML, with every cell escaped, and the report of `evaluate`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import SupportsFloat

from tsnn_lab.base._types import Frame


def text_table(title: str, rows: Sequence[Sequence[object]], header: Sequence[str] = ()) -> str:
    cells = [[str(cell) for cell in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]
    return "\n".join([title, *lines])


def html_table(title: str, rows: Sequence[Sequence[object]], header: Sequence[str] = ()) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        # The classes stop MathJax from reading the dollar signs in a column's name.
        opening = f'<{tag} class="tex2jax_ignore mathjax_ignore" style="text-align:left">'
        return "<tr>" + "".join(f"{opening}{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    head = f"<thead>{line('th', header)}</thead>" if header else ""
    body = "".join(line("td", row) for row in rows)
    return f"<div><b>{escape(title)}</b><table>{head}<tbody>{body}</tbody></table></div>"


class Report(Mapping[str, Mapping[str, SupportsFloat]]):
    """A table of figures: `report[row][column]` is a float or a `metrics.Estimate`.

    `notes` say how to read it, and `warnings` what looks wrong.
    """

    def __init__(
        self,
        title: str,
        rows: Mapping[str, Mapping[str, SupportsFloat]],
        notes: Sequence[str] = (),
        warnings: Sequence[str] = (),
    ) -> None:
        self.title = title
        self.notes = tuple(notes)
        self.warnings = tuple(warnings)
        self._rows = dict(rows)
        self._columns = list(dict.fromkeys(column for row in rows.values() for column in row))

    def __getitem__(self, row: str) -> Mapping[str, SupportsFloat]:
        return self._rows[row]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def to_frame(self) -> Frame:
        """The values as a pandas DataFrame, without their errors."""
        import pandas

        values = [
            [float(row.get(column, math.nan)) for column in self._columns] for row in self.values()
        ]
        return pandas.DataFrame(values, index=list(self), columns=self._columns)

    def _cells(self) -> list[list[str]]:
        def text(value: object) -> str:
            return f"{value:.4g}" if isinstance(value, float) else str(value)

        return [
            [name, *(text(row.get(column, "")) for column in self._columns)]
            for name, row in self.items()
        ]

    def _remarks(self) -> list[str]:
        return [*self.notes, *(f"Warning: {warning}" for warning in self.warnings)]

    def __repr__(self) -> str:
        return "\n".join(
            [text_table(self.title, self._cells(), ["", *self._columns]), *self._remarks()]
        )

    def _repr_html_(self) -> str:
        remarks = "<br>".join(map(escape, self._remarks()))
        table = html_table(self.title, self._cells(), ["", *self._columns])
        return f'{table}<p class="tex2jax_ignore mathjax_ignore"><small>{remarks}</small></p>'
