"""Training rows on a device, in bounded memory: `TrainingRows` of optimizers/step.slang."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.runtime._device import Arguments, Buffer, Device, Launch

UNIFORM, WEIGHTED, GIVEN = range(3)
"""`RowOrder`."""
WINDOW_BYTES = 256 << 20
_VISITS = 8
"""How often a schedule comes back to each part of a table that does not fit in the window."""


def rows_arguments(buffer: Buffer, columns: int) -> Arguments:
    """`InputRows` or `OutputRows` of tsnn/rows.slang."""
    return {"values": buffer, "first": 0, "columns": columns}


class RowWindow:
    """Holds all the rows if they fit, or else one equal part after another. Shuffle them first.

    `arrays` are the table's pieces, by the names of the kernel's arguments. Rows are drawn in
    proportion to `weights`, if there are any.
    """

    def __init__(
        self,
        device: Device,
        arrays: Mapping[str, NDArray[np.float32]],
        steps: int,
        weights: NDArray[np.float64] | None = None,
        whole: bool = False,
    ) -> None:
        self._count = 1 if whole else -(-sum(a.nbytes for a in arrays.values()) // WINDOW_BYTES)
        self._weights = None if weights is None else np.array_split(weights, self._count)
        self._stay = max(steps // (_VISITS * self._count), 1)
        self._held = -1
        self._pieces = []
        arguments = {}
        for name, array in arrays.items():
            parts = np.array_split(array, self._count)
            buffer = device.allocate(parts[0].nbytes)
            self._pieces.append((buffer, parts))
            arguments[name] = rows_arguments(buffer, array.shape[1])
        self._thresholds = device.allocate(
            0 if self._weights is None else 4 * len(self._weights[0])
        )
        table = {"thresholds": self._thresholds, "order": UNIFORM if weights is None else WEIGHTED}
        self.arguments: Arguments = {**arguments, "table": table}

    def move_to(self, step: int, launch: Launch) -> None:
        """Hold the part for this step."""
        part = step // self._stay % self._count
        if part == self._held:
            return
        for buffer, parts in self._pieces:
            buffer.write(parts[part])
            launch.set("table.count", len(parts[part]))
        if self._weights is not None:
            totals = np.cumsum(self._weights[part])
            self._thresholds.write((totals / totals[-1] * (2**32 - 1)).astype(np.uint32))
        self._held = part
