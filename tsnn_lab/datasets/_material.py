"""A brick wall as the maps of a material."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tsnn_lab.datasets._patterns import Values, perlin_noise

_ROWS, _COLUMNS = 12, 4


def brick_wall(u: Values, v: Values, rng: Generator) -> dict[str, NDArray[np.float32]]:
    from scipy.ndimage import gaussian_filter

    stains, warp = perlin_noise(u, v, rng), perlin_noise(u, v, rng) - 0.5
    grain, grit = (gaussian_filter(rng.normal(size=warp.shape), s) * 3 * s for s in (0.8, 2))
    row, down = np.divmod(v * _ROWS + 0.1 * warp, 1)
    column, across = np.divmod(u * _COLUMNS + row / 2, 1)
    inset = np.minimum(np.minimum(across, 1 - across) * 3, np.minimum(down, 1 - down))
    face = np.clip((inset - 0.06 + 0.01 * grit) * 16, 0, 1)
    tints = np.array([0.55, 0.26, 0.18]) * rng.uniform(0.7, 1.25, (_ROWS, _COLUMNS, 1))
    tints += rng.normal(0, 0.015, tints.shape)
    tint = tints[row.astype(int) % _ROWS, column.astype(int) % _COLUMNS]
    height = 0.2 + 0.5 * face + 0.3 * warp + 0.012 * grit + 0.006 * grain
    slopes = [(np.roll(height, 1, axis) - np.roll(height, -1, axis)) * 3 for axis in (1, 0)]
    normal = np.dstack([slopes[0], -slopes[1], np.ones_like(height)])
    shade = (0.65 + 0.7 * stains + 0.05 * grain)[..., None]
    maps = {
        "color": (face[..., None] * tint + (1 - face[..., None]) * [0.6, 0.58, 0.52]) * shade,
        "height": height[..., None],
        "normal": 0.5 + 0.5 * normal / np.linalg.norm(normal, axis=2, keepdims=True),
        "roughness": (0.9 - 0.3 * face * stains + 0.02 * grit)[..., None],
    }
    return {name: np.clip(values, 0, 1).astype(np.float32) for name, values in maps.items()}
