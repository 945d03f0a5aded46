"""Unweighted samples of a target, by systematic resampling of weighted draws."""

import numpy as np

from tsnn_lab.base._checks import check_int, draw_key
from tsnn_lab.base._errors import InputError, TrainingWarning, warn
from tsnn_lab.base._types import Floats
from tsnn_lab.recipes.importance._evaluator import Evaluator
from tsnn_lab.recipes.importance._proposal import Design

_MAX_DRAWS = 1 << 26
_CHUNK_ROWS = 1 << 18


def resample(
    evaluator: Evaluator,
    n: int,
    draws: int | None,
    context: Floats,
    rng: np.random.Generator,
) -> Floats:
    n = check_int("n", n, 0, _MAX_DRAWS // 10)
    draws = check_int("draws", max(10 * n, 1000) if draws is None else draws, 1, _MAX_DRAWS)
    defensive = evaluator.proposal.defensive
    parts = [
        evaluator.draws(Design(draw_key(rng), defensive), min(left, _CHUNK_ROWS), context)
        for left in range(draws, 0, -_CHUNK_ROWS)
    ]
    log_weights = np.concatenate([part.log_weights for part in parts])
    if log_weights.max() == -np.inf:
        raise InputError(f"The target was zero at all {draws:,} draws, so it has no samples.")
    weights = np.exp(log_weights - log_weights.max())
    if (effective := weights.sum() ** 2 / (weights**2).sum()) < n:
        warn(
            f"The draws are worth only {effective:,.0f} samples, so many of the {n:,} repeat. "
            "Raise draws=.",
            TrainingWarning,
        )
    marks = (np.arange(n) + rng.random()) / max(n, 1) * weights.sum()
    chosen = np.minimum(np.searchsorted(weights.cumsum(), marks, "right"), draws - 1)
    return np.concatenate([part.points for part in parts]).take(rng.permutation(chosen), axis=0)
