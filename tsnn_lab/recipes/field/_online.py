"""Training one given batch at a time, with the optimiser's state kept on the device."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from tsnn_lab.nn._schedules import Constant
from tsnn_lab.recipes._recipe import Fitted
from tsnn_lab.recipes._streams import Stream
from tsnn_lab.recipes.field._objective import FieldObjective
from tsnn_lab.recipes.field._structure import FieldStructure
from tsnn_lab.runtime._array import DeviceArray, buffer_on
from tsnn_lab.runtime._device import Arguments, Buffer, Device
from tsnn_lab.training._rows import GIVEN, rows_arguments
from tsnn_lab.training._state import Pace
from tsnn_lab.training._stepper import Stepper


class OnlineTraining:
    """Holds newer weights than `fitted`, until `write_back` brings that up to date."""

    def __init__(
        self,
        device: Device,
        fitted: Fitted[FieldStructure],
        capacity: int,
        half: bool,
        scheduled: bool,
    ) -> None:
        self.device, self.capacity, self.half = device, capacity, half
        self._fitted = fitted
        structure, plan, state = fitted.structure, fitted.plan, fitted.state
        self._objective = FieldObjective(
            device, structure, replace(plan, batch_size=capacity), half
        )
        self._objective.data_arguments = {
            "table": {"order": GIVEN, "thresholds": device.placeholder(written=False)}
        }
        optimizer = plan.optimizer if scheduled else replace(plan.optimizer, schedule=Constant())
        # Without a schedule under way, saved arrays are from earlier online steps.
        resumed = bool(state.arrays) and not state.remaining
        self._stepper = Stepper(
            self._objective, optimizer, state.arrays if resumed else {"values": fitted.weights}
        )
        if not resumed:
            state.start = state.step
        state.end_schedule()
        self._staging = [
            device.allocate(4 * capacity * n)
            for n in (structure.shape.inputs, structure.shape.outputs)
        ]
        self._losses: list[float] = []
        self._seconds = 0.0
        self._weights: dict[bool, Arguments] = {}

    def step(self, rows: int, x: Stream, y: Stream) -> float:
        began = time.perf_counter()
        structure, state, device = self._fitted.structure, self._fitted.state, self.device

        def place(
            stream: Stream, staging: Buffer, scaling: Any, name: str
        ) -> tuple[Arguments, Arguments]:
            if isinstance(stream.array, DeviceArray):
                buffer = buffer_on(device, stream.array, name)
                return rows_arguments(buffer, stream.columns), structure.maps(
                    device, scaling.scaling_maps()
                )
            staging.write(stream.convert(stream.array))
            return rows_arguments(staging, stream.columns), structure.maps(device, stream.columns)

        with device.lock:
            points, to_unit = place(x, self._staging[0], structure.inputs, "x")
            targets, targets_to_unit = place(y, self._staging[1], structure.targets, "y")
            self._stepper.train.update(
                {
                    "points": {"rows": points, "imageWidth": 0, "toUnit": to_unit},
                    "targets": targets,
                    "targetsToUnit": targets_to_unit,
                    "table": {"count": rows},
                }
            )
            self._objective.batch_size = rows
            pace = Pace(state.start, max(self._fitted.plan.steps, 1))
            self._losses.append(float(self._stepper.run(state.step, 1, pace)[0]))
            state.step = state.end = state.best_step = state.step + 1
            self._weights = {}
        self._seconds += time.perf_counter() - began
        return self._losses[-1]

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
