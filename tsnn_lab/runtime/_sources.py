"""Finds the files that a kernel is compiled from, so that its cache key covers no others."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_IMPORT = re.compile(r'\b(?:import|__include)\s+(?:"([^"]+)"|([\w.\s]+?)\s*;)')
_INCLUDE = re.compile(r'#\s*include\s*\\?["<]([^"\\>]+)')


def files_reached(files: Iterable[Path], texts: Iterable[str], library: Path) -> list[Path]:
    """The files, and all that they and the texts import or include, directly or not.

    Conditionals are not evaluated, so the list may hold more than a compiler reads, but never less.
    """
    waiting = [*files, *(path for text in texts for path in _named_in(text, [library]))]
    reached: dict[Path, None] = {}
    while waiting:
        path = waiting.pop().resolve()
        if path not in reached:
            reached[path] = None
            text = path.read_text(encoding="utf-8", errors="replace")
            waiting += _named_in(text, [path.parent, library])
    return list(reached)


def _named_in(text: str, folders: list[Path]) -> Iterator[Path]:
    names = _INCLUDE.findall(text)
    for quoted, dotted in _IMPORT.findall(text):
        stem = quoted.removesuffix(".slang") or "".join(dotted.split()).replace(".", "/")
        # Slang also tries a module's name with hyphens for its underscores.
        names += [f"{stem}.slang", f"{stem.replace('_', '-')}.slang"]
    return (folder / name for name in names for folder in folders if (folder / name).is_file())
