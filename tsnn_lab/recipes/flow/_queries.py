"""Densities, samples, latent points and gradients: one launch for each chunk of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import CHUNK_VALUES, Seed, check_int, draw_key, generator
from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.data._columns import open_table
from tsnn_lab.data._table import query_table, require_finite
from tsnn_lab.recipes.flow._marginals import Domain
from tsnn_lab.recipes.flow._structure import FlowStructure
from tsnn_lab.runtime._accumulator import unused_accumulator
from tsnn_lab.runtime._array import DeviceArray
from tsnn_lab.runtime._device import Arguments, Device
from tsnn_lab.runtime._streams import (
    MAX_ROWS,
    NOTHING,
    Stream,
    device_rows,
    output_array,
    run_over_rows,
)


class Queries:
    def __init__(
        self, device: Device, weights: Arguments, structure: FlowStructure, half: bool
    ) -> None:
        self._device = device
        self._weights = weights
        self._structure = structure
        self._half = half
        self._dims = structure.shape.dims

    def log_prob(self, x: Any, context: Any, out: Any) -> Any:
        rows, points, contexts = self._read(x, context)
        log_probs = self._log_probs(out, (rows,))
        self._run("logProb", rows, points, source=points, context=contexts, logProbs=log_probs)
        return log_probs.array

    def to_latent(self, x: Any, context: Any, out: Any) -> Any:
        rows, points, contexts = self._read(x, context, inside=True)
        latent = Stream(output_array(out, (rows, self._dims), np.float64), self._dims)
        self._run("logProb", rows, points, source=points, context=contexts, result=latent)
        return latent.array

    def gradient(self, x: Any, context: Any, out: Any) -> Any:
        rows, points, contexts = self._read(x, context)
        unit = 1.0 if points.on_device else self._structure.marginals.width
        array = output_array(out, (rows, self._dims), np.float64)
        if isinstance(array, DeviceArray) and not points.on_device:
            raise InputError("To write gradients to a DeviceArray, pass x as one too.")
        chunk = min(rows, 4 * CHUNK_VALUES // self._structure.tape_length)
        more = {
            "tape": self._structure.tape_arguments(self._device, chunk, self._half),
            "gradients": unused_accumulator(self._device),
        }
        result = Stream(array, self._dims, lambda slopes: slopes / unit)
        self._run(
            "gradient", rows, points, more, chunk, source=points, context=contexts, result=result
        )
        return array

    def from_latent(self, z: Any, context: Any, out: Any, layers: int | None = None) -> Any:
        """Undo all of the flow, or only its last `layers`."""
        marginals = self._structure.marginals
        if isinstance(z, DeviceArray):
            rows = device_rows(z, "z", self._dims)
        else:
            table = query_table(z, "z", self._dims, None)
            require_finite(table, "z")
            z, rows = table.values, len(table.values)
            if (np.abs(z[:, marginals.domain != Domain.LINE] - 0.5) > 0.5 + 1e-6).any():
                raise InputError("A latent coordinate with a uniform prior must be from 0 to 1.")
        array = output_array(out, (rows, self._dims), np.float64)
        points = Stream(array, self._dims, marginals.unscale if layers is None else np.asarray)
        source = Stream(
            z, self._dims, lambda values: np.clip(values, -1e15, 1e15, dtype=np.float64)
        )
        more = {
            "key": (0, 0),
            "stages": self._structure.shape.layers + 1 if layers is None else layers,
        }
        contexts = self._contexts(None, context, rows)
        self._run("draw", rows, points, more, source=source, context=contexts, result=points)
        return array

    def sample(
        self, n: Any, context: Any, seed: Seed, out: Any, with_log_probs: bool
    ) -> tuple[Any, Any]:
        if not with_log_probs or out is None:
            out = (out, None)
        if not isinstance(out, tuple | list) or len(out) != 2:
            raise InputError("out must be a pair of arrays: (samples, log densities).")
        shape, contexts = self._sample_shape(n, context)
        rows = check_int("The number of samples", np.prod(shape, dtype=object), 0, MAX_ROWS)
        samples = output_array(out[0], (*shape, self._dims), np.float64)
        points = Stream(samples, self._dims, self._unscale)
        log_probs = self._log_probs(out[1], shape) if with_log_probs else NOTHING
        more = self._draw_arguments(draw_key(generator(seed)))
        self._run("draw", rows, points, more, context=contexts, result=points, logProbs=log_probs)
        return samples, log_probs.array

    def _draw_arguments(self, key: tuple[int, int]) -> Arguments:
        return {"key": key, "stages": self._structure.shape.layers + 1}

    def _is_scaled(self, points: Stream) -> bool:
        """Whether the host, and not the kernel, applies the marginals' centres and widths."""
        return not points.on_device

    def _unscale(self, points: NDArray[np.float32]) -> NDArray[np.float64]:
        return self._structure.marginals.unscale(points)

    def _sample_shape(self, n: Any, context: Any) -> tuple[tuple[int, ...], Stream]:
        columns = self._structure.schema.context
        if context is None and not columns.features:
            return (check_int("n", 1 if n is None else n, 0, MAX_ROWS),), NOTHING
        if isinstance(context, DeviceArray):
            count, single = self._device_contexts(context), context.shape == (columns.features,)
        else:
            table, single = columns.encode(context)
            require_finite(table, "context")
            context, count = table.values, len(table.values)
        each = check_int("n", 1 if n is None else n, 0, MAX_ROWS)
        shape = (count,) if n is None else (each,) if single else (count, each)
        return shape, self._context_stream(context, each)

    def _read(self, x: Any, context: Any, inside: bool = False) -> tuple[int, Stream, Stream]:
        source = open_table(x)
        if isinstance(x, DeviceArray):
            rows = device_rows(x, "x", self._dims)
        else:
            table = self._structure.schema.points(source, "x")
            require_finite(table, "x")
            if inside:
                self._structure.support.require_inside(table, "x")
            x, rows = table.values, len(table.values)
        points = Stream(x, self._dims, self._structure.marginals.scale)
        return rows, points, self._contexts(source, context, rows)

    def _contexts(self, source: Any, context: Any, rows: int) -> Stream:
        if isinstance(context, DeviceArray):
            count = self._device_contexts(context)
            if count not in (1, rows):
                raise InputError(f"context must have 1 or {rows:,} rows, but has {count:,}.")
        else:
            table = self._structure.schema.contexts(source, context, rows)
            require_finite(table, "context")
            context, count = table.values, len(table.values)
        return self._context_stream(context, rows if count == 1 else 1)

    def _device_contexts(self, context: DeviceArray) -> int:
        columns = self._structure.schema.context
        if not columns.features or any(columns.indicators):
            raise InputError("Only a flow with a numeric context takes a DeviceArray as context=.")
        return device_rows(context, "context", columns.features)

    def _context_stream(self, context: Any, repeat: int) -> Stream:
        structure = self._structure
        return Stream(
            context, structure.shape.context, structure.context_marginals.scale, max(repeat, 1)
        )

    def _log_probs(self, out: Any, shape: tuple[int, ...]) -> Stream:
        def add_constant(values: NDArray[np.float32]) -> NDArray[np.float64]:
            return values.astype(np.float64) + self._structure.log_constant

        return Stream(output_array(out, shape, np.float64), 1, add_constant)

    def _run(
        self,
        entry: str,
        rows: int,
        points: Stream,
        more: Arguments | None = None,
        chunk: int = MAX_ROWS,
        **streams: Stream,
    ) -> None:
        """`points` is the stream in the data's units; the others are fields of `Query`."""
        structure = self._structure
        source, context, result, log_probs = (
            streams.get(name, NOTHING) for name in ("source", "context", "result", "logProbs")
        )
        for stream, marginals in (
            (points, structure.marginals),
            (context, structure.context_marginals),
        ):
            if stream.on_device and not marginals.fits_float32():
                warn(
                    "The data's offset or unit is too large for a DeviceArray, which is float32. "
                    "Use NumPy arrays, or centre and scale the data before fitting.",
                    DataWarning,
                )
        [kernel] = self._device.kernels(structure.kernel(entry, self._half))
        query = {
            "model": structure.model_arguments(
                self._device, self._weights, self._is_scaled(points), not context.on_device
            ),
            "contextRepeat": context.repeat,
            "logConstant": structure.log_constant if log_probs.on_device else 0.0,
        }
        run_over_rows(
            self._device,
            kernel.bind({"query": query, **(more or {})}),
            rows,
            {"source": source, "context": context},
            {"result": result, "logProbs": log_probs},
            prefix="query.",
            chunk=chunk,
        )
