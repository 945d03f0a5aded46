"""Finds the pairs of symbols that never share a row, although by chance they would.

Draws avoid them. The kernel's side is tables/rules.slang.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tsnn_lab.base import AnyArray, Arrays, Floats, Indices, Mask
from tsnn_lab.recipes.table._columns import Column

_EVIDENCE = 15
"""A pattern is a rule if chance would give it less often than once in exp(15) tables."""
_SCREENED_ROWS = 20_000
_MAX_RULES, _MAX_BITS = 400, 1 << 25


class Rule(NamedTuple):
    first: int
    second: int
    """The two columns."""
    excluded: Mask
    """A row for each symbol of the first, and a column for each of the second."""


def fixes(first: Indices, second: Indices) -> bool:
    """Whether one column's codes fix another's, wherever neither is -1."""
    present = (first >= 0) & (second >= 0)
    first, second = first[present], second[present]
    if not len(first):
        return False
    images = np.zeros(first.max() + 1, second.dtype)
    images[first] = second
    if (images[first] != second).any():
        return False
    # A value's first row can go anywhere. It is its other rows that would scatter by chance.
    repeats = np.maximum(np.bincount(first) - 1, 0)
    shares = np.bincount(second)[images[repeats > 0]] / len(second)
    return bool(-(repeats[repeats > 0] * np.log(shares)).sum() >= 2 * _EVIDENCE)


def _excluded(first: Column, second: Column, symbols: Indices) -> tuple[Mask, float]:
    """The excluded pairs, and how many rows would have them by chance. `symbols` is (2, rows)."""
    shape = first.symbols, second.symbols
    pairs = symbols[0] * shape[1] + symbols[1]
    counts = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
    expected = _by_chance(counts)
    excluded = (counts == 0) & (expected >= _EVIDENCE)
    # Among the cells that are present, the rows with a missing one are no evidence.
    block = np.s_[: first.missing, : second.missing]
    present = counts[block]
    excluded[block] = (present == 0) & (_by_chance(present) >= _EVIDENCE)
    for axis, own, other in ((1, first, second), (0, second, first)):
        # A symbol that always comes with a missing cell excludes all of that column's values.
        lonely = ~present.any(axis) & (expected[block].sum(axis) >= _EVIDENCE)
        excluded[block] |= np.expand_dims(lonely, axis)
        if (np.count_nonzero(present, axis) <= 1).all():
            known = (symbols[0] < first.missing) & (symbols[1] < second.missing)
            has_values = not own.tent_count and not other.tent_count
            if has_values and fixes(symbols[1 - axis, known], symbols[axis, known]):
                excluded[block] |= (present == 0) & present.any(axis, keepdims=True)
    return excluded, float(expected[excluded].sum())


def _by_chance(counts: Indices) -> Floats:
    return np.asarray(np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1))


@dataclass(frozen=True)
class Rules:
    rules: tuple[Rule, ...] = ()

    @classmethod
    def of(cls, columns: Sequence[Column], symbols: AnyArray) -> "Rules":
        """`symbols` is (rows, columns). If there are too many rules, the strongest are kept."""
        by_column = np.ascontiguousarray(symbols.T, np.intp)
        some = by_column[:, np.random.default_rng(0).permutation(len(symbols))[:_SCREENED_ROWS]]
        varied = [i for i, column in enumerate(columns) if np.count_nonzero(column.counts) > 1]
        found = []
        for i, j in itertools.combinations(varied, 2):
            if _excluded(columns[i], columns[j], some[[i, j]])[1]:
                excluded, strength = _excluded(columns[i], columns[j], by_column[[i, j]])
                found += [(strength, Rule(i, j, excluded))] * bool(strength)
        rules = [rule for _, rule in sorted(found, key=lambda pair: -pair[0])[:_MAX_RULES]]
        bits = np.cumsum([rule.excluded.size for rule in rules])
        return cls(tuple(rules[: np.count_nonzero(bits <= _MAX_BITS)]))

    def broken(self, symbols: AnyArray) -> Indices:
        """For each row of symbols, the number of a rule that its known cells break, or -1."""
        broken = np.full(len(symbols), -1)
        for number, rule in enumerate(self.rules):
            first, second = symbols[:, [rule.first, rule.second]].astype(np.intp).T
            broken[(first >= 0) & (second >= 0) & rule.excluded[first, second]] = number
        return broken

    def tables(self, columns: int) -> Arrays:
        """The buffers of the kernel's `Rules`. Each rule is listed under both of its columns."""
        both = [*self.rules, *(Rule(r.second, r.first, r.excluded.T) for r in self.rules)]
        both.sort(key=lambda rule: rule.second)
        starts = np.cumsum([0, *(rule.excluded.size for rule in both)])
        bits = _packed(both)
        return {
            "firstRules": np.searchsorted([r.second for r in both], range(columns + 1)).astype(
                "u4"
            ),
            "words": np.column_stack([[r.first for r in both], starts[:-1]]).astype("u4"),
            "bits": np.pad(bits, (0, -len(bits) % 4)),
        }

    def to_saved(self) -> Arrays:
        pairs = np.array([rule[:2] for rule in self.rules], np.int64).reshape(-1, 2)
        return {"rules": pairs, "excluded": _packed(self.rules)}

    @classmethod
    def from_saved(cls, arrays: Arrays, columns: Sequence[Column]) -> "Rules":
        bits, rules = np.unpackbits(arrays["excluded"], bitorder="little").astype(bool), []
        for first, second in arrays["rules"].tolist():
            if not 0 <= first < second < len(columns):
                raise ValueError("a rule names a column that the table lacks.")
            shape = columns[first].symbols, columns[second].symbols
            own, bits = np.split(bits, [shape[0] * shape[1]])
            rules.append(Rule(first, second, own.reshape(shape)))
        return cls(tuple(rules))


def _packed(rules: Sequence[Rule]) -> AnyArray:
    bits = np.concatenate([np.empty(0, bool), *(rule.excluded.ravel() for rule in rules)])
    return np.packbits(bits, bitorder="little")
