"""The fixed map of each column before a flow's layers. Its kernel side is flows/marginal.slang.

The centre and width are applied here, in float64, so that neither the data's offset nor its unit
costs the kernels any precision.
"""

import math
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import AnyArray, Data, Floats, Floats32, InputError, Mask
from tsnn_lab.data import Table, as_list, position, resolve_bounds

SPLINE_BOUND = 4.0
FARTHEST = 1e18
"""Values are clipped to this many widths from the centre. It equals the Slang `kFarthest`."""
_OPEN = 1e30
"""Stands for an infinite bound in a kernel."""

_QUANTILES = 101
_CENTRE_LEVELS = np.linspace(0, 1, 21)
# Candidate widths, in units of the distance between the quartiles. The widest is close to linear
# over the data, and still compresses a far outlier.
_WIDTHS = np.geomspace(0.02, 8, 19)


@dataclass(frozen=True)
class Support:
    """Where a density is not zero: the settings `bounds` and `periodic`."""

    lower: Floats
    upper: Floats
    periodic: Mask

    @classmethod
    def from_settings(cls, bounds: Data, periodic: Data, table: Table) -> "Support":
        dims = table.values.shape[1]
        limits = resolve_bounds(bounds, table)
        keys = [] if periodic is None else as_list(periodic)
        circular = np.zeros(dims, bool)
        if len(keys) == dims and all(isinstance(key, bool | np.bool_) for key in keys):
            circular[:] = keys
        else:
            circular[[position(key, table.names, dims, "periodic") for key in keys]] = True
        for open_ended in np.flatnonzero(circular & ~np.isfinite(limits).all(axis=1)):
            raise InputError(
                f"The {table.label(int(open_ended))} is periodic, so it needs two finite bounds, "
                "such as (0, 360)."
            )
        return cls(limits[:, 0], limits[:, 1], circular)

    def require_inside(self, table: Table, name: str) -> None:
        """Periodic columns wrap around, so they may hold anything."""
        for column in map(int, np.flatnonzero(~self.periodic)):
            values, low, high = table.values[:, column], self.lower[column], self.upper[column]
            if np.isinf([low, high]).all():
                continue
            if (outside := (values < low) | (values > high)).any():
                row = int(outside.argmax())
                raise InputError(
                    f"The {table.label(column)} of {name} has {outside.sum():,} values outside its "
                    f"bounds ({low:g}, {high:g}); the first is {float(values[row])!r} in row "
                    f"{row}. Widen the bounds or remove those rows."
                )


class Kind(IntEnum):
    FREE = 0
    TRUNCATED = 1
    LINEAR = 2


class Domain(IntEnum):
    LINE = 0
    INTERVAL = 1
    CIRCLE = 2


@dataclass(frozen=True)
class Marginals:
    """The fields of `Marginal` for each column, in the data's units."""

    kind: Floats
    domain: Floats
    centre: Floats
    width: Floats
    gain: Floats
    bias: Floats
    lower: Floats
    upper: Floats
    jitter: Floats
    masses: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """A row for each point mass: its column, its value and its share. They are sorted."""

    @classmethod
    def for_coordinates(
        cls, values: Floats, support: Support, jitter: Floats, uniform: bool
    ) -> "Marginals":
        """The maps for these rows. Cells that are NaN are passed over."""
        rows = []
        for i, (low, high) in enumerate(zip(support.lower, support.upper, strict=True)):
            open_domain = Domain.INTERVAL if uniform else Domain.LINE
            domain = Domain.CIRCLE if support.periodic[i] else open_domain
            shape: tuple[float, ...]
            if domain != Domain.LINE and math.isfinite(high - low):
                shape = (Kind.LINEAR, domain, (low + high) / 2, (high - low) / 2, SPLINE_BOUND, 0.0)
            else:
                free = domain == Domain.LINE and not np.isfinite([low, high]).any()
                column = values[~np.isnan(values[:, i]), i]
                shape = (Kind.FREE if free else Kind.TRUNCATED, domain, *_fit_column(column))
            rows.append((*shape, low, high, jitter[i]))
        return cls.from_array(np.array(rows))

    @classmethod
    def plain(cls, support: Support, uniform: bool = False) -> "Marginals":
        """For a flow without data. Open columns are left alone; half-open ones get a unit of 1."""
        lower, upper, even = support.lower, support.upper, np.linspace(0.02, 0.98, 49)[:, None]
        with np.errstate(invalid="ignore"):
            typical = np.select(
                [np.isfinite(upper - lower), np.isfinite(lower), np.isfinite(upper)],
                [lower + even * (upper - lower), lower - np.log(even), upper + np.log(even)],
                np.log(even / (1 - even)),
            )
        rows = cls.for_coordinates(typical, support, np.zeros(len(lower)), uniform).to_array()
        rows[rows[:, 0] == Kind.FREE, :6] = Kind.LINEAR, Domain.LINE, 0, 1, 1, 0
        return cls.from_array(rows)

    @classmethod
    def for_context(cls, values: Floats, indicators: list[bool]) -> "Marginals":
        shapes = [
            (Kind.LINEAR, Domain.LINE, 0.0, 1.0, 2.0, 0.0)
            if is_indicator
            else (Kind.FREE, Domain.LINE, *_fit_column(column))
            for column, is_indicator in zip(values.T, indicators, strict=True)
        ]
        return cls.from_array(np.array([(*shape, -np.inf, np.inf, 0.0) for shape in shapes]))

    @classmethod
    def from_array(cls, array: Floats) -> "Marginals":
        return cls(*array.reshape(-1, len(fields(cls)) - 1).T)

    def to_array(self) -> Floats:
        """A row for each column, with every field but `masses`."""
        return np.stack([getattr(self, own.name) for own in fields(self)[:-1]], axis=1)

    def with_masses(self, masses: AnyArray) -> "Marginals":
        """A copy with these point masses. It raises ValueError if they make no distribution."""
        masses = np.unique(np.asarray(masses, np.float64).reshape(-1, 3), axis=0)
        columns, values, shares = masses.T
        if not (np.isin(columns, range(len(self.kind))) & np.isfinite(values) & (shares > 0)).all():
            raise ValueError("its point masses do not match its columns.")
        if (np.bincount(columns.astype(int), shares) >= 1).any():
            raise ValueError("the point masses of a column leave nothing for its other values.")
        return replace(self, masses=masses)

    def _masses_at(self, scaled: bool) -> list[tuple[int, float, np.float32]]:
        """The column and the value of each point mass, and that value as a kernel gets it."""
        columns, values = self.masses[:, 0].astype(int), self.masses[:, 1]
        rows = np.repeat(values[:, None], len(self.kind), axis=1)
        with np.errstate(over="ignore"):
            seen = self.scale(rows) if scaled else rows.astype(np.float32)
        return list(zip(columns, values, seen[np.arange(len(rows)), columns], strict=True))

    def on_masses(self, scaled: Floats32) -> Mask:
        """Which cells of these scaled rows are point masses."""
        found = np.zeros(scaled.shape, bool)
        for column, _, seen in self._masses_at(scaled=True):
            found[:, column] |= scaled[:, column] == seen
        return found

    def mass_table(self, units: "Marginals | None", offset: int) -> NDArray[np.uint32]:
        """The table of flows/point_masses.slang, for a place `offset` words into its buffer.

        `units` is as in `for_kernel`.
        """
        dims, (values, shares) = len(self.kind), self.masses.T[1:]
        columns = self.masses[:, 0].astype(int)
        firsts = np.searchsorted(columns, np.arange(dims + 1))
        totals = np.r_[0, shares.cumsum()]
        below, rest = totals[:-1] - totals[firsts[columns]], 1 - np.diff(totals[firsts])[columns]
        ranks = self._ranks(np.repeat(values[:, None], dims, axis=1))[range(len(values)), columns]
        seen = replace(units or self, masses=self.masses)._masses_at(scaled=units is not None)
        entries = (
            [value for _, _, value in seen],
            below + rest * ranks,
            shares,
            np.log(shares) - self._log_constants()[columns],
        )
        words = np.array(entries, np.float32).T.ravel().view(np.uint32)
        return np.concatenate(
            [(offset + dims + 1 + len(entries) * firsts).astype(np.uint32), words]
        )

    def compressed(self, values: AnyArray) -> Floats:
        """The rows after the asinh maps, which make each column roughly standard normal."""
        z = np.clip(self.standardize(values), -FARTHEST, FARTHEST)
        return np.asarray(self.gain * np.arcsinh(z) + self.bias)

    def _ranks(self, values: Floats) -> Floats:
        """The share of the prior that the fixed maps put below these rows."""
        z = np.clip(self.standardize(values), -FARTHEST, FARTHEST)
        odds = _normal_to_log_odds(self.compressed(values))
        own, low, high = (np.exp(-np.logaddexp(0, -o)) for o in (odds, *self._bound_odds()))
        linear = 0.5 + (self.gain * z + self.bias) / (2 * SPLINE_BOUND)
        return np.where(self.kind == Kind.LINEAR, linear, (own - low) / (high - low))

    @property
    def support(self) -> Support:
        return Support(self.lower, self.upper, self.domain == Domain.CIRCLE)

    def _bound_odds(self) -> tuple[Floats, Floats]:
        """The bounds after the asinh map and the Slang function `normalToLogOdds`."""
        z = (np.stack([self.lower, self.upper]) - self.centre) / self.width
        u = self.gain * np.arcsinh(z) + self.bias
        low, high = np.clip(_normal_to_log_odds(u), -_OPEN, _OPEN)
        return low, high

    @property
    def log_constant(self) -> float:
        """What kernels leave out of a log density: constants of the maps and of uniform priors."""
        return float(self._log_constants().sum())

    def _log_constants(self) -> Floats:
        low, high = self._bound_odds()
        truncated = self.kind == Kind.TRUNCATED
        cut = np.log(-np.expm1(np.where(truncated, low - high, -np.inf)))
        uniform = np.where(truncated, 0, math.log(2 * SPLINE_BOUND))
        prior = np.where(self.domain == Domain.LINE, 0, uniform)
        return np.asarray(np.log(self.gain) - np.log(self.width) - prior - cut)

    def standardize(self, values: AnyArray) -> Floats:
        scaled: Floats = np.array(values, np.float64, order="C")
        rows, centre, width = scaled, self.centre, self.width
        if scaled.size > 4096:  # NumPy is slow along short rows, so many are taken as one.
            run = math.gcd(scaled.size // len(centre), 64)
            centre, width = np.tile(centre, run), np.tile(width, run)
            rows = scaled.reshape(-1, len(centre))
        with np.errstate(over="ignore"):
            rows -= centre
            rows /= width
        return scaled

    def scale(self, values: AnyArray) -> Floats32:
        scaled = self.standardize(values)
        np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)
        for i in np.flatnonzero(np.isfinite(self.lower) | np.isfinite(self.upper)):
            if self.domain[i] == Domain.CIRCLE:
                scaled[:, i] = (scaled[:, i] + 1) % 2 - 1
            else:  # move points that are out of bounds so far that rounding cannot undo it
                scaled[values[:, i] < self.lower[i], i] = -2 * FARTHEST
                scaled[values[:, i] > self.upper[i], i] = 2 * FARTHEST
        return scaled.astype(np.float32)

    def unscale(self, scaled: Floats32) -> Floats:
        values = scaled * self.width
        values += self.centre
        for column, value, seen in self._masses_at(scaled=True) if len(self.masses) else ():
            values[scaled[:, column] == seen, column] = value
        return np.clip(values, self.lower, self.upper, out=values)

    def fits_float32(self, reach: float = 1e4) -> bool:
        """Whether every column is within `reach` spreads of zero. At 1e4, float32 resolves a
        thousandth of a spread."""
        spread = self.width / self.gain
        return bool(
            ((np.abs(self.centre) < reach * spread) & (np.abs(np.log10(spread)) < 18)).all()
        )

    def for_kernel(self, units: "Marginals | None") -> Floats32:
        """An array of `Marginal`, for values that `units.scale` has seen, or else for raw ones."""
        centre, width, jitter = self.centre, self.width, self.jitter
        bounds = np.stack([self.lower, self.upper])
        if units is not None:
            bounds, centre = units.standardize(bounds), units.standardize(centre)
            width, jitter = width / units.width, jitter / units.width
        low, high = self._bound_odds()
        shift = np.logaddexp(0, -high) - np.logaddexp(0, low)
        with np.errstate(over="ignore", invalid="ignore"):
            head = centre.astype(np.float32)
            affine = [head, centre - head, 1 / width, self.gain, self.bias]
            numbers = np.array([*affine, *bounds, low, high, shift, jitter], np.float32).T
        tags = np.stack([self.kind, self.domain], axis=1).astype(np.uint32).view(np.float32)
        return np.concatenate([tags, numbers], axis=1)


def _normal_to_log_odds(u: Floats) -> Floats:
    return np.asarray(u * np.sqrt(8 / np.pi + u * u / 4))


def _fit_column(column: Floats) -> tuple[float, float, float, float]:
    """The centre, width, gain and bias of the asinh map (Johnson's SU) that makes the column's
    quantiles most nearly normal. Quantiles are used because outliers do not move them."""
    edge = min(max(2.5 / len(column), 0.005), 0.25)
    normal = NormalDist()
    scores = np.linspace(normal.inv_cdf(edge), -normal.inv_cdf(edge), _QUANTILES)
    quantiles = np.quantile(column, [normal.cdf(score) for score in scores])
    if quantiles[-1] == quantiles[0]:  # nearly every value is the same
        return float(quantiles[0]), float(np.abs(column - quantiles[0]).max()) or 1.0, 4.0, 0.0
    lower, upper = np.quantile(column, [0.25, 0.75])
    spread = upper - lower or quantiles[-1] - quantiles[0]
    # A few rows cannot show skew or heavy tails, so narrow widths carry a penalty.
    caution = np.log(_WIDTHS[-1] / _WIDTHS) * (0.2 / len(column) + 1e-5)

    centres = np.quantile(quantiles, _CENTRE_LEVELS)
    mapped = np.arcsinh((quantiles - centres[:, None, None]) / (spread * _WIDTHS[:, None]))
    means, deviations = mapped.mean(axis=-1), mapped.std(axis=-1)
    misfit = 1 - (mapped * scores).mean(axis=-1) / (deviations * scores.std())
    best = np.unravel_index(np.argmin(misfit + caution), misfit.shape)
    gain = scores.std() / deviations[best]
    return centres[best[0]], spread * _WIDTHS[best[1]], gain, -gain * means[best]
