"""The record of a model's training."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


def middle(losses: NDArray[np.float64]) -> float:
    """The upper median. `np.median` takes as long as a GPU's step, or several."""
    return float(np.partition(losses, len(losses) // 2)[len(losses) // 2])


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """The curves of `fit` and of every `train` since."""

    loss: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    """The mean loss of each step's batch. A skipped step has NaN."""
    validation_steps: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """How many steps had been taken at each validation."""
    validation_loss: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    best_step: int = 0
    """The step whose weights the model has."""
    status: str = "not recorded"
    """How the last run ended: "finished", "stopped early", "interrupted" or "diverged"."""
    seconds: float = 0.0
    """Time spent training, without compiling."""

    @property
    def steps(self) -> int:
        return len(self.loss)

    @property
    def skipped_steps(self) -> int:
        """Steps that left the weights alone because their loss or gradient was not finite."""
        return int(np.isnan(self.loss).sum())

    def __repr__(self) -> str:
        return (
            f"History(status={self.status!r}, steps={self.steps}, best_step={self.best_step}, "
            f"skipped_steps={self.skipped_steps}, seconds={self.seconds:.2f})"
        )
