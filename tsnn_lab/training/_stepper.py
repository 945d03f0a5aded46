"""Takes training steps on a device: one launch for the gradient, one for the optimiser."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.nn._layout import Layout
from tsnn_lab.nn._optimizers import Optimizer
from tsnn_lab.nn._weights import Weights
from tsnn_lab.runtime._accumulator import Accumulator
from tsnn_lab.runtime._device import Arguments, Buffer, Device, KernelSpec, Launch
from tsnn_lab.training._state import TrainingState

MAX_CHUNK = 1024
"""The most steps between two readings of the losses."""
_AVERAGE_WARMUP = 9
"""Early on, the average spans the last ninth of the steps instead of what its decay asks for."""


class Objective(Protocol):
    """What a recipe gives the training loop: its data and its loss, on a device."""

    device: Device
    layout: Layout
    batch_size: int
    key: tuple[int, int]
    """The key of the random numbers that draw the batches."""
    kernels: list[KernelSpec]
    """The training kernel, then any others that training will need."""
    loss_offset: float
    """A constant that the kernel leaves out of the loss."""
    loss_noise: float
    """A rise of the loss by no more than this is never taken for divergence."""
    validation_rows: int

    def arguments(self, weights: Arguments) -> Arguments:
        """The training kernel's arguments, but for `step`."""

    def prepare_step(self, step: int, launch: Launch) -> None:
        """Put in place the data that this step draws from."""

    def validation_loss(self, values: Buffer) -> float:
        """The loss of these master values on the rows held back."""


def optimizer_kernel(optimizer: Optimizer, half: bool) -> KernelSpec:
    macros = (("OPTIMIZER_RULE", optimizer._rule),)
    return KernelSpec("recipes/optimize.slang", "optimize", macros, half)


class Stepper:
    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        arrays: Mapping[str, NDArray[np.float32]],
    ) -> None:
        device, layout, batch = objective.device, objective.layout, objective.batch_size
        self._objective = objective
        self._optimizer = optimizer
        optimize, train, *_ = device.kernels(
            optimizer_kernel(optimizer, objective.kernels[0].half), *objective.kernels
        )
        weights = Weights(device, layout, arrays["values"])
        self.buffers = {
            name: weights.values if name == "values" else device.upload(layout.pad(array))
            for name, array in arrays.items()
        }
        self._losses = Accumulator(device, MAX_CHUNK, batch)
        gradients = Accumulator(device, layout.size, batch).arguments
        step = {
            "gradients": gradients,
            "losses": self._losses.arguments,
            "key": objective.key,
            "batchSize": batch,
        }
        self._train = train.bind({**objective.arguments(weights.arguments), "step": step})
        settings = {
            "rule": optimizer._rule_settings(),
            "gradientScale": 1 / batch,
            "gradientLimit": optimizer.clip or 1e18,  # whose square is finite
            "decoupledDecay": 0.0,
            "coupledDecay": 0.0,
        }
        dense = {
            **weights.arguments,
            "average": self.buffers["average"],
            "firstMoments": self.buffers["first"],
            "secondMoments": self.buffers["second"],
            "gradients": gradients,
            "count": layout.size,
        }
        self._optimize = optimize.bind(
            {"settings": settings, "dense": dense, "losses": self._losses.arguments}
        )

    def run(self, state: TrainingState, count: int) -> NDArray[np.float64]:
        """Take the `count` steps after `state.step`, and return their losses."""
        objective, optimizer = self._objective, self._optimizer
        train, optimize = self._train, self._optimize
        assert optimizer.lr is not None and optimizer.schedule is not None
        slowest_average = 1 - (optimizer.ema or 0)
        decay = "settings.decoupledDecay" if optimizer._decoupled else "settings.coupledDecay"
        length = state.end - state.start
        for slot, step in enumerate(range(state.step, state.step + count)):
            taken = step - state.start
            objective.prepare_step(step, train)
            train.set("step.index", step)
            train.set("step.lossSlot", slot)
            train.run(objective.batch_size)
            rate = optimizer.lr * state.lr_factor * optimizer.schedule.factor(taken, length)
            optimize.set("lossSlot", slot)
            optimize.set("updates", taken + 1.0)
            optimize.set("settings.rule.learningRate", rate)
            optimize.set(decay, optimizer._decay_at(state.decay_progress(step)))
            warming = _AVERAGE_WARMUP / (taken + _AVERAGE_WARMUP)
            optimize.set("settings.averageRate", max(slowest_average, warming))
            optimize.run(objective.layout.size)
        sums = self._losses.take()[:count].astype(np.float64)
        return np.where(np.isfinite(sums), sums / objective.batch_size + objective.loss_offset, np.nan)

    def read(self, name: str) -> NDArray[np.float32]:
        return self._objective.layout.unpad(self.buffers[name].read())
