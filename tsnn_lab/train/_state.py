"""The record of a training, and all that it needs to go on exactly where it stopped."""

from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import Arrays, Floats, Floats32, Record, check_int
from tsnn_lab.nn import Model
from tsnn_lab.nn.internals import CELL_WORDS

OWN_STATE = "objective."
"""What the names of a program's own arrays begin with."""
_LATER_LR_FACTOR = 0.3
"""A schedule after the first starts from trained weights, which a full rate would shake."""
_COUNTERS = ("step", "start", "end", "best_step")


def middle(losses: Floats) -> float:
    """The upper median. `np.median` would take as long as a step or more on a GPU."""
    return float(np.partition(losses, len(losses) // 2)[len(losses) // 2])


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """The curves of all the training since a model was new."""

    loss: Floats = field(default_factory=lambda: np.empty(0))
    """The mean loss of each step's batch. A skipped step has NaN."""
    validation_steps: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """How many steps had been taken at each validation."""
    validation_loss: Floats = field(default_factory=lambda: np.empty(0))
    best_step: int = 0
    """The step whose weights the model has."""
    status: str = "not recorded"
    """How the last run ended: "finished", "stopped early", "interrupted", "diverged" or "out of
    data". After single steps it is "online"."""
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


class Pace(NamedTuple):
    """Where a schedule starts, how long it is, and what multiplies its learning rate."""

    start: int
    length: int
    lr_factor: float = 1.0


@dataclass
class TrainingState:
    """Where a training stands: its step, its schedule, its history and the optimiser's state."""

    step: int = 0
    """Steps taken since `fit` began. It also numbers the batches."""
    start: int = 0
    end: int = 0
    """The schedule runs from step `start` to step `end`, and is over once `step` is `end`."""
    best_step: int = 0
    arrays: Arrays = field(default_factory=dict)
    """The optimiser's state and the best weights, while a schedule or online training is open."""
    history: History = field(default_factory=History)
    revision: object = None
    """The `Model.revision` of the weights that `arrays` belong to."""

    @classmethod
    def before(cls, steps: int, model: Model) -> "TrainingState":
        """The state of a schedule of `steps` that has not yet taken its first step."""
        history = History(status="interrupted" if steps else "finished")
        state = cls(history=history, revision=model.revision)
        if steps:
            state.begin_schedule(steps, model.weights)
        return state

    def for_model(self, model: Model) -> "TrainingState":
        """This state, without its open schedule if something else has changed the weights."""
        if self.revision is model.revision:
            return self
        return replace(self, end=self.step, arrays={}, revision=model.revision)

    @property
    def remaining(self) -> int:
        return self.end - self.step

    @property
    def pace(self) -> Pace:
        return Pace(self.start, self.end - self.start, _LATER_LR_FACTOR if self.start else 1.0)

    def begin_schedule(self, steps: int, weights: Floats32) -> None:
        self.start = self.best_step = self.step
        self.end = self.step + steps
        self.arrays = {"values": weights}

    def end_schedule(self) -> None:
        self.end, self.arrays = self.step, {}

    def pack(self) -> tuple[Record, Arrays]:
        """The record and the arrays that describe this state in a model file."""
        numbers = {name: getattr(self, name) for name in _COUNTERS}
        record = {f.name: getattr(self.history, f.name) for f in fields(self.history)}
        curves = {name: value for name, value in record.items() if isinstance(value, np.ndarray)}
        numbers["history"] = {name: value for name, value in record.items() if name not in curves}
        arrays = {**self.arrays, **curves}
        return {"training": numbers}, {f"training.{name}": a for name, a in arrays.items()}

    @classmethod
    def unpack(cls, record: Record, saved: Arrays, model: Model) -> "TrainingState":
        numbers, layout = record["training"], model.layout
        arrays = {
            name.removeprefix("training."): array
            for name, array in saved.items()
            if name.startswith("training.")
        }
        start = check_int("start", numbers["start"], 0)
        step = check_int("step", numbers["step"], start)
        curves = arrays["loss"], arrays["validation_steps"], arrays["validation_loss"]
        state = cls(
            step=step,
            start=start,
            end=check_int("end", numbers["end"], step, 2**32 - 1),
            best_step=check_int("best_step", numbers["best_step"], 0, step),
            history=History(*curves, **numbers["history"]),
            revision=model.revision,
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
