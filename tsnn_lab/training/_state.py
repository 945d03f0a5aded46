"""All that training needs to go on exactly where it stopped."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab._checks import check_float, check_int
from tsnn_lab.training._history import History

_LATER_LR_FACTOR = 0.3
"""A schedule after the first starts from trained weights, which a full rate would shake."""
ARRAY_NAMES = ("values", "average", "first", "second", "best")


@dataclass
class TrainingState:
    step: int = 0
    """Steps taken since `fit` began. It also numbers the batches."""
    start: int = 0
    end: int = 0
    """The schedule runs from step `start` to step `end`, and is over once `step` is `end`."""
    lr_factor: float = 1.0
    best_step: int = 0
    arrays: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """The weights, their average, the two moments and the best weights, in an open schedule."""
    history: History = field(default_factory=History)

    @property
    def remaining(self) -> int:
        return self.end - self.step

    def begin_schedule(self, steps: int, weights: NDArray[np.float32]) -> None:
        self.lr_factor = _LATER_LR_FACTOR if self.step else 1.0
        self.start = self.best_step = self.step
        self.end = self.step + steps
        zeros = np.zeros_like(weights)
        self.arrays = dict(zip(ARRAY_NAMES, (weights, weights, zeros, zeros, weights), strict=True))

    def to_saved(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        numbers = {name: getattr(self, name) for name in ("step", "start", "end", "lr_factor", "best_step")}
        record = {f.name: getattr(self.history, f.name) for f in fields(self.history)}
        curves = {name: value for name, value in record.items() if isinstance(value, np.ndarray)}
        numbers["history"] = {name: value for name, value in record.items() if name not in curves}
        return numbers, {**self.arrays, **curves}

    @classmethod
    def from_saved(
        cls, numbers: dict[str, Any], arrays: dict[str, NDArray[Any]], weight_count: int
    ) -> "TrainingState":
        start = check_int("start", numbers["start"], 0)
        step = check_int("step", numbers["step"], start)
        curves = {name: arrays[name] for name in ("loss", "validation_steps", "validation_loss")}
        state = cls(
            step=step,
            start=start,
            end=check_int("end", numbers["end"], step, 2**32 - 1),
            lr_factor=check_float("lr_factor", numbers["lr_factor"]),
            best_step=check_int("best_step", numbers["best_step"], 0, step),
            history=History(**curves, **numbers["history"]),
        )
        if state.remaining:
            state.arrays = {name: arrays[name].reshape(weight_count) for name in ARRAY_NAMES}
        return state
