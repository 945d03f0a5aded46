"""A model's weights on a device."""

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.nn._layout import Layout, half_copy
from tsnn_lab.runtime._device import Arguments, Device


class Weights:
    """The float32 master values, and a half-precision copy if the device has a use for one."""

    def __init__(self, device: Device, layout: Layout, flat: NDArray[np.float32]) -> None:
        self._layout = layout
        self._has_halves = device.half_backend.half
        self.values = device.allocate(4 * layout.size)
        self.halves = device.allocate(2 * layout.size * self._has_halves)
        self.arguments: Arguments = {"values": self.values, "halves": self.halves}
        self.write(flat)

    def write(self, flat: NDArray[np.float32]) -> None:
        padded = self._layout.pad(flat)
        self.values.write(padded)
        if self._has_halves:
            self.halves.write(half_copy(padded))

    def read(self) -> NDArray[np.float32]:
        return self._layout.unpad(self.values.read())
