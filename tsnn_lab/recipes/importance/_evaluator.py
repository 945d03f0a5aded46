"""Draws from a proposal and evaluates the target there: on the host, or fused on the device."""

from typing import NamedTuple

import numpy as np

from tsnn_lab.base import Floats, Floats32
from tsnn_lab.recipes.importance._proposal import FIELDS, Design, Proposal
from tsnn_lab.recipes.importance._targets import Target, logs_and_signs, not_finite
from tsnn_lab.runtime import Buffer, Device, KernelSpec, rows_arguments
from tsnn_lab.slang import Slang

LOG_ZERO = -1e30
"""Stands for the log of zero on the device. It equals the Slang `kLogZero`."""
SUMMARIZE = KernelSpec("recipes/summarize.slang", "summarize")


class Blocks(NamedTuple):
    """Sums over blocks of draws. Each weight is first divided by the largest in its block."""

    log_largest: Floats
    signed: Floats
    total: Floats
    squares: Floats
    squares_times_density: Floats
    """That density leaves out the proposal's `log_constant`."""

    @classmethod
    def of_rows(cls, log_weights: Floats, signs: Floats, log_densities: Floats) -> "Blocks":
        """Blocks of one row."""
        ones = (log_weights > -np.inf).astype(np.float64)
        densities = ones * np.exp(np.minimum(log_densities, 70))
        return cls(log_weights, signs * ones, ones, ones, densities)

    @classmethod
    def of_table(
        cls, device: Device, table: Buffer, columns: int, rows: range, block: int, power: float = 1
    ) -> "Blocks":
        """Sums, made on the device, of the weights raised to `power`. `log_largest` ignores the
        power, and is NaN where the target was not finite."""
        count, fields = len(rows) // block, len(cls._fields)
        sums = device.allocate(4 * count * fields)
        [kernel] = device.kernels(SUMMARIZE)
        arguments = {
            "evaluations": {"values": table, "first": rows.start, "columns": columns},
            "blocks": count,
            "blockRows": block,
            "power": power,
            "sums": rows_arguments(sums, fields),
        }
        with device.lock:
            kernel.bind(arguments).run(count)
            found = sums.read(np.float32, count * fields)
        largest, *rest = found.reshape(count, -1).T.astype(float)
        return cls(np.where(largest <= LOG_ZERO, -np.inf, largest), *rest)


class Draws(NamedTuple):
    points: Floats
    contexts: Floats
    log_densities: Floats
    """Without the proposal's constant."""
    log_weights: Floats
    signs: Floats

    def weights(self) -> Floats:
        """The importance weights, divided by the largest."""
        return np.asarray(np.exp(self.log_weights - self.log_weights.max()))

    def balanced_weights(self) -> Floats:
        """Weights with a mean of 1 in each context, since each has an integral of its own."""
        weights = self.weights()
        if self.contexts.size:
            group = np.unique(self.contexts, axis=0, return_inverse=True)[1].ravel()
            weights *= (np.bincount(group) / np.maximum(np.bincount(group, weights), 1e-300))[group]
        return weights

    def blocks(self) -> Blocks:
        return Blocks.of_rows(self.log_weights, self.signs, self.log_densities)


def is_fused(proposal: Proposal, target: Target) -> bool:
    """Whether the kernel that draws can evaluate the target, with no work on the host."""
    needs_host = target.prior or target.journal or proposal.is_periodic
    return isinstance(target.function, Slang) and not needs_host


class Encoding:
    """Converts draws to and from the device's table. A Python target's points are kept scaled."""

    def __init__(self, proposal: Proposal, fused: bool) -> None:
        self.proposal = proposal
        self.points_scaled = not fused and not proposal.sphere
        self.contexts_scaled = not fused

    def encode(self, draws: Draws, log_offset: float) -> Floats32:
        proposal, (points, contexts, *_) = self.proposal, draws
        columns = [
            proposal.scale(points) if self.points_scaled else points,
            proposal.context_marginals.scale(contexts) if self.contexts_scaled else contexts,
            draws.log_densities,
            np.maximum(draws.log_weights - log_offset, LOG_ZERO),
            draws.signs,
        ]
        return np.column_stack(columns).astype(np.float32)

    def decode(self, table: Floats32, log_offset: Floats | float) -> Draws:
        proposal = self.proposal
        rows = table.reshape(-1, proposal.row_length)
        points, contexts = rows[:, : proposal.point_size], rows[:, proposal.point_size : -FIELDS]
        densities, weights, signs = rows[:, -FIELDS:].T.astype(np.float64)
        context_maps = proposal.context_marginals
        return Draws(
            proposal.unscale(points) if self.points_scaled else points.astype(float),
            context_maps.unscale(contexts) if self.contexts_scaled else contexts.astype(float),
            densities,
            np.where(weights <= LOG_ZERO, -np.inf, weights + log_offset),
            signs,
        )


class Evaluator:
    """Evaluates a Python target on the host. The rows of `contexts` share the draws equally."""

    def __init__(self, proposal: Proposal, target: Target) -> None:
        self.proposal, self._target = proposal, target
        self._device, self._weights, self._half = proposal.placed()
        self.encoding = Encoding(proposal, is_fused(proposal, target))

    @staticmethod
    def of(proposal: Proposal, target: Target) -> "Evaluator":
        kind = FusedEvaluator if is_fused(proposal, target) else Evaluator
        return kind(proposal, target)

    def draws(self, design: Design, rows: int, contexts: Floats) -> Draws:
        proposal = self.proposal
        points, log_probs = proposal.draw(design, rows, contexts)
        contexts = contexts.repeat(rows // len(contexts), axis=0)
        proposal.evals_used += rows
        values = self._target.values(points, contexts, proposal.log)
        logs, signs = logs_and_signs(values, proposal.log, points, contexts)
        return Draws(points, contexts, log_probs - proposal.log_constant, logs - log_probs, signs)

    def fill(self, design: Design, rows: range, contexts: Floats, table: Buffer) -> float:
        """Write these rows of a table on the device. Returns what to add to its log weights."""
        draws = self.draws(design, len(rows), contexts)
        # A proposal that has diverged is no fault of the target's. Training reports it.
        draws.log_weights[~np.isfinite(draws.log_densities)] = -np.inf
        offset = float(np.nan_to_num(draws.log_weights.max(), neginf=0))
        values = self.encoding.encode(draws, offset)
        with self._device.lock:
            table.write(values, 4 * rows.start * self.proposal.row_length)
        return offset

    def summarize(self, table: Buffer, rows: range, block: int, power: float = 1) -> Blocks:
        proposal = self.proposal
        blocks = Blocks.of_table(self._device, table, proposal.row_length, rows, block, power)
        if np.isnan(blocks.log_largest).any():
            self._raise_if_not_finite(self._read(table, rows.stop, 0), rows.start)
        return blocks

    def _read(self, table: Buffer, rows: int, log_offset: float) -> Draws:
        values = table.read(np.float32, rows * self.proposal.row_length)
        return self.encoding.decode(values, log_offset)

    def _raise_if_not_finite(self, draws: Draws, first: int = 0) -> None:
        for row in first + np.flatnonzero(np.isnan(draws.log_weights[first:])):
            context = draws.contexts[row] if draws.contexts.size else None
            raise not_finite("NaN or infinite", draws.points[row], context)


class FusedEvaluator(Evaluator):
    """Evaluates a Slang target in the kernel that draws."""

    def draws(self, design: Design, rows: int, contexts: Floats) -> Draws:
        table = self._device.allocate(4 * rows * self.proposal.row_length)
        draws = self._read(table, rows, self.fill(design, range(rows), contexts, table))
        self._raise_if_not_finite(draws)
        return draws

    def blocks(
        self, design: Design, rows: int, contexts: Floats, block: int, kept: int
    ) -> tuple[Blocks, Draws]:
        """Sums over blocks of `block` rows, and the first `kept` draws."""
        table = self._device.allocate(4 * rows * self.proposal.row_length)
        offset = self.fill(design, range(rows), contexts, table)
        blocks = self.summarize(table, range(rows), block)
        draws = self._read(table, kept, offset) if kept else Draws(*[np.empty(0)] * 5)
        return blocks._replace(log_largest=blocks.log_largest + offset), draws

    def fill(self, design: Design, rows: range, contexts: Floats, table: Buffer) -> float:
        proposal, device = self.proposal, self._device
        assert isinstance(self._target.function, Slang)
        [kernel] = device.kernels(proposal.target_kernel(self._half, self._target.function))
        query = {
            "model": proposal.arguments(device, self._weights, False, False),
            "range": {"first": 0, "count": len(rows)},
            "context": rows_arguments(device.upload(contexts.astype("f4")), contexts.shape[1]),
            "contextRepeat": len(rows) // len(contexts),
            "source": rows_arguments(device.placeholder(written=False), 0),
            "result": {"values": table, "first": rows.start, "columns": proposal.row_length},
            "logProbs": rows_arguments(device.placeholder(written=True), 0),
        }
        with device.lock:
            launch = kernel.bind({"query": query, **design.arguments(device, proposal)})
            launch.run(len(rows))
        proposal.evals_used += len(rows)
        return -proposal.log_constant
