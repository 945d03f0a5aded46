"""Training rows on a device, in bounded memory."""

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.runtime._device import Device

WINDOW_BYTES = 256 << 20
_VISITS = 8
"""How often a schedule comes back to each part of a table that does not fit in the window."""


class RowWindow:
    """Holds all the rows if they fit, or else one equal part after another. Shuffle them first."""

    def __init__(self, device: Device, rows: NDArray[np.float32], steps: int) -> None:
        self._parts = np.array_split(rows, -(-rows.nbytes // WINDOW_BYTES))
        self._stay = max(steps // (_VISITS * len(self._parts)), 1)
        self._held = -1
        self.buffer = device.allocate(self._parts[0].nbytes)

    @property
    def rows(self) -> int:
        return len(self._parts[self._held])

    def move_to(self, step: int) -> bool:
        """Hold the part for this step. Returns whether that changed anything."""
        part = step // self._stay % len(self._parts)
        if part == self._held:
            return False
        self.buffer.write(self._parts[part])
        self._held = part
        return True
