"""The objectives of flows."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import Floats, InputError, fill_masked
from tsnn_lab.data import Encoded as Features
from tsnn_lab.data import Table, as_table, check_aligned, require_finite
from tsnn_lab.flows import Distribution
from tsnn_lab.slang import Signature, Slang, call_on_rows, function_type, signature_as
from tsnn_lab.train._batches import Draws, Encoded, Feed, Rows
from tsnn_lab.train._program import Objective, Program, Setup
from tsnn_lab.train._state import middle
from tsnn_lab.train.flow_program import (
    LIKELIHOOD_SCALE,
    FlowProgram,
    PointFeed,
    context_rows,
    points_of,
    read_rows,
    scaled_rows,
)

_WORST_SURPRISE = 30
"""Validation caps a row's loss at the median loss plus this many nats, and one more per column."""
_ROUND_STEPS = 16
_BLOCK = 32
"""How many consecutive draws of a round share a context."""


class FlowObjective(Objective):
    """A loss of a `flows.Flow` or a `flows.Mixture`."""

    def bind(self, setup: Setup) -> Program:
        return self._program(setup, setup.model_as(Distribution, self))  # type: ignore[type-abstract]

    @abstractmethod
    def _program(self, setup: Setup, model: Distribution) -> FlowProgram: ...


@dataclass(frozen=True)
class MaximumLikelihood(FlowObjective):
    """Minus the mean log density of the rows of `Rows` or a `Replay`.

    A row more than ten standard deviations out in a normal latent space counts for less, so that
    one wild value cannot distort the rest.

    >>> from tsnn_lab import datasets, flows, train
    >>> x = datasets.load("moons")
    >>> flow = flows.Flow.for_data(flows.Stack(flows.Coupling(), layers=4), x=x)
    >>> history = train.Trainer(flow, train.MaximumLikelihood(), train.Rows(x)).run(100)
    """

    def _program(self, setup: Setup, model: Distribution) -> FlowProgram:
        if isinstance(setup.batches, Draws):
            raise InputError("MaximumLikelihood needs data: train.Rows(x), or a train.Replay.")

        def encode(rows: Rows) -> Encoded:
            if rows.y is not None:
                raise InputError("MaximumLikelihood takes no y. To condition on it, pass context=.")
            return {"points": points_of(model, rows)}

        feed = setup.batches.open(setup, encode)
        program = FlowProgram(setup, model, feed, "NegativeLogLikelihood", "TablePoints<false>")
        program.loss_scale, program.loss_offset = LIKELIHOOD_SCALE, -model.log_constant
        program.validate_by(lambda rows: likelihood_of(model, rows.weights))
        return program


@dataclass(frozen=True)
class LogDensityRegression(FlowObjective):
    """Fits the log density at each row to its `y`, the log of the normalised target there.

    A value says far more than a sample does, so this needs fewer rows than `MaximumLikelihood`.
    The rows need only cover the target. If its integral is uncertain, let `y` err on the high side,
    since the flow would put any mass that is left over far from the rows.

    >>> import numpy as np
    >>> from scipy import stats
    >>> from tsnn_lab import flows, train
    >>> x = np.linspace(-1, 3, 20)
    >>> flow, rows = flows.Flow(flows.Affine(), dim=1), train.Rows(x, stats.norm.logpdf(x, 1, 0.5))
    >>> history = train.Trainer(flow, train.LogDensityRegression(), rows).run(1500)
    >>> round(float(flow.sample(10_000, seed=0).mean()), 1)
    1.0
    """

    def _program(self, setup: Setup, model: Distribution) -> FlowProgram:
        if isinstance(setup.batches, Draws):
            raise InputError("LogDensityRegression needs data: train.Rows(x, y).")

        def wanted(rows: Rows) -> Floats:
            return _targets_of(rows, 1, "y holds the log of the normalised target:")

        def encode(rows: Rows) -> Encoded:
            targets = wanted(rows) - model.log_constant
            return {"points": points_of(model, rows), "targets": targets.astype(np.float32)}

        def loss_of(rows: Rows) -> Callable[[Floats], float]:
            logs = wanted(rows)[:, 0]
            return lambda log_probs: regression_loss(logs - log_probs, rows.weights)

        feed = setup.batches.open(setup, encode)
        program = FlowProgram(setup, model, feed, "LogDensityGap", "TablePoints<false>")
        program.loss_scale = LIKELIHOOD_SCALE
        program.validate_by(loss_of)
        return program


def regression_loss(gaps: Floats, weights: Floats | None) -> float:
    """The mean of the Slang `LogDensityGap`, with a cap on what one row can add."""
    gaps = np.clip(gaps, -_WORST_SURPRISE, _WORST_SURPRISE)
    pulls = np.clip(gaps, -2, 3)
    return float(np.average(pulls * (gaps - pulls / 2), weights=weights))


@dataclass(frozen=True)
class ReverseKL(FlowObjective):
    """The KL divergence from the flow to a target, at its own `Draws`: variational inference.

    The loss is minus the evidence lower bound, so it falls towards minus the log of the target's
    integral. The gradient passes through the sampling. A flow trained so may settle on one mode of
    several; `WeightedKL` spreads over all that it finds.

    Args:
        log_target: The log of the unnormalised target, as `[Differentiable] float f(float x[dim])`
            in Slang. For a conditional flow it also takes `float context[c]`.

    >>> import tsnn_lab as tl
    >>> from tsnn_lab import flows, train
    >>> target = tl.Slang("[Differentiable] float f(float x) { return -2 * (x - 1) * (x - 1); }")
    >>> flow = flows.Flow(flows.Affine(), dim=1)
    >>> history = train.Trainer(flow, train.ReverseKL(target), train.Draws()).run(1500)
    >>> round(float(flow.sample(10_000, seed=0).mean()), 1)
    1.0
    """

    log_target: Slang

    def _program(self, setup: Setup, model: Distribution) -> FlowProgram:
        if not isinstance(setup.batches, Draws):
            raise InputError("ReverseKL trains on the flow's own draws, so pass train.Draws().")
        if not isinstance(self.log_target, Slang):
            raise InputError(
                "ReverseKL needs the target's gradient, so log_target must be a tsnn_lab.Slang "
                "function. WeightedKL takes a Python function."
            )
        signature = target_signature(self.log_target, model.dim, model.context, True)
        function = function_type(self.log_target.source, signature, True)
        loss = f"ReverseDivergence<{model.dim}, {model.dim + model.context}, {function}>"
        program = FlowProgram(setup, model, _context_feed(setup, model), loss, None, scaled=False)
        program.loss_offset = model.log_constant
        return program


@dataclass(frozen=True)
class FlowLoss(FlowObjective):
    """The mean of your own Slang function of a point and the flow's log density there.

    With `Draws` the points are the flow's own, and the gradient passes through the sampling. With
    `Rows` or a `Replay` they are the rows.

    Args:
        function: `[Differentiable] float f(float x[dim], float logDensity)`. For a conditional flow
            it also takes `float context[c]`. If the rows have a `y`, `float y[k]` comes last.

    >>> import tsnn_lab as tl
    >>> tempered = tl.train.FlowLoss(tl.Slang(
    ...     "[Differentiable] float f(float2 x, float logQ) { return logQ + dot(x, x); }"
    ... ))
    """

    function: Slang

    def _program(self, setup: Setup, model: Distribution) -> FlowProgram:
        if not isinstance(self.function, Slang):
            raise InputError(f"FlowLoss takes a tsnn_lab.Slang function, got {self.function!r}.")
        dim, context, on_draws = model.dim, model.context, isinstance(setup.batches, Draws)
        first = [dim, 1, context][: 2 + bool(context)]
        more = f", float context[{context}]" * bool(context)
        signature = signature_as(
            self.function,
            "This flow's loss",
            f"float f(float x[{dim}], float logDensity{more})"
            + ", perhaps with float y[k] at the end" * (not on_draws),
            lambda given, out: (
                out == 1 and (first == given or (first == given[:-1] and not on_draws))
            ),
        )
        count = sum(value.count for value in signature.values)
        outputs = count - sum(first)

        def encode(rows: Rows) -> Encoded:
            arrays = {"points": points_of(model, rows, scaled=False)}
            if outputs or rows.y is not None:
                arrays["targets"] = _targets_of(rows, outputs, f"{signature} takes").astype("f4")
            return arrays

        def losses_of(rows: Rows) -> Callable[[Floats], float]:
            given = np.hstack(list(encode(rows).values()))

            def loss(log_probs: Floats) -> float:
                table = np.insert(given, dim, log_probs, axis=1)
                losses = call_on_rows(self.function, table, model.device)
                return float(np.average(losses, weights=rows.weights))

            return loss

        function = function_type(self.function.source, signature, True)
        loss = f"CustomFlowLoss<{dim}, {context}, {count}, {function}>"
        if on_draws:
            return FlowProgram(setup, model, _context_feed(setup, model), loss, None, scaled=False)
        feed = setup.batches.open(setup, encode)
        program = FlowProgram(setup, model, feed, loss, "TablePoints<false>", scaled=False)
        program.validate_by(losses_of)
        return program


@dataclass(frozen=True)
class WeightedKL(FlowObjective):
    """The KL divergence from a target to the flow, by importance weights (Mueller et al., 2019).

    It needs the target's values but not its gradient. With `Draws`, the flow draws new points
    every 16 steps, and trains on their weights, which are tempered while they are very uneven. With
    `Rows` or a `Replay`, `y` is the log density that each point was drawn with.

    Args:
        log_target: The log of the unnormalised target: a Python function from points (n, dim) to
            (n,), or one in Slang. For a conditional flow it also takes the contexts. If it is left
            out, `y` has two columns: the log target, and then the log density.

    >>> from tsnn_lab import flows, train
    >>> flow = flows.Flow(flows.Affine(), dim=1)
    >>> objective = train.WeightedKL(lambda x: -2 * (x[:, 0] - 1) ** 2)
    >>> history = train.Trainer(flow, objective, train.Draws()).run(1500)
    >>> round(float(flow.sample(10_000, seed=0).mean()), 1)
    1.0
    """

    log_target: Callable[..., ArrayLike] | Slang | None = None
    slang_type: ClassVar[str] = "WeightedDivergence<false>"

    def _program(self, setup: Setup, model: Distribution) -> FlowProgram:
        if isinstance(self.log_target, Slang):
            target_signature(self.log_target, model.dim, model.context, False)
        elif not callable(self.log_target) and (
            self.log_target is not None or isinstance(setup.batches, Draws)
        ):
            raise InputError(f"log_target must be a function here, got {self.log_target!r}.")
        log_total, count = -np.inf, 0

        def encode(rows: Rows) -> Encoded:
            nonlocal log_total, count
            log_weights, log_densities = self._log_weights(model, rows)
            # Weights are divided by the mean of all rows so far, as a small chunk's is too noisy.
            log_total = np.logaddexp.reduce(log_weights, initial=log_total)
            count += len(log_weights)
            if count and log_total == -np.inf:
                raise InputError(f"The target is zero at all {count:,} rows.")
            weights = np.exp(log_weights - log_total) * count
            columns = weights, log_densities - model.log_constant, (1 + weights) / 2
            return {
                "points": points_of(model, rows),
                "targets": np.column_stack(columns).astype("f4"),
            }

        def likelihood(rows: Rows) -> Callable[[Floats], float]:
            logs = self._log_weights(model, rows)[0]
            weights = np.exp(logs - logs.max()) * (1 if rows.weights is None else rows.weights)
            return likelihood_of(model, weights)

        feed: Feed
        if isinstance(setup.batches, Draws):
            feed = _RoundFeed(setup, model, self, _contexts_of(model, setup.batches))
        else:
            feed = setup.batches.open(setup, encode)
        program = FlowProgram(setup, model, feed, self.slang_type, "TablePoints<true>")
        program.loss_noise = 10.0
        if not isinstance(feed, PointFeed):
            program.validate_by(likelihood)
        return program

    def _log_weights(self, model: Distribution, rows: Rows) -> tuple[Floats, Floats]:
        """The rows' log importance weights, and the log densities that they were drawn with."""
        if self.log_target is None:
            meaning = "Without log_target, y holds the log target and the log density:"
            logs, log_densities = _targets_of(rows, 2, meaning, finite_from=1).T
            x = np.empty((len(logs), 0))
        else:
            log_densities = _targets_of(rows, 1, "y holds the log density of each point:")[:, 0]
            x, contexts = read_rows(model, rows)
            logs = self.logs_at(model, x, contexts)
        return _checked_logs(logs, x) - log_densities, log_densities

    def logs_at(self, model: Distribution, x: Floats, contexts: Floats) -> Floats:
        """The log target, (n,), at points (n, dim) with contexts (n, c)."""
        if isinstance(self.log_target, Slang):
            return call_on_rows(self.log_target, np.hstack([x, contexts]), model.device)
        assert self.log_target is not None
        given = (x.copy(), contexts.copy()) if model.context else (x.copy(),)
        return one_value_a_row(self.log_target(*given), len(x), "log_target")


@dataclass(frozen=True)
class ChiSquared(WeightedKL):
    """As `WeightedKL`, but it lowers the variance of the weights, which thins their tail.

    The loss in its history is still the KL divergence.

    >>> from tsnn_lab import train
    >>> objective = train.ChiSquared(lambda x: -2 * (x[:, 0] - 1) ** 2)
    """

    slang_type: ClassVar[str] = "WeightedDivergence<true>"


class _RoundFeed(Feed):
    """Rounds of the flow's own draws, with their importance weights."""

    def __init__(self, setup: Setup, model: Distribution, objective: WeightedKL, contexts: Floats):
        super().__init__(setup)
        self._model, self._objective, self._contexts = model, objective, contexts
        self._round = -1

    def prepare_chunk(self, step: int) -> float:
        if step // _ROUND_STEPS != self._round:
            self._draw(np.random.default_rng([self.setup.seed, 3, step]))
            self._round = step // _ROUND_STEPS
        return _ROUND_STEPS - step % _ROUND_STEPS

    def _draw(self, rng: np.random.Generator) -> None:
        model, blocks = self._model, max(8 * self.setup.batch_size // _BLOCK, 64)
        newest = self.setup.newest()
        assert isinstance(newest, Distribution)
        contexts = rng.choice(self._contexts, blocks).repeat(_BLOCK, axis=0)
        given = (None, Features(contexts)) if model.context else (len(contexts), None)
        x, log_densities = map(np.asarray, newest.sample_and_log_prob(*given, seed=rng))
        logs = _checked_logs(self._objective.logs_at(model, x, contexts), x) - log_densities
        if logs.max() == -np.inf:
            raise InputError(
                f"The target was zero at all {len(x):,} of the flow's draws. Give the flow bounds, "
                "or start it near the target with Flow.for_data."
            )
        # Each context has an integral of its own, so its block is normalised alone.
        logs = logs.reshape(blocks if model.context else 1, -1)
        logs *= 1 if model.context else tempering_power(logs.ravel(), len(x) / 50)
        weights = np.exp(logs - np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0))
        found = np.broadcast_to(weights.any(axis=1, keepdims=True), weights.shape).ravel()
        weights = (weights / np.maximum(weights.mean(axis=1, keepdims=True), 1e-300)).ravel()
        targets = np.column_stack([weights, log_densities - model.log_constant, found])
        arrays = {"points": scaled_rows(model, x, contexts), "targets": targets.astype(np.float32)}
        self.hold(arrays, (1 + weights) * found)


def tempering_power(log_weights: Floats, wanted: float) -> float:
    """The largest power, up to 1, at which the weights have an effective size of `wanted`.

    `wanted` is capped at half the number of weights that are not zero.
    """
    logs = log_weights[log_weights > -np.inf]
    if not len(logs):
        return 1.0
    logs, wanted = logs - logs.max(), min(wanted, len(logs) / 2)

    def is_even_enough(log_power: float) -> bool:
        weights = np.exp(np.exp(log_power) * logs)
        return bool(weights.sum() ** 2 >= wanted * (weights**2).sum())

    if is_even_enough(0):
        return 1.0
    low, high = -60.0, 0.0
    for _ in range(14):
        power = (low + high) / 2
        low, high = (power, high) if is_even_enough(power) else (low, power)
    return float(np.exp(low))


def target_signature(target: Slang, dims: int, context: int, differentiable: bool) -> Signature:
    return signature_as(
        target,
        "This target",
        f"float f(float x[{dims}]{f', float context[{context}]' * bool(context)})",
        lambda given, out: out == 1 and given == [dims, context][: 1 + bool(context)],
        differentiable=differentiable,
    )


def one_value_a_row(result: object, rows: int, name: str) -> Floats:
    """The result of a user's function, checked, as (rows,). A masked value becomes NaN."""
    values = np.asarray(fill_masked(result))
    if values.shape not in ((rows,), (rows, 1)) or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must return one real number for each of the {rows:,} points, as an array of "
            f"shape ({rows},), but returned {values.dtype} of shape {values.shape}."
        )
    return values.ravel().astype(np.float64)


def _checked_logs(logs: Floats, x: Floats) -> Floats:
    for row in np.flatnonzero(np.isnan(logs) | (logs == np.inf)):
        place = f"at the point {x[row].tolist()}" if x.size else f"in row {row}"
        raise InputError(f"The log target is {logs[row]} {place}. Give -inf where it is zero.")
    return logs


def likelihood_of(model: Distribution, weights: Floats | None) -> Callable[[Floats], float]:
    """The validation loss of rows with these weights, as a function of their log densities."""

    def loss(log_probs: Floats) -> float:
        worst = middle(-log_probs) + _WORST_SURPRISE + model.dim
        return float(np.average(np.minimum(-log_probs, worst), weights=weights))

    return loss


def _targets_of(rows: Rows, columns: int, meaning: str, finite_from: int = 0) -> Floats:
    """The rows' `y`, checked. Its columns before `finite_from` may hold infinities."""
    values = np.empty((len(rows), 0)) if rows.y is None else as_table(rows.y, "y").values
    if values.shape != (len(rows), columns):
        raise InputError(
            f"{meaning} {columns} for each row, so y must have the shape ({len(rows)}, {columns}), "
            f"got {None if rows.y is None else values.shape}."
        )
    check_aligned({"x": rows.x, "y": rows.y})
    require_finite(Table(values[:, finite_from:]), "y")
    return values.astype(np.float64)


def _contexts_of(model: Distribution, draws: Draws) -> Floats:
    model.take_names(None, draws.context)
    return context_rows(model.schema.context, draws.context)


def _context_feed(setup: Setup, model: Distribution) -> Feed:
    assert isinstance(setup.batches, Draws)
    if model.point_masses:
        raise InputError(
            "The draws of a flow with point masses have no gradient. Fit it with "
            "SplineFlow(point_masses=False)."
        )
    feed, contexts = Feed(setup), _contexts_of(model, setup.batches)
    if model.context:
        feed.hold({"points": contexts.astype(np.float32)})
    return feed
