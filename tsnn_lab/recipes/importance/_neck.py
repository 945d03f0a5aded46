"""Covers the neck of a funnel, where some parameters narrow as others move."""

from collections.abc import Callable

import numpy as np

from tsnn_lab.base import Floats
from tsnn_lab.recipes.importance._peaks import Climber

RUNGS, _PROBES = 16, 100
_NEGLIGIBLE = 9
"""The ladder ends where a rung would hold this many nats less mass than the fullest."""


def ladder(
    log_target: Callable[[Floats], Floats], box: Floats, evals: int, likely: Floats, best: Floats
) -> list[tuple[Floats, Floats]]:
    """The centres and spreads of normals that lead from the `likely` points to the summit above
    the `best` one. There are none if no climb of `evals` evaluations reaches a summit."""
    low, centre, high = np.quantile(likely, [0.16, 0.5, 0.84], axis=0)
    spreads, climber = (high - low) / 2, Climber(log_target, box, evals - _PROBES)
    starts = np.array([best, centre])
    if not spreads.all() or (summit := climber.summit(starts, 6 * spreads)) is None:
        return []
    top, widths = summit
    gaps = centre - top
    travels = np.abs(gaps) > spreads
    ratios = np.where(travels, 1, np.clip(widths / spreads, 1e-30, 1))

    def rungs(shares: Floats) -> tuple[Floats, Floats]:
        scales = ratios ** shares[:, None]
        return top + (1 - shares[:, None]) * scales * gaps, scales * spreads

    centres, scales = rungs(shares := np.linspace(0, 1, _PROBES))
    with np.errstate(all="ignore"):
        masses = log_target(np.clip(centres, *box)) + np.log(scales).sum(axis=1)
    last = max(shares[masses >= masses.max() - _NEGLIGIBLE][-1], shares[1])
    centres, scales = rungs(np.linspace(0, last, RUNGS))
    scales[:, travels] = np.abs(gaps[travels]) * last / RUNGS / 2
    return list(zip(centres, scales, strict=True))
