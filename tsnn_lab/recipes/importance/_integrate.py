"""What weighted draws are used for: integrals, with their diagnostics, and resampling."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tsnn_lab.base import (
    AnyArray,
    Floats,
    InputError,
    TrainingWarning,
    check_choice,
    check_int,
    draw_key,
    effective_size,
    systematic_picks,
    warn,
)
from tsnn_lab.flows.internals import Domain
from tsnn_lab.metrics import Estimate
from tsnn_lab.recipes.importance._evaluator import Blocks, Draws, Evaluator, FusedEvaluator
from tsnn_lab.recipes.importance._integral import Functions, Integral
from tsnn_lab.recipes.importance._pareto import pareto_shape, tail_length
from tsnn_lab.recipes.importance._proposal import MAX_BITS, Design, Proposal, turned
from tsnn_lab.train.flow_objectives import one_value_a_row

REPLICATES = 24
_CHUNK_ROWS = 1 << 18
_KEPT_WEIGHTS = 1 << 14
_ROUNDING = 2e-6
"""The relative error that densities in float32 can leave in every replicate alike."""
_FINEST_GAP = 1e-6
"""The least distance from a bound that draws resolve, in widths of the column's fixed map."""
_FEWEST_EFFECTIVE = 50
_FEWEST_HITS = 5
"""Mass counts as missed where each draw would have to stand for a fifth of the whole, or more."""
_MOST_MISSED = 0.005
_SURE_HITS = 3
"""A region in which this many draws are expected gets one 95% of the time."""
_KEPT_POINTS, _KEPT_DRAWS = 1 << 18, 20_000
_MAX_DRAWS = 1 << 26


class _Tally:
    """Running sums of weights, in units of the largest so far."""

    def __init__(self, tail: int, levels: AnyArray) -> None:
        self.levels = levels
        """The sizes of the first parts of a replicate whose errors are plotted."""
        self.draws: list[Draws] = []
        """The first of them."""
        self.log_unit = -math.inf
        self.total = self.squares = self.squares_times_density = 0.0
        self.log_tail = np.empty(0)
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


class Goal(NamedTuple):
    """When an integral is good enough to stop."""

    error: float | None
    ess: float | None

    @property
    def effective(self) -> float:
        """About how many effective points meet it. Even weights need fewer than 1 / error^2."""
        return max(self.ess or 0, 0.5 * self.error**-2 if self.error else 0)

    def is_met(self, found: Integral) -> bool:
        return found.ess >= (self.ess or 0) and found.log_error <= (self.error or math.inf)


def integrate(
    evaluator: Evaluator,
    n: int,
    context: Floats,
    method: str,
    expect: Functions | None,
    rng: np.random.Generator,
    goal: Goal | None = None,
) -> Integral:
    """With a goal, it adds replicates until that is met or `n` points are spent."""
    functions = {} if expect is None else expect
    if not (isinstance(functions, dict) and all(map(callable, functions.values()))):
        raise InputError(f"expect must be a dict of functions by name, got {expect!r}.")
    n = check_int("n", n, REPLICATES, 2**40)
    sobol = check_choice("method", method, ("sobol", "random")) == "sobol"
    proposal = evaluator.proposal
    fewest = n if goal is None else int(np.clip(goal.effective / 2, REPLICATES, n))
    bits = min((fewest // REPLICATES).bit_length() - 1, MAX_BITS)
    size, count = 1 << bits, n >> bits
    # A device returns only each block's sums and its largest weight. Blocks are kept small enough
    # that two of the largest weights, which the tail is fitted to, seldom fall in the same one.
    block = min(1 << max(int(math.sqrt(fewest) / 24).bit_length() - 1, 0), size)
    levels = [size >> k for k in range(7, -1, -1) if size >> k >= block]
    tally, done = _Tally(tail_length(size * count) + 1, np.array(levels)), 0
    while done < count:
        wanted = count if goal is None else max(REPLICATES - done, done // 8, 1)
        rows = min(max(_CHUNK_ROWS // size, 1), wanted, count - done) * size
        design = Design(draw_key(rng), proposal.defensive, bits * sobol)
        values = np.empty((0, 1))
        if functions or not isinstance(evaluator, FusedEvaluator):
            draws = evaluator.draws(design, rows, context)
            blocks, values = draws.blocks(), _values(functions, draws.points, draws.log_weights)
        else:
            kept = min(rows, _KEPT_WEIGHTS) * (goal is not None or not done)
            blocks, draws = evaluator.blocks(design, rows, context, block, kept)
        if len(draws.points) and sum(len(kept.points) for kept in tally.draws) < _KEPT_POINTS:
            tally.draws.append(draws)

        def sums(signed: Floats, rows: int = rows, values: Floats = values) -> Floats:
            """For each replicate: the mean weight of its first m rows for each m in `levels`, and
            then the mean of the weight times each function."""
            by_replicate = signed.reshape(rows // size, -1)
            per_row = by_replicate.shape[1] / size
            means = [by_replicate[:, : int(m * per_row)].sum(axis=1) / m for m in levels]
            means += [(signed * v).reshape(by_replicate.shape).mean(axis=1) for v in values]
            return np.column_stack(means)

        tally.add(blocks, sums)
        done += rows // size
        if goal is None or done < REPLICATES:
            continue
        if goal.is_met(_result(tally, proposal, size * done, {}, stops_early=True)):
            break
    return _result(tally, proposal, size * done, functions, stops_early=goal is not None)


def _share_on_bounds(proposal: Proposal, draws: Draws) -> float:
    """The share of the weight that lies too near a bound for float32 to place, if above chance.

    A target that is infinite on a bound has about as much again, which no draw reaches.
    """
    if proposal.sphere or draws.log_weights.max() == -np.inf:
        return 0.0
    maps, weights = proposal.marginals, draws.weights()
    x = turned(draws.points, maps.lower, proposal.periods)
    gaps = (np.minimum(x - maps.lower, maps.upper - x) / maps.width).min(axis=1)
    share, wider = (weights @ (gaps < k * _FINEST_GAP) / weights.sum() for k in (1, 100))
    # A target that is only steep has a hundred times as much within a hundred times the gap.
    return float(share) if share > 8 / len(weights) + 3 * wider / 100 else 0.0


def _values(functions: Functions, x: Floats, log_weights: Floats) -> Floats:
    """The functions at the points, (functions, rows), with zeros where the target is zero."""
    values = np.zeros((len(functions), len(x)))
    for row, (name, function) in zip(values, functions.items() if len(x) else (), strict=False):
        found = one_value_a_row(function(x.copy()), len(row), f"The function {name!r}")
        np.copyto(row, found, where=log_weights > -np.inf)
        for bad in np.flatnonzero(~np.isfinite(row)):
            raise InputError(f"The function {name!r} is {row[bad]} at {x[bad].tolist()}.")
    return values


def _result(
    tally: _Tally, proposal: Proposal, n: int, functions: Functions, stops_early: bool
) -> Integral:
    if tally.total == 0:
        message = (
            f"The target was zero at all {n:,} points, so the estimate is 0. If it is not zero "
            "everywhere, narrow the bounds, pass init=, or return its log with log=True."
        )
        unknown = {name: Estimate(math.nan, math.inf) for name in functions}
        return Integral(0.0, 0.0, -math.inf, math.inf, 0.0, math.nan, n, 0.0, unknown, (message,))
    draws = Draws(*map(np.concatenate, zip(*tally.draws, strict=True)))
    unresolved, (missed_x, missed) = _share_on_bounds(proposal, draws), _missed(proposal, n)
    by_level, weighted = np.split(tally.replicates(), [len(tally.levels)], axis=1)
    count, means = len(by_level), by_level[:, -1]
    mean, size = means.mean(), tally.total / n
    unseen = (_ROUNDING + unresolved + missed.sum()) * size
    errors = np.hypot(by_level.std(axis=0, ddof=1) / math.sqrt(count), unseen)
    ess = tally.total**2 / tally.squares
    if stops_early:
        # Small replicates can all miss the rare large weights, and then agree on too low a value.
        errors[-1] = max(errors[-1], size * math.sqrt(max(1 / ess - 1 / n, 0)))
    shape = pareto_shape(np.exp(np.sort(tally.log_tail)[-1 - tail_length(n) :] - tally.log_unit))

    log_volume = np.log(np.ptp(proposal.support, axis=1)).sum()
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
    shifts = (_values(functions, missed_x, 0 * missed) - ratios[:, None]) @ missed
    expectations = {
        name: Estimate(float(ratio), float(np.hypot(spread / math.sqrt(count), shift)))
        for name, ratio, spread, shift in zip(functions, ratios, spreads, shifts, strict=True)
    }
    # In a box, the defensive draws of a flow with a uniform prior are even too.
    is_even = (proposal.marginals.domain != Domain.LINE).all() and not proposal.has_prior
    broad = proposal.broad_draws + proposal.defensive * n * is_even
    unseen_share = min(_SURE_HITS / broad, 1) if broad else math.nan
    filled = size**2 / square if is_even and not proposal.log else math.nan
    warnings = _warnings(ess, shape, tally.total, unresolved, filled, unseen_share)
    if missed.sum() > _MOST_MISSED:
        place = ", ".join(f"{x:.3g}" for x in missed_x[missed.argmax()])
        warnings += (
            f"The draws miss about {missed.sum():.1%} of the target's mass, as at ({place}), so "
            "the value is too low. Train with more steps and layers, or draw more points.",
        )
    is_found = draws.log_weights.max() > -np.inf
    worth = min(effective_size(draws.weights()), _KEPT_DRAWS) if is_found else 0
    return Integral(
        *(value, error, log_value, float(relative[-1]), float(ess), shape, n, uniform),
        *(expectations, warnings, unseen_share, (tally.levels * count, relative)),
        np.exp(draws.log_weights[:_KEPT_WEIGHTS] - tally.log_unit) / size,
        _picked(draws.points, draws.log_weights, int(worth), np.random.default_rng(0)),
        proposal.columns,
    )


def _missed(proposal: Proposal, n: int) -> tuple[Floats, Floats]:
    """The landmarks that `n` draws would hardly reach, and their shares of the target's mass."""
    if (marks := proposal.landmarks) is None:
        return np.empty((0, proposal.dim)), np.empty(0)
    log_weights = marks[:, -2] - np.asarray(proposal.log_prob(marks[:, :-2]))
    marks = marks[log_weights > np.log(max(n / _FEWEST_HITS, _FEWEST_EFFECTIVE))]
    return marks[:, :-2], marks[:, -1]


def _warnings(
    ess: float, shape: float, total: float, unresolved: float, filled: float, unseen_share: float
) -> tuple[str, ...]:
    """`total` is in units of the largest weight, and `filled` is the share of the domain that the
    target's mass takes up."""
    warnings = []
    cure = "Train with more evals, or raise defensive."
    if ess < _FEWEST_EFFECTIVE:
        warnings.append(f"The estimate rests on only {ess:.3g} effective points. {cure}")
    # A heavy tail does no harm while even its largest weight is a tiny part of the sum.
    elif shape > 0.7 and total < 200:
        warnings.append(
            f"The weights have a heavy tail (Pareto k = {shape:.2f}), so the value and its error "
            f"may both be too low. {cure}"
        )
    if unresolved:
        warnings.append(
            f"{unresolved:.2%} of the mass is closer to a bound than the draws can resolve, "
            "so the value may be too low. The error includes that share. If the target is infinite "
            "there, substitute a variable that removes the singularity, such as x = t^4."
        )
    if filled < unseen_share:
        warnings.append(
            f"The target fills {filled:.1g} of its domain, so another peak as narrow could have "
            "been missed. If there may be one, narrow the bounds, use more evals, or pass init=."
        )
    return tuple(warnings)


def resample(
    evaluator: Evaluator, n: int, draws: int | None, context: Floats, rng: np.random.Generator
) -> Floats:
    """Unweighted samples of the target, picked among weighted draws."""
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
    if (effective := effective_size(weights)) < n:
        warn(
            f"The draws are worth only {effective:,.0f} samples, so many of the {n:,} repeat. "
            "Raise draws=.",
            TrainingWarning,
        )
    return _picked(np.concatenate([part.points for part in parts]), log_weights, n, rng)


def _picked(x: Floats, log_weights: Floats, n: int, rng: np.random.Generator) -> Floats:
    return x[systematic_picks(np.exp(log_weights - log_weights.max()), n, rng)] if n else x[:0]
