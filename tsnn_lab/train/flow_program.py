"""What the objectives of flows share: their rows, and the kernel of flow_training.slang."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import AnyArray, Arrays, Data, Floats, Floats32, InputError
from tsnn_lab.data import ContextColumns, open_table, require_finite, row_chunks
from tsnn_lab.flows import Distribution
from tsnn_lab.runtime import Arguments, Buffer, Device, KernelSpec, Work, rows_arguments
from tsnn_lab.train._batches import Feed, Rows
from tsnn_lab.train._program import Measure, Program, Setup

LIKELIHOOD_SCALE = 1 / 16
"""`kLikelihoodScale` of tsnn/flows/objectives.slang."""


@dataclass(frozen=True)
class ScaledRows:
    """The result of `scaled_rows`. As the `x` of `Rows`, it is used without being read again."""

    values: Floats32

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
    """The feed's own kernels, which are compiled together with the training kernel."""

    def watch(self, weights: Arguments) -> None:
        """Receives the buffers that training updates, so that the feed can draw with them."""

    def snapshot(self) -> Arrays:
        return {}


class FlowProgram(Program):
    """Trains a flow. `loss` names a Slang `IFlowLoss`, and `source` an `IPointSource`.

    Without a source, the flow trains on its own draws.
    """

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
        """`loss_of(rows)` returns a function from their log densities to a validation loss."""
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
        device, model, loss = self.device, self._model, self._loss_of(rows)
        log_probs = log_probs_at(model, device, self.kernels[-1], points_of(model, rows))

        def loss_of(values: Buffer) -> float:
            weights = {"values": values, "halves": values}  # a float32 kernel never reads halves
            found = log_probs(model.arguments(device, weights))
            return loss(found) if np.isfinite(found).all() else np.inf

        return loss_of


def log_probs_at(
    model: Distribution,
    device: Device,
    kernel: KernelSpec,
    scaled: Floats32,
    contexts: Buffer | None = None,
) -> Callable[[Arguments], Floats]:
    """Puts rows on the device. The result scores them, given the argument `model` of `kernel`.

    `contexts` is for rows whose context is on the device already.
    """
    count, (points, context) = len(scaled), np.split(scaled, [model.dim], axis=1)
    log_probs = device.allocate(4 * count)
    query = {
        "range": {"first": 0, "count": count},
        "source": rows_arguments(device.upload(points), model.dim),
        "context": rows_arguments(contexts or device.upload(context), model.context),
        "contextRepeat": 1,
        "result": rows_arguments(device.placeholder(written=True), 0),
        "logProbs": rows_arguments(log_probs, 1),
        "logConstant": 0.0,
    }
    launch = device.kernels(kernel)[0].bind({"query": query})

    def score(arguments: Arguments) -> Floats:
        launch.update({"query": {"model": arguments}}).run(count)
        return log_probs.read(np.float32, count).astype(np.float64) + model.log_constant

    return score


def training_kernel(
    model: Distribution,
    half: bool,
    batch_size: int,
    loss: str = "NegativeLogLikelihood",
    source: str | None = "TablePoints<false>",
    path: str = "flow_training",
) -> KernelSpec:
    """The kernel of one training step. The defaults give that of `MaximumLikelihood`."""
    macros = {"FLOW_SOURCE": source} if source else {}
    entry = "trainOnPoints" if source else "trainOnDraws"
    work = Work("train flow", batch_size, model.compiled.table.head_size)
    return replace(model.kernel(entry, half, path, FLOW_LOSS=loss, **macros), work=work)


def read_rows(model: Distribution, rows: Rows) -> tuple[Floats, Floats]:
    """The points and their contexts, checked."""
    source = open_table(rows.x)
    model.take_names(source, rows.context)
    points = model.schema.points(source, "x")
    contexts = model.schema.contexts(source, rows.context, len(points.values))
    require_finite(points, "x")
    require_finite(contexts, "context")
    model.marginals.support.require_inside(points, "x")
    return points.values, np.broadcast_to(contexts.values, (len(points.values), model.context))


def scaled_rows(model: Distribution, x: AnyArray, contexts: AnyArray) -> Floats32:
    """Coordinates and then context, as the kernels take them."""
    values = np.empty((len(x), model.dim + model.context), np.float32)
    for part in row_chunks(*values.shape):
        values[part, : model.dim] = model.marginals.scale(x[part])
        values[part, model.dim :] = model.context_marginals.scale(contexts[part])
    return values


def points_of(model: Distribution, rows: Rows, scaled: bool = True) -> Floats32:
    if isinstance(rows.x, ScaledRows) and scaled:
        return rows.x.values
    parts = read_rows(model, rows)
    return scaled_rows(model, *parts) if scaled else np.hstack(parts).astype(np.float32)


def context_rows(columns: ContextColumns, context: Data) -> Floats:
    """The features of some contexts, checked. Without a context it is one row of no columns."""
    if context is None and not columns.features:
        return np.empty((1, 0))
    table = columns.encode(context)[0]
    require_finite(table, "context")
    if not len(table.values):
        raise InputError("context has no rows.")
    return table.values
