"""The log density of one row at a time, as a Markov chain asks for it."""

import struct
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tsnn_lab.base import Data, Floats
from tsnn_lab.flows._marginals import FARTHEST, Marginals
from tsnn_lab.runtime import Device, Launch, Work, rows_arguments

if TYPE_CHECKING:
    from tsnn_lab.flows._distribution import Distribution

_PATIENCE = 100
"""The calls that the general path answers first. A kernel of its own has to be compiled."""


class OneRow:
    """It takes only an ordinary row in an array. The general path answers for all others."""

    def __init__(self, model: "Distribution", device: Device) -> None:
        self._device, self._calls = device, 0
        self._launch: Launch | None = None
        self._shapes = [((n,), (1, n)) for n in (model.dim, model.context)]
        self._columns = [*_columns_of(model.marginals), *_columns_of(model.context_marginals)]
        self._has_context, self._constant = bool(model.context), model.log_constant
        self._serves = device.shares_memory and not any(model.schema.context.indicators)

    def log_prob(self, model: "Distribution", x: Data, context: Data) -> Floats | None:
        self._calls += 1
        if self._calls <= _PATIENCE or not self._serves or (context is None) == self._has_context:
            return None
        values = []
        for array, shapes in zip((x, context)[: 1 + self._has_context], self._shapes, strict=False):
            if (
                type(array) is not np.ndarray
                or array.shape not in shapes
                or array.dtype.kind != "f"
            ):
                return None
            values += array.ravel().tolist()
        scaled = [
            (value - centre) / width
            for value, (centre, width, low, high) in zip(values, self._columns, strict=True)
            if low < value < high
        ]
        if len(scaled) < len(values):
            return None
        with self._device.lock:
            self._launch = self._launch or self._bind(model)
            self._pack(self._memory, 0, *scaled)
            self._launch.run(1)
            self._device.wait()
            return np.array([self._result.item(0) + self._constant])

    def _bind(self, model: "Distribution") -> Launch:
        device, weights, half = model.placed()
        spec = model.kernel("logProb", half)
        [kernel] = device.kernels(replace(spec, work=Work("query flow", 1)))
        launch = kernel.bind({})
        if launch.backend.reads_columns:
            columns = model.layout.by_columns(model.layout.pad(model.weights))
            weights = {**weights, "halves": device.upload(columns)}
        given, values = device.shared(len(self._columns))
        result, self._result = device.shared(1)
        query = {
            "model": model.arguments(device, weights),
            "range": {"first": 0, "count": 1},
            "source": rows_arguments(given, model.dim),
            # With one column a row, the context can begin at any value.
            "context": {"values": given, "first": model.dim, "columns": 1},
            "contextRepeat": 1,
            "result": rows_arguments(device.placeholder(written=True), 0),
            "logProbs": rows_arguments(result, 1),
            "logConstant": 0.0,
        }
        self._pack, self._memory = struct.Struct(f"{len(values)}f").pack_into, values.data
        return launch.update({"query": query})


def _columns_of(maps: Marginals) -> list[list[float]]:
    """Each column's centre and width, and the range in which `scale` only applies those."""
    with np.errstate(over="ignore"):
        low = np.maximum(maps.lower, maps.centre - FARTHEST * maps.width)
        high = np.minimum(maps.upper, maps.centre + FARTHEST * maps.width)
    columns: list[list[float]] = np.column_stack([maps.centre, maps.width, low, high]).tolist()
    return columns
