"""Maximum likelihood on rows of data."""

import numpy as np

from tsnn_lab.recipes.flow._structure import FlowStructure
from tsnn_lab.runtime._device import Arguments, Buffer
from tsnn_lab.train._batches import Rows, rows_arguments
from tsnn_lab.train._program import Measure, Objective, Program, Setup
from tsnn_lab.train._state import middle

_WORST_SURPRISE = 30
"""In validation, a row's loss counts up to the median, plus this, plus a nat a column."""


class MaximumLikelihood(Objective):
    """Of rows that hold the scaled coordinates and then the scaled context."""

    def bind(self, setup: Setup) -> Program:
        return LikelihoodProgram(setup, setup.model_as(FlowStructure, self))


class LikelihoodProgram(Program):
    loss_noise = 5.0

    def __init__(self, setup: Setup, structure: FlowStructure) -> None:
        super().__init__(setup)
        shape = structure.shape
        train = shape.for_training(shape.kernel("train", setup.half), setup.batch_size)
        self.kernels = [train, shape.kernel("logProb", half=False)]
        self.loss_offset = -structure.log_constant
        self._structure, self._half = structure, setup.half
        self.feed = setup.batches.open(setup, lambda rows: {"points": rows.x})

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        return {
            "model": self._structure.model_arguments(self.device, weights),
            "tape": self._structure.tape_arguments(self.device, self.batch_size, self._half),
        }

    def is_clearly_worse(self, loss: float, best: float) -> bool:
        return loss > best + 0.02 * self._structure.shape.dims

    def measure(self, rows: Rows) -> Measure:
        device, count, dims = self.device, len(rows), self._structure.shape.dims
        points, context = np.split(rows.x, [dims], axis=1)
        log_probs = device.allocate(4 * count)
        query = {
            "range": {"first": 0, "count": count},
            "source": rows_arguments(device.upload(points), points.shape[1]),
            "context": rows_arguments(device.upload(context), context.shape[1]),
            "contextRepeat": 1,
            "result": rows_arguments(device.placeholder(written=True), 0),
            "logProbs": rows_arguments(log_probs, 1),
            "logConstant": 0.0,
        }
        launch = device.kernels(self.kernels[1])[0].bind({"query": query})

        def loss_of(values: Buffer) -> float:
            weights = {"values": values, "halves": values}  # a float32 kernel never reads halves
            model = self._structure.model_arguments(device, weights)
            launch.update({"query": {"model": model}}).run(count)
            losses = -log_probs.read(np.float32, count).astype(np.float64)
            if not np.isfinite(losses).all():
                return np.inf
            limited = np.minimum(losses, middle(losses) + _WORST_SURPRISE + dims)
            return float(np.average(limited, weights=rows.weights)) + self.loss_offset

        return loss_of
