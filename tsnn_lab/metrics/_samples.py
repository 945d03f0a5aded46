"""Two sets of samples, checked and brought to a common scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._table import as_table, require_finite

Floats = NDArray[np.float64]


def two_samples(x: Any, y: Any, min_rows: int = 1) -> tuple[Floats, Floats]:
    """Finite (n, d) and (m, d) arrays. If both have column names, y's are put in x's order."""
    first, second = as_table(x, "x"), as_table(y, "y")
    for name, table in (("x", first), ("y", second)):
        if len(table.values) < min_rows or not table.values.shape[1]:
            raise InputError(
                f"{name} must have at least {min_rows} row{'s' * (min_rows > 1)} and 1 column, "
                f"got the shape {table.values.shape}."
            )
        require_finite(table, name)
    a, b = first.values, second.values
    if first.names and second.names and np.ndim(x) == np.ndim(y) == 2:
        if set(first.names) != set(second.names):
            raise InputError(
                f"x and y must have the same columns, got {list(first.names)} and "
                f"{list(second.names)}."
            )
        b = b[:, [second.names.index(name) for name in first.names]]
    if a.shape[1] != b.shape[1]:
        raise InputError(
            f"x and y must have the same number of columns, got the shapes {a.shape} and {b.shape}."
        )
    return a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)


def subsample(x: Floats, rows: int, rng: np.random.Generator) -> Floats:
    return x if len(x) <= rows else x[rng.choice(len(x), rows, replace=False)]


def standardized(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Both samples, centred and scaled by the median and spread of their pooled columns.

    The spread is the interquartile range, scaled to be the standard deviation of a normal
    density. Where most values tie it is the median distance of the others from them.
    """
    centre, spread = np.empty((2, x.shape[1]))
    for i in range(x.shape[1]):
        column = np.concatenate([x[:, i], y[:, i]])
        low, centre[i], high = np.quantile(column, [0.25, 0.5, 0.75])
        spread[i] = (high - low) / 1.349
        if spread[i] == 0:
            distances = np.abs(column[column != centre[i]] - centre[i])
            spread[i] = np.median(distances) if len(distances) else 1
    return (x - centre) / spread, (y - centre) / spread
