"""The parameters of a later round: the prior, cut down to where the posterior so far has its mass.

Within that region the draws are distributed as the prior is, so the members can learn from all the
rounds together with no correction (Deistler, Goncalves and Macke, 2022). The region is sampled by
weighted draws, since rejection could take for ever.
"""

import numpy as np

from tsnn_lab.base import Floats, effective_size, systematic_picks
from tsnn_lab.data import Encoded
from tsnn_lab.flows import Flow
from tsnn_lab.recipes.posterior._network import Network
from tsnn_lab.recipes.posterior._setup import Start

_LEFT_OUT = 0.003
"""This share of the posterior lies outside the region. There the draws thin out as it does."""
_BATCH, _MOST_BATCHES = 40_000, 8
_FROM_PRIOR = 0.2
_CHOICE = 5
"""Draws are made until they are worth this many for each one that is needed."""
_FEWEST_EFFECTIVE = 100


def next_parameters(network: Network, start: Start, count: int, rng: np.random.Generator) -> Floats:
    from scipy.stats import chi2

    x, prior, dims = network.origin.observed, start.prior, network.dim
    assert x is not None and prior is not None
    edge = np.quantile(network.log_prob(network.sample(_BATCH // 2, x, rng)[0], x), _LEFT_OUT)
    # At this scale, latent points are as far out as even points in the region would be.
    scale = float(np.sqrt(chi2.isf(_LEFT_OUT, dims) / (dims + 2)))
    members = [
        (flow, Encoded(network.summaries(x, k))) for k, flow in enumerate(network.member_flows())
    ]
    batch = max(_BATCH, 2 * count)
    each = int(batch * (1 - _FROM_PRIOR)) // len(members)
    theta, log_weights = np.empty((0, dims)), np.empty(0)
    for _ in range(_MOST_BATCHES):
        wide = [flow.from_latent(rng.normal(0, scale, (each, dims)), own) for flow, own in members]
        broad = prior.draws_inside(start.support, batch - each * len(members), rng)
        drawn = np.concatenate([*map(np.asarray, wide), broad])
        drawn = drawn[((drawn > start.support.lower) & (drawn < start.support.upper)).all(axis=1)]
        both = np.logaddexp.reduce([_log_densities(*member, drawn, scale) for member in members])
        log_prior = prior.log_density(drawn)
        log_drawn = np.logaddexp(both[1] + np.log(each), log_prior + np.log(len(broad)))
        logs = log_prior + np.minimum(both[0] - np.log(len(members)) - edge, 0) - log_drawn
        theta, log_weights = np.r_[theta, drawn], np.r_[log_weights, logs]
        weights = np.exp(log_weights - log_weights.max())
        if effective_size(weights) >= _CHOICE * count:
            break
    if not effective_size(weights) >= _FEWEST_EFFECTIVE:
        return prior.draws_inside(start.support, count, rng)
    return theta[systematic_picks(weights, count, rng)]


def _log_densities(flow: Flow, context: Encoded, theta: Floats, scale: float) -> Floats:
    """That of the flow, and that of its draws from latent points at this scale: (2, n)."""
    own = np.asarray(flow.log_prob(theta, context))
    squares = (np.asarray(flow.to_latent(theta, context)) ** 2).sum(axis=1)
    return np.array([own, own + squares * (1 - scale**-2) / 2 - flow.dim * np.log(scale)])
