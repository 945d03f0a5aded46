"""Names of a table's columns, as they are typed on the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tsnn_lab.data._columns import open_table, position
from tsnn_lab.data._table import frame_names


def default_names(count: int, letter: str = "x") -> list[str]:
    return [f"{letter}{i}" for i in range(count)]


def read_named_table(paths: Sequence[Path]) -> Any:
    """The columns of a file that has no header are x0, x1 and so on."""
    table = open_table(paths)
    if frame_names(table) is None:
        table.columns = names = default_names(table.shape[1])
        problems = table.attrs.get("problems", {})
        table.attrs["problems"] = {names[i]: problem for i, problem in problems.items()}
    return table


def find_column(word: str, names: Sequence[str], flag: str) -> str:
    """A name, or failing that a number from 0."""
    key = int(word) if word not in names and word.isdecimal() else word
    return names[position(key, tuple(names), len(names), flag)]


def find_columns(words: Sequence[str] | None, names: Sequence[str], flag: str) -> list[str] | None:
    """Commas separate too, but in a word that is a column's whole name."""
    if words is None:
        return None
    parts = [part for word in words for part in ([word] if word in names else word.split(","))]
    return list(dict.fromkeys(find_column(part, names, flag) for part in parts))
