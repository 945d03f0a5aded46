"""All that training needs to go on exactly where it stopped."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab._checks import check_int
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
    decay_held: float | None = None
    """Later schedules hold the weight decay at the point of its path that was best in the first."""
    best_step: int = 0
    arrays: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """The weights, their average, the two moments and the best weights, in an open schedule."""
    history: History = field(default_factory=History)

    @property
    def remaining(self) -> int:
        return self.end - self.step

    @property
    def lr_factor(self) -> float:
        return _LATER_LR_FACTOR if self.start else 1.0

    def decay_progress(self, step: int) -> float:
        return step / self.end if self.decay_held is None else self.decay_held

    def end_schedule(self) -> None:
        self.decay_held = self.decay_progress(self.best_step)
        self.end, self.arrays = self.step, {}

    def begin_schedule(self, steps: int, weights: NDArray[np.float32]) -> None:
        self.start = self.best_step = self.step
        self.end = self.step + steps
        zeros = np.zeros_like(weights)
        self.arrays = dict(zip(ARRAY_NAMES, (weights, weights, zeros, zeros, weights), strict=True))

    def to_saved(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        numbers = {name: getattr(self, name) for name in ("step", "start", "end", "decay_held", "best_step")}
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
            decay_held=numbers["decay_held"],
            best_step=check_int("best_step", numbers["best_step"], 0, step),
            history=History(**curves, **numbers["history"]),
        )
        if state.remaining:
            state.arrays = {name: arrays[name].reshape(weight_count) for name in ARRAY_NAMES}
        return state
