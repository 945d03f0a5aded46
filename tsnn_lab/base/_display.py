"""Tables as plain text and as HTML. Every cell is escaped."""

from collections.abc import Sequence
from html import escape

Rows = Sequence[Sequence[object]]


def text_table(title: str, rows: Rows, header: Sequence[str] = ()) -> str:
    cells = [[str(cell) for cell in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]
    return "\n".join([title, *lines])


def html_table(title: str, rows: Rows, header: Sequence[str] = ()) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        # The classes stop MathJax from reading the dollar signs in a column's name.
        opening = f'<{tag} class="tex2jax_ignore mathjax_ignore" style="text-align:left">'
        return "<tr>" + "".join(f"{opening}{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    head = f"<thead>{line('th', header)}</thead>" if header else ""
    body = "".join(line("td", row) for row in rows)
    return f"<div><b>{escape(title)}</b><table>{head}<tbody>{body}</tbody></table></div>"
