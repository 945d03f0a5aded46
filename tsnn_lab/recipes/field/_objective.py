"""A field's loss on pairs of inputs and targets, or on the pixels of an image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import draw_key
from tsnn_lab.recipes._fitted import Plan
from tsnn_lab.recipes.field._queries import Queries
from tsnn_lab.recipes.field._structure import FieldStructure
from tsnn_lab.runtime._device import Arguments, Buffer, Device, Launch
from tsnn_lab.runtime._streams import Stream
from tsnn_lab.train._objective import Objective
from tsnn_lab.train._rows import RowWindow, rows_arguments


@dataclass(frozen=True)
class FieldData:
    """Scaled rows. An image has no inputs, and its pixels in order."""

    x: NDArray[np.float32] | None
    y: NDArray[np.float32]
    held_back: int = 0
    """How many of the first rows are for validation."""
    image_size: tuple[int, int] | None = None


class FieldObjective(Objective):
    """What `fit` and `train_step` share."""

    loss_scale = 16.0
    loss_noise = 0.05

    def __init__(self, device: Device, structure: FieldStructure, plan: Plan, half: bool) -> None:
        self.device = device
        self.layout = structure.layout
        self.batch_size = plan.batch_size
        self.key = draw_key(np.random.default_rng([plan.seed, 1]))
        self.kernels = [structure.shape.kernel("train", half)]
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

    def is_clearly_worse(self, loss: float, best: float) -> bool:
        return loss > best + 0.03 * abs(best)


class TableObjective(FieldObjective):
    def __init__(
        self, device: Device, structure: FieldStructure, plan: Plan, data: FieldData, half: bool
    ) -> None:
        super().__init__(device, structure, plan, half)
        shape, held = structure.shape, data.held_back
        self.validation_rows = held
        self.kernels += [shape.kernel("measure", half=False)] * bool(held)
        self._data = data
        arrays = {"targets": data.y[held:]}
        if data.x is not None:
            arrays["points.rows"] = data.x[held:]
        self._window = RowWindow(device, arrays, plan.steps, whole=data.x is None)
        size = data.image_size
        self.data_arguments = {
            "points": {
                "rows": rows_arguments(device.placeholder(written=False), 0),
                "imageWidth": size[0] if size else 0,
                "toUnit": structure.maps(
                    device, structure.pixel_maps(size) if size else shape.inputs
                ),
            },
            "targetsToUnit": structure.maps(device, shape.outputs),
            **self._window.arguments,
        }

    def prepare_step(self, step: int, launch: Launch) -> None:
        self._window.move_to(step, launch)

    def validation_loss(self, values: Buffer) -> float:
        assert self._data.x is not None
        x, y = (
            Stream(rows[: self.validation_rows], rows.shape[1])
            for rows in (self._data.x, self._data.y)
        )
        return float(
            Queries(self.device, {"values": values}, self.structure, half=False).losses(x, y).mean()
        )
