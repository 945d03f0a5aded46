"""The host's side of `UnitPoints` in sampling/unit_points.slang."""

import functools
from dataclasses import dataclass

import numpy as np

from tsnn_lab.runtime._device import Arguments, Buffer, Device

MAX_BITS = 20
"""As `kSobolBits`."""


@functools.cache
def _directions(device: Device, dims: int, bits: int) -> Buffer:
    """Joe and Kuo's direction numbers. In Gray code order, point 2^(k + 1) - 1 is number k."""
    table = np.zeros((dims, MAX_BITS), np.uint32)
    if bits:
        from scipy.stats import qmc

        engine = qmc.Sobol(dims, scramble=False)
        engine.random(1)
        for bit in range(bits):
            if bit:
                engine.fast_forward(2**bit - 1)
            table[:, bit] = engine.random(1)[0] * 2**32
    return device.upload(table)


@dataclass(frozen=True)
class Design:
    """How a sequence of draws is made."""

    key: tuple[int, int]
    defensive: float
    bits: int = 0
    """Each run of 2^bits draws comes from one scrambled Sobol net."""

    def arguments(self, device: Device, dims: int) -> Arguments:
        points = {"key": self.key, "bits": self.bits}
        directions = _directions(device, dims, self.bits)
        return {"defensive": self.defensive, "points": {**points, "directions": directions}}
