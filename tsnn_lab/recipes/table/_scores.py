"""How a column's numbers are rounded, and the fixed map that makes them standard normal."""

import heapq
from dataclasses import dataclass

import numpy as np

from tsnn_lab.base import Floats

_MAX_DECIMALS = 9
_FEWEST_FOR_A_STEP = 12
"""With fewer distinct values, a common divisor may be chance."""
_SIGNIFICANT = 1.2
"""A piece of the map is split if its Kolmogorov-Smirnov statistic is larger."""
_MAX_KNOTS, _BEND_POINTS = 1000, 500
_MAX_CANDIDATES = 20_000
_EMPTY_PIECE_ROWS = 0.25
"""What a piece without any rows counts as, so that every number stays possible."""


@dataclass(frozen=True)
class Rounding:
    """Every value is `start` plus a multiple of `step`. A step of 0 means no rounding."""

    start: float = 0.0
    step: float = 0.0
    decimals: int = 0

    @classmethod
    def of(cls, distinct: Floats, precision: float, is_time: bool) -> "Rounding":
        """For sorted values whose type has this relative precision."""
        largest = np.abs(distinct).max()
        for decimals in range(_MAX_DECIMALS + 1):
            if largest >= 2**62 or (decimals and largest * precision * 10**decimals > 0.02):
                break
            ticks = np.round(distinct * 10**decimals)
            slack = 2 * precision * np.abs(distinct) * bool(decimals)
            if (np.abs(ticks / 10**decimals - distinct) <= slack).all():
                is_telling = is_time or len(distinct) >= _FEWEST_FOR_A_STEP
                step = np.gcd.reduce(np.diff(ticks.astype(np.int64))) if is_telling else 1
                return cls(float(ticks[0] / 10**decimals), int(step or 1) / 10**decimals, decimals)
        return cls()

    @property
    def is_whole(self) -> bool:
        return bool(self.step) and not self.decimals

    def __call__(self, x: Floats) -> Floats:
        if not self.step:
            return x
        steps = np.round((x - self.start) / self.step)
        return np.round(self.start + steps * self.step, self.decimals) + 0.0  # never -0.0


@dataclass(frozen=True)
class Bend:
    """asinh((x - centre) / width): a straight line near its centre, and a log far from it."""

    centre: float
    width: float

    @classmethod
    def of(cls, places: Floats, below: Floats) -> "Bend":
        """The one that makes a column most normal. `below` counts the rows under each place."""
        x = np.interp(np.linspace(0, below[-1], 2 * _BEND_POINTS + 1)[1::2], below, places)
        quartiles = np.quantile(x, [0.25, 0.5, 0.75])
        spread = max(np.ptp(quartiles), np.ptp(places) * 1e-12, 1e-300)
        sizes = spread * np.array([0.03, 0.1, 0.3, 1, 3])
        centres = np.r_[quartiles, places[0] - sizes, places[-1] + sizes]
        bends = [cls(float(c), float(width)) for c in centres for width in (*sizes, 100 * spread)]

        def likelihood(bend: Bend) -> float:
            return float(bend.log_slopes(x).mean() - np.log(bend(x).std() + 1e-300))

        return max(bends, key=likelihood)

    def _scaled(self, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip((x - self.centre) / self.width, -1e300, 1e300)

    def __call__(self, x: Floats) -> Floats:
        return np.arcsinh(self._scaled(x))

    def log_slopes(self, x: Floats) -> Floats:
        return np.asarray(-np.log(self.width) - np.log(np.hypot(1, self._scaled(x))))

    def inverse(self, y: Floats) -> Floats:
        return self.centre + self.width * np.sinh(y)


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """An increasing map: a smooth bend, and then straight lines between the knots that it needs."""

    bend: Bend
    values: Floats
    scores: Floats

    def __post_init__(self) -> None:
        knots = (
            np.array([self.bend(self.values), self.scores]) if self.bend.width > 0 else np.eye(1)
        )
        if knots.shape[1] < 2 or not (np.isfinite(knots).all() and (np.diff(knots) > 0).all()):
            raise ValueError("a column's knots must increase.")

    @classmethod
    def of(cls, distinct: Floats, counts: Floats, step: float, gaps: Floats) -> "ScoreMap":
        """For sorted values. Knots go where the counts show a change, and around the `gaps`."""
        from scipy.special import ndtri

        totals = np.r_[0, np.cumsum(counts)]
        margin = step / 2 if step else 1e-6 * abs(distinct[0]) * (len(distinct) == 1)
        margin = max(margin, np.spacing(np.abs(distinct).max())) if margin else 0
        gaps = gaps[(distinct[0] < gaps) & (gaps < distinct[-1])] if step else np.empty(0)
        fixed = _edges(gaps, margin, step)
        places = np.union1d(_edges(distinct, margin, step), fixed) if margin else distinct
        below = totals[np.searchsorted(distinct, places)] + (0 if margin else counts / 2)
        bend = Bend.of(places, below)
        bent = bend(places)
        kept = np.union1d(_knots(bent, below, totals[-1]), np.searchsorted(places, fixed))
        # Rounding can make two knots one.
        inner = kept[1:][(np.diff(bent[kept]) > 0) & (bent[kept[1:]] < bent[-1])]
        kept = np.r_[0, inner, kept[-1]]
        # Of as many new rows, one would lie beyond each end.
        ends = min(below[0] - 1, 0), max(below[-1] + 1, totals[-1])
        rows = np.maximum(np.diff(np.r_[ends[0], below[kept], ends[1]]), _EMPTY_PIECE_ROWS)
        return cls(bend, places[kept], ndtri(np.cumsum(rows)[:-1] / rows.sum()))

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        """The scores, and the logs of the map's slopes."""
        knots, y = self.bend(self.values), self.bend(x)
        inside = np.clip(y, knots[0], knots[-1])
        piece = np.searchsorted(knots[1:-1], inside, side="right")
        log_slopes = (np.log(np.diff(self.scores)) - np.log(np.diff(knots)))[piece]
        # Beyond the knots it grows as a log, from the mean slope over the last unit of scores.
        reach = min(1, np.ptp(self.scores))
        inner = np.interp(self.scores[[0, -1]] + [reach, -reach], self.scores, knots)
        spans = np.maximum(np.abs(knots[[0, -1]] - inner), 1e-12)
        scale = spans[(y > inside).astype(int)] / reach
        beyond = (y - inside) / scale
        log_slopes = np.where(y == inside, log_slopes, -np.log(scale * np.hypot(1, beyond)))
        scores = np.interp(inside, knots, self.scores) + np.arcsinh(beyond)
        return scores, log_slopes + self.bend.log_slopes(x)

    def inverse(self, scores: Floats, reflects: bool) -> Floats:
        """A score beyond the knots is reflected back, or else gives the value at that end."""
        inside = np.clip(scores, self.scores[0], self.scores[-1]) if reflects else scores
        return self.bend.inverse(
            np.interp(2 * inside - scores, self.scores, self.bend(self.values))
        )


def _edges(centres: Floats, margin: float, step: float) -> Floats:
    """The ends of the ranges that round to these values. Neighbours share theirs exactly."""
    edges = np.r_[centres - margin, centres + margin]
    return np.unique(np.round(edges, _MAX_DECIMALS + 1) if step % 1 else edges)


def _knots(places: Floats, below: Floats, rows: float) -> list[int]:
    """Which places to keep, given how many rows lie below each. The worst piece is split first."""
    from scipy.special import ndtr, ndtri

    if len(places) > _MAX_CANDIDATES:
        spread = np.linspace(0, len(places) - 1, _MAX_CANDIDATES).astype(int)
        widest = np.argpartition(np.diff(places), -100)[-100:]
        some = np.unique(np.r_[spread, widest, widest + 1])
    else:
        some = np.arange(len(places))
    places, levels = places[some], (below[some] + 1) / (rows + 2)
    scores, kept = ndtri(levels), [0, len(some) - 1]
    pieces: list[tuple[float, int, int, int]] = []

    def consider(low: int, high: int) -> None:
        if high - low > 1 and (share := levels[high] - levels[low]):
            line = np.interp(places[low + 1 : high], places[[low, high]], scores[[low, high]])
            errors = np.abs(ndtr(line) - levels[low + 1 : high])
            if (statistic := errors.max() * np.sqrt(rows / share)) > _SIGNIFICANT:
                heapq.heappush(pieces, (-statistic, low, low + 1 + int(errors.argmax()), high))

    consider(*kept)
    while pieces and len(kept) < _MAX_KNOTS:
        _, low, middle, high = heapq.heappop(pieces)
        kept.append(middle)
        consider(low, middle)
        consider(middle, high)
    return [int(some[i]) for i in kept]
