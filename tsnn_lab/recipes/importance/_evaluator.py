"""Draws from a proposal and evaluates the target there: on the host, or fused on the device."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from tsnn_lab.recipes.importance._blocks import LOG_ZERO, Blocks, Floats
from tsnn_lab.recipes.importance._queries import ProposalQueries
from tsnn_lab.recipes.importance._sobol import Design
from tsnn_lab.recipes.importance._structure import FIELDS, SamplerStructure
from tsnn_lab.recipes.importance._targets import Target, logs_and_signs, not_finite
from tsnn_lab.runtime._device import Buffer, Device
from tsnn_lab.runtime._streams import Stream, run_over_rows
from tsnn_lab.slang._function import Slang
from tsnn_lab.train._batches import rows_arguments


class Draws(NamedTuple):
    points: Floats
    contexts: Floats
    log_densities: Floats
    """Without the proposal's constant."""
    log_weights: Floats
    signs: Floats

    def blocks(self) -> Blocks:
        return Blocks.of_rows(self.log_weights, self.signs, self.log_densities)


class Encoding:
    """The form of a table of evaluations. For a Python target, the host scales it in float64."""

    def __init__(self, structure: SamplerStructure, fused: bool) -> None:
        self._structure = structure
        self.points_scaled = not fused and not structure.sphere
        self.contexts_scaled = not fused

    def encode(self, draws: Draws, log_offset: float) -> np.ndarray:
        structure, (points, contexts, *_) = self._structure, draws
        columns = [
            structure.marginals.scale(points) if self.points_scaled else points,
            structure.context_marginals.scale(contexts) if self.contexts_scaled else contexts,
            draws.log_densities,
            np.maximum(draws.log_weights - log_offset, LOG_ZERO),
            draws.signs,
        ]
        return np.column_stack(columns).astype(np.float32)

    def decode(self, table: np.ndarray, log_offset: Floats | float) -> Draws:
        structure = self._structure
        rows = table.reshape(-1, structure.row_length)
        points, contexts = rows[:, : structure.columns], rows[:, structure.columns : -FIELDS]
        densities, weights, signs = rows[:, -FIELDS:].T.astype(np.float64)
        return Draws(
            structure.marginals.unscale(points) if self.points_scaled else points.astype(float),
            structure.context_marginals.unscale(contexts)
            if self.contexts_scaled
            else contexts.astype(float),
            densities,
            np.where(weights <= LOG_ZERO, -np.inf, weights + log_offset),
            signs,
        )


class Evaluator(ABC):
    """In every method, each row of `contexts` serves an equal run of the `rows` draws."""

    def __init__(self, queries: ProposalQueries, target: Target) -> None:
        self._queries, self._target = queries, target
        self._structure, self._device = queries.structure, queries.device
        self.encoding = Encoding(queries.structure, isinstance(target.function, Slang))

    @staticmethod
    def of(queries: ProposalQueries, target: Target) -> "Evaluator":
        return (FusedEvaluator if isinstance(target.function, Slang) else HostEvaluator)(
            queries, target
        )

    @abstractmethod
    def draws(self, design: Design, rows: int, contexts: Floats) -> Draws: ...

    @abstractmethod
    def fill(self, design: Design, rows: range, contexts: Floats, table: Buffer) -> float:
        """Write these rows of a table on the device. Returns what its log weights lack."""

    def summarize(self, table: Buffer, rows: range, block: int, power: float = 1) -> Blocks:
        structure = self._structure
        blocks = Blocks.of_table(self._device, table, structure.row_length, rows, block, power)
        if np.isnan(blocks.log_largest).any():
            self._raise_if_not_finite(self._read(table, rows.stop, 0), rows.start)
        return blocks

    def _read(self, table: Buffer, rows: int, log_offset: float) -> Draws:
        values = table.read(np.float32, rows * self._structure.row_length)
        return self.encoding.decode(values, log_offset)

    def _raise_if_not_finite(self, draws: Draws, first: int = 0) -> None:
        for row in first + np.flatnonzero(np.isnan(draws.log_weights[first:])):
            context = draws.contexts[row] if draws.contexts.size else None
            raise not_finite("NaN or infinite", draws.points[row], context)


class HostEvaluator(Evaluator):
    def draws(self, design: Design, rows: int, contexts: Floats) -> Draws:
        structure = self._structure
        points, log_probs = self._queries.draw(design, rows, contexts)
        contexts = contexts.repeat(rows // len(contexts), axis=0)
        structure.evals_used += rows
        values = self._target.values(points, contexts)
        logs, signs = logs_and_signs(values, structure.log, points, contexts)
        return Draws(points, contexts, log_probs - structure.log_constant, logs - log_probs, signs)

    def fill(self, design: Design, rows: range, contexts: Floats, table: Buffer) -> float:
        draws = self.draws(design, len(rows), contexts)
        offset = float(np.nan_to_num(draws.log_weights.max(), neginf=0))
        with self._device.lock:
            table.write(
                self.encoding.encode(draws, offset), 4 * rows.start * self._structure.row_length
            )
        return offset


class FusedEvaluator(Evaluator):
    def draws(self, design: Design, rows: int, contexts: Floats) -> Draws:
        table = self._device.allocate(4 * rows * self._structure.row_length)
        draws = self._read(table, rows, self.fill(design, range(rows), contexts, table))
        self._raise_if_not_finite(draws)
        return draws

    def blocks(
        self, design: Design, rows: int, contexts: Floats, block: int, kept: int
    ) -> tuple[Blocks, Floats]:
        """Sums over blocks of `block` rows, and the first `kept` log weights."""
        table = self._device.allocate(4 * rows * self._structure.row_length)
        offset = self.fill(design, range(rows), contexts, table)
        blocks = self.summarize(table, range(rows), block)
        log_weights = self._read(table, kept, offset).log_weights if kept else np.empty(0)
        return blocks._replace(log_largest=blocks.log_largest + offset), log_weights

    def fill(self, design: Design, rows: range, contexts: Floats, table: Buffer) -> float:
        structure, device, queries = self._structure, self._device, self._queries
        assert isinstance(self._target.function, Slang)
        [kernel] = device.kernels(
            structure.target_kernel("drawAndEvaluate", queries.half, self._target.function)
        )
        query = {
            "model": structure.model_arguments(device, queries.weights, False, False),
            "range": {"first": 0, "count": len(rows)},
            "context": rows_arguments(device.upload(contexts.astype("f4")), contexts.shape[1]),
            "contextRepeat": len(rows) // len(contexts),
            "source": rows_arguments(device.placeholder(written=False), 0),
            "result": {"values": table, "first": rows.start, "columns": structure.row_length},
            "logProbs": rows_arguments(device.placeholder(written=True), 0),
        }
        with device.lock:
            launch = kernel.bind({"query": query, **design.arguments(device, structure.shape.dims)})
            launch.run(len(rows))
        structure.evals_used += len(rows)
        return -structure.log_constant


def logs_at(
    device: Device, structure: SamplerStructure, target: Target, x: Floats, contexts: Floats
) -> Floats:
    """The log of the target's size at given points, with a row of `contexts` for each."""
    structure.evals_used += len(x)
    if isinstance(target.function, Slang):
        rows, values = np.hstack([x, contexts]), np.empty(len(x))
        [kernel] = device.kernels(structure.target_kernel("evaluate", False, target.function))
        source, result = Stream(rows, rows.shape[1]), Stream(values, 1)
        run_over_rows(device, kernel.bind({}), len(x), {"source": source}, {"result": result})
    else:
        values = target.values(x, contexts)
    return logs_and_signs(values, structure.log, x, contexts)[0]
