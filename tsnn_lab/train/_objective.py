"""What a recipe gives the training loop: its data and its loss, on a device."""

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import NDArray

from tsnn_lab.nn._layout import Layout
from tsnn_lab.runtime._device import Arguments, Buffer, Device, KernelSpec, Launch

OWN_STATE = "objective."


class Objective(ABC):
    device: Device
    layout: Layout
    batch_size: int
    """The samples in a step. It may fall between steps, but never rises above its first value."""
    key: tuple[int, int]
    """The key of the random numbers that draw the batches."""
    kernels: list[KernelSpec]
    """The training kernel, then any others that training will need."""
    loss_scale = 1.0
    """What the kernel multiplies the gradient by."""
    loss_offset = 0.0
    """A constant that the kernel leaves out of the loss."""
    loss_noise = 0.0
    """A rise of the loss by no more than this is never taken for divergence."""
    validation_rows = 0

    @abstractmethod
    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        """The training kernel's arguments, but for `step`."""

    def prepare_chunk(self, step: int) -> int | None:  # noqa: B027 (most objectives need none)
        """Slow work before this step, outside the device's lock, which an interrupt may cut short.

        Returns the most steps to take before the next call.
        """

    def prepare_step(self, step: int, launch: Launch) -> None:  # noqa: B027
        """Put in place the data that this step draws from."""

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """What else an interrupted schedule needs to go on. The names begin with `OWN_STATE`."""
        return {}

    def validation_loss(self, values: Buffer) -> float:
        """The loss of these master values on the rows held back, if there are any."""
        raise NotImplementedError

    def is_clearly_worse(self, loss: float, best: float) -> bool:
        """Whether a validation loss is far enough above the best to be a reason to stop."""
        return False
