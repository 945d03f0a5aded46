"""Rows of mixed columns as one array, for reports and pictures."""

from collections.abc import Sequence

import numpy as np

from tsnn_lab.base import Floats, Frame
from tsnn_lab.recipes.table._columns import UNKNOWN, Column, Numbers


def as_points(columns: Sequence[Column], frame: Frame) -> Floats:
    """(rows, columns) of numbers and of categories' symbols. A missing or unseen cell is NaN."""
    points = np.full((len(frame), len(columns)), np.nan)
    for i, column in enumerate(columns):
        if column.name not in frame:
            continue
        if isinstance(column, Numbers):
            points[:, i] = column.units.to_numbers(frame[column.name])
        else:
            symbols = column.encode(frame[column.name]).symbols
            points[:, i] = np.where(symbols == UNKNOWN, np.nan, symbols)
    return np.where(np.isfinite(points), points, np.nan)


def some_rows(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Up to `count` of them, in random order."""
    return points[rng.permutation(len(points))[:count]]
