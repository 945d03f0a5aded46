"""The optimiser's buffers for grid cells: `CellGradients` of backends/cells.slang."""

import numpy as np

from tsnn_lab.base import Arrays, InputError
from tsnn_lab.nn.internals import CELL_WORDS, Layout, round_up
from tsnn_lab.runtime import Arguments, Device, Launch

_MAX_TOUCHES = 1 << 28


class CellState:
    def __init__(
        self,
        device: Device,
        layout: Layout,
        batch: int,
        half: bool,
        averaged: bool,
        saved: Arrays,
    ) -> None:
        self._tables = layout.tables
        self._backend = device.backend(half)
        touches = sum(table.touches for table in self._tables)
        listed = touches * round_up(batch, self._backend.group_samples)
        if listed > _MAX_TOUCHES:
            raise InputError(
                f"A step can touch {_MAX_TOUCHES:,} grid entries, and a batch of {batch:,} would "
                f"touch {listed:,}. Use a smaller batch."
            )
        self.states = device.allocate(4 * CELL_WORDS * layout.cells)
        self.last_steps = device.allocate(4 * layout.cells * averaged)
        self._kept = {"cells": self.states} | ({"cell_steps": self.last_steps} if averaged else {})
        for name in self._kept.keys() & saved.keys():
            self._kept[name].write(saved[name])
        self._sizes = {"cells": CELL_WORDS * layout.cells, "cell_steps": layout.cells}
        self._stride = 0
        self._touched = device.allocate(4 * listed)
        self.gradients: Arguments = {
            "states": self.states,
            "touched": self._touched,
            "additions": device.allocate(self._backend.cells.addition_bytes(layout.cells, listed)),
        }
        self.arguments: Arguments = {
            "gradients": self.gradients,
            "tables": device.upload(np.array(self._tables, np.uint32)),
            "tableCount": len(self._tables),
            "itemsPerTable": 1,
            "lastSteps": self.last_steps,
        }

    def snapshot(self) -> Arrays:
        kept = self._kept if self._tables else {}
        return {name: buffer.read(np.uint32, self._sizes[name]) for name, buffer in kept.items()}

    def size_for(self, batch: int, train: Launch, optimize: Launch) -> int:
        """Set both launches up for this batch. Returns the samples that `optimize` gains."""
        if not self._tables:
            return 0
        stride = round_up(batch, self._backend.group_samples)
        if self._backend.cells.sums_in_list and stride != self._stride:
            self._touched.clear()
        self._stride = stride
        items = self._backend.cells.items_per_table(
            len(self._tables),
            max(table.cells for table in self._tables),
            max(min(table.cells, table.touches * stride) for table in self._tables),
        )
        train.set("cellGradients.stride", stride)
        optimize.update({"sparse": {"gradients": {"stride": stride}, "itemsPerTable": items}})
        return items * len(self._tables) * self._backend.lanes
