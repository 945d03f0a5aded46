"""Densities and samples: one launch for each chunk of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab._checks import Seed, check_int, draw_key, generator
from tsnn_lab._errors import DataWarning, InputError, warn
from tsnn_lab.io._table import query_table, require_finite
from tsnn_lab.nn._weights import Weights
from tsnn_lab.recipes._streams import MAX_ROWS, Stream, device_rows, output_array, run_over_rows
from tsnn_lab.recipes.flow._structure import FlowStructure
from tsnn_lab.runtime._array import DeviceArray
from tsnn_lab.runtime._device import Device, Launch


class Queries:
    def __init__(self, device: Device, weights: Weights, structure: FlowStructure, half: bool) -> None:
        self._device = device
        self._weights = weights
        self._structure = structure
        self._half = half
        self._dims = structure.shape.dims

    def log_prob(self, x: Any, out: Any) -> Any:
        structure = self._structure
        if isinstance(x, DeviceArray):
            rows = device_rows(x, "x", self._dims)
        else:
            table = query_table(x, "x", self._dims, structure.names)
            require_finite(table, "x")
            x, rows = table.values, len(table.values)
        points = Stream(x, self._dims, structure.marginals.scale)
        log_probs = self._log_prob_stream(out, rows, wanted=True)
        launch = self._launch("logProb", points, log_probs)
        run_over_rows(self._device, launch, rows, {"points": points}, {"logProbs": log_probs})
        return log_probs.array

    def sample(self, n: Any, seed: Seed, out: Any, with_log_probs: bool) -> tuple[Any, Any]:
        if not with_log_probs or out is None:
            out = (out, None)
        if not isinstance(out, tuple | list) or len(out) != 2:
            raise InputError("out must be a pair of arrays: (samples, log densities).")
        rows = check_int("n", n, 0, MAX_ROWS)
        samples = output_array(out[0], (rows, self._dims), np.float64)
        points = Stream(samples, self._dims, self._structure.marginals.unscale)
        log_probs = self._log_prob_stream(out[1], rows, with_log_probs)
        key = draw_key(generator(seed))
        launch = self._launch("draw", points, log_probs).update({"key": key})
        run_over_rows(self._device, launch, rows, {}, {"points": points, "logProbs": log_probs})
        return samples, log_probs.array

    def _log_prob_stream(self, out: Any, rows: int, wanted: bool) -> Stream:
        def add_constant(values: NDArray[np.float32]) -> NDArray[np.float64]:
            return values.astype(np.float64) + self._structure.log_constant

        return Stream(output_array(out, (rows * wanted,), np.float64), int(wanted), add_constant)

    def _launch(self, entry: str, points: Stream, log_probs: Stream) -> Launch:
        structure = self._structure
        if points.on_device and not structure.marginals.fits_float32():
            warn(
                "The data's offset or unit is too large for a DeviceArray, which is float32. Use "
                "NumPy arrays, or centre and scale the data before fitting.",
                DataWarning,
            )
        [kernel] = self._device.kernels(structure.shape.kernel(entry, self._half))
        density = structure.density_arguments(self._device, self._weights.arguments, not points.on_device)
        constant = structure.log_constant if log_probs.on_device else 0.0
        return kernel.bind({"density": density, "logConstant": constant})
