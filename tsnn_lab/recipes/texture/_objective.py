"""The squared error of a texture's blocks, while its features are brought to their codes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tsnn_lab.base import Floats, Floats32, InputError
from tsnn_lab.data import Pixels
from tsnn_lab.recipes.texture._normals import is_normal_map
from tsnn_lab.recipes.texture._shape import GAIN
from tsnn_lab.recipes.texture._structure import Original, TextureStructure
from tsnn_lab.runtime import Arguments, Buffer, Launch
from tsnn_lab.train import Objective, Program, Setup

ChannelWeights = ArrayLike | Mapping[str, ArrayLike] | None
"""A weight for each channel, or a dict by map of one weight or several."""
_MIP_SHARE = 0.3
"""How often a mip is drawn, against the one before. At 0.25 every texel would count alike."""
_ROUNDING = (0.5, 0.95)
"""Over this part of the schedule, features are rounded: first those nearest to a code."""
_ROWS = 256
_LENGTH_SHARE = 0.3
"""How much an error in a normal's length counts, against one in its direction."""
_NOISE = 0.85
"""The noise added to features, in steps between codes. It is halved when rounding begins, and then
fades."""
_LONG_SCHEDULE = 30_000
"""From this many steps on, features are rounded softly. That ends better, but takes longer to."""
_SOFT_ROUNDING, _SOFT_NOISE = (0.8, 0.97), (0.7, 0.5)
"""As `_ROUNDING`, and the noise at the start and when rounding begins."""


def channel_weights(structure: TextureStructure, given: ChannelWeights) -> Floats:
    """The weight of each channel, scaled to a mean of 1. A twin's is zero."""
    weights = np.ones(structure.shape.channels)
    parts = {} if given is None else given if isinstance(given, Mapping) else {None: given}
    for name, values in parts.items():
        part = structure.part(name)
        try:
            weights[part] = np.asarray(values, float)
        except (TypeError, ValueError):
            count = part.stop - part.start
            raise InputError(
                f"channel_weights needs 1 or {count} numbers, got {values!r}."
            ) from None
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(f"channel_weights must be at least 0, and not all 0; got {given!r}.")
    for own, other in structure.shape.twins:
        twin, source = weights[own : own + 3], weights[other : other + 3]
        source[:], twin[:] = np.maximum(source, twin), 0
    return np.asarray(weights / weights.mean())


@dataclass
class TextureLoss(Objective):
    maps: Mapping[str, Pixels]
    channel_weights: ChannelWeights

    def bind(self, setup: Setup) -> Program:
        model = setup.model_as(TextureStructure, self)
        model.original = Original(self.maps, channel_weights(model, self.channel_weights))
        return TextureProgram(setup, model, model.original)


class TextureProgram(Program):
    loss_scale = 64.0
    loss_noise = 0.5

    def __init__(self, setup: Setup, structure: TextureStructure, original: Original) -> None:
        super().__init__(setup)
        half, state = setup.half, setup.state
        self._start, self._length = state.start, state.end - state.start
        self._is_soft = self._length >= _LONG_SCHEDULE
        normals = sum(
            1 << part.start
            for name, part in structure.parts.items()
            if is_normal_map(name, part.stop - part.start) and original.weights[part].any()
        )
        self.kernels = [
            structure.shape.kernel("train", half, normals, self._is_soft),
            structure.shape.kernel("decode", half),
        ]
        self._structure, (self._maps, self._weights) = structure, original

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        device, shape = self.device, self._structure.shape
        return {
            "network": weights,
            "cells": {**weights, "offset": self.layout.networks.size // 2},
            "cellGradients": cell_gradients,
            "grids": device.upload(np.array(shape.grids, np.uint32)),
            "tables": device.upload(np.array(self.layout.tables, np.uint32)),
            "mips": device.upload(self._mip_table()),
            "texels": self._upload_texels(sum(width * height for width, height in shape.mip_sizes)),
            "channels": device.upload(self._channel_targets()),
            "quantiser": {"gain": GAIN},
            "lengthShare": _LENGTH_SHARE,
            "lossScale": self.loss_scale,
        }

    def _mip_table(self) -> NDArray[np.uint32]:
        sizes = np.array(self._structure.shape.mip_sizes)
        shares = np.cumsum(_MIP_SHARE ** np.arange(len(sizes)) + 1e-3)
        firsts = np.cumsum(sizes.prod(axis=1)) - sizes.prod(axis=1)
        return np.column_stack([sizes, firsts, shares / shares[-1] * (2**32 - 1)]).astype(np.uint32)

    def _upload_texels(self, count: int) -> Buffer:
        """All the mips' texels, with 16 bits a channel over the range of its coded values."""
        structure, channels = self._structure, self._structure.channels
        padded = structure.shape.channels + structure.shape.channels % 2
        buffer, offset = self.device.allocate(2 * count * padded), 0
        spans = np.maximum(channels.highest - channels.lowest, 1e-30)
        for maps in structure.chains(self._maps):
            for top in range(0, len(maps[0]), _ROWS):
                codes = np.zeros((*maps[0][top : top + _ROWS].shape[:2], padded), np.uint16)
                for pixels, part in zip(maps, structure.parts.values(), strict=True):
                    coded = channels.coded(pixels[top : top + _ROWS], part)
                    shares = np.clip((coded - channels.lowest[part]) / spans[part], 0, 1)
                    codes[..., part] = shares * 65535 + 0.5
                buffer.write(codes, offset)
                offset += codes.nbytes
        return buffer

    def _channel_targets(self) -> Floats32:
        """The `ChannelTarget`s. Their weights make the loss a share of the variance."""
        parts, channels = self._structure.parts.values(), self._structure.channels
        peaks = np.concatenate([[channels.peak(part)] * (part.stop - part.start) for part in parts])
        weights = self._weights * (channels.spread / peaks) ** 2
        spread = np.where(channels.spread > 0, channels.spread, 1)
        scale = (channels.highest - channels.lowest) / 65535 / spread
        shift = (channels.lowest - channels.mean) / spread
        shares = weights / (4 * weights.sum() or 1)
        zeros = [[0.5 * (channels.lowest[p].min() >= 0)] * (p.stop - p.start) for p in parts]
        component = channels.spread, channels.mean - np.concatenate(zeros)
        return np.column_stack([scale, shift, np.sqrt(shares), *component]).astype(np.float32)

    def prepare_step(self, step: int, launch: Launch) -> None:
        progress = (step - self._start) / self._length
        begin, end = _SOFT_ROUNDING if self._is_soft else _ROUNDING
        rounded = min(max((progress - begin) / (end - begin), 0), 1)
        if self._is_soft:
            first, last = _SOFT_NOISE
            noise = first + (last - first) * min(progress / begin, 1)
        else:
            noise = _NOISE / 2 if rounded else _NOISE
        launch.set("quantiser.snap", 0.501 * rounded)
        launch.set("quantiser.noise", noise * (1 - rounded))
