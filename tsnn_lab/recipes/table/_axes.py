"""Splits a column into the bins of a picture, whatever its kind."""

from dataclasses import dataclass

import numpy as np

from tsnn_lab.base import Floats, Indices
from tsnn_lab.recipes.table._columns import Categories, Column, Numbers, text_of

_MOST_BARS = 12


@dataclass(frozen=True)
class Axis:
    """Bars with `labels`, or else a histogram with `edges`. Either runs from 0 to its `size`."""

    column: Column
    values: Floats
    """The category or the number of each bar, or the edges of the histogram."""
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: Column, seen: Floats, bins: int) -> "Axis":
        """`seen` has the column's points that decide the range."""
        if isinstance(column, Categories):
            counts = column.counts[: len(column.labels)]
            is_cut = len(counts) > _MOST_BARS
            shown = (
                np.argsort(-counts, kind="stable")[: _MOST_BARS - 1]
                if is_cut
                else range(len(counts))
            )
            labels = [text_of(column.labels[i]) for i in shown] + ["(others)"] * is_cut
            return cls(column, np.array(shown, float), tuple(labels or ["(missing)"]))
        assert isinstance(column, Numbers)
        if not column.tents and len(column.masses) <= _MOST_BARS:
            return cls(
                column, column.masses, tuple(map(text_of, column.units.to_cells(column.masses)))
            )
        present = seen[~np.isnan(seen)]
        low, high = np.quantile(present, [0.002, 0.998]) if len(present) else column.limits
        if step := column.rounding.step:  # every bin holds as many of the rounded values
            low, width = (
                column.rounding(np.array(low)) - step / 2,
                step * np.ceil((high - low) / step / bins + 1e-9),
            )
            return cls(column, low + width * np.arange(int((high - low) / width) + 2))
        return cls(column, np.linspace(low, high if high > low else low + abs(low) + 1, bins + 1))

    @property
    def size(self) -> int:
        return len(self.labels) or len(self.values) - 1

    def bins(self, x: Floats) -> Indices:
        """The bin of each point, or -1 if it is missing or out of view."""
        if not self.labels:
            found = np.searchsorted(self.values[1:-1], x, side="right")
            return np.where((x >= self.values[0]) & (x <= self.values[-1]), found, -1)
        found = np.full(len(x), len(self.values) if len(self.labels) > len(self.values) else -1)
        for i, value in enumerate(self.values):
            found[x == value] = i
        return np.where(np.isnan(x), -1, found)

    def shares(self, x: Floats) -> Floats:
        """Of all the points, in each bin."""
        return np.asarray(
            np.bincount(self.bins(x) + 1, minlength=self.size + 1)[1:] / max(len(x), 1)
        )


def pair_shares(across: Axis, up: Axis, points: Floats) -> Floats:
    """Of (n, 2) points in each pair of bins, with a row for each bin of `up`."""
    x, y = across.bins(points[:, 0]), up.bins(points[:, 1])
    counts = np.bincount(
        (y * across.size + x)[(x >= 0) & (y >= 0)], minlength=up.size * across.size
    )
    return np.asarray(counts.reshape(up.size, across.size) / max(len(points), 1))
