"""A model's weights on a device."""

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.nn._layout import Layout
from tsnn_lab.runtime._device import Arguments, Device
from tsnn_lab.runtime._streams import Repeats


class Weights:
    """The float32 master values, and a half-precision copy if the device has a use for one."""

    def __init__(
        self, device: Device, layout: Layout, flat: NDArray[np.float32] | None = None
    ) -> None:
        self._layout = layout
        backend = device.half_backend
        self.values = device.allocate(4 * layout.size)
        self.halves = device.allocate(2 * layout.size * backend.half)
        self.arguments: Arguments = {"values": self.values, "halves": self.halves}
        self.repeats = Repeats(device)
        """Queries that have used these buffers."""
        if flat is None:
            return
        padded = layout.pad(flat)
        self.values.write(padded)
        if backend.half:
            limit = np.finfo(np.float16).max
            halves = np.clip(padded, -limit, limit, out=padded).astype(np.float16)
            backend.arrange_halves(halves[: layout.networks.size])
            self.halves.write(halves)

    def read(self) -> NDArray[np.float32]:
        return self._layout.unpad(self.values.read())
