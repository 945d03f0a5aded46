"""The objectives of flows. Their kernel is shaders/recipes/flow_training.slang."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import fill_masked
from tsnn_lab.base._errors import InputError
from tsnn_lab.base._types import Arrays, Floats
from tsnn_lab.data._columns import open_table
from tsnn_lab.data._context import Encoded as Features
from tsnn_lab.data._table import Table, as_table, check_aligned, require_finite, row_chunks
from tsnn_lab.flows._distribution import Distribution
from tsnn_lab.runtime._backend import Work
from tsnn_lab.runtime._device import Arguments, Buffer, KernelSpec
from tsnn_lab.runtime._streams import rows_arguments
from tsnn_lab.slang._function import Slang, signature_as
from tsnn_lab.slang._linking import function_type
from tsnn_lab.slang._signature import Signature
from tsnn_lab.train._batches import Draws, Encoded, Feed, Rows
from tsnn_lab.train._program import Measure, Objective, Program, Setup
from tsnn_lab.train._state import middle

_WORST_SURPRISE = 30
"""In validation, a row's loss counts up to the median, plus this, plus a nat a column."""
_ROUND_STEPS = 16
_BLOCK = 32
"""The draws of a round that share a context."""


@dataclass(frozen=True)
class ScaledRows:
    """As the `x` of `Rows`: coordinates and then context, after the model's marginals' `scale`."""

    values: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.values)


class PointFeed(Feed):
    """A feed whose own Slang picks each step's points, with their importance weights."""

    path: str
    """A file in shaders/recipes/ that includes flow_training.slang."""
    source: str
    """The `IPointSource` in that file."""
    scaled: tuple[bool, bool]
    """Whether the host has scaled the points, and the contexts."""
    kernels: list[KernelSpec]
    """Those that it will need itself."""

    def watch(self, weights: Arguments) -> None:
        """Training changes these buffers."""

    def snapshot(self) -> Arrays:
        return {}


class FlowObjective(Objective):
    """A loss of a `flows.Flow` or a `flows.Mixture`."""

    def bind(self, setup: Setup) -> Program:
        return self._program(setup, setup.model_as(Distribution, self))  # type: ignore[type-abstract]

    @abstractmethod
    def _program(self, setup: Setup, model: Distribution) -> "FlowProgram": ...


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

    def _program(self, setup: Setup, model: Distribution) -> "FlowProgram":
        if isinstance(setup.batches, Draws):
            raise InputError("MaximumLikelihood needs data: train.Rows(x), or a train.Replay.")

        def encode(rows: Rows) -> Encoded:
            if rows.y is not None:
                raise InputError("MaximumLikelihood takes no y. To condition on it, pass context=.")
            return {"points": _points_of(model, rows)}

        feed = setup.batches.open(setup, encode)
        program = FlowProgram(setup, model, feed, "NegativeLogLikelihood", "TablePoints<false>")
        program.loss_offset = -model.log_constant
        program.validate_by(lambda rows: _likelihood_of(model, rows.weights))
        return program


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

    def _program(self, setup: Setup, model: Distribution) -> "FlowProgram":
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

    def _program(self, setup: Setup, model: Distribution) -> "FlowProgram":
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
            points = _points_of(model, rows, scaled=False)
            return {"points": points} | (
                {"targets": _targets_of(rows, outputs, f"{signature} takes").astype(np.float32)}
                if outputs or rows.y is not None
                else {}
            )

        def losses_of(rows: Rows) -> Callable[[Floats], float]:
            given = np.hstack(list(encode(rows).values()))

            def loss(log_probs: Floats) -> float:
                row = np.insert(given, dim, log_probs, axis=1)
                return float(
                    np.average(call_on_rows(self.function, row, model.device), weights=rows.weights)
                )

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

    log_target: Callable[..., Any] | Slang | None = None
    slang_type: ClassVar[str] = "WeightedDivergence<false>"

    def _program(self, setup: Setup, model: Distribution) -> "FlowProgram":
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
            # The scale is that of all the rows so far, since a few rows cannot show their own.
            log_total = np.logaddexp.reduce(log_weights, initial=log_total)
            count += len(log_weights)
            if count and log_total == -np.inf:
                raise InputError(f"The target is zero at all {count:,} rows.")
            weights = np.exp(log_weights - log_total) * count
            columns = weights, log_densities - model.log_constant, (1 + weights) / 2
            return {
                "points": _points_of(model, rows),
                "targets": np.column_stack(columns).astype("f4"),
            }

        def likelihood(rows: Rows) -> Callable[[Floats], float]:
            logs = self._log_weights(model, rows)[0]
            weights = np.exp(logs - logs.max()) * (1 if rows.weights is None else rows.weights)
            return _likelihood_of(model, weights)

        feed: Feed
        if isinstance(setup.batches, Draws):
            feed = _RoundFeed(setup, model, self, _contexts_of(model, setup.batches.context))
        else:
            feed = setup.batches.open(setup, encode)
        program = FlowProgram(setup, model, feed, self.slang_type, "TablePoints<true>")
        program.loss_noise = 10.0
        if not isinstance(feed, PointFeed):
            program.validate_by(likelihood)
        return program

    def _log_weights(self, model: Distribution, rows: Rows) -> tuple[Floats, Floats]:
        """With the log densities that the rows were drawn with."""
        if self.log_target is None:
            meaning = "Without log_target, y holds the log target and the log density:"
            logs, log_densities = _targets_of(rows, 2, meaning, finite_from=1).T
            x = np.empty((len(logs), 0))
        else:
            log_densities = _targets_of(rows, 1, "y holds the log density of each point:")[:, 0]
            x, contexts = _read(model, rows)
            logs = self._logs_at(model, x, contexts)
        return _checked_logs(logs, x) - log_densities, log_densities

    def _logs_at(self, model: Distribution, x: Floats, contexts: Floats) -> Floats:
        if isinstance(self.log_target, Slang):
            return call_on_rows(self.log_target, np.hstack([x, contexts]), model.device)
        assert self.log_target is not None
        given = (x.copy(), contexts.copy()) if model.context else (x.copy(),)
        return one_value_a_row(self.log_target(*given), len(x), "log_target")


@dataclass(frozen=True)
class ChiSquared(WeightedKL):
    """As `WeightedKL`, but it lowers the variance of the weights, which thins their tail.

    Its history shows the KL divergence too.
    """

    slang_type: ClassVar[str] = "WeightedDivergence<true>"


class FlowProgram(Program):
    """`source` is an `IPointSource`, or None to train on draws. `loss` is an `IFlowLoss`."""

    loss_noise = 5.0

    def __init__(
        self,
        setup: Setup,
        model: Distribution,
        feed: Feed,
        loss: str,
        source: str | None,
        scaled: bool = True,
    ) -> None:
        super().__init__(setup)
        self.feed, self._model, self._half = feed, model, setup.half
        self._scaled = feed.scaled if isinstance(feed, PointFeed) else (scaled, scaled)
        if not (
            scaled or (model.marginals.fits_float32() and model.context_marginals.fits_float32())
        ):
            raise InputError(
                "A Slang function sees the data in float32, which cannot resolve their offset or "
                "unit. Centre and scale them first."
            )
        own = feed if isinstance(feed, PointFeed) else None
        path, source = (own.path, own.source) if own else ("flow_training", source)
        kernel = training_kernel(model, setup.half, setup.batch_size, loss, source, path)
        self.kernels = [kernel, *(own.kernels if own else ())]
        self._loss_of: Callable[[Rows], Callable[[Floats], float]] | None = None

    def validate_by(self, loss_of: Callable[[Rows], Callable[[Floats], float]]) -> None:
        """`loss_of(rows)` turns their log densities into a validation loss."""
        self._loss_of = loss_of
        self.kernels.append(self._model.kernel("logProb", half=False))

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        device, model, nothing = self.device, self._model, self.device.placeholder(written=False)
        if isinstance(self.feed, PointFeed):
            self.feed.watch(weights)
        return {
            "model": model.arguments(device, weights, *self._scaled),
            "tape": model.tape(device, self.batch_size, self._half),
            "table": {"count": 1, "order": 0, "thresholds": nothing},
            **dict.fromkeys(("points", "targets"), rows_arguments(nothing, 0)),
            "logConstant": model.log_constant,
        }

    def snapshot(self) -> Arrays:
        return self.feed.snapshot() if isinstance(self.feed, PointFeed) else {}

    def is_clearly_worse(self, loss: float, best: float) -> bool:
        return loss > best + 0.02 * self._model.dim

    def measure(self, rows: Rows) -> Measure:
        if self._loss_of is None:
            return super().measure(rows)
        device, model, count = self.device, self._model, len(rows)
        points, context = np.split(_points_of(model, rows), [model.dim], axis=1)
        log_probs, loss = device.allocate(4 * count), self._loss_of(rows)
        query = {
            "range": {"first": 0, "count": count},
            "source": rows_arguments(device.upload(points), model.dim),
            "context": rows_arguments(device.upload(context), model.context),
            "contextRepeat": 1,
            "result": rows_arguments(device.placeholder(written=True), 0),
            "logProbs": rows_arguments(log_probs, 1),
            "logConstant": 0.0,
        }
        launch = device.kernels(self.kernels[-1])[0].bind({"query": query})

        def loss_of(values: Buffer) -> float:
            weights = {"values": values, "halves": values}  # a float32 kernel never reads halves
            launch.update({"query": {"model": model.arguments(device, weights)}}).run(count)
            found = log_probs.read(np.float32, count).astype(np.float64) + model.log_constant
            return loss(found) if np.isfinite(found).all() else np.inf

        return loss_of


def training_kernel(
    model: Distribution,
    half: bool,
    batch_size: int,
    loss: str = "NegativeLogLikelihood",
    source: str | None = "TablePoints<false>",
    path: str = "flow_training",
) -> KernelSpec:
    """By default, that of `MaximumLikelihood`."""
    macros = {"FLOW_SOURCE": source} if source else {}
    entry = "trainOnPoints" if source else "trainOnDraws"
    work = Work("train flow", batch_size, model.compiled.table.head_size)
    return replace(model.kernel(entry, half, path, FLOW_LOSS=loss, **macros), work=work)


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
        x, log_densities = newest.sample_and_log_prob(*given, seed=rng)
        logs = _checked_logs(self._objective._logs_at(model, x, contexts), x) - log_densities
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

    It asks for no more than half of those that are not zero.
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


def call_on_rows(function: Slang, rows: NDArray[Any], device: str | None) -> Floats:
    """The one result of a function whose arguments lie side by side in each row."""
    kinds = function.signature.values
    parts = np.split(rows, np.cumsum([kind.count for kind in kinds])[:-1], axis=1)
    shaped = [part.reshape(len(rows), *kind.shape) for part, kind in zip(parts, kinds, strict=True)]
    return np.ravel(function(*shaped, device=device)).astype(np.float64)


def one_value_a_row(result: Any, rows: int, name: str) -> Floats:
    """A masked value becomes NaN."""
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


def _likelihood_of(model: Distribution, weights: Floats | None) -> Callable[[Floats], float]:
    def loss(log_probs: Floats) -> float:
        worst = middle(-log_probs) + _WORST_SURPRISE + model.dim
        return float(np.average(np.minimum(-log_probs, worst), weights=weights))

    return loss


def _read(model: Distribution, rows: Rows) -> tuple[Floats, Floats]:
    """The points and their contexts, checked."""
    source = open_table(rows.x)
    model.take_names(source, rows.context)
    points = model.schema.points(source, "x")
    contexts = model.schema.contexts(source, rows.context, len(points.values))
    require_finite(points, "x")
    require_finite(contexts, "context")
    model.marginals.support.require_inside(points, "x")
    return points.values, np.broadcast_to(contexts.values, (len(points.values), model.context))


def scaled_rows(
    model: Distribution, x: NDArray[Any], contexts: NDArray[Any]
) -> NDArray[np.float32]:
    """Coordinates and then context, as the kernels take them."""
    values = np.empty((len(x), model.dim + model.context), np.float32)
    for part in row_chunks(*values.shape):
        values[part, : model.dim] = model.marginals.scale(x[part])
        values[part, model.dim :] = model.context_marginals.scale(contexts[part])
    return values


def _points_of(model: Distribution, rows: Rows, scaled: bool = True) -> NDArray[np.float32]:
    if isinstance(rows.x, ScaledRows) and scaled:
        return rows.x.values
    parts = _read(model, rows)
    return scaled_rows(model, *parts) if scaled else np.hstack(parts).astype(np.float32)


def _targets_of(rows: Rows, columns: int, meaning: str, finite_from: int = 0) -> Floats:
    """`y`, which must be finite from that column on."""
    values = np.empty((len(rows), 0)) if rows.y is None else as_table(rows.y, "y").values
    if values.shape != (len(rows), columns):
        raise InputError(
            f"{meaning} {columns} for each row, so y must have the shape ({len(rows)}, {columns}), "
            f"got {None if rows.y is None else values.shape}."
        )
    check_aligned({"x": rows.x, "y": rows.y})
    require_finite(Table(values[:, finite_from:]), "y")
    return values.astype(np.float64)


def _contexts_of(model: Distribution, context: Any) -> Floats:
    """Those that `Draws` names, as features. Without any, one row of no columns."""
    if context is None and not model.context:
        return np.empty((1, 0))
    model.take_names(None, context)
    table = model.schema.context.encode(context)[0]
    require_finite(table, "context")
    if not len(table.values):
        raise InputError("context has no rows.")
    return table.values


def _context_feed(setup: Setup, model: Distribution) -> Feed:
    assert isinstance(setup.batches, Draws)
    feed, contexts = Feed(setup), _contexts_of(model, setup.batches.context)
    if model.context:
        feed.hold({"points": contexts.astype(np.float32)})
    return feed
