"""The evaluations of every level, weighted as draws from the sum of the levels' proposals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from tsnn_lab.base import Floats, Mask, effective_size
from tsnn_lab.recipes.importance._evaluator import Draws

_HELD_EVERY = 7
"""One point in this many validates, and is never trained on."""
_SPENT = 3e-4
"""A level is dropped once its points have less than this share of the weight."""
_MAX_LEVELS = 12
_TAIL, _TAIL_POWER, _FAINTEST_TAIL = 0.02, 0.8, 1e-5
"""See `widened`."""
_TOP = 0.002


@dataclass
class Level:
    log_parts: Callable[[Floats], Floats]
    """For each of its proposals, the log density at some points plus the log of its draws."""
    log_counts: Floats
    """The log of their sum, at each point of the pool."""
    size: int


class Pool:
    """Each point's weight is the target over the summed proposals (Veach's balance heuristic).

    At the inverse temperature `beta`, the target is the prior times the likelihood to that power.
    """

    rounds, rounds_of_zeros = 1, 0
    """With `stored`, these make it a `Problem.replay`."""

    def __init__(self, dims: int) -> None:
        self.x = np.empty((0, dims))
        self.log_priors, self.log_likelihoods = np.empty(0), np.empty(0)
        self.is_held: Mask = np.empty(0, bool)
        self.parts = np.empty((0, 0))
        """`log_parts` of the latest level, (proposals, points)."""
        self.log_constant = 0.0
        """That of the proposal that shows its points."""
        self._levels: list[Level] = []
        self._log_counts = np.empty(0)

    def add(
        self, x: Floats, log_priors: Floats, logs: Floats, log_parts: Callable[[Floats], Floats]
    ) -> None:
        """Add a level's points, at which the log of the whole target is `logs`."""
        is_held = np.arange(len(x)) % _HELD_EVERY == 0
        counts = (logs > -np.inf) & (log_parts(x).max(axis=0) > -np.inf)
        x, log_priors, logs, is_held = (a[counts] for a in (x, log_priors, logs, is_held))
        for level in self._levels:
            level.log_counts = np.r_[level.log_counts, logsumexp(level.log_parts(x), axis=0)]
        self.x, self.is_held = np.r_[self.x, x], np.r_[self.is_held, is_held]
        self.log_priors = np.r_[self.log_priors, log_priors]
        self.log_likelihoods = np.r_[self.log_likelihoods, logs - log_priors]
        self.parts = log_parts(self.x)
        self._levels.append(Level(log_parts, logsumexp(self.parts, axis=0), len(x)))
        self._log_counts = logsumexp([level.log_counts for level in self._levels], axis=0)

    def drop_spent(self, beta: float) -> None:
        """Forget the levels that no longer count, so that later ones cost no more than these."""
        sizes = [level.size for level in self._levels]
        owners = np.repeat(range(len(sizes)), sizes)
        shares = np.bincount(owners, self.weights(beta), len(sizes))
        shares[-1] = np.inf
        kept = [i for i in sorted(np.argsort(-shares)[:_MAX_LEVELS]) if shares[i] > _SPENT]
        rows = np.isin(owners, kept)
        self._levels = [self._levels[i] for i in kept]
        for level in self._levels:
            level.log_counts = level.log_counts[rows]
        self.x, self.is_held, self.parts = self.x[rows], self.is_held[rows], self.parts[:, rows]
        self.log_priors, self.log_likelihoods = self.log_priors[rows], self.log_likelihoods[rows]
        self._log_counts = logsumexp([level.log_counts for level in self._levels], axis=0)

    def log_targets(self, beta: float = 1) -> Floats:
        return self.log_priors + beta * self.log_likelihoods

    def log_weights(self, beta: float = 1) -> Floats:
        return np.asarray(self.log_targets(beta) - self._log_counts)

    def log_mass(self) -> float:
        """The log evidence. It is a little low, since the flows favour the points they learnt."""
        return float(logsumexp(self.log_weights()))

    def weights(self, beta: float = 1, capped: int = 0) -> Floats:
        """They add up to 1. The `capped` largest are cut down to the next."""
        return evened(self.log_weights(beta), capped)

    def hottest_with(self, effective: float, beta: float, capped: int) -> float:
        """The largest inverse temperature from `beta` to 1 that leaves so many effective points."""

        def has_enough(log_beta: float) -> bool:
            return effective_size(self.weights(np.exp(log_beta), capped)) >= effective

        if has_enough(0):
            return 1.0
        low, high = np.log(max(beta, 1e-300)), 0.0
        while high - low > 0.01:
            middle = (low + high) / 2
            low, high = (middle, high) if has_enough(middle) else (low, middle)
        return float(np.exp(low))

    def top(self) -> float:
        """The log target above which `_TOP` of the posterior's weight lies."""
        logs = self.log_targets()
        order = np.argsort(logs)
        return float(logs[order[np.searchsorted(self.weights(1, 1)[order].cumsum(), 1 - _TOP)]])

    def has_risen_past(self, top: float) -> bool:
        """Whether more weight lies above an earlier `top` than chance explains."""
        weights = self.weights(1, 1)
        excess = weights @ (self.log_targets() > top) - _TOP
        return bool(excess > max(_TOP / 3, 4 * np.sqrt(_TOP / effective_size(weights))))

    def stored(self) -> Draws:
        count = len(self.x)
        log_densities = self._log_counts - np.log(count)
        log_weights = self.log_targets() - log_densities
        contexts, signs = np.empty((count, 0)), np.ones(count)
        return Draws(self.x, contexts, log_densities - self.log_constant, log_weights, signs)


def evened(log_weights: Floats, capped: int) -> Floats:
    capped = min(capped, int(np.isfinite(log_weights).sum()) // 2)
    cap = np.partition(log_weights, -1 - capped)[-1 - capped]
    weights = np.exp(np.minimum(log_weights - cap, 0))
    return np.asarray(weights / weights.sum())


def widened(weights: Floats, log_targets: Floats) -> Floats:
    """More weight where the target is lowest, and where it is highest.

    A flow that learns these covers far tails, and the necks of funnels. The outer 2% of the mass on
    either side gains by a power of its rank, so that the outer 0.01% counts 70 times.
    """
    order = np.argsort(log_targets)
    ranks = np.empty(len(weights))
    ranks[order] = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    tails = np.clip(np.minimum(ranks, 1 - ranks), _FAINTEST_TAIL, _TAIL)
    return np.asarray(weights * (_TAIL / tails) ** _TAIL_POWER)
