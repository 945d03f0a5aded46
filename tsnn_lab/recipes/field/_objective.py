"""A field's loss on pairs of inputs and targets, or on the pixels of an image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.recipes.field._queries import Queries
from tsnn_lab.recipes.field._scaling import ColumnScaling
from tsnn_lab.recipes.field._structure import FieldStructure
from tsnn_lab.runtime._array import DeviceArray, buffer_on
from tsnn_lab.runtime._device import Arguments, Buffer, Launch
from tsnn_lab.runtime._streams import Stream
from tsnn_lab.train._batches import GIVEN, Feed, Given, Rows, rows_arguments
from tsnn_lab.train._callbacks import Validation
from tsnn_lab.train._program import Measure, Objective, Program, Setup


@dataclass(frozen=True)
class FieldData:
    """Scaled rows. An image has no inputs, and its pixels in order."""

    x: NDArray[np.float32] | None
    y: NDArray[np.float32]
    held_back: int = 0
    """How many of the first rows are for validation."""
    image_size: tuple[int, int] | None = None


def table_task(data: FieldData) -> tuple[Objective, Rows, list[Validation]]:
    held = data.held_back
    if data.x is None:
        return TableLoss(data.image_size), Rows(data.y, data.y), []
    checks = [Validation(data.x[:held], data.y[:held])] if held else []
    return TableLoss(), Rows(data.x[held:], data.y[held:]), checks


@dataclass
class TableLoss(Objective):
    """Of scaled rows, or of an image's pixels."""

    image_size: tuple[int, int] | None = None

    def bind(self, setup: Setup) -> Program:
        return TableProgram(setup, setup.model_as(FieldStructure, self), self.image_size)


class BatchLoss(Objective):
    """Of a given batch whose `y` is a pair of streams: the inputs and the targets."""

    def bind(self, setup: Setup) -> Program:
        return BatchProgram(setup, setup.model_as(FieldStructure, self))


class FieldProgram(Program):
    loss_scale = 16.0
    loss_noise = 0.05

    def __init__(self, setup: Setup, structure: FieldStructure) -> None:
        super().__init__(setup)
        self.kernels = [structure.shape.kernel("train", setup.half)]
        self.structure = structure
        self.data_arguments: Arguments = {}

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        return {
            "weights": self.structure.weight_arguments(self.device, weights),
            **self.structure.shape.held_arguments(self.device, self.kernels[0].half),
            "cellGradients": cell_gradients,
            "lossScale": self.loss_scale,
            **self.data_arguments,
        }


class TableProgram(FieldProgram):
    def __init__(
        self, setup: Setup, structure: FieldStructure, size: tuple[int, int] | None
    ) -> None:
        super().__init__(setup, structure)
        shape, device = structure.shape, self.device
        if size and isinstance(setup.batches, Rows):  # a pixel's place is its row number
            self.feed = Feed(setup)
            self.feed.hold({"targets": setup.batches.y})
        else:
            self.feed = setup.batches.open(setup, lambda r: {"points.rows": r.x, "targets": r.y})
        self.data_arguments = {
            "points": {
                "rows": rows_arguments(device.placeholder(written=False), 0),
                "imageWidth": size[0] if size else 0,
                "toUnit": structure.maps(
                    device, structure.pixel_maps(size) if size else shape.inputs
                ),
            },
            "targetsToUnit": structure.maps(device, shape.outputs),
        }

    def measure(self, rows: Rows) -> Measure:
        x, y = (Stream(values, values.shape[1]) for values in (rows.x, rows.y))

        def loss_of(values: Buffer) -> float:
            queries = Queries(self.device, {"values": values}, self.structure, half=False)
            return float(queries.losses(x, y).mean())

        return loss_of


class BatchProgram(FieldProgram):
    def __init__(self, setup: Setup, structure: FieldStructure) -> None:
        super().__init__(setup, structure)
        assert isinstance(setup.batches, Given)
        self._given, self._staging = setup.batches, Feed(setup)

    def prepare_step(self, step: int, launch: Launch) -> None:
        structure, device, (x, y) = self.structure, self.device, self._given.rows.y

        def place(stream: Stream, scaling: ColumnScaling, name: str) -> tuple[Arguments, Arguments]:
            if isinstance(stream.array, DeviceArray):
                buffer, maps = buffer_on(device, stream.array, name), scaling.scaling_maps()
                return rows_arguments(buffer, stream.columns), structure.maps(device, maps)
            buffer = self._staging.write(name, stream.convert(stream.array))
            return rows_arguments(buffer, stream.columns), structure.maps(device, stream.columns)

        points, to_unit = place(x, structure.inputs, "x")
        targets, targets_to_unit = place(y, structure.targets, "y")
        table = {"order": GIVEN, "thresholds": device.placeholder(written=False)}
        launch.update(
            {
                "points": {"rows": points, "imageWidth": 0, "toUnit": to_unit},
                "targets": targets,
                "targetsToUnit": targets_to_unit,
                "table": {**table, "count": self.batch_size},
            }
        )
