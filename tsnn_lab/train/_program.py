"""The protocols between a trainer, its objective and its batches."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tsnn_lab.base import Arrays, InputError, draw_key
from tsnn_lab.nn import Adam, Cosine, Model, Optimizer
from tsnn_lab.runtime import Arguments, Buffer, Device, KernelSpec, Launch
from tsnn_lab.train._state import OWN_STATE, TrainingState

if TYPE_CHECKING:
    from tsnn_lab.train._batches import Batches, Feed, Rows

ModelT = TypeVar("ModelT", bound=Model)
Measure = Callable[[Buffer], float]
"""From a model's float32 weights on the device to a loss."""


@dataclass(frozen=True)
class Setup:
    """What a trainer tells its objective before the first step."""

    model: Model
    batches: "Batches"
    device: Device
    half: bool
    """Whether the kernels may use half-precision operands."""
    batch_size: int
    seed: int
    state: TrainingState
    """Where the schedule stands."""
    newest: Callable[[], Model]
    """Gives a copy of the model with the weights of the latest step."""

    @property
    def saved(self) -> Arrays:
        """What `Program.snapshot` gave when this schedule was interrupted, if it was."""
        own = {name: a for name, a in self.state.arrays.items() if name.startswith(OWN_STATE)}
        return {name.removeprefix(OWN_STATE): array for name, array in own.items()}

    def model_as(self, kind: type[ModelT], objective: "Objective") -> ModelT:
        """The model, which must be one that the objective can train."""
        if not isinstance(self.model, kind):
            raise InputError(
                f"{type(objective).__name__} trains a {kind.__name__}, but the model is a "
                f"{type(self.model).__name__}."
            )
        return self.model


class Objective(ABC):
    """What training minimises."""

    @abstractmethod
    def bind(self, setup: Setup) -> "Program":
        """The kernel that gives this loss and its gradient, for that model and those batches."""

    def defaults(self, model: Model) -> tuple[int, Optimizer]:
        """The batch size and the optimiser, for a trainer that was given none."""
        return 512, Adam(3e-3, betas=(0.9, 0.99), schedule=Cosine(), ema=0.0)


class Program(ABC):
    """An objective on a device: one kernel that draws a batch and adds up its loss and gradient.

    The kernel's arguments have a `TrainingStep step` (tsnn/optimizers/step.slang), which the
    trainer fills in.
    """

    kernels: list[KernelSpec]
    """The training kernel, then any others that training will need. They compile together."""
    feed: "Feed | None" = None
    """What `setup.batches.open` gave."""
    loss_scale = 1.0
    """What the kernel multiplies the gradient by."""
    loss_offset = 0.0
    """A constant that the kernel leaves out of the loss."""
    loss_noise = 0.0
    """A rise of the loss by no more than this is never taken for divergence."""
    leeway = 0.0
    """Later weights are preferred while their validation loss is within this of the lowest."""

    def __init__(self, setup: Setup) -> None:
        self.device, self.layout = setup.device, setup.model.layout
        self.batch_size = setup.batch_size
        """The rows in a step. It may fall between steps, but never rises above its first value."""
        self.key = draw_key(np.random.default_rng([setup.seed, 1]))
        """The key of the random numbers that draw the batches."""

    @abstractmethod
    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        """The training kernel's arguments, but for `step` and those of the feed."""

    def prepare_chunk(self, step: int) -> float:
        """Slow work before this step, which an interrupt may cut short.

        Returns the most steps to take before the next call: 0 if the data have run out.
        """
        return math.inf if self.feed is None else self.feed.prepare_chunk(step)

    def prepare_step(self, step: int, launch: Launch) -> None:
        """Set the arguments that change from step to step."""
        if self.feed is not None:
            self.feed.prepare_step(step, launch)

    def snapshot(self) -> Arrays:
        """What else an interrupted schedule needs to go on. It comes back as `Setup.saved`."""
        return {}

    def measure(self, rows: "Rows") -> Measure:
        """For validation: the mean loss on these rows."""
        raise InputError("This objective has no loss on given rows, so it cannot be validated.")

    def is_clearly_worse(self, loss: float, best: float) -> bool:
        """Whether a validation loss is far enough above the best to be a reason to stop."""
        return loss > best + 0.03 * abs(best)
