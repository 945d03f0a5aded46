"""What a sampler learns of its target before training: where its mass is, and its peaks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from tsnn_lab.base import Floats
from tsnn_lab.flows.internals import Support
from tsnn_lab.recipes.importance._peaks import SLIGHT, Climber, Peak, inner_box
from tsnn_lab.recipes.importance._search import broad_points, search
from tsnn_lab.train.flow_objectives import tempering_power

_SEARCH_SHARE, _CLIMBING_SHARE, _CLIMBING_SHARE_IN_A_BOX = 1 / 2, 1 / 8, 1 / 32
"""The most of the evaluations that each part may use."""
_LEAST_CLIMBING_EVALS = 300
"""For each dimension. With fewer, no climb would reach its top."""
_START_ROWS = 4000
_LANDMARKS = 15
_COMMON_HEIGHT = 20
"""A peak does not stand out if this many even draws are about as high."""
_ENOUGH_HITS = 100
"""Training finds a peak by itself if its evaluations, spread evenly, would hit it this often."""


class Survey(NamedTuple):
    start: Floats | None
    """Rough samples of the target. None if even draws will do, or if it was zero everywhere."""
    landmarks: Floats | None = None
    """See `Proposal.landmarks`."""


def climbing_evals(evals: int, dims: int, searches: bool) -> int:
    budget = int(evals * (_CLIMBING_SHARE if searches else _CLIMBING_SHARE_IN_A_BOX))
    return budget * (budget >= _LEAST_CLIMBING_EVALS * dims)


def survey(
    log_target: Callable[[Floats, bool], Floats],
    support: Support,
    evals: int,
    rng: np.random.Generator,
    *,
    searches: bool,
    climbs: bool,
) -> Survey:
    """`log_target(x, is_strict)` refuses a value that is not finite if it is strict, and else takes
    it for zero: a climb may stray to where the target overflows."""
    start, log_mass = None, -np.inf
    if searches:
        most = int(_SEARCH_SHARE * evals)
        start, log_mass = search(lambda x: log_target(x, True), support, most, rng)
    if not (budget := climbs * climbing_evals(evals, len(support.lower), searches)):
        return Survey(start)

    box = inner_box(support)
    climber = Climber(lambda x: log_target(x, False), box, budget)
    broad, log_densities = broad_points(support, budget * 2 // 5, rng)
    heights = climber.logs(broad)
    if heights.max() == -np.inf:
        return Survey(start)
    rough = start
    if rough is None:
        log_weights = heights - log_densities
        log_mass = logsumexp(log_weights) - np.log(len(broad))
        weights = softmax(tempering_power(log_weights, 100) * log_weights)
        rough = rng.choice(broad, _START_ROWS, p=weights)
    peaks = climber.peaks(rough, [(broad, heights)], rng)
    log_mass = max(log_mass, logsumexp([-np.inf, *(peak.log_mass for peak in peaks)]))
    shares = {peak: np.exp(peak.log_mass - log_mass) for peak in peaks}
    hidden = [
        peak
        for peak, share in shares.items()
        if share > np.exp(-SLIGHT) and _is_hidden(peak, share, start, support, evals)
    ]
    if not hidden:
        return Survey(start)
    landmarks = np.concatenate([_landmarks(peak, shares[peak], box, rng) for peak in hidden])
    if start is None:  # A crest of a ridge looks narrow too, but draws find the ridge.
        hidden = [p for p in hidden if (heights > p.log_height - 1).sum() < _COMMON_HEIGHT]
    if not hidden:
        return Survey(start, landmarks)
    counts = [int(len(rough) * max(2 * shares[peak], 0.5 / len(hidden))) + 1 for peak in hidden]
    draws = [peak.draws(count, box, rng) for peak, count in zip(hidden, counts, strict=True)]
    return Survey(rng.permutation(np.concatenate([rough, *draws])), landmarks)


def _is_hidden(
    peak: Peak, share: float, start: Floats | None, support: Support, evals: int
) -> bool:
    """Whether training would be unlikely to find the peak."""
    if start is None:
        log_filled = peak.log_mass - peak.log_height - np.log(support.upper - support.lower).sum()
        return bool(log_filled < np.log(_ENOUGH_HITS / evals))
    dims = len(peak.centre)
    return bool(np.mean(peak.squared_distances(start) < dims + 3 * np.sqrt(2 * dims)) < share / 10)


def _landmarks(peak: Peak, share: float, box: Floats, rng: np.random.Generator) -> Floats:
    x = peak.draws(_LANDMARKS, box, rng)
    log_densities = -peak.squared_distances(x) / 2 - peak.log_volume
    return np.column_stack([x, log_densities + np.log(share), np.full(len(x), share / len(x))])
