"""A texture's weights as they are stored: the network in float16, and the features' bits."""

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.files._model_file import Arrays
from tsnn_lab.recipes.texture._shape import GAIN, TextureShape

_CHUNK = 1 << 18
"""Vertices at a time. A multiple of 8, so that each chunk starts on a byte."""


def pack(shape: TextureShape, weights: NDArray[np.float32]) -> Arrays:
    parts = [np.empty(0, np.uint8)]
    for grid in (grid for grid in reversed(shape.grids) if grid.features):
        for start in range(0, grid.vertices, _CHUNK):
            planes = []
            for feature, bits in enumerate(grid.feature_bits):
                values = shape.feature_view(weights, grid, feature)[start : start + _CHUNK]
                top = 2**bits - 1
                codes = (np.clip((values * GAIN + 1) * (top / 2), 0, top) + 0.5).astype(np.uint8)
                planes.append(np.unpackbits(codes[:, None], axis=1, count=bits, bitorder="little"))
            parts.append(np.packbits(np.hstack(planes), bitorder="little"))
    network = weights[: shape.layout.networks.count].astype(np.float16)
    return {"network": network, "features": np.concatenate(parts)}


def unpack(shape: TextureShape, arrays: Arrays) -> NDArray[np.float32]:
    network, packed = arrays["network"], arrays["features"]
    sizes = (shape.layout.networks.count,), (shape.grids[0].end_bit // 8,)
    if (network.shape, packed.shape) != sizes or packed.dtype != np.uint8:
        raise ValueError("its weights do not match its shape.")
    weights = np.zeros(shape.layout.count, np.float32)
    weights[: len(network)] = network
    for grid in (grid for grid in shape.grids if grid.features):
        ends = np.cumsum(grid.feature_bits).tolist()
        for start in range(0, grid.vertices, _CHUNK):
            count = min(_CHUNK, grid.vertices - start) * ends[-1]
            chunk = packed[(grid.first_bit + start * ends[-1]) // 8 :][: count // 8 + 1]
            planes = np.unpackbits(chunk, count=count, bitorder="little").reshape(-1, ends[-1])
            for feature, (end, bits) in enumerate(zip(ends, grid.feature_bits, strict=True)):
                codes = np.packbits(planes[:, end - bits : end], axis=1, bitorder="little")[:, 0]
                values = shape.feature_view(weights, grid, feature)
                values[start : start + _CHUNK] = (codes * (2 / (2**bits - 1)) - 1) / GAIN
    return weights
