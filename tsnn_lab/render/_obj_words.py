"""The vertices and faces of an OBJ file. They can be millions, so Arrow splits them all at once."""

import contextlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsnn_lab.base import Floats, Indices
from tsnn_lab.render._obj_lines import Line, joined_lines, line_at

_KINDS = {"v": "vertex", "vt": "texture vertex", "vn": "normal"}
"""In the order of a corner's numbers."""
_WHOLE = r"^[-+]?[0-9]{1,18}$"
_PADDING = pa.scalar("/", pa.large_string()), pa.scalar("/", pa.large_string())
"""Joined to a corner, they give it all three of its parts."""


class ObjWords:
    def __init__(self, path: Path) -> None:
        self._path, self._lines = path, joined_lines(path)
        parts = pc.split_pattern(pa.array(self._lines, pa.large_string()), "#", max_splits=1)
        self._words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.list_element(parts, 0)))
        self._keywords = pc.utf8_lower(pc.list_element(self._words, 0))

    def rows(self, keyword: str) -> Indices:
        """The lines that begin with it, from 0."""
        return np.flatnonzero(pc.equal(self._keywords, keyword))

    def line(self, row: int) -> Line:
        return line_at(self._path, self._lines, row)

    def counts(self, rows: Indices) -> Indices:
        """How many words follow these lines' keywords."""
        return np.asarray(pc.list_value_length(self._words), np.intp)[rows] - 1

    def _after(self, rows: Indices) -> tuple[pa.Array, Indices]:
        """All the words after these lines' keywords, and how many each line has."""
        counts = self.counts(rows)
        words = self._words.take(rows).flatten()
        is_kept = np.ones(len(words), bool)
        is_kept[np.cumsum(counts + 1) - counts - 1] = False
        return words.filter(pa.array(is_kept)), counts

    def numbers(self, keyword: str, least: int, columns: int) -> tuple[Floats, Indices]:
        """A row of zeros, then each such line's first numbers; and how many each line has."""
        words, counts = self._after(rows := self.rows(keyword))
        words, values = pc.replace_substring(words, ",", "."), np.full(len(words), np.nan)
        if keyword == "vt":  # exporters write NaN where they could not unwrap a face
            words = pc.if_else(pc.match_substring(words, "nan", ignore_case=True), "0", words)
        with contextlib.suppress(ValueError):
            values = words.to_numpy(zero_copy_only=False).astype(float)
        if not np.isfinite(values).all() or (counts < least).any():
            for line in map(self.line, rows):  # one of them raises the error
                rest = line.rest.lower().replace("nan", "0") if keyword == "vt" else line.rest
                line._replace(rest=rest).numbers(least)
        at = (np.cumsum(counts) - counts)[:, None] + np.arange(columns)
        table = np.r_[values, 0][np.where(np.arange(columns) < counts[:, None], at, -1)]
        return np.r_[np.zeros((1, columns)), table], counts

    def corners(self) -> Indices:
        """Each corner's vertex, uv and normal, from 1, or 0 for none."""
        words, counts = self._after(rows := self.rows("f"))
        rows, columns = np.repeat(rows, counts), []
        parts = pc.split_pattern(pc.binary_join_element_wise(words, *_PADDING), "/")
        for column, (keyword, kind) in enumerate(_KINDS.items()):
            texts, before = (
                pc.list_element(parts, column),
                np.searchsorted(self.rows(keyword), rows),
            )
            is_given = np.ones(len(rows), bool)
            if keyword != "v":
                absent = pa.array(["", "0"] if keyword == "vt" else [""], pa.large_string())
                is_given = (before > 0) & ~np.asarray(pc.is_in(texts, absent))
            texts, numbers = texts.filter(pa.array(is_given)), np.zeros(len(rows), np.intp)
            for i in np.flatnonzero(pc.invert(pc.match_substring_regex(texts, _WHOLE)))[:1]:
                fault = f"{texts[i].as_py()[:30]!r} is not the number of a {kind}"
                raise self.line(rows[is_given][i]).error(fault)
            numbers[is_given] = pc.utf8_ltrim(texts, "+").cast(pa.int64())
            for i in np.flatnonzero(is_given & ((numbers == 0) | (np.abs(numbers) > before)))[:1]:
                fault = f"the face names {kind} {numbers[i]}, but {before[i]} come before it"
                raise self.line(rows[i]).error(fault)
            columns.append(np.where(numbers < 0, numbers + before + 1, numbers))
        return np.column_stack(columns)
