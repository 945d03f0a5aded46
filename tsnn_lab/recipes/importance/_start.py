"""All that `fit` does before its first step: it explores the target, and makes the proposal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tsnn_lab.base import Floats, TrainingWarning, progress_bar, warn
from tsnn_lab.data import Schema
from tsnn_lab.flows import Flow, Mixture, Normal, SplineLayers, Uniform
from tsnn_lab.flows.internals import Marginals, Support
from tsnn_lab.recipes.importance import _setup
from tsnn_lab.recipes.importance._levels import Levels, Start, effective_per_level
from tsnn_lab.recipes.importance._members import Learner
from tsnn_lab.recipes.importance._proposal import EXPLORING_SHARE, Proposal
from tsnn_lab.recipes.importance._rounds import Problem
from tsnn_lab.recipes.importance._search import search
from tsnn_lab.recipes.importance._survey import climbing_evals, survey
from tsnn_lab.recipes.importance._targets import Target, logs_and_signs
from tsnn_lab.slang import Slang

_LEVELS_SHARE = 0.8
"""The most of the evaluations that the levels use. The rest is left for the estimate."""
_SEARCH_SHARE = 0.1
_SPARE_SHARE = 0.25
"""A thorough fit spends up to this share of them on looking for small modes."""
_LEAST_EVALS_PER_EFFECTIVE = 25
"""With fewer, the levels would be too small to fit a flow to."""
_LANDMARKS = 1024
_STRAYS = 0.1
"""How many of a final draw's latent coordinates stray, on average."""


class Begun(NamedTuple):
    proposal: Proposal
    problem: Problem
    is_interrupted: bool = False


@dataclass
class Explorer:
    """`shape` gives the flows' layers, for a box or not. `settings` are those of `Proposal`."""

    target: Target
    support: Support
    schema: Schema
    contexts: Floats
    samples: Floats | None
    """Rough samples of the target."""
    shape: Callable[[bool], SplineLayers]
    sphere: bool
    log: bool
    defensive: float
    loss: str | None
    evals: int
    rng: np.random.Generator
    used: int = 0

    def __post_init__(self) -> None:
        self.boxed = bool(np.isfinite(self.support.upper - self.support.lower).all())
        self._bar = progress_bar("", 0, 0, False)
        self._levels: Levels | None = None

    def _log_target(self, x: Floats, is_strict: bool) -> Floats:
        at = self.rng.choice(self.contexts, len(x))
        self.used += len(x)
        values = self.target.values(x, at, self.log)
        if self._levels is not None:
            self._bar.set_postfix_str(
                f"temperature {1 / max(self._levels.beta, 1e-300):.3g}", False
            )
        self._bar.update(len(x))
        if not is_strict:
            values = np.where(np.isfinite(values), values, -np.inf if self.log else 0)
        return logs_and_signs(values, self.log, x, at)[0]

    def _proposal(self, model: Flow | Mixture, boxed: bool, evals: int) -> Proposal:
        loss = self.loss or _setup.default_loss(self.schema.context.features, boxed)
        proposal = Proposal(
            model,
            sphere=self.sphere,
            log=self.log,
            defensive=self.defensive,
            loss=loss,
            evals=evals,
        )
        proposal.evals_used, proposal.code = self.used, self.target.code
        proposal.has_prior = self.target.prior is not None
        proposal.vectorized = self.target.vectorized
        return proposal

    def _untrained(self, samples: Floats | None, evals: int, rng: np.random.Generator) -> Proposal:
        """A single flow, for rounds to train."""
        boxed = self.boxed and (self.sphere or not self.log or samples is None)
        support = replace(self.support, periodic=np.zeros(self.schema.dims, bool))
        maps = (
            _setup.marginals_for(support, samples, boxed),
            Marginals.for_context(self.contexts, self.schema.context.indicators),
        )
        prior = Uniform() if boxed else Normal()
        flow = Flow.assembled(self.shape(boxed), prior, self.schema, maps, rng)
        flow.weights = flow.initial_weights(rng)
        proposal = self._proposal(flow, boxed, evals)
        if self.boxed and not self.target.prior:
            proposal.broad_draws = int(EXPLORING_SHARE * proposal.evals)
        return proposal

    def check(self) -> None:
        """Refuse bad settings and a bad Slang target before anything is evaluated."""
        proposal = self._untrained(self.samples, 0, np.random.default_rng(0))
        if isinstance(self.target.function, Slang):
            proposal.target_kernel(False, self.target.function)

    def for_rounds(self, explores: bool) -> Begun:
        """Climbs that find nothing new leave the rounds as they would be without them."""
        samples, landmarks, left = self.samples, None, self.evals - self.used
        is_known = samples is not None or self.sphere
        searches = not is_known and (self.log or not self.boxed)
        climbs = not (is_known or self.schema.context.features or self.target.is_image)
        rng, self.rng = self.rng, self.rng.spawn(1)[0]
        if explores and (searches or climbs):
            samples, landmarks = survey(
                self._log_target, self.support, left, self.rng, searches=searches, climbs=climbs
            )
        if searches:
            left = self.evals - self.used
        elif climbs:
            left -= climbing_evals(left, self.schema.dims, False)
        proposal = self._untrained(samples, left, rng)
        proposal.landmarks = landmarks
        return Begun(proposal, Problem(self.target, self.contexts, samples))

    def by_levels(
        self, learner: Learner, effective: float, is_thorough: bool, progress: bool
    ) -> Begun:
        """Falls back on rounds if the evaluations are too few, or nearly all zero."""
        if self.evals < _LEAST_EVALS_PER_EFFECTIVE * effective_per_level(self.schema.dims):
            return self.for_rounds(True)
        self._bar, is_interrupted = progress_bar("Levels", 0, 0, progress, " evaluations"), False
        with self._bar:
            if (start := self._start()) is None:
                return self.for_rounds(True)
            evals = int(_LEVELS_SHARE * self.evals) - self.used
            spare = int(_SPARE_SHARE * evals) * is_thorough
            levels = Levels(self._log_target, start, self.support, learner, evals, spare, self.rng)
            try:
                self._levels = levels
                # Beyond the usual size, more points improve the flows ever less.
                levels.run(min(effective, (effective * _setup.ESS) ** 0.5))
            except KeyboardInterrupt:
                if not levels.modes:
                    raise
                is_interrupted = True
        if not (levels.modes and len(levels.pool.x)):
            return self.for_rounds(True)
        if levels.beta < 1 and not is_interrupted:
            warn(
                f"The {self.evals:,} evaluations ran out before the levels reached the posterior. "
                "Allow more evals, or narrow the prior.",
                TrainingWarning,
            )
        return self._from_levels(levels, is_interrupted)

    def _start(self) -> Start | None:
        prior, (lower, upper) = self.target.prior, (self.support.lower, self.support.upper)
        if prior is not None:
            return Start(partial(prior.draws_inside, self.support), prior.log_density, self.samples)
        if self.boxed:
            log_density = -np.log(upper - lower).sum()
            return Start(
                lambda count, rng: rng.uniform(lower, upper, (count, len(lower))),
                lambda x: np.full(len(x), log_density),
                self.samples,
            )
        samples = self.samples
        if samples is None:
            most = max(int(_SEARCH_SHARE * self.evals), min(self.evals // 2, 100_000))
            samples = search(lambda x: self._log_target(x, True), self.support, most, self.rng)[0]
        return None if samples is None else Start(None, lambda x: np.zeros(len(x)), samples)

    def _from_levels(self, levels: Levels, is_interrupted: bool) -> Begun:
        flows, shares = zip(
            *(levels.modes if is_interrupted else levels.final_modes()), strict=True
        )
        model = flows[0] if len(flows) == 1 else Mixture(flows, shares)
        proposal, pool = self._proposal(model, False, self.used), levels.pool
        proposal.stray = _STRAYS / proposal.dim
        proposal.periods, proposal.broad_draws = levels.periods, levels.prior_draws
        proposal.landmarks = _landmarks(proposal, pool.x, pool.log_targets(), pool.weights())
        pool.log_constant = proposal.log_constant
        problem = Problem(self.target, self.contexts, None, pool)
        if not is_interrupted:
            problem.rows = levels.examples().rows(proposal.marginals)
        proposal.landmarks[:, -2] -= pool.log_mass()
        return Begun(proposal, problem, is_interrupted)


def _landmarks(proposal: Proposal, x: Floats, log_targets: Floats, weights: Floats) -> Floats:
    """The points at which the proposal is furthest below the target."""
    worst = np.argsort(np.asarray(proposal.log_prob(x)) - log_targets)[:_LANDMARKS]
    return np.column_stack([x, log_targets, weights])[worst]
