"""Draws and densities of a proposal, with its defensive share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._table import query_table, require_finite
from tsnn_lab.recipes.flow._queries import Queries
from tsnn_lab.recipes.importance._sobol import Design
from tsnn_lab.recipes.importance._structure import SamplerStructure
from tsnn_lab.runtime._array import DeviceArray
from tsnn_lab.runtime._device import Arguments, Device
from tsnn_lab.runtime._streams import NOTHING, Stream, device_rows

Floats = NDArray[np.float64]


class ProposalQueries(Queries):
    def __init__(
        self, device: Device, weights: Arguments, structure: SamplerStructure, half: bool
    ) -> None:
        super().__init__(device, weights, structure, half)
        self.device, self.weights, self.structure, self.half = device, weights, structure, half
        self._dims = structure.columns

    def log_prob(self, x: Any, context: Any, out: Any) -> Any:
        rows, points, contexts = self._read(x, context)
        log_probs = self._log_probs(out, (rows,))
        more = {"defensive": self.structure.defensive}
        self._run(
            "logProb", rows, points, more, source=points, context=contexts, logProbs=log_probs
        )
        return log_probs.array

    def draw(self, design: Design, rows: int, contexts: Floats) -> tuple[Floats, Floats]:
        """Points and log densities. Each row of `contexts` serves an equal run of the rows."""
        points = Stream(np.empty((rows, self._dims)), self._dims, self._unscale)
        log_probs = self._log_probs(None, (rows,))
        given = self._context_stream(contexts, rows // len(contexts)) if contexts.size else NOTHING
        more = design.arguments(self.device, self.structure.shape.dims)
        self._run("draw", rows, points, more, context=given, result=points, logProbs=log_probs)
        return np.asarray(points.array), np.asarray(log_probs.array)

    def _draw_arguments(self, key: tuple[int, int]) -> Arguments:
        design = Design(key, self.structure.defensive)
        return design.arguments(self.device, self.structure.shape.dims)

    def _is_scaled(self, points: Stream) -> bool:
        return not self.structure.sphere and super()._is_scaled(points)

    def _unscale(self, points: NDArray[np.float32]) -> Floats:
        if self.structure.sphere:
            return _unit(points)
        # A target may be singular on a bound, which a point reaches only by rounding.
        marginals = self.structure.marginals
        margin = 1e-9 * marginals.width
        return np.clip(super()._unscale(points), marginals.lower + margin, marginals.upper - margin)

    def _read(self, x: Any, context: Any, inside: bool = False) -> tuple[int, Stream, Stream]:
        if not self.structure.sphere:
            return super()._read(x, context)
        if isinstance(x, DeviceArray):
            rows = device_rows(x, "x", 3)
        else:
            table = query_table(x, "x", 3, None)
            require_finite(table, "x")
            x, rows = table.values, len(table.values)
            if not x.any(axis=1).all():
                raise InputError(f"Row {x.any(axis=1).argmin()} of x is zero, not a direction.")
        return rows, Stream(x, 3, _unit), self._contexts(None, context, rows)


def _unit(directions: NDArray[Any]) -> Floats:
    exact = directions.astype(np.float64)
    return np.asarray(exact / np.linalg.norm(exact, axis=1, keepdims=True))
