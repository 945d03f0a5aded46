"""Chooses a texture's network, grids and schedule from its size and the bytes allowed."""

import bisect
import math
from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import InputError
from tsnn_lab.nn import Adam, Cosine, Optimizer
from tsnn_lab.recipes.texture import _corrections
from tsnn_lab.recipes.texture._corrections import LEAST_BITS
from tsnn_lab.recipes.texture._shape import (
    MAX_BITS,
    MAX_CELLS,
    MAX_FEATURES,
    MAX_RESERVE,
    TextureShape,
)

BITS_PER_TEXEL = 4.5
_NETWORKS = ((64, 64), (48, 48), (32, 32), (32,), (16,), ())
_NETWORK_SHARE = 0.13
"""The most of the bytes that the network takes, unless it is the smallest."""
_MIP_RESERVE = 0.1
"""The share of the bytes that is first set aside to correct the mips."""
_NETWORK_RATE = (0.1, 1.0)
"""The most bits a texel that the features get: a base, and more for each channel. Further bits gain
more as corrections."""
_MOST_BITS = 110
"""The most bits of a vertex in the finest grid. A bit's position must fit in a 32-bit word."""


def default_training(texels: int, on_cpu: bool) -> tuple[int, int, Optimizer]:
    """The steps, the batch size and the optimiser."""
    blocks = texels / 4
    if on_cpu:
        batch_size = 2 ** np.clip(round(math.log2(blocks / 32)), 8, 14)
        steps = np.clip(round(30 * math.sqrt(blocks), -2), 2000, 10_000)
    else:
        batch_size = 2 ** np.clip(round(math.log2(blocks / 8)), 10, 17)
        steps = np.clip(round(200 * math.sqrt(blocks), -2), 5000, 60_000)
    lr = 2e-2 if on_cpu else 1e-2
    optimizer = Adam(lr, betas=(0.9, 0.99), eps=1e-12, schedule=Cosine(final=0.05), ema=0)
    return int(steps), int(batch_size), optimizer


def negligible_error(rate: float, target: float | None, channels: int) -> float:
    """The squared error that a map may have beforehand, if the fit is to be no worse for it."""
    if target is not None:
        return 10 ** (-target / 10) / 2
    return math.inf if rate <= _NETWORK_RATE[1] * channels else 0.0


def smallest_shape(
    width: int, height: int, channels: int, mips: bool, wrap: bool, hidden: tuple[int, ...] | None
) -> TextureShape:
    hidden = () if hidden is None else hidden
    return TextureShape(width, height, channels, mips, wrap, hidden, (0, 0, 1), (0, 0, 1))


@dataclass(frozen=True)
class Budget:
    least: TextureShape
    header: int
    """The size of the file's header, in bytes."""
    fixed_network: bool

    def _rate(self, shape: TextureShape) -> float:
        return 8 * (self.header + shape.stored_bytes) / (shape.width * shape.height)

    def limits(self) -> tuple[float, float]:
        """The least rate within reach, and the rate beyond which a file grows no more."""
        return self._rate(self.least), self._rate(self.shape_for(1e9))

    def spare(self, rate: float) -> int:
        """The bytes left beside the smallest network."""
        least = self.least
        return int(rate * least.width * least.height / 8) - self.header - least.stored_bytes

    def shape_for(self, rate: float, share: float = 0) -> TextureShape:
        """The shape for this many bits a texel. At least `share` of the spare bytes are kept for
        corrections."""
        least = self.least
        if self._rate(least) > rate:
            reachable = math.ceil(self._rate(least) * 1000) / 1000
            raise InputError(
                f"bits_per_texel={rate:g} is out of reach for a {least.width}x{least.height} "
                f"texture of {least.channels} channels, whose header and smallest network count "
                f"too. The smallest rate is {reachable:.3f}."
            )
        spare, texels = self.spare(rate), least.width * least.height
        useful = (_NETWORK_RATE[0] + _NETWORK_RATE[1] * least.own_channels) * texels / 8
        useful *= 1.25 if least.mips else 1
        beyond = spare - useful if 8 * (spare - useful) >= LEAST_BITS * least.values else 0
        reserve = max(beyond, spare * max(share, _MIP_RESERVE * least.mips))
        rate_left = self._rate(least) + 8 * (spare - reserve) / texels
        for hidden in (least.hidden,) if self.fixed_network else _NETWORKS:
            shape = self._fill(replace(least, hidden=hidden), rate_left)
            if shape and shape.network_bytes <= _NETWORK_SHARE * shape.stored_bytes:
                break
        assert shape is not None
        if reserve < 4 * len(least.mip_sizes):
            return shape
        most = min(_corrections.most_bytes(least.mip_sizes, least.channels), MAX_RESERVE)
        return replace(shape, reserve=min(spare + least.stored_bytes - shape.stored_bytes, most))

    def _fill(self, least: TextureShape, rate: float) -> TextureShape | None:
        """The most bits that fit: first in the usual proportions, then more in the coarse grids."""

        def fits(bits: tuple[int, ...]) -> bool:
            shape = _with_bits(least, bits)
            return self._rate(shape) <= rate and shape.layout.cells <= MAX_CELLS

        most = min(_MOST_BITS, 4 * least.own_channels * MAX_BITS)
        ladder: list[tuple[int, ...]] = [(0, 0, 1), *((0, n, n + n // 3) for n in range(1, 9))]
        ladder += [
            (n, middle := _middle_bits(n, least.mips), middle + 4) for n in range(2, most + 1)
        ]
        if not (count := bisect.bisect_left(ladder, True, key=lambda bits: not fits(bits))):
            return None
        bits = ladder[count - 1]
        for step in ((0, 1, 1), (0, 0, 1)):
            for _ in range(8):
                more = tuple(a + b for a, b in zip(bits, step, strict=True))
                bits = more if more[-1] <= MAX_FEATURES * MAX_BITS and fits(more) else bits
        return _with_bits(least, bits)


def _middle_bits(fine: int, mips: bool) -> int:
    """The bits of the second grid. With mips it needs more, as it is the finest grid of mip 1."""
    return min(max(8, round(fine * (1.1 if mips else 0.7))), _MOST_BITS)


def _with_bits(least: TextureShape, bits: tuple[int, ...]) -> TextureShape:
    """The shape with these bits in its grids, divided into features.

    About two bits a feature serve best, but a block of few channels has no use for many features.
    """

    def features(count: int) -> int:
        wanted = min(count / 2.2, max(2.5 + least.own_channels / 2, 4) * math.sqrt(count / 13))
        return min(max(round(wanted), -(-count // MAX_BITS)), MAX_FEATURES)

    fine = min(features(bits[0]), 4 * least.own_channels)
    middle = min(max(features(bits[1]), fine), bits[1])
    coarse = max(middle, -(-bits[2] // MAX_BITS))
    return replace(least, features=(fine, middle, coarse), bits=bits)
