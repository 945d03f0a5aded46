"""The host's side of `Accumulator` in backends/storage.slang."""

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.runtime._device import Arguments, Device


def unused_accumulator(device: Device) -> Arguments:
    """For a backward pass that does not learn."""
    return {"sums": device.placeholder(written=True), "replicas": 0, "stride": 0}


class Accumulator:
    """`count` float32 sums that a launch over `samples` samples adds to."""

    def __init__(self, device: Device, count: int, samples: int) -> None:
        self._count = count
        self._replicas = device.replicas(samples)
        self._stride = -(-count // 16) * 16  # replicas share no cache line
        self._sums = device.allocate(4 * self._stride * self._replicas)
        self.arguments: Arguments = {
            "sums": self._sums,
            "replicas": self._replicas,
            "stride": self._stride,
        }

    def take(self) -> NDArray[np.float32]:
        """The totals. Clears them."""
        sums = self._sums.read().reshape(self._replicas, self._stride)[:, : self._count]
        self._sums.clear()
        with np.errstate(all="ignore"):
            totals: NDArray[np.float32] = sums.sum(axis=0)
        return totals
