"""Training a field on one given batch at a time."""

from dataclasses import replace
from typing import Any

import numpy as np

from tsnn_lab.base._checks import check_int
from tsnn_lab.base._errors import TrainingWarning, warn
from tsnn_lab.nn._optimizers import Optimizer
from tsnn_lab.recipes._fitted import MAX_BATCH_SIZE, Fitted
from tsnn_lab.recipes._online import OnlineTraining
from tsnn_lab.recipes.field._objective import FieldObjective
from tsnn_lab.runtime._array import DeviceArray, buffer_on
from tsnn_lab.runtime._device import Arguments, Buffer, Device
from tsnn_lab.runtime._streams import Stream
from tsnn_lab.train._rows import GIVEN, rows_arguments


class BatchTraining(OnlineTraining):
    def __init__(
        self,
        device: Device,
        fitted: Fitted[Any],
        capacity: int,
        half: bool,
        optimizer: Optimizer,
    ) -> None:
        structure, plan = fitted.structure, replace(fitted.plan, batch_size=capacity)
        objective = FieldObjective(device, structure, plan, half)
        objective.data_arguments = {
            "table": {"order": GIVEN, "thresholds": device.placeholder(written=False)}
        }
        super().__init__(objective, optimizer, fitted)
        self.capacity = capacity
        self._staging = [
            device.allocate(4 * capacity * n)
            for n in (structure.shape.inputs, structure.shape.outputs)
        ]

    @classmethod
    def of(
        cls, device: Device, fitted: Fitted[Any], rows: int, half: bool, optimizer: Optimizer
    ) -> "BatchTraining":
        """That of `fitted` if it will do, or else a new one."""
        check_int("The number of rows in a batch", rows, 1, MAX_BATCH_SIZE)
        online = fitted.online
        if (
            isinstance(online, cls)
            and online.capacity >= rows
            and (online.device, online.half) == (device, half)
        ):
            return online
        del online
        fitted.end_online()
        fitted.online = new = cls(device, fitted, 1 << (rows - 1).bit_length(), half, optimizer)
        return new

    def step(self, rows: int, x: Stream, y: Stream) -> float:
        structure, device = self._fitted.structure, self.device

        def place(
            stream: Stream, staging: Buffer, scaling: Any, name: str
        ) -> tuple[Arguments, Arguments]:
            if isinstance(stream.array, DeviceArray):
                buffer, maps = buffer_on(device, stream.array, name), scaling.scaling_maps()
                return rows_arguments(buffer, stream.columns), structure.maps(device, maps)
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
            self.objective.batch_size = rows
            loss = self.advance(1)
        if np.isnan(loss):
            message = "The step was skipped because its loss or gradient was not finite."
            warn(message, TrainingWarning)
        return loss
