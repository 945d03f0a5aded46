"""Maximum likelihood on rows of data."""

import numpy as np

from tsnn_lab.base._checks import draw_key
from tsnn_lab.recipes._fitted import Plan
from tsnn_lab.recipes.flow._data import FlowData
from tsnn_lab.recipes.flow._structure import FlowStructure
from tsnn_lab.runtime._device import Arguments, Buffer, Device, Launch
from tsnn_lab.train._history import middle
from tsnn_lab.train._objective import Objective
from tsnn_lab.train._rows import RowWindow, rows_arguments

_WORST_SURPRISE = 30
"""In validation, a row's loss counts up to the median, plus this, plus a nat a column."""


class LikelihoodObjective(Objective):
    loss_noise = 5.0

    def __init__(
        self, device: Device, structure: FlowStructure, plan: Plan, data: FlowData, half: bool
    ) -> None:
        shape = structure.shape
        self.device = device
        self.layout = structure.layout
        self.batch_size = plan.batch_size
        self.key = draw_key(np.random.default_rng([plan.seed, 1]))
        train = shape.for_training(shape.kernel("train", half), plan.batch_size)
        self.kernels = [train, shape.kernel("logProb", half=False)]
        self.loss_offset = -structure.log_constant
        self.validation_rows = len(data.validation.values)
        self._structure = structure
        self._half = half
        self._window = RowWindow(
            device, {"points": data.training.values}, plan.steps, data.training.weights
        )
        self._held_back = data.validation
        self._log_probs = device.allocate(4 * self.validation_rows)
        self._validate: Launch | None = None

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        return {
            "model": self._structure.model_arguments(self.device, weights),
            "tape": self._structure.tape_arguments(self.device, self.batch_size, self._half),
            **self._window.arguments,
        }

    def prepare_step(self, step: int, launch: Launch) -> None:
        self._window.move_to(step, launch)

    def is_clearly_worse(self, loss: float, best: float) -> bool:
        return loss > best + 0.02 * self._structure.shape.dims

    def _validation_launch(self) -> Launch:
        points, context = np.split(self._held_back.values, [self._structure.shape.dims], axis=1)
        [kernel] = self.device.kernels(self.kernels[1])
        return kernel.bind(
            {
                "query": {
                    "range": {"first": 0, "count": self.validation_rows},
                    "source": rows_arguments(self.device.upload(points), points.shape[1]),
                    "context": rows_arguments(self.device.upload(context), context.shape[1]),
                    "contextRepeat": 1,
                    "result": rows_arguments(self.device.placeholder(written=True), 0),
                    "logProbs": rows_arguments(self._log_probs, 1),
                    "logConstant": 0.0,
                }
            }
        )

    def validation_loss(self, values: Buffer) -> float:
        self._validate = self._validate or self._validation_launch()
        weights = {"values": values, "halves": values}  # a float32 kernel never reads the halves
        model = self._structure.model_arguments(self.device, weights)
        self._validate.update({"query": {"model": model}}).run(self.validation_rows)
        losses = -self._log_probs.read(np.float32, self.validation_rows).astype(np.float64)
        if not np.isfinite(losses).all():
            return np.inf
        worst = middle(losses) + _WORST_SURPRISE + self._structure.shape.dims
        weights_of_rows = self._held_back.weights
        if weights_of_rows is not None:
            weights_of_rows = weights_of_rows[: self.validation_rows]
        return (
            float(np.average(np.minimum(losses, worst), weights=weights_of_rows)) + self.loss_offset
        )
