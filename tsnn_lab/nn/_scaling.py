"""Maps a field's inputs to the encoding's [0, 1], and its outputs to sizes that networks handle."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tsnn_lab.base import AnyArray, Floats, Floats32, InputError, Mask
from tsnn_lab.data import Table, resolve_bounds
from tsnn_lab.runtime import convert_rows

Rescaling = Literal["shifted", "scaled", "fixed"]

_FARTHEST = 1e30
_SAMPLED_ROWS = 100_000
_MOST_STRETCH = 100


@dataclass(frozen=True)
class ColumnScaling:
    """A value is `origin + unit * scaled`. The host applies it in float64."""

    origin: Floats
    unit: Floats

    @classmethod
    def identity(cls, columns: int) -> "ColumnScaling":
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def of_inputs(cls, x: Table, bounds: object, directions: list[int]) -> "ColumnScaling":
        """A missing bound is that of the column's range, or of (0, 1) if it nearly fills that."""
        limits = resolve_bounds(bounds, x)
        values = x.values if len(x.values) else np.array([[0], [1]]).repeat(len(limits), axis=1)
        seen = np.stack([values.min(axis=0), values.max(axis=0)], axis=1).astype(np.float64)
        low, high = seen.T.copy()
        seen[(low >= 0) & (high <= 1) & ((high - low > 0.5) | (high == low))] = (0, 1)
        seen[directions] = (-1, 1)
        is_open = np.isinf(np.diff(limits)[:, 0])
        is_open[directions] = False
        check_no_far_rows(x, is_open)
        low, high = np.where(np.isfinite(limits), limits, seen).T
        for column in np.flatnonzero(high < low):
            raise InputError(f"All of the {x.label(int(column))} of x is outside its bounds.")
        flat = high == low
        return cls(low - 0.5 * flat, np.where(flat, 1, high - low))

    @classmethod
    def of_targets(cls, y: AnyArray, allowed: Rescaling) -> "ColumnScaling":
        """Targets of an ordinary size, such as colours, stay as they are."""
        columns = y.shape[1]
        if allowed == "fixed" or not len(y):
            return cls.identity(columns)
        some = y[:: len(y) // _SAMPLED_ROWS + 1].astype(np.float64)
        if allowed == "scaled":
            size = np.abs(some).mean()
            return cls(np.zeros(columns), np.full(columns, 1.0 if 0.02 < size < 4 else size or 1.0))
        mean, spread = some.mean(axis=0), some.std(axis=0)
        if np.abs(mean).max() < 4 and 0.02 < spread.max() < 4:
            return cls.identity(columns)
        return cls(mean, np.where(spread > 0, spread, np.abs(mean) + (mean == 0)))

    def to_array(self) -> Floats:
        return np.stack([self.origin, self.unit])

    def scale(self, values: AnyArray) -> Floats32:
        def scale_some(rows: AnyArray) -> Floats:
            with np.errstate(over="ignore"):
                return np.asarray(np.clip((rows - self.origin) / self.unit, -_FARTHEST, _FARTHEST))

        scaled = np.empty(values.shape, np.float32)
        convert_rows(scale_some, values, scaled)
        return scaled

    def unscale(self, scaled: AnyArray) -> AnyArray:
        if not self.origin.any() and (self.unit == 1).all():
            return scaled
        return np.asarray(scaled * self.unit + self.origin)

    @property
    def fits_float32(self) -> bool:
        return bool(
            ((np.abs(self.origin) < 1e3 * self.unit) & (np.abs(np.log10(self.unit)) < 30)).all()
        )

    def scaling_maps(self) -> Floats:
        """The factor and shift for each column with which a kernel does what `scale` does."""
        return np.stack([1 / self.unit, -self.origin / self.unit], axis=1)

    def unscaling_maps(self) -> Floats:
        return np.stack([self.unit, self.origin], axis=1)


def check_no_far_rows(x: Table, columns: Mask) -> None:
    """Bounds that held a few far rows would squeeze the others into one point of an encoding."""
    for column in np.flatnonzero(columns & (len(x.values) > 20)).tolist():
        values = x.values[:, column].astype(np.float64)
        some = np.sort(values[:: len(values) // _SAMPLED_ROWS + 1])
        low, high = some[len(some) // 100 + 1], some[-2 - len(some) // 100]
        row = int(np.abs(values - low).argmax())
        if 0 < _MOST_STRETCH * (high - low) < abs(values[row] - low):
            raise InputError(
                f"Nearly all of the {x.label(column)} of x lies from {low:.4g} to {high:.4g}, but "
                f"row {row} has {values[row]:.4g}. A field that covered both could not tell the "
                "others apart. Remove such rows, take a logarithm, or give bounds= yourself."
            )
