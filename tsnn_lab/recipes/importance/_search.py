"""Finds roughly where a target's mass is, which sets the units that the flow works in.

A Student's t is refitted to tempered weights until it covers the target, as in the cross-entropy
method. It works in coordinates that make every bounded column a whole line.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.special import expit, log_expit, logsumexp

from tsnn_lab.recipes.flow._support import Support
from tsnn_lab.recipes.importance._blocks import Floats, tempering_power
from tsnn_lab.recipes.importance._queries import inside

_FREEDOM = 5
_FIRST_SCALES = np.geomspace(0.01, 1000, 6)
_MAX_ROUNDS = 60


def _to_support(t: Floats, support: Support) -> tuple[Floats, Floats]:
    """The points, and the log of the map's Jacobian."""
    x, log_slopes = t.copy(), np.zeros_like(t)
    for i, (low, high) in enumerate(zip(support.lower, support.upper, strict=True)):
        if np.isfinite(high - low):
            x[:, i] = low + (high - low) * expit(t[:, i])
            log_slopes[:, i] = log_expit(t[:, i]) + log_expit(-t[:, i])
        elif np.isfinite([low, high]).any():
            # A distance of exp(asinh t) is about 2 t on one side and 1 / (2 |t|) on the other.
            logs = np.arcsinh(t[:, i])
            x[:, i] = low + np.exp(logs) if np.isfinite(low) else high - np.exp(logs)
            log_slopes[:, i] = logs - np.log(np.hypot(1, t[:, i]))
    return np.clip(x, *inside(support.lower, support.upper)), log_slopes.sum(axis=1)


def _first_round(support: Support, rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Uniform between two bounds, and normal at many scales elsewhere."""
    boxed = np.isfinite(support.upper - support.lower)
    t = rng.normal(size=(rows, len(boxed))) * rng.choice(_FIRST_SCALES, (rows, 1))
    t[:, boxed] = rng.logistic(size=(rows, boxed.sum()))
    normals = stats.norm.logpdf(t[:, ~boxed, None], scale=_FIRST_SCALES).sum(axis=1)
    return t, logsumexp(normals, axis=1) + stats.logistic.logpdf(t[:, boxed]).sum(axis=1)


def search(
    log_target: Callable[[Floats], Floats], support: Support, evals: int, rng: np.random.Generator
) -> Floats | None:
    """Rough samples of the target, from at most `evals` evaluations.

    None means that there is nothing to add: the target fills its box, or was zero everywhere.
    """
    dims = len(support.lower)
    rows = min(int(np.clip(evals // 16, 50 * dims + 100, 4096 + 200 * dims)), evals // 2)
    if rows < 8:
        return None
    t, log_densities = _first_round(support, rows, rng)
    found, covered = None, 0
    for round_ in range(min(evals // rows, _MAX_ROUNDS)):
        x, log_slopes = _to_support(t, support)
        log_weights = log_target(x) + log_slopes - log_densities
        if log_weights.max() == -np.inf:
            t, log_densities = _first_round(support, rows, rng)
            continue
        power = tempering_power(log_weights, rows / 10)
        if power == 1 and not round_ and np.isfinite(support.upper - support.lower).all():
            return None
        weights = np.exp(power * (log_weights - log_weights.max()))
        weights /= weights.sum()
        if (weights > 0).sum() > 1 or found is None:
            found = x[rng.choice(rows, 4 * rows, p=weights)]
        covered = covered + 1 if power == 1 else 0
        if covered == 2:
            break
        t, log_densities = _next_round(t, weights, rng)
    return found


def _next_round(t: Floats, weights: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    rows, dims = t.shape
    mean = weights @ t
    covariance = (t - mean).T * weights @ (t - mean)
    variances = np.diag(covariance)
    if not variances.all():  # a lone hit: look among its nearest neighbours
        variances = np.full(dims, np.sort(((t - mean) ** 2).mean(axis=1))[min(dims + 1, rows - 1)])
    # Few effective rows cannot show correlations.
    doubt = min(dims * (weights**2).sum() / 4, 1) ** 2 + 1e-12
    factor = np.linalg.cholesky((1 - doubt) * covariance + doubt * np.diag(variances))
    standard = stats.multivariate_t(np.zeros(dims), df=_FREEDOM, seed=rng)
    z = standard.rvs(rows).reshape(rows, dims)
    return mean + z @ factor.T, standard.logpdf(z)
