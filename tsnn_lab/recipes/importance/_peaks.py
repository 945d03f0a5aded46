"""Finds a target's peaks by climbing to them from many points.

Draws find a mode only if they land in it, but a climb needs only to start on its slopes. Later
climbs start where the target is highest above what the known peaks explain.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from tsnn_lab.base import Floats
from tsnn_lab.flows.internals import Support

_FRUITLESS_WAVES = 2
_MAX_PEAKS = 64
_STEP_LENGTHS = np.array([2, 1, 0.4, 0.1, 0.02, 2e-3, 1e-4])
_PROBE = 0.2
"""Differences are taken over this share of the distance in which the log falls by a half."""
_FLAT = 1e-3
"""A climb ends when a step gains fewer nats than this."""
_MASS_DRAWS = 64
SLIGHT = 8
"""A peak with this many nats less mass than all the others together is left out."""


class _OutOfEvals(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Peak:
    """A normal density that has the target's curvature at a peak."""

    centre: Floats
    factor: Floats
    """It takes standard normal points to the peak's."""
    log_height: float
    log_mass: float

    @property
    def log_volume(self) -> float:
        """The integral of the normal density when its height is 1."""
        return _log_volume(self.factor)

    def squared_distances(self, x: Floats) -> Floats:
        return np.asarray((((x - self.centre) @ np.linalg.inv(self.factor).T) ** 2).sum(axis=1))

    def draws(self, count: int, box: Floats, rng: np.random.Generator) -> Floats:
        """Those that fall outside the box are mirrored into it."""
        x = self.centre + rng.normal(size=(count, len(self.centre))) @ self.factor.T
        return np.asarray(np.clip(2 * np.clip(x, *box) - x, *box))


def inner_box(support: Support) -> Floats:
    """The lowest and the highest point to evaluate. A target may be singular on a bound."""
    margin = np.nan_to_num(1e-7 * (support.upper - support.lower), posinf=0)
    return np.nextafter([support.lower + margin, support.upper - margin], [[np.inf], [-np.inf]])


class Climber:
    """It evaluates up to `evals` points of `box`, in waves of `wave` climbs."""

    def __init__(
        self, log_target: Callable[[Floats], Floats], box: Floats, evals: int, wave: int = 24
    ) -> None:
        self._log_target, self._box, self._evals_left, self._wave = log_target, box, evals, wave

    def peaks(
        self, likely: Floats, broad: Floats, heights: Floats, rng: np.random.Generator
    ) -> list[Peak]:
        """Some climbs start at `likely` points, and the rest at `broad` ones, of these logs."""
        peaks: list[Peak] = []
        try:
            with np.errstate(all="ignore"):
                spans = np.minimum(self._box[1] - self._box[0], 6 * likely.std(axis=0) + 1e-300)
                unexplained, fruitless = heights, 0
                heights, starts = heights.copy(), likely[: self._wave // 3]
                while fruitless < _FRUITLESS_WAVES and len(peaks) < _MAX_PEAKS:
                    best = np.argsort(-unexplained)[: self._wave - len(starts)]
                    heights[best], known = -np.inf, len(peaks)
                    for top in zip(*self._climb(np.r_[starts, broad[best]], spans), strict=True):
                        self._add(peaks, *top, rng)
                    fruitless = 0 if len(peaks) > known else fruitless + 1
                    unexplained = _unexplained(broad, heights, peaks)
                    starts = rng.choice(broad, self._wave // 3)
        except _OutOfEvals:
            pass
        return peaks

    def logs(self, x: Floats) -> Floats:
        rows = np.clip(np.nan_to_num(x), *self._box).reshape(-1, x.shape[-1])
        self._evals_left -= len(rows)
        if self._evals_left < 0:
            raise _OutOfEvals
        with np.errstate(all="ignore"):
            return self._log_target(rows).reshape(x.shape[:-1])

    def _slopes(self, x: Floats, logs: Floats, widths: Floats) -> tuple[Floats, Floats]:
        """The gradient at each point, and the width of the target there along each axis."""
        steps = np.minimum(_PROBE * widths, np.minimum(x - self._box[0], self._box[1] - x))
        steps = np.maximum(steps, 1e-3 * _PROBE * widths)
        offsets = steps[:, None] * np.eye(x.shape[1])
        above, below = self.logs(np.stack([x[:, None] + offsets, x[:, None] - offsets]))
        slopes = np.nan_to_num((above - below) / (2 * steps), nan=0, posinf=0, neginf=0)
        found = steps / np.sqrt(np.abs(2 * logs[:, None] - above - below))
        return slopes, np.clip(np.nan_to_num(found), widths / 30, 3 * widths)

    def _climb(self, x: Floats, spans: Floats) -> tuple[Floats, Floats, Floats]:
        """The tops, their logs and their widths, by the method of Broyden, Fletcher, Goldfarb and
        Shanno. Climbs that start where the target is zero, or that never end, are left out."""
        x, eye = np.clip(x, *self._box), np.eye(len(spans))
        logs = self.logs(x)
        x, logs = x[logs > -np.inf], logs[logs > -np.inf]
        if not len(x):
            return x, logs, x
        slopes, widths = self._slopes(x, logs, np.tile(spans / 30, (len(x), 1)))
        inverses, going = widths[:, None] ** 2 * eye, np.arange(len(x))
        for _ in range(30 + 3 * len(spans)):
            ways = np.einsum("nij,nj->ni", inverses[going], slopes[going])
            tries = np.clip(x[going, None] + _STEP_LENGTHS[:, None] * ways[:, None], *self._box)
            found = self.logs(tries)
            gains = found.max(axis=1) > logs[going] + _FLAT
            going, best = going[gains], tries[gains, found[gains].argmax(axis=1)]
            if not len(going):
                break
            moves, x[going], logs[going] = best - x[going], best, found[gains].max(axis=1)
            new, widths[going] = self._slopes(best, logs[going], widths[going])
            changes, slopes[going] = slopes[going] - new, new
            inverses[going] = _updated(inverses[going], moves, changes, widths[going])
        order = np.setdiff1d(np.arange(len(x)), going)
        order = order[np.argsort(-logs[order])]
        return x[order], logs[order], widths[order]

    def _add(
        self, peaks: list[Peak], top: Floats, log: float, widths: Floats, rng: np.random.Generator
    ) -> None:
        """Add the peak at `top`, if it is new and has any mass to speak of."""
        if any(p.squared_distances(top[None])[0] < 1 and log < p.log_height + 1 for p in peaks):
            return
        factor, dims = self._factor(top, log, widths), len(top)
        if factor is None:
            return
        z = rng.normal(size=(_MASS_DRAWS, dims))
        x = top + z @ factor.T
        inside = (np.clip(x, *self._box) == x).all(axis=1)
        ratios = (self.logs(x) + (z**2).sum(axis=1) / 2)[inside]
        if not inside.any():
            return
        # The median is exact for a normal peak, and leaves out any broader one around it.
        log_mass = min(np.median(ratios), log) + _log_volume(factor) + np.log(inside.mean())
        if log_mass > logsumexp([-np.inf, *(peak.log_mass for peak in peaks)]) - SLIGHT:
            peaks.append(Peak(top, factor, log, float(log_mass)))

    def _factor(self, top: Floats, log: float, widths: Floats) -> Floats | None:
        """From the second differences around the top. None unless the target falls on all sides."""
        steps = _PROBE * np.minimum(widths, self._box[1] - self._box[0])
        middle, dims = np.clip(top, self._box[0] + 2 * steps, self._box[1] - 2 * steps), len(top)
        rows, columns = np.triu_indices(dims)
        axes = np.diag(steps)
        offsets = np.r_[axes[rows] + axes[columns], axes, np.zeros((1, dims))]
        logs = self.logs(np.stack([middle + offsets, middle - offsets])).sum(axis=0)
        pairs, singles = np.split(logs[-1] - logs[:-1], [len(rows)])
        curvature = np.empty((dims, dims))
        curvature[rows, columns] = (pairs - singles[rows] - singles[columns]) / 2
        curvature[columns, rows] = curvature[rows, columns]
        if not np.isfinite(curvature).all():
            return None
        values, vectors = np.linalg.eigh(curvature)
        return steps[:, None] * vectors / np.sqrt(values) if values[0] > 1e-9 else None


def _unexplained(x: Floats, heights: Floats, peaks: list[Peak]) -> Floats:
    """How much less the target has fallen at each point than the known peaks have.

    It is a ratio, or else the farthest points would lead by their rounding alone.
    """
    if not peaks:
        return heights
    logs = np.max([peak.log_height - peak.squared_distances(x) / 2 for peak in peaks], axis=0)
    fall = max(peak.log_height for peak in peaks) - logs
    return np.asarray((heights - logs) / (fall + 3 * x.shape[1]))


def _log_volume(factor: Floats) -> float:
    return float(np.linalg.slogdet(factor)[1] + len(factor) / 2 * np.log(2 * np.pi))


def _updated(inverses: Floats, moves: Floats, changes: Floats, widths: Floats) -> Floats:
    """The BFGS update. Where the target bends the wrong way, the estimate starts afresh."""
    eye = np.eye(moves.shape[1])
    products = (moves * changes).sum(axis=1)[:, None, None]
    left = eye - moves[:, :, None] * changes[:, None] / products
    updated = left @ inverses @ left.swapaxes(1, 2) + moves[:, :, None] * moves[:, None] / products
    is_sound = (products > 0) & np.isfinite(updated).all(axis=(1, 2), keepdims=True)
    return np.where(is_sound, updated, widths[:, None] ** 2 * eye)
