"""Finds roughly where a target's mass is, which sets the units that the flow works in.

A Student's t is refitted to tempered weights until it covers the target, as in the cross-entropy
method. That ends at one mode, so the search starts again several times, in random directions. It
works in coordinates that make every bounded column a whole line.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, log_expit, logsumexp, softmax

from tsnn_lab.base import Floats
from tsnn_lab.flows.internals import Support
from tsnn_lab.train.flow_objectives import tempering_power

_FREEDOM = 5
_FIRST_SCALES = np.geomspace(0.01, 1000, 6)
_MAX_ROUNDS = 150
_CLIMBS = 12
_PUSH = 1.2
"""How far a restarted climb is shifted at each round, in standard deviations."""
_PUSHED_POWER = 0.1
_COVERED_POWER = 0.7
_SLIGHT = 10
"""A climb that finds this many nats less mass than another is left out."""


def _to_support(t: Floats, support: Support) -> tuple[Floats, Floats]:
    """The points, and the log of the map's Jacobian."""
    x, log_slopes = t.copy(), np.zeros_like(t)
    for i, (low, high) in enumerate(zip(support.lower, support.upper, strict=True)):
        if np.isfinite(high - low):
            x[:, i] = low + (high - low) * expit(t[:, i])
            log_slopes[:, i] = log_expit(t[:, i]) + log_expit(-t[:, i]) + np.log(high - low)
        elif np.isfinite([low, high]).any():
            # A distance of exp(asinh t) is about 2 t on one side and 1 / (2 |t|) on the other.
            logs = np.arcsinh(t[:, i])
            x[:, i] = low + np.exp(logs) if np.isfinite(low) else high - np.exp(logs)
            log_slopes[:, i] = logs - np.log(np.hypot(1, t[:, i]))
    inside = np.nextafter(support.lower, np.inf), np.nextafter(support.upper, -np.inf)
    return np.clip(x, *inside), log_slopes.sum(axis=1)


def _first_round(support: Support, rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Points and their log densities: uniform between two bounds, else normal at many scales."""
    boxed = np.isfinite(support.upper - support.lower)
    t = rng.normal(size=(rows, len(boxed))) * rng.choice(_FIRST_SCALES, (rows, 1))
    t[:, boxed] = rng.logistic(size=(rows, boxed.sum()))
    normals = stats.norm.logpdf(t[:, ~boxed, None], scale=_FIRST_SCALES).sum(axis=1)
    log_normals = logsumexp(normals, axis=1) - np.log(len(_FIRST_SCALES))
    return t, log_normals + stats.logistic.logpdf(t[:, boxed]).sum(axis=1)


def broad_points(support: Support, rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Points all over the support, and their log densities."""
    t, log_densities = _first_round(support, rows, rng)
    x, log_slopes = _to_support(t, support)
    return x, log_densities - log_slopes


def search(
    log_target: Callable[[Floats], Floats], support: Support, evals: int, rng: np.random.Generator
) -> tuple[Floats | None, float]:
    """Rough samples of the target and the log of their mass, from at most `evals` evaluations.

    None means that there is nothing to add: the target fills its box, or was zero everywhere.
    """
    dims = len(support.lower)
    rows = min(int(np.clip(evals // 300, 30 * dims + 100, 150 * dims + 1000)), evals // 2)
    rounds_left = evals // rows if rows >= 8 else 0
    climbs: list[_Climb] = []
    push = np.zeros(dims)
    while rounds_left > max((climb.rounds for climb in climbs), default=0):
        limit = min(rounds_left, _MAX_ROUNDS)
        if climbs:
            push = _PUSH * rng.choice([-1, 1], dims) / dims**0.25 if len(climbs) % 2 else -push
        climbs.append(_climb(log_target, support, rows, limit, push, rng))
        rounds_left -= climbs[-1].rounds
        spent = sum(climb.rounds for climb in climbs) * rows
        if climbs[-1].samples is None or len(climbs) == _CLIMBS or spent > evals // 2:
            break
    best = max((climb.log_mass for climb in climbs), default=0)
    found = [c.samples for c in climbs if c.samples is not None and c.log_mass > best - _SLIGHT]
    return (rng.permutation(np.concatenate(found)), best) if found else (None, -np.inf)


class _Climb(NamedTuple):
    samples: Floats | None
    log_mass: float
    rounds: int


def _climb(
    log_target: Callable[[Floats], Floats],
    support: Support,
    rows: int,
    rounds: int,
    push: Floats,
    rng: np.random.Generator,
) -> _Climb:
    t, log_densities = _first_round(support, rows, rng)
    boxed = np.isfinite(support.upper - support.lower)
    samples, log_mass, covered = None, -np.inf, 0
    for round_ in range(1, rounds + 1):
        x, log_slopes = _to_support(t, support)
        log_weights = log_target(x) + log_slopes - log_densities
        if log_weights.max() == -np.inf:
            t, log_densities = _first_round(support, rows, rng)
            continue
        power = tempering_power(log_weights, rows / 10)
        if power == round_ == 1 and boxed.all():
            break
        weights = softmax(power * log_weights)
        if round_ == 1 and push.any() and boxed.any():
            weights = _around_one(expit(t[:, boxed]), weights, rng)
        samples = x[rng.choice(rows, 2 * rows, p=weights)]
        log_mass = logsumexp(log_weights) - np.log(rows)
        covered += power > _COVERED_POWER
        if covered == 3:
            break
        t, log_densities = _next_round(t, weights, push * ~boxed * (power < _PUSHED_POWER), rng)
    return _Climb(samples, log_mass, round_)


def _around_one(points: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """Keeps the half of the weight that is nearest to a random point. This varies the restarts in
    bounded columns, where a push would only end in a corner."""
    order = np.argsort(((points - rng.choice(points, p=weights)) ** 2).sum(axis=1))
    near = np.zeros_like(weights)
    near[order] = weights[order] * (weights[order].cumsum() - weights[order] < 0.5)
    return np.asarray(near / near.sum())


def _next_round(
    t: Floats, weights: Floats, push: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    rows, dims = t.shape
    mean = weights @ t
    covariance = (t - mean).T * weights @ (t - mean)
    variances = np.diag(covariance)
    if not variances.all():  # one point has all the weight, so its neighbours set the scale
        variances = np.full(dims, np.sort(((t - mean) ** 2).mean(axis=1))[min(dims + 1, rows - 1)])
    # Few effective rows cannot show correlations.
    doubt = min(dims * (weights**2).sum() / 4, 1) ** 2 + 1e-12
    factor = np.linalg.cholesky((1 - doubt) * covariance + doubt * np.diag(variances))
    standard = stats.multivariate_t(np.zeros(dims), df=_FREEDOM, seed=rng)
    z = standard.rvs(rows).reshape(rows, dims)
    return mean + (z + push) @ factor.T, standard.logpdf(z) - np.log(np.diag(factor)).sum()
