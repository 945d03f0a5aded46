"""Training a few steps at a time, with the optimiser's state kept on the device."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from tsnn_lab.nn._optimizers import Optimizer
from tsnn_lab.recipes._fitted import Fitted
from tsnn_lab.runtime._device import Arguments
from tsnn_lab.train._objective import Objective
from tsnn_lab.train._state import Pace
from tsnn_lab.train._stepper import Stepper


class OnlineTraining:
    """Holds newer weights than `fitted`, until `write_back` brings that up to date."""

    def __init__(self, objective: Objective, optimizer: Optimizer, fitted: Fitted[Any]) -> None:
        self.objective, self.device = objective, objective.device
        self.half = objective.kernels[0].half
        self._fitted, state = fitted, fitted.state
        # Without a schedule under way, saved arrays are from earlier online steps.
        resumed = bool(state.arrays) and not state.remaining
        arrays = state.arrays if resumed else {"values": fitted.weights}
        self._stepper = Stepper(objective, optimizer, arrays)
        if not resumed:
            state.start = state.step
        state.end_schedule()
        self._losses: list[float] = []
        self._seconds = 0.0
        self._weights: dict[bool, Arguments] = {}

    def advance(self, steps: int) -> float:
        """Returns their mean loss."""
        began, state = time.perf_counter(), self._fitted.state
        with self.device.lock:
            pace = Pace(state.start, max(self._fitted.plan.steps, 1))
            losses = self._stepper.run(state.step, steps, pace)
            state.step = state.end = state.best_step = state.step + steps
            self._weights = {}
        self._losses += losses.tolist()
        self._seconds += time.perf_counter() - began
        return float(losses.mean())

    def weights(self, half: bool) -> Arguments:
        state = self._fitted.state
        if half not in self._weights:
            self._weights[half] = self._stepper.weights(state.step - state.start, half)
        return self._weights[half]

    def record_history(self) -> None:
        state = self._fitted.state
        state.history = replace(
            state.history,
            loss=np.concatenate([state.history.loss, self._losses]),
            best_step=state.step,
            status="online",
            seconds=state.history.seconds + self._seconds,
        )
        self._losses, self._seconds = [], 0.0

    def write_back(self) -> None:
        fitted = self._fitted
        self.record_history()
        fitted.weights = fitted.structure.layout.unpad(self.weights(half=False)["values"].read())
        fitted.state.arrays = self._stepper.snapshot()
        fitted.uploaded = None
