"""Training rows on a device, in bounded memory: `TrainingRows` of optimizers/step.slang."""

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.runtime._device import Arguments, Device, Launch

WINDOW_BYTES = 256 << 20
_VISITS = 8
"""How often a schedule comes back to each part of a table that does not fit in the window."""


class RowWindow:
    """Holds all the rows if they fit, or else one equal part after another. Shuffle them first.

    Rows are drawn in proportion to `weights`, if there are any.
    """

    def __init__(
        self,
        device: Device,
        rows: NDArray[np.float32],
        steps: int,
        weights: NDArray[np.float64] | None = None,
    ) -> None:
        count = -(-rows.nbytes // WINDOW_BYTES)
        self._parts = np.array_split(rows, count)
        self._weights = None if weights is None else np.array_split(weights, count)
        self._stay = max(steps // (_VISITS * count), 1)
        self._held = -1
        self._rows = device.allocate(self._parts[0].nbytes)
        self._thresholds = device.allocate(0 if weights is None else 4 * len(self._parts[0]))
        self.arguments: Arguments = {
            "rows": {"values": self._rows, "first": 0, "columns": rows.shape[1]},
            "thresholds": self._thresholds,
            "weighted": int(weights is not None),
        }

    def move_to(self, step: int, launch: Launch) -> None:
        """Hold the part for this step, for a launch that has these rows as `table`."""
        part = step // self._stay % len(self._parts)
        if part == self._held:
            return
        self._rows.write(self._parts[part])
        if self._weights is not None:
            totals = np.cumsum(self._weights[part])
            self._thresholds.write((totals / totals[-1] * (2**32 - 1)).astype(np.uint32))
        launch.set("table.count", len(self._parts[part]))
        self._held = part
