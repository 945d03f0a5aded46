"""The latest rounds of evaluations, on the device, for training to draw from again and again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import InputError
from tsnn_lab.recipes.importance._blocks import Floats, tempering_power
from tsnn_lab.recipes.importance._evaluator import Draws, Encoding, Evaluator
from tsnn_lab.recipes.importance._sobol import Design
from tsnn_lab.recipes.importance._structure import BLOCK, SamplerStructure
from tsnn_lab.runtime._device import Arguments, Device
from tsnn_lab.train._batches import WEIGHTED, rows_arguments
from tsnn_lab.train._state import OWN_STATE

_SLOTS = 32
"""The rounds that are kept. One more slot holds rough samples of the target."""
_EVEN_SHARE = 1 / 8
"""A round is tempered until its effective size is this share of its blocks."""
_STALE = 0.3
"""What is left of a tempered round's worth after each later one, since it pulls the flow back."""


class Replay:
    def __init__(
        self, device: Device, structure: SamplerStructure, encoding: Encoding, round_rows: int
    ) -> None:
        self.rounds = 0
        self.rounds_of_zeros = 0
        """How many rounds passed before any value was not zero."""
        self._device, self._structure, self._encoding = device, structure, encoding
        self._round_rows = round_rows
        blocks = (_SLOTS + 1, round_rows // BLOCK)
        self._table = device.allocate(4 * (_SLOTS + 1) * round_rows * structure.row_length)
        self._normalisers = np.zeros((*blocks, 3), np.float32)
        self._sizes = np.zeros(blocks)
        """The sum of 1 + weight over each block."""
        self._offsets = np.zeros(_SLOTS)
        self._thresholds = device.allocate(4 * self._sizes.size)
        self._uploaded_normalisers = device.allocate(self._normalisers.nbytes)
        self.arguments: Arguments = {
            "evaluations": rows_arguments(self._table, structure.row_length),
            "blocks": {
                "count": self._sizes.size,
                "order": WEIGHTED,
                "thresholds": self._thresholds,
            },
            "normalisers": self._uploaded_normalisers,
        }

    def start_from(self, points: Floats, contexts: Floats) -> None:
        """Keep plain samples of the target, for `publish` to give a share to."""
        zeros = np.zeros(len(points))
        rows = self._encoding.encode(Draws(points, contexts, zeros, zeros, zeros), 0)
        rows = np.resize(rows, (self._round_rows, rows.shape[1]))
        self._table.write(rows, _SLOTS * rows.nbytes)

    def add_round(self, evaluator: Evaluator, design: Design, contexts: Floats) -> None:
        slot = self.rounds % _SLOTS
        rows = range(slot * self._round_rows, (slot + 1) * self._round_rows)
        self._offsets[slot] = evaluator.fill(design, rows, contexts, self._table)
        blocks, power = evaluator.summarize(self._table, rows, BLOCK), 1.0
        if not contexts.size:
            power = tempering_power(blocks.log_largest, _EVEN_SHARE * len(blocks.total))
        if power < 1:
            blocks = evaluator.summarize(self._table, rows, BLOCK, power)
        found = blocks.total > 0
        log_means = power * blocks.log_largest + np.log(np.where(found, blocks.total, 1) / BLOCK)
        log_scales = np.where(found, log_means, 0)
        # Each context has an integral of its own, so its block is normalised alone.
        if not contexts.size and found.any():
            log_scales[:], found[:] = np.logaddexp.reduce(log_means) - np.log(len(found)), True
        self._sizes[self._normalisers[:, 0, 0] < 1] *= _STALE
        self._normalisers[slot] = np.column_stack([np.full(len(found), power), log_scales, found])
        self._sizes[slot] = 1 + np.exp(log_means - log_scales) - (1 - 1e-3) * ~found
        self.rounds_of_zeros += self.rounds_of_zeros == self.rounds and not found.any()
        self.rounds += 1

    def publish(self, start_share: float) -> None:
        """Let training draw. Early proposals were poor, so only the last third count."""
        ages = (self.rounds - 1 - np.arange(_SLOTS + 1)) % _SLOTS
        sizes = self._sizes * (ages <= self.rounds / 3)[:, None]
        sizes[_SLOTS] = start_share * (sizes.sum() or 1) / sizes.shape[1]
        totals = np.cumsum(sizes)
        with self._device.lock:
            self._thresholds.write((totals / totals[-1] * (2**32 - 1)).astype(np.uint32))
            self._uploaded_normalisers.write(self._normalisers)

    def stored(self) -> Draws:
        """The evaluations that are still held."""
        slots = min(self.rounds, _SLOTS)
        table = self._table.read(np.float32, slots * self._round_rows * self._structure.row_length)
        return self._encoding.decode(table, self._offsets[:slots].repeat(self._round_rows))

    def _state(self) -> dict[str, NDArray[Any]]:
        return {
            "table": self._table.read(),
            "normalisers": self._normalisers,
            "sizes": self._sizes,
            "offsets": self._offsets,
            "rounds": np.array([self.rounds, self.rounds_of_zeros], np.int64),
        }

    def snapshot(self) -> dict[str, NDArray[Any]]:
        return {OWN_STATE + name: array.copy() for name, array in self._state().items()}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        state = self._state()
        for name, array in state.items():
            if np.shape(arrays.get(OWN_STATE + name, ())) != array.shape:
                raise InputError(f"The saved training state is damaged: its {name} does not fit.")
            array[:] = arrays[OWN_STATE + name]
        self._table.write(state["table"])
        self.rounds, self.rounds_of_zeros = state["rounds"].tolist()
