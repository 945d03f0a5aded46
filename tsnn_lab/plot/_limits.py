"""Axis limits that show the bulk of the samples, whatever their tails do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._table import real_array
from tsnn_lab.plot._points import Floats, Points, quantiles

_TAIL = 0.02
_REACH = 0.4  # beyond the core, in widths of it: 3.7 standard deviations of a normal
_MARGIN = 0.04


def as_limits(limits: Any, dim: int) -> Floats:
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
