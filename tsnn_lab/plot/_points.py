"""Samples as the plots take them (finite, weighted, perhaps named), and limits that show them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import Data, DataWarning, Floats, Frame, InputError, check_int, suggestion, warn
from tsnn_lab.data import (
    Names,
    Table,
    as_list,
    as_pandas,
    as_table,
    check_aligned,
    finite_rows,
    frame_names,
    is_frame,
    named_columns,
    real_array,
)

_TAIL = 0.02
_REACH = 0.4  # beyond the core, in widths of it: 3.7 standard deviations of a normal
_MARGIN = 0.04


@dataclass(frozen=True)
class Points:
    values: Floats
    weights: Floats
    """Positive, with a sum of 1."""
    names: Names = None

    @property
    def dim(self) -> int:
        return int(self.values.shape[1])

    @property
    def effective_size(self) -> float:
        return float(1 / np.sum(self.weights**2))

    def select(self, columns: Sequence[int]) -> "Points":
        return Points(self.values[:, list(columns)], self.weights)

    def thinned(self, most: int) -> Floats:
        """At most this many distinct rows to scatter, each kept in proportion to its weight."""
        chance = self.weights * min(most, 1 / np.quantile(self.weights, 0.99))
        luck = np.random.default_rng(0).random(len(chance))
        kept = np.flatnonzero(luck < chance)
        return self.values[kept[np.argsort(luck[kept] / chance[kept])[:most]]]


def as_points(x: Data, name: str, weights: Data = None, match: Names = None) -> Points:
    """A DataFrame gives the columns named in `match`, or else all of its numeric ones."""
    x = as_pandas(x)
    check_aligned({name: x, "its weights": weights})
    if is_frame(x) and x.ndim == 2:
        x, weights = _numeric_columns(x, name, weights, match)
    table = as_table(x, name)
    if table.values.shape[1] == 0:
        raise InputError(f"{name} has no numeric columns.")
    shares = _weights(weights, name, len(table.values))
    finite = finite_rows(Table(table.values))
    kept = finite & (shares > 0)
    if not kept.any():
        raise InputError(f"{name} has no finite rows to draw.")
    if not finite.all():
        count = f"{np.sum(~finite):,} of the {len(finite):,}"
        warn(f"Left out {count} rows of {name}, for NaN or infinite values.", DataWarning)
    shares = shares[kept] / shares[kept].max()
    return Points(np.asarray(table.values[kept], np.float64), shares / shares.sum(), table.names)


def _numeric_columns(frame: Frame, name: str, weights: Data, match: Names) -> tuple[Frame, Data]:
    present = [str(column) for column in frame.columns]
    if isinstance(weights, str):
        (index,) = column_indices(weights, present, "weights")
        others = [i for i in range(len(present)) if i != index]
        return _numeric_columns(frame.iloc[:, others], name, frame.iloc[:, index], match)
    if match and frame_names(frame):
        return named_columns(frame, match, name), weights
    frame = frame.infer_objects()
    return frame.loc[:, [dtype.kind in "biuf" for dtype in frame.dtypes]], weights


def _weights(weights: Data, name: str, rows: int) -> Floats:
    if weights is None:
        return np.ones(rows)
    values = real_array(weights, f"The weights of {name}").astype(np.float64)
    if values.shape != (rows,):
        raise InputError(
            f"The weights of {name} must have the shape ({rows},), got {values.shape}."
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise InputError(f"The weights of {name} must be finite, at least 0, and not all 0.")
    return values


def quantiles(values: Floats, weights: Floats, shares: ArrayLike) -> Floats:
    """The least values that have these shares of the weight at or below them."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    at = np.searchsorted(below, np.asarray(shares) * below[-1])
    return np.asarray(values[order[np.minimum(at, len(order) - 1)]])


def as_texts(texts: object, name: str, count: int) -> tuple[str, ...]:
    listed = as_list(texts)
    if len(listed) != count:
        raise InputError(
            f"{name} must have {count} entr{'ies' if count > 1 else 'y'}, got {texts!r}."
        )
    return tuple(map(str, listed))


def axis_names(names: object, dim: int, *known: Names) -> tuple[str, ...]:
    """The user's names, else the first known ones, else x and y, or x0, x1, ..."""
    if names is not None:
        return as_texts(names, "names", dim)
    fallback = ("x", "y")[:dim] if dim <= 2 else tuple(f"x{i}" for i in range(dim))
    return next((found for found in known if found is not None), fallback)


def column_indices(columns: object, names: Sequence[str], name: str = "columns") -> list[int]:
    indices = []
    for column in as_list(columns):
        if isinstance(column, str) and column not in names:
            raise InputError(
                f"{name} names {column!r}, but the columns are {list(names)}."
                + suggestion(column, names)
            )
        index = names.index(column) if isinstance(column, str) else column
        indices.append(check_int(f"Each index in {name}", index, 0, len(names) - 1))
    if not indices or len(set(indices)) < len(indices):
        raise InputError(f"{name} must name at least one column and none twice, got {columns!r}.")
    return indices


def as_limits(limits: object, dim: int) -> Floats:
    """(dim, 2) from one (low, high) an axis, or one for all."""
    box = real_array(limits, "limits").astype(np.float64)
    if box.shape not in ((2,), (dim, 2)) or not np.isfinite(box).all() or (np.diff(box) <= 0).any():
        each = f", or {dim} such pairs" if dim > 1 else ""
        raise InputError(f"limits must be a finite (low, high), low first{each}; got {limits!r}.")
    return np.broadcast_to(box, (dim, 2)).copy()


def robust_limits(sets: Sequence[Points], support: Floats | None = None) -> Floats:
    """(d, 2) limits that hold the bulk of every set, within the support."""
    spans = np.array([[_span(column, s.weights) for column in s.values.T] for s in sets])
    low, high = spans[..., 0].min(axis=0), spans[..., 1].max(axis=0)
    margin = np.maximum(_MARGIN * (high - low), 1e-12 * abs(high))
    margin = np.where(high > low, margin, np.maximum(0.5, 0.01 * abs(high)))
    box = np.column_stack([low - margin, high + margin])
    if support is None:
        return box
    clipped = np.clip(box, support[:, :1], support[:, 1:])
    return np.where(np.diff(clipped) > 0, clipped, box)


def _span(values: Floats, weights: Floats) -> Floats:
    """The extent of the values that lie in or near the core. The core omits at least one a side."""
    tail = max(_TAIL, 1.5 / len(values)) if len(values) >= 5 else 0
    low, high = quantiles(values, weights, [tail, 1 - tail])
    reach = _REACH * (high - low) if high > low else np.inf
    near = (values >= low - reach) & (values <= high + reach)
    return quantiles(values[near], weights[near], [2e-4, 1 - 2e-4])
