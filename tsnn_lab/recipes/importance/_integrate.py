"""What weighted draws are used for: integrals, with their diagnostics, and resampling."""

import math
from collections.abc import Callable

import numpy as np

from tsnn_lab.base import (
    Floats,
    InputError,
    TrainingWarning,
    check_choice,
    check_int,
    draw_key,
    warn,
)
from tsnn_lab.metrics import Estimate
from tsnn_lab.recipes.importance._evaluator import Blocks, Draws, Evaluator, FusedEvaluator
from tsnn_lab.recipes.importance._integral import Functions, Integral
from tsnn_lab.recipes.importance._pareto import pareto_shape, tail_length
from tsnn_lab.recipes.importance._proposal import MAX_BITS, Design, Proposal
from tsnn_lab.train.flow_objectives import one_value_a_row

REPLICATES = 24
_CHUNK_ROWS = 1 << 18
_KEPT_WEIGHTS = 1 << 14
_ROUNDING = 2e-6
"""The relative error that densities in float32 can leave in every replicate alike."""
_FINEST_GAP = 1e-6
"""The least distance from a bound that draws resolve, in widths of the column's fixed map."""
_FEWEST_EFFECTIVE = 50
_FEWEST_IN_A_PEAK = 5
_EXPLORING_SHARE = 0.2
"""About this share of training's evaluations is spread over the whole domain."""
_MAX_DRAWS = 1 << 26


class _Tally:
    """Running sums of weights, in units of the largest so far."""

    def __init__(self, tail: int) -> None:
        self.log_unit = -math.inf
        self.total = self.squares = self.squares_times_density = 0.0
        self.log_tail = np.empty(0)
        self.unresolved = 0.0
        """The share of the weight that is too near a bound for the draws to resolve."""
        self._tail = tail
        self._parts: list[tuple[float, Floats]] = []

    def add(self, blocks: Blocks, sums: Callable[[Floats], Floats]) -> None:
        """`sums` turns the blocks' signed weights into figures for each replicate."""
        log_unit = max(self.log_unit, blocks.log_largest.max())
        base = log_unit if log_unit > -math.inf else 0.0
        scales, shrink = np.exp(blocks.log_largest - base), math.exp(self.log_unit - base)
        self.log_unit = log_unit
        self.total = self.total * shrink + float(scales @ blocks.total)
        self.squares = self.squares * shrink**2 + float(scales**2 @ blocks.squares)
        self.squares_times_density *= shrink**2
        self.squares_times_density += scales**2 @ blocks.squares_times_density
        self._parts.append((log_unit, sums(scales * blocks.signed)))
        logs = np.r_[self.log_tail, blocks.log_largest]
        self.log_tail = logs[np.argpartition(logs, -min(self._tail, len(logs)))[-self._tail :]]

    def replicates(self) -> Floats:
        base = self.log_unit if self.log_unit > -math.inf else 0.0
        return np.concatenate([part * math.exp(unit - base) for unit, part in self._parts])


def integrate(
    evaluator: Evaluator,
    n: int,
    context: Floats,
    method: str,
    expect: Functions | None,
    rng: np.random.Generator,
) -> Integral:
    functions = {} if expect is None else expect
    if not (isinstance(functions, dict) and all(map(callable, functions.values()))):
        raise InputError(f"expect must be a dict of functions by name, got {expect!r}.")
    n = check_int("n", n, REPLICATES, 2**40)
    sobol = check_choice("method", method, ("sobol", "random")) == "sobol"
    proposal = evaluator.proposal
    bits = min((n // REPLICATES).bit_length() - 1, MAX_BITS)
    size, count = 1 << bits, n >> bits
    # A device returns only each block's sums and its largest weight. Blocks are kept small enough
    # that two of the largest weights, which the tail is fitted to, seldom fall in the same one.
    block = min(1 << max(int(math.sqrt(n) / 24).bit_length() - 1, 0), size)
    levels = [size >> k for k in range(7, -1, -1) if size >> k >= block]
    tally, weights = _Tally(tail_length(size * count) + 1), np.empty(0)
    at_once = max(_CHUNK_ROWS // size, 1)
    for first in range(0, count, at_once):
        rows = min(at_once, count - first) * size
        design = Design(draw_key(rng), proposal.defensive, bits * sobol)
        values = np.empty((0, 1))
        if functions or not isinstance(evaluator, FusedEvaluator):
            draws = evaluator.draws(design, rows, context)
            blocks, values = draws.blocks(), _values(functions, draws)
        else:
            kept = min(rows, _KEPT_WEIGHTS) * (not first)
            blocks, draws = evaluator.blocks(design, rows, context, block, kept)
        if not first:
            weights = draws.log_weights[:_KEPT_WEIGHTS]
            tally.unresolved = _share_on_bounds(proposal, draws)

        def sums(signed: Floats, rows: int = rows, values: Floats = values) -> Floats:
            """For each replicate: the mean weight of its first m rows for each m in `levels`, and
            then the mean of the weight times each function."""
            by_replicate = signed.reshape(rows // size, -1)
            per_row = by_replicate.shape[1] / size
            means = [by_replicate[:, : int(m * per_row)].sum(axis=1) / m for m in levels]
            means += [(signed * v).reshape(by_replicate.shape).mean(axis=1) for v in values]
            return np.column_stack(means)

        tally.add(blocks, sums)
    return _result(tally, proposal, size * count, np.array(levels), list(functions), weights)


def _share_on_bounds(proposal: Proposal, draws: Draws) -> float:
    """The share of the weight that lies too near a bound for float32 to place, if above chance.

    A target that is infinite on a bound has about as much again, which no draw reaches.
    """
    if proposal.sphere or draws.log_weights.max() == -np.inf:
        return 0.0
    maps, weights = proposal.marginals, draws.weights()
    gaps = (np.minimum(draws.points - maps.lower, maps.upper - draws.points) / maps.width).min(1)
    share, wider = (weights @ (gaps < k * _FINEST_GAP) / weights.sum() for k in (1, 100))
    # A target that is only steep has a hundred times as much within a hundred times the gap.
    return float(share) if share > 8 / len(weights) + 3 * wider / 100 else 0.0


def _values(functions: Functions, draws: Draws) -> Floats:
    """The functions at the draws, (functions, rows), with zeros where the target is zero."""
    values = np.zeros((len(functions), len(draws.points)))
    for row, (name, function) in zip(values, functions.items(), strict=True):
        found = one_value_a_row(function(draws.points.copy()), len(row), f"The function {name!r}")
        np.copyto(row, found, where=draws.log_weights > -np.inf)
        for bad in np.flatnonzero(~np.isfinite(row)):
            raise InputError(
                f"The function {name!r} is {row[bad]} at {draws.points[bad].tolist()}."
            )
    return values


def _result(
    tally: _Tally, proposal: Proposal, n: int, levels: Floats, names: list[str], log_weights: Floats
) -> Integral:
    if tally.total == 0:
        message = (
            f"The target was zero at all {n:,} points, so the estimate is 0. If it is not zero "
            "everywhere, narrow the bounds, pass init=, or return its log with log=True."
        )
        unknown = {name: Estimate(math.nan, math.inf) for name in names}
        return Integral(0.0, 0.0, -math.inf, math.inf, 0.0, math.nan, n, 0.0, unknown, (message,))
    by_level, weighted = np.split(tally.replicates(), [len(levels)], axis=1)
    count, means = len(by_level), by_level[:, -1]
    mean, size = means.mean(), tally.total / n
    errors = np.hypot(
        by_level.std(axis=0, ddof=1) / math.sqrt(count), (_ROUNDING + tally.unresolved) * size
    )
    ess = tally.total**2 / tally.squares
    shape = pareto_shape(np.exp(tally.log_tail - tally.log_unit))

    marginals = proposal.marginals
    log_volume = np.log(marginals.upper - marginals.lower).sum()
    with np.errstate(all="ignore"):
        # The mean square of a uniform point's estimate.
        square = tally.squares_times_density / n * np.exp(proposal.log_constant + log_volume)
        square = square if np.isfinite(log_volume) else np.nan
        uniform = np.sqrt(np.maximum(square - mean**2, 0) / n)
        value, error, uniform = (
            float(np.sign(x) * np.exp(np.log(np.abs(x)) + tally.log_unit))
            for x in (mean, errors[-1], uniform)
        )
        log_value, relative = float(np.log(mean) + tally.log_unit), errors / abs(mean)
        ratios = weighted.mean(axis=0) / mean
        spreads = (weighted - ratios * means[:, None]).std(axis=0, ddof=1) / abs(mean)
    expectations = {
        name: Estimate(float(ratio), float(spread / math.sqrt(count)))
        for name, ratio, spread in zip(names, ratios, spreads, strict=True)
    }
    explored = _EXPLORING_SHARE * proposal.evals + proposal.defensive * n
    warnings = _warnings(
        ess, shape, tally, math.nan if proposal.log else size**2 / square, explored
    )
    warnings += _missed_peaks(proposal, n)
    return Integral(
        *(value, error, log_value, float(relative[-1]), float(ess), shape, n, uniform),
        *(expectations, warnings, (levels * count, relative)),
        np.exp(log_weights - tally.log_unit) / size,
    )


def _missed_peaks(proposal: Proposal, n: int) -> tuple[str, ...]:
    """A warning, if `n` draws would hardly reach peaks that the target is known to have."""
    if (marks := proposal.landmarks) is None:
        return ()
    log_probs = np.reshape(
        proposal.log_prob(marks[..., :-2].reshape(-1, proposal.dim)), marks.shape[:2]
    )
    is_missed = np.median(log_probs - marks[..., -2], axis=1) < np.log(_FEWEST_IN_A_PEAK / n)
    if (share := marks[is_missed, 0, -1].sum()) < max(1 / n, _ROUNDING):
        return ()
    place = ", ".join(f"{x:.3g}" for x in marks[is_missed][0, :, :-2].mean(axis=0))
    return (
        f"The draws miss about {share:.2%} of the target's mass, such as a peak at ({place}), so "
        "the value is too low. Train with more steps and layers, or draw more points.",
    )


def _warnings(
    ess: float, shape: float, tally: _Tally, filled: float, explored: float
) -> tuple[str, ...]:
    """`filled` is the share of the domain that the target's mass takes up."""
    warnings = []
    cure = "Train with more evals, or raise defensive."
    if ess < _FEWEST_EFFECTIVE:
        warnings.append(f"The estimate rests on only {ess:.3g} effective points. {cure}")
    # A heavy tail does no harm while even its largest weight is a tiny part of the sum.
    elif shape > 0.7 and tally.total < 200:
        warnings.append(
            f"The weights have a heavy tail (Pareto k = {shape:.2f}), so the value and its error "
            f"may both be too low. {cure}"
        )
    if tally.unresolved:
        warnings.append(
            f"{tally.unresolved:.2%} of the mass is closer to a bound than the draws can resolve, "
            "so the value may be too low. The error includes that share. If the target is infinite "
            "there, substitute a variable that removes the singularity, such as x = t^4."
        )
    if filled * explored < 3:
        warnings.append(
            f"The target fills {filled:.1g} of its domain, so another peak as narrow could have "
            "been missed. If there may be one, narrow the bounds, use more evals, or pass init=."
        )
    return tuple(warnings)


def resample(
    evaluator: Evaluator, n: int, draws: int | None, context: Floats, rng: np.random.Generator
) -> Floats:
    """Unweighted samples of the target, by systematic resampling of weighted draws."""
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
