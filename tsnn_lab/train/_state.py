"""All that training needs to go on exactly where it stopped."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import check_int
from tsnn_lab.nn._layout import CELL_WORDS, Layout
from tsnn_lab.train._history import History
from tsnn_lab.train._objective import OWN_STATE

_LATER_LR_FACTOR = 0.3
"""A schedule after the first starts from trained weights, which a full rate would shake."""
_COUNTERS = ("step", "start", "end", "best_step")


class Pace(NamedTuple):
    """Where a schedule starts, how long it is, and what multiplies its learning rate."""

    start: int
    length: int
    lr_factor: float = 1.0


@dataclass
class TrainingState:
    step: int = 0
    """Steps taken since `fit` began. It also numbers the batches."""
    start: int = 0
    end: int = 0
    """The schedule runs from step `start` to step `end`, and is over once `step` is `end`."""
    best_step: int = 0
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The optimiser's state and the best weights, while a schedule or online training is open."""
    history: History = field(default_factory=History)

    @classmethod
    def before(cls, steps: int, weights: NDArray[np.float32]) -> "TrainingState":
        """That of a fit which stopped before its first step."""
        return cls(end=steps, arrays={"values": weights}, history=History(status="interrupted"))

    @property
    def remaining(self) -> int:
        return self.end - self.step

    @property
    def pace(self) -> Pace:
        return Pace(self.start, self.end - self.start, _LATER_LR_FACTOR if self.start else 1.0)

    def begin_schedule(self, steps: int, weights: NDArray[np.float32]) -> None:
        self.start = self.best_step = self.step
        self.end = self.step + steps
        self.arrays = {"values": weights}

    def end_schedule(self) -> None:
        self.end, self.arrays = self.step, {}

    def to_saved(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        numbers = {name: getattr(self, name) for name in _COUNTERS}
        record = {f.name: getattr(self.history, f.name) for f in fields(self.history)}
        curves = {name: value for name, value in record.items() if isinstance(value, np.ndarray)}
        numbers["history"] = {name: value for name, value in record.items() if name not in curves}
        return numbers, {**self.arrays, **curves}

    @classmethod
    def from_saved(
        cls, numbers: dict[str, Any], arrays: dict[str, NDArray[Any]], layout: Layout
    ) -> "TrainingState":
        start = check_int("start", numbers["start"], 0)
        step = check_int("step", numbers["step"], start)
        curves: dict[str, Any] = {
            name: arrays[name] for name in ("loss", "validation_steps", "validation_loss")
        }
        state = cls(
            step=step,
            start=start,
            end=check_int("end", numbers["end"], step, 2**32 - 1),
            best_step=check_int("best_step", numbers["best_step"], 0, step),
            history=History(**curves, **numbers["history"]),
        )
        sizes = {
            **dict.fromkeys(("values", "average", "best"), layout.count),
            **dict.fromkeys(("anchor", "first", "second"), layout.networks.count),
            "cells": CELL_WORDS * layout.cells,
            "cell_steps": layout.cells,
        }
        for name in sizes.keys() & arrays.keys():
            if arrays[name].shape != (sizes[name],) or arrays[name].itemsize != 4:
                raise ValueError(f"the training state's {name!r} has the wrong size.")
            state.arrays[name] = arrays[name]
        state.arrays |= {name: a for name, a in arrays.items() if name.startswith(OWN_STATE)}
        if (state.remaining or state.arrays) and "values" not in state.arrays:
            raise ValueError("the training state has no weights.")
        return state
