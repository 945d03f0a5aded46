"""A field's predictions, losses and gradients: one launch for each chunk of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.recipes.field._structure import FieldStructure
from tsnn_lab.runtime._accumulator import unused_accumulator
from tsnn_lab.runtime._device import Arguments, Device, Launch
from tsnn_lab.runtime._streams import NOTHING, Stream, output_array, run_over_rows

Maps = NDArray[np.float64] | int


class Queries:
    def __init__(
        self, device: Device, weights: Arguments, structure: FieldStructure, half: bool
    ) -> None:
        self._device = device
        self._structure = structure
        self._half = half
        self._weights = structure.weight_arguments(device, weights)
        self.last_run: tuple[Launch, int]
        """The latest launch, and all its rows."""

    def predict(self, rows: int, x: Stream, out: Any) -> Any:
        return self._predict((rows,), x, self._input_maps(x), 0, out)

    def predict_image(self, size: tuple[int, int], out: Any) -> Any:
        return self._predict(size[::-1], NOTHING, self._structure.pixel_maps(size), size[0], out)

    def _predict(
        self, shape: tuple[int, ...], x: Stream, to_unit: Maps, image_width: int, out: Any
    ) -> Any:
        structure = self._structure
        outputs, targets = structure.shape.outputs, structure.targets
        array = output_array(
            out, (*shape, outputs), np.float32 if targets.fits_float32 else np.float64
        )
        result = Stream(array, outputs, targets.unscale)
        from_unit = targets.unscaling_maps() if result.on_device else outputs
        launch = self._launch("predict", to_unit, outputs, from_unit)
        launch.update(structure.shape.held_arguments(self._device, self._half))
        launch.set("points.imageWidth", image_width)
        self._run(launch, int(np.prod(shape)), x, NOTHING, result)
        flat = out is None and structure.columns.flat_targets
        return np.asarray(array)[..., 0] if flat else array

    def losses(self, x: Stream, y: Stream) -> NDArray[np.float64]:
        """Each row's loss, for host arrays."""
        shape, losses = self._structure.shape, np.empty(len(x.array))
        self._run(
            self._launch("measure", shape.inputs, shape.outputs, 1),
            len(losses),
            x,
            y,
            Stream(losses, 1),
        )
        return losses

    def gradient(self, rows: int, x: Stream, weights: Stream, out: Any) -> Any:
        """The gradient at the inputs of the outputs' sum, weighted by `weights`."""
        structure = self._structure
        inputs = structure.shape.inputs
        # The kernel works in the scaled targets of the largest unit.
        largest = structure.targets.unit.max()
        shares, factors = structure.targets.unit / largest, largest / structure.inputs.unit
        array = output_array(out, (rows, inputs), np.float64)
        result = Stream(array, inputs, lambda slopes: slopes * factors)
        from_unit = np.c_[factors, 0 * factors] if result.on_device else inputs
        self._run(
            self._launch("gradient", self._input_maps(x), np.c_[shares, 0 * shares], from_unit),
            rows,
            x,
            weights,
            result,
        )
        return array

    def _input_maps(self, x: Stream) -> Maps:
        return self._structure.inputs.scaling_maps() if x.on_device else x.columns

    def _launch(self, entry: str, to_unit: Maps, given_to_unit: Maps, from_unit: Maps) -> Launch:
        structure, device = self._structure, self._device
        [kernel] = device.kernels(structure.shape.kernel(entry, self._half))
        return kernel.bind(
            {
                "weights": self._weights,
                "points": {"imageWidth": 0, "toUnit": structure.maps(device, to_unit)},
                "givenToUnit": structure.maps(device, given_to_unit),
                "resultFromUnit": structure.maps(device, from_unit),
                "gradients": unused_accumulator(device),
            }
        )

    def _run(self, launch: Launch, rows: int, x: Stream, given: Stream, result: Stream) -> None:
        run_over_rows(
            self._device, launch, rows, {"points.rows": x, "given": given}, {"result": result}
        )
        self.last_run = launch, rows
