"""Finds a target's peaks by climbing to them from many points.

Draws find a mode only if they land in it, but a climb needs only to start on its slopes. Later
climbs start where the target is highest above what the known peaks explain.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from tsnn_lab.base import Floats
from tsnn_lab.flows.internals import Support

_ALIKE = 32
"""How many points a point's height is compared with."""
_MAX_PEAKS = 64
_STEP_LENGTHS = np.array([2, 1, 0.4, 0.1, 0.02, 2e-3, 1e-4])
_LONG_STEPS = 3
"""The shorter steps are tried only if none of these gains."""
_PROBE, _ROUGH_PROBE = 0.2, 0.002
"""Differences are taken over these shares of the distance in which the log falls by a half."""
_FLAT = 1e-3
"""A climb ends when a step gains fewer nats than this."""
_CAUGHT = 8
"""A climb is given up once the known density has risen by this many nats along it."""
_TO_THE_ENDS = 0.3
"""The shape of the beta distribution of the ranks, by height, at which climbs start."""
_MASS_DRAWS = 64
_RAYS = 7
_HALO_SCALES = np.geomspace(1.5, 300, 30)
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
    """It evaluates up to `evals` points of `box`, in waves of `wave` climbs. It gives up after
    `patience` waves that find nothing new.

    `log_known` gives the log density of what is known of the target already. A climb that rises
    far in that density is on its way to a known peak, and is given up.
    """

    def __init__(
        self,
        log_target: Callable[[Floats], Floats],
        box: Floats,
        evals: int,
        wave: int = 24,
        patience: int = 2,
        log_known: Callable[[Floats], Floats] = lambda x: np.zeros(len(x)),
    ) -> None:
        self._log_target, self._box, self._evals_left = log_target, box, evals
        self._wave, self._patience, self._log_known = wave, patience, log_known

    def peaks(
        self,
        likely: Floats,
        known: list[tuple[Floats, Floats]],
        rng: np.random.Generator,
        reserve: int = 0,
    ) -> list[Peak]:
        """`known` has sets of points with their logs, the broadest first. A target with two peaks
        may well have more, so it gets `reserve` more evaluations and twice the patience.

        Climbs start at `likely` points at first, and then at any of the broadest. A third start
        where the peaks so far explain least: in all the sets, in the broadest, or in one at random.
        """
        peaks, patience = list[Peak](), self._patience
        known = [(x[logs > -np.inf], logs[logs > -np.inf]) for x, logs in known]
        known, third = [(x, logs) for x, logs in known if len(x)], self._wave // 3
        untried = [np.ones(len(x), bool) for x, _ in known]
        try:
            with np.errstate(all="ignore"):
                spans = np.minimum(self._box[1] - self._box[0], 6 * likely.std(axis=0) + 1e-300)
                starts, fruitless, by_height = list(likely[:third]), 0, np.argsort(known[0][1])
                while fruitless < patience and len(peaks) < _MAX_PEAKS:
                    scores, count = [_unexplained(*own, peaks) for own in known], len(peaks)
                    left = [np.where(*pair, -np.inf) for pair in zip(untried, scores, strict=True)]
                    for turn in range(third):
                        sets = np.argmax([own.max() for own in left]), 0, rng.integers(len(known))
                        k = sets[turn % 3]
                        best = left[k].argmax()
                        untried[k][best], left[k][best] = False, -np.inf
                        starts.append(known[k][0][best])
                    for top in zip(*self._climb(np.array(starts), spans), strict=True):
                        self._add(peaks, *top, rng)
                    fruitless = 0 if len(peaks) > count else fruitless + 1
                    if len(peaks) > 1:
                        self._evals_left, reserve = self._evals_left + reserve, 0
                        patience = 2 * self._patience
                    # A small mode shows most often where the target is highest, or lowest.
                    ranks = rng.beta(_TO_THE_ENDS, _TO_THE_ENDS, 2 * third) * (len(by_height) - 1)
                    starts = list(known[0][0][by_height[np.rint(ranks).astype(int)]])
        except _OutOfEvals:
            pass
        return peaks

    def summit(self, starts: Floats, spans: Floats) -> tuple[Floats, Floats] | None:
        """The highest top above these points, and the target's width there along each axis."""
        with contextlib.suppress(_OutOfEvals), np.errstate(all="ignore"):
            tops, logs, widths = (found[:1] for found in self._climb(starts, spans))
            if len(tops):
                for _ in range(3):  # each measurement can change a width only so much
                    widths = self._slopes(tops, logs, widths)[1]
                return tops[0], widths[0]
        return None

    def logs(self, x: Floats) -> Floats:
        rows = np.clip(np.nan_to_num(x), *self._box).reshape(-1, x.shape[-1])
        if not len(rows):
            return np.empty(x.shape[:-1])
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

    def _rough_slopes(self, x: Floats, logs: Floats, widths: Floats) -> Floats:
        """The gradient by one-sided differences, for half the evaluations."""
        steps = _ROUGH_PROBE * widths * np.where(x + _ROUGH_PROBE * widths < self._box[1], 1, -1)
        rises = self.logs(x[:, None] + steps[:, None] * np.eye(x.shape[1])) - logs[:, None]
        return np.asarray(np.nan_to_num(rises / steps, nan=0, posinf=0, neginf=0))

    def _climb(self, x: Floats, spans: Floats) -> tuple[Floats, Floats, Floats]:
        """The tops, their logs and their widths, by the method of Broyden, Fletcher, Goldfarb and
        Shanno. Climbs that start where the target is zero, or that are given up, are left out."""
        x, eye = np.clip(x, *self._box), np.eye(len(spans))
        logs = self.logs(x)
        x, logs = x[logs > -np.inf], logs[logs > -np.inf]
        if not len(x):
            return x, logs, x
        slopes, widths = np.zeros(x.shape), np.tile(spans / 30, (len(x), 1))
        inverses, caught_at = np.zeros((len(x), *eye.shape)), self._log_known(x) + _CAUGHT
        going, is_top, is_fresh = np.arange(len(x)), np.zeros(len(x), bool), np.ones(len(x), bool)
        for _ in range(60 + 20 * len(spans)):
            # A rough slope or a poor curvature can stall a climb, which then gets a fresh start.
            fresh = going[is_fresh[going]]
            slopes[fresh], widths[fresh] = self._slopes(x[fresh], logs[fresh], widths[fresh])
            inverses[fresh] = widths[fresh, None] ** 2 * eye
            ways = self._ways(x[going], slopes[going], inverses[going])
            best, found, lengths = self._along(x[going], logs[going], ways)
            gains = found > logs[going] + _FLAT
            is_top[going], is_fresh[going] = is_fresh[going] & ~gains, ~gains
            goes_on = ~is_top[going] & (self._log_known(best) < caught_at[going])
            moved, gains = going[gains & goes_on], gains & goes_on
            moves, x[moved], logs[moved] = best[gains] - x[moved], best[gains], found[gains]
            old, slopes[moved] = (
                slopes[moved],
                self._rough_slopes(x[moved], logs[moved], widths[moved]),
            )
            expected = lengths[gains] * (moves * old).sum(axis=1)
            changes = old - slopes[moved]
            inverses[moved] = _updated(inverses[moved], moves, changes, expected)
            is_sound = np.isfinite(inverses[moved]).all(axis=(1, 2))
            is_fresh[moved] = ~is_sound | (lengths[gains] < _STEP_LENGTHS[_LONG_STEPS])
            if not len(going := going[goes_on]):
                break
        order = np.flatnonzero(is_top)[np.argsort(-logs[is_top])]
        return x[order], logs[order], widths[order]

    def _along(self, x: Floats, logs: Floats, ways: Floats) -> tuple[Floats, Floats, Floats]:
        """The highest of a few points along each way, its log, and the length of the step to it."""
        tries = np.clip(x[:, None] + _STEP_LENGTHS[:, None] * ways[:, None], *self._box)
        found = np.full(tries.shape[:2], -np.inf)
        found[:, :_LONG_STEPS] = self.logs(tries[:, :_LONG_STEPS])
        too_long = found.max(axis=1) <= logs + _FLAT
        found[too_long, _LONG_STEPS:] = self.logs(tries[too_long, _LONG_STEPS:])
        best = found.argmax(axis=1)
        return tries[np.arange(len(x)), best], found.max(axis=1), _STEP_LENGTHS[best]

    def _ways(self, x: Floats, slopes: Floats, inverses: Floats) -> Floats:
        """Newton's steps, in the coordinates that no side of the box holds back."""
        is_free = ~np.where(slopes < 0, x <= self._box[0], x >= self._box[1])
        ways = np.einsum("nij,nj->ni", inverses, slopes * is_free)
        for n in np.flatnonzero(~is_free.all(axis=1)):
            held = ~is_free[n]
            pushes = np.linalg.lstsq(inverses[n][np.ix_(held, held)], ways[n, held], None)[0]
            ways[n] -= inverses[n][:, held] @ pushes
        return np.asarray(ways)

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
            peaks += self._halos(peaks[-1], z[:_RAYS])

    def _halos(self, peak: Peak, z: Floats) -> list[Peak]:
        """Broader peaks beneath this one: the further scales at which shells hold the most mass."""
        dims = len(peak.centre)
        rays = z / np.linalg.norm(z, axis=1, keepdims=True) * np.sqrt(dims) @ peak.factor.T
        x = peak.centre + _HALO_SCALES[:, None, None] * rays
        logs = np.where((np.clip(x, *self._box) == x).all(axis=2), self.logs(x), -np.inf)
        heights = np.sort(logs, axis=1)[:, len(z) // 2] + dims / 2
        masses = heights + peak.log_volume + dims * np.log(_HALO_SCALES)
        is_top = (masses[1:-1] > masses[:-2]) & (masses[1:-1] > masses[2:])
        return [
            Peak(peak.centre, _HALO_SCALES[i] * peak.factor, heights[i], masses[i])
            for i in 1 + np.flatnonzero(is_top & (masses[1:-1] > peak.log_mass - SLIGHT))
        ]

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


def _unexplained(x: Floats, logs: Floats, peaks: list[Peak]) -> Floats:
    """How far each point stands above others that are as far down the known peaks' slopes."""
    if not peaks or len(x) < 2 * _ALIKE:
        return logs
    expected = np.max([peak.log_height - peak.squared_distances(x) / 2 for peak in peaks], axis=0)
    groups = np.argsort(expected)[len(x) % _ALIKE :].reshape(-1, _ALIKE)
    places = np.median(expected[groups], axis=1)
    excess = logs - np.interp(expected, places, np.median(logs[groups], axis=1))
    usual = np.interp(expected, places, np.quantile(np.abs(excess[groups]), 0.8, axis=1))
    # The highest points are above every group's middle, and are not new for that.
    return np.where(expected > places[-1], 0, excess / (usual + 1))


def _log_volume(factor: Floats) -> float:
    return float(np.linalg.slogdet(factor)[1] + len(factor) / 2 * np.log(2 * np.pi))


def _updated(inverses: Floats, moves: Floats, changes: Floats, expected: Floats) -> Floats:
    """The BFGS update. It is NaN where the target bends the wrong way.

    Where it bent less than `expected`, the whole estimate is first scaled to match (Oren and
    Luenberger, 1974). That takes a third of the steps along a curved ridge.
    """
    eye = np.eye(moves.shape[1])
    products = (moves * changes).sum(axis=1)[:, None, None]
    inverses = inverses * np.clip(expected[:, None, None] / products, 1, 10)
    left = eye - moves[:, :, None] * changes[:, None] / products
    updated = left @ inverses @ left.swapaxes(1, 2) + moves[:, :, None] * moves[:, None] / products
    return np.where(products > 0, updated, np.nan)
