"""Maximum likelihood on rows of data."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsnn_lab._checks import draw_key
from tsnn_lab.nn._layout import round_up
from tsnn_lab.recipes._recipe import Plan
from tsnn_lab.recipes.flow._structure import FlowStructure
from tsnn_lab.runtime._device import Arguments, Buffer, Device, Launch
from tsnn_lab.training._rows import RowWindow

_WORST_SURPRISE = 50
"""In validation, no row counts as more than this many nats worse than the median row."""


@dataclass(frozen=True)
class FlowData:
    """Scaled rows, shuffled."""

    training: NDArray[np.float32]
    validation: NDArray[np.float32]


class LikelihoodObjective:
    loss_noise = 5.0

    def __init__(self, device: Device, structure: FlowStructure, plan: Plan, data: FlowData, half: bool) -> None:
        shape = structure.shape
        self.device = device
        self.layout = structure.layout
        self.batch_size = plan.batch_size
        self.key = draw_key(np.random.default_rng([plan.seed, 1]))
        self.kernels = [shape.kernel("train", half), shape.kernel("logProb", half=False)]
        self.loss_offset = -structure.log_constant
        self.validation_rows = len(data.validation)
        self._structure = structure
        self._window = RowWindow(device, data.training, plan.steps)
        self._held_back = device.upload(data.validation)
        self._log_probs = device.allocate(4 * self.validation_rows)
        self._validate: Launch | None = None

    def arguments(self, weights: Arguments) -> Arguments:
        shape = self._structure.shape
        stride = round_up(self.batch_size, self.device.backend(self.kernels[0].half).group_samples)
        tape = self.device.allocate(4 * stride * shape.layers * shape.heads)
        return {
            "density": self._structure.density_arguments(self.device, weights, scaled=True),
            "tape": {"values": tape, "stride": stride},
            "points": {"values": self._window.buffer, "first": 0, "columns": shape.dims},
        }

    def prepare_step(self, step: int, launch: Launch) -> None:
        if self._window.move_to(step):
            launch.set("rows", self._window.rows)

    def validation_loss(self, values: Buffer) -> float:
        if self._validate is None:
            [kernel] = self.device.kernels(self.kernels[1])
            self._validate = kernel.bind(
                {
                    "range": {"first": 0, "count": self.validation_rows},
                    "points": {"values": self._held_back, "first": 0, "columns": self._structure.shape.dims},
                    "logProbs": {"values": self._log_probs, "first": 0, "columns": 1},
                    "logConstant": 0.0,
                }
            )
        weights = {"values": values, "halves": values}  # a float32 kernel never reads the halves
        density = self._structure.density_arguments(self.device, weights, scaled=True)
        self._validate.update({"density": density}).run(self.validation_rows)
        losses = -self._log_probs.read(np.float32, self.validation_rows).astype(np.float64)
        if not np.isfinite(losses).all():
            return np.inf
        return float(np.minimum(losses, np.median(losses) + _WORST_SURPRISE).mean()) + self.loss_offset
