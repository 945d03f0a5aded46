"""Moves inward from the prior to the posterior by temperatures, with a flow for each mode.

Each level fits flows to the weighted points so far, draws from them, and evaluates the target.
At the posterior, climbs look for peaks that the flows do not explain.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from tsnn_lab.base import Floats, Mask, draw_key, effective_size
from tsnn_lab.flows import Flow
from tsnn_lab.flows.internals import Support
from tsnn_lab.recipes.importance._members import SURPLUS, Examples, Learner
from tsnn_lab.recipes.importance._modes import separate
from tsnn_lab.recipes.importance._neck import RUNGS, ladder
from tsnn_lab.recipes.importance._peaks import SLIGHT, Climber, Peak, inner_box
from tsnn_lab.recipes.importance._pool import Pool, evened, widened
from tsnn_lab.recipes.importance._proposal import Design, Proposal, turned
from tsnn_lab.recipes.importance._setup import BATCH_SIZE, DEFENSIVE

MAX_MODES = 24
_PASSES = 100
"""How often a level's training takes each effective point, up to the most steps."""
_MOST_STEPS, _MOST_STEPS_AT_THE_POSTERIOR = 300, 600
_FLATTENED = 0.3
"""This much of training goes by the roots of the weights, to show where a flow is too high."""
_STRAYS = 0.4
"""How many of a draw's latent coordinates stray, on average."""
_DRAWS_PER_EFFECTIVE = 4
_KEPT = 0.7
"""A rise of the inverse temperature keeps at most this share of the effective points."""
_LEAST_SHARE = 1e-6
"""A mode with less of the weight is given up."""
_SAME_MODE = 0.4
"""A mode joins a larger one that has this much of a claim on its points."""
_CAPPED = 8
"""How many of the largest weights are cut down before the rest are judged or learnt."""
_SPARE_FOR_CLIMBS = 0.75
_FAR_WIDER = 0.1
"""A prior is far wider than a posterior that has under this share of its spread."""
_SETTLING_LEVELS = 3
"""The fewest levels at the posterior after the last new peak."""
_RISES = 2
"""A neck is looked for once so many levels at the posterior have found higher ground."""
_KNOWN_LEVELS = 8
"""About this many levels tell whether a climb is on its way to a known mode."""
_ARCS = 16
"""A periodic parameter is cut open in the emptiest of so many arcs."""


class Start(NamedTuple):
    """Where the levels begin: at a prior, or else at rough samples of the posterior."""

    draw: Callable[[int, np.random.Generator], Floats] | None
    log_density: Callable[[Floats], Floats]
    samples: Floats | None


class Mode(NamedTuple):
    flow: Flow
    share: float


def effective_per_level(dims: int) -> int:
    return 200 + 20 * dims


@dataclass
class Levels:
    """`log_target(x, is_strict)` is as for `survey`, and may be called for `evals` points."""

    log_target: Callable[[Floats, bool], Floats]
    start: Start
    domain: Support
    learner: Learner
    evals: int
    spare: int
    """How many of those may go to looking for small modes: by draws of the prior, and by climbs."""
    rng: np.random.Generator

    def __post_init__(self) -> None:
        domain, dims = self.domain, len(self.domain.lower)
        self.pool, self.beta = Pool(dims), 0.0
        self.modes: list[Mode] = []
        self.prior_draws = 0
        self.used = 0
        self._log_counts = np.empty(0)
        """Of the draws that each mode made at the latest level."""
        self.periods = np.where(domain.periodic, [domain.lower, domain.upper], np.nan)
        self._support = replace(domain, periodic=np.zeros(dims, bool))
        """The bounds of the flows. They move with the cut in a periodic parameter."""
        self._effective = min(effective_per_level(dims), self.evals / 20 / _DRAWS_PER_EFFECTIVE)
        self._fewest = 2 * dims + 10
        """The fewest effective points that a mode's shape is taken from."""
        self._seen: list[tuple[Floats, Floats]] = []
        """Some points of each level and their log targets, for the climbs to start from."""
        self._drawn_by: list[Callable[[Floats], Floats]] = []
        """The log density of each level's draws."""

    def run(self, effective: float) -> None:
        """Go on until the pool holds so many effective points of the posterior, or `evals` are
        spent. `modes` stays empty if the target was zero nearly everywhere."""
        if not self._begin():
            return
        while self.beta < 1 and self._has_room():
            wanted = self._effective * self._breadth()
            found = effective_size(self.pool.weights(self.beta, _CAPPED))
            # Flows that cannot follow the target get more draws, but must not hold the levels up.
            self.beta = self.pool.hottest_with(min(wanted, _KEPT * found), self.beta, _CAPPED)
            self._step(float(np.clip(wanted / found / _KEPT, 1, 3)))
        if self.start.draw is not None and self.start.samples is not None and self._has_room():
            self._join(self.start.samples)
            self._step(1)
        if self._has_room():
            self._climb()
        settled = rises = 0
        while self._has_room():
            found = effective_size(self.pool.weights(1, _CAPPED))
            if settled >= _SETTLING_LEVELS and effective_size(self.pool.weights()) >= effective:
                break
            top = self.pool.top()
            self._step(max(found / self._effective / self._breadth() / 4, 1))
            settled += 1
            if self.pool.has_risen_past(top) and (rises := rises + 1) == _RISES:
                self._enter_neck()
                settled = 0

    def _has_room(self) -> bool:
        return self.evals - self.used >= _DRAWS_PER_EFFECTIVE * self._effective

    def _breadth(self) -> float:
        """How much more a level draws for several modes than for one."""
        return max(sum(mode.share**0.5 for mode in self.modes), 1)

    def _logs(self, x: Floats, is_strict: bool = True) -> Floats:
        logs = self.log_target(turned(x, self.periods[0], self.periods), is_strict)
        self.used += len(x)
        return logs

    def _add(self, x: Floats, log_parts: Callable[[Floats], Floats]) -> None:
        logs = self._logs(x)
        self.pool.add(x, self.start.log_density(x), logs, log_parts)
        some = self.rng.permutation(len(x))[: 2000 if self._seen else None]
        self._seen.append((x[some], logs[some]))

    def _begin(self) -> bool:
        if self.start.draw is None:
            assert self.start.samples is not None
            self.beta = 1.0
            self._join(self.start.samples)
            return len(self.pool.x) >= 2 * self._fewest
        count = int(2 * _DRAWS_PER_EFFECTIVE * self._effective)
        count = max(count, int(self.spare * (1 - _SPARE_FOR_CLIMBS)))
        while len(self.pool.x) < 2 * self._fewest:
            if self.used + count > self.evals / 2:
                return False

            def log_parts(x: Floats, count: int = count) -> Floats:
                return np.asarray(self.start.log_density(x)[None] + np.log(count))

            self._add(self.start.draw(count, self.rng), log_parts)
            self.prior_draws = count = self.used
        return True

    def _join(self, samples: Floats) -> None:
        """Draw a level from the modes so far, and from one for each group of these samples."""
        samples, room = self._with_shape(samples, 4 * self._fewest), MAX_MODES - len(self.modes)
        groups = separate(samples, np.ones(len(samples)), max(room, 1), self.rng)
        for group in groups:
            own = self._with_shape(samples[group], self._fewest)
            self.modes.append(Mode(self._normal(own), 1 / len(groups)))
        self._draw(1)

    def _with_shape(self, x: Floats, fewest: int) -> Floats:
        """The points, or normal draws if they show no more than a place and a scale."""
        varies = np.ptp(x, axis=0) > 0
        if len(np.unique(x, axis=0)) >= fewest and varies.all():
            return x
        spreads = np.where(varies, x.std(axis=0), 1)
        normal = self.rng.normal(x.mean(axis=0), spreads, (1000, len(spreads)))
        return np.asarray(np.clip(normal, *inner_box(self.domain)))

    def _normal(self, x: Floats) -> Flow:
        return self.learner.normal(self._inside(x), np.full(len(x), 1 / len(x)), self._support)

    def _inside(self, x: Floats) -> Floats:
        return turned(x, self._support.lower, self.periods)

    # A level

    def _step(self, growth: float) -> None:
        self.pool.drop_spent(self.beta)
        self._refit()
        self._draw(growth)

    def _draw(self, growth: float) -> None:
        sizes = np.sqrt([mode.share for mode in self.modes])
        sizes = np.maximum(
            sizes * growth * _DRAWS_PER_EFFECTIVE * self._effective, 8 * self._fewest
        )
        counts = np.maximum(sizes * min((self.evals - self.used) / sizes.sum(), 1), 1).astype(int)
        proposals = [
            Proposal(
                mode.flow,
                defensive=DEFENSIVE,
                stray=_STRAYS / self.pool.x.shape[1],
                periods=self.periods,
            )
            for mode in self.modes
        ]
        x = [
            proposal.draw(Design(draw_key(self.rng), DEFENSIVE), count, np.empty((1, 0)))[0]
            for proposal, count in zip(proposals, counts.tolist(), strict=True)
        ]

        def log_parts(x: Floats) -> Floats:
            logs = np.array([own.log_prob(x) for own in proposals])
            logs[np.isnan(logs)] = -np.inf  # a stray point can be too far for float32
            return np.asarray(logs + np.log(counts)[:, None])

        self._add(np.concatenate(x), log_parts)
        self._log_counts = np.log(counts)
        self._drawn_by.append(lambda x: logsumexp(log_parts(x), axis=0) - np.log(counts.sum()))

    def _claims(self, shares: Floats) -> list[tuple[Flow | None, Floats]]:
        """Each mode's flow, and the log of its part in each point of the pool."""
        if not self.modes:
            return [(None, np.zeros(len(self.pool.x)))]
        factors = np.log([mode.share for mode in self.modes]) - self._log_counts
        parts = np.maximum(self.pool.parts + factors[:, None], -1e300)
        parts -= logsumexp(parts, axis=0)
        claims: list[tuple[Flow | None, Floats]] = []
        for k in np.argsort([-mode.share for mode in self.modes]):
            own = shares * np.exp(parts[k])
            overlaps = [own @ np.exp(claim) for _, claim in claims]
            if max(overlaps, default=0) > _SAME_MODE * own.sum():
                flow, claim = claims[larger := int(np.argmax(overlaps))]
                claims[larger] = flow, np.logaddexp(claim, parts[k])
            elif own.sum() > _LEAST_SHARE:
                claims.append((self.modes[k].flow, parts[k]))
        return claims

    def _refit(self) -> None:
        pool, modes = self.pool, []
        shares, log_weights = pool.weights(self.beta, _CAPPED), pool.log_weights(self.beta)
        self._move_cuts(shares)
        x, claims = self._inside(pool.x), self._claims(shares)
        room = MAX_MODES - len(claims)
        for old, claim in claims:
            own = shares * np.exp(claim)
            groups = separate(x, evened(log_weights + claim, self._fewest), room + 1, self.rng)
            room -= len(groups) - 1
            for group in groups:
                flow = self._fit(x, claim, group & (claim > -10), old)
                if flow is not None and own @ group > _LEAST_SHARE:
                    modes.append(Mode(flow, float(own @ group)))
        self.modes = modes or self.modes

    def _fit(self, x: Floats, claim: Floats, rows: Mask, old: Flow | None) -> Flow | None:
        if rows.sum() < 2 * self._fewest:
            return None
        examples = self._examples(x, claim, rows)
        effective = effective_size(examples.weights)
        most = _MOST_STEPS if self.beta < 1 else _MOST_STEPS_AT_THE_POSTERIOR
        steps = int(np.clip(_PASSES * effective / BATCH_SIZE, 60, most))
        shares = evened((self.pool.log_weights(self.beta) + claim)[rows], self._fewest)
        flow = self.learner.normal(x[rows], shares, self._support)
        return (
            self.learner.trained(flow, examples, old, steps) if effective > self._fewest else flow
        )

    def _examples(self, x: Floats, claim: Floats, rows: Mask) -> Examples:
        """Those of the density that has this claim on these rows of the pool."""
        pool = self.pool
        log_weights = (pool.log_weights(self.beta) + claim)[rows]
        logs = (pool.log_targets(self.beta) + claim)[rows]
        weights = evened(log_weights, _CAPPED)
        log_mass = logsumexp(np.minimum(log_weights, np.sort(log_weights)[-2]))
        weights = widened(weights, logs)
        weights = weights + _FLATTENED * weights**0.5 / (weights**0.5).sum()
        counts = weights > 1e-4 * weights.max()
        wanted = logs - log_mass + SURPLUS
        return Examples(*(a[counts] for a in (x[rows], wanted, weights, pool.is_held[rows])))

    def _move_cuts(self, weights: Floats) -> None:
        """Cut each periodic parameter open where the mass is least, so that no mode is halved."""
        lower, upper = self._support.lower.copy(), self._support.upper.copy()
        for i in np.flatnonzero(self.domain.periodic):
            period = np.ptp(self.periods[:, i])
            arcs = np.rint((self.pool.x[:, i] - lower[i]) / period * _ARCS).astype(int) % _ARCS
            masses = np.bincount(arcs, weights, _ARCS)
            near = np.cos(np.subtract.outer(range(_ARCS), range(_ARCS)) * 2 * np.pi / _ARCS)
            masses = np.exp(6 * near) @ masses
            if masses[0] > 2 * masses.min():
                lower[i] += period * masses.argmin() / _ARCS
                lower[i] -= period * (lower[i] >= self.periods[1, i])
                upper[i] = lower[i] + period
        self._support = replace(self._support, lower=lower, upper=upper)

    # Peaks

    def _climb(self) -> None:
        """Give each peak that the modes do not explain a mode of its own."""
        budget = max(self.used, self.evals // 50, int(self.spare * _SPARE_FOR_CLIMBS))
        budget = min(budget, (self.evals - self.used) // 3)
        seen = [(self._inside(x), logs) for x, logs in self._seen]
        pool, box = self.pool, self._box()
        waves = (90, 6) if self.spare else (9, 2)
        climber = Climber(lambda x: self._logs(x, False), box, budget, *waves, self._log_known)
        likely = self._inside(self.rng.choice(pool.x, 1000, p=pool.weights(1, self._fewest)))
        if len(self.modes) > 1 and len(x := _among(likely, seen[0][0], budget // 6, self.rng)):
            seen.insert(0, (np.clip(x, *box), climber.logs(x)))
        reserve = min(budget, (self.evals - self.used - budget) // 2) * bool(self.spare)
        peaks = climber.peaks(likely, seen, self.rng, reserve)
        log_mass = pool.log_mass()
        hidden = [peak for peak in peaks if self._is_hidden(peak, log_mass, box)]
        hidden = sorted(hidden, key=lambda peak: -peak.log_mass)[: MAX_MODES - len(self.modes)]
        if hidden:
            known, *shares = softmax([log_mass, *(peak.log_mass for peak in hidden)])
            self.modes = [Mode(flow, max(share * known, 1e-9)) for flow, share in self.modes]
            for peak, share in zip(hidden, shares, strict=True):
                self.modes.append(Mode(self._normal(peak.draws(4000, box, self.rng)), share))
            self._draw(1)

    def _box(self) -> Floats:
        """A likelihood may fail far outside its prior, so climbs stay near the points so far."""
        seen, support = self._inside(np.concatenate([x for x, _ in self._seen])), self._support
        low, high = np.quantile(seen, [1e-4, 1 - 1e-4], axis=0)
        lower, upper = np.clip([2 * low - high, 2 * high - low], support.lower, support.upper)
        return inner_box(replace(support, lower=lower, upper=upper))

    def _enter_neck(self) -> None:
        """Flows only creep into a funnel's neck, so the levels would end with much of it unseen."""
        pool, modes, box = self.pool, self.modes, self._box()
        x = self._inside(pool.x)
        likely = self.rng.choice(x, 1000, p=pool.weights(1, self._fewest))
        evals, best = (self.evals - self.used) // 4, x[pool.log_targets().argmax()]
        if evals < RUNGS * max(_DRAWS_PER_EFFECTIVE * self._effective / 4, 8 * self._fewest):
            return
        if rungs := ladder(lambda x: self._logs(x, False), box, evals, likely, best):
            points = (np.clip(self.rng.normal(*rung, likely.shape), *box) for rung in rungs)
            self.modes = [Mode(self._normal(own), 1 / len(rungs)) for own in points]
            self._draw(2)
            self.modes = modes
            self._draw(1)

    def _log_known(self, x: Floats) -> Floats:
        """The highest log density that the prior or some of the levels give each point."""
        some = self._drawn_by[:: -max(len(self._drawn_by) // _KNOWN_LEVELS, 1)]
        prior = self.start.log_density(turned(x, self.periods[0], self.periods))
        return np.asarray(np.max([prior, *(log_density(x) for log_density in some)], axis=0))

    def _is_hidden(self, peak: Peak, log_mass: float, box: Floats) -> bool:
        if peak.log_mass < log_mass - SLIGHT:
            return False
        x = peak.draws(64, box, self.rng)
        known = logsumexp([np.log(s) + np.asarray(f.log_prob(x)) for f, s in self.modes], axis=0)
        own = peak.log_mass - peak.log_volume - peak.squared_distances(x) / 2
        return bool(np.median(own - log_mass - known) > 2)

    # The result

    def final_modes(self) -> list[Mode]:
        """The modes, fitted to all the points."""
        self._refit()
        return self.modes

    def examples(self) -> Examples:
        """For all the modes together."""
        x = self._inside(self.pool.x)
        return self._examples(x, np.zeros(len(x)), np.ones(len(x), bool))


def _among(likely: Floats, broad: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Points around all the modes, where others may be. It is empty if `broad` will do."""
    shares = likely.std(axis=0) / broad.std(axis=0)
    if (usual := np.sqrt(np.mean(shares**2))) > _FAR_WIDER:
        return likely[:0]
    spreads = np.maximum(shares, usual) * broad.std(axis=0) * rng.uniform(1, 3, (count, 1))
    return np.asarray(rng.normal(likely.mean(axis=0), spreads))
