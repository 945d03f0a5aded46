"""Test patterns and a material, as functions of the texel centres `u` (1, w) and `v` (h, 1)."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tsnn_lab.base import Floats32

Values = NDArray[np.float64]
_ROWS, _COLUMNS = 12, 4
"""Of bricks."""


def texel_centres(width: int, height: int) -> tuple[Values, Values]:
    return (np.arange(width)[None, :] + 0.5) / width, (np.arange(height)[:, None] + 0.5) / height


def _odd(x: Values) -> Values:
    return np.floor(x) % 2


def _radius(u: Values, v: Values) -> Values:
    return np.hypot(u - 0.5, v - 0.5)


def radial_gradient(u: Values, v: Values) -> Values:
    return 1 - _radius(u, v) * 2**0.5


def checkerboard(u: Values, v: Values) -> Values:
    return np.abs(_odd(8 * u) - _odd(8 * v))


def stripes(u: Values, v: Values) -> Values:
    return _odd(16 * u) * np.ones_like(v)


def concentric_circles(u: Values, v: Values) -> Values:
    return _odd(16 * _radius(u, v))


def perlin_noise(u: Values, v: Values, rng: Generator) -> Values:
    noise = np.zeros((v.size, u.size))
    for octave in range(4):
        noise += _gradient_noise(u, v, 4 << octave, rng) / 2**octave
    return np.clip(0.5 + 0.6 * noise, 0, 1)


def _gradient_noise(u: Values, v: Values, cells: int, rng: Generator) -> Values:
    """Random slopes at the corners of a lattice, blended with Perlin's quintic."""
    angles = rng.uniform(0, 2 * np.pi, (cells + 1, cells + 1))
    slope_x, slope_y = np.cos(angles), np.sin(angles)
    column, row = (u * cells).astype(int), (v * cells).astype(int)
    noise = np.zeros((v.size, u.size))
    for i, j in ((row, column), (row, column + 1), (row + 1, column), (row + 1, column + 1)):
        x, y = u * cells - j, v * cells - i
        noise += _fade(1 - abs(x)) * _fade(1 - abs(y)) * (slope_x[i, j] * x + slope_y[i, j] * y)
    return noise


def _fade(t: Values) -> Values:
    return t**3 * (t * (6 * t - 15) + 10)


PATTERNS: dict[str, tuple[Callable[[Values, Values], Values], str]] = {
    "radial_gradient": (radial_gradient, "White at the centre, fading to black in the corners."),
    "checkerboard_pattern": (checkerboard, "8x8 black and white squares."),
    "stripes": (stripes, "16 upright black and white stripes."),
    "concentric_circles": (concentric_circles, "Black and white rings, each 1/16 of a side wide."),
}

RANDOM_PATTERNS: dict[str, tuple[Callable[[Values, Values, Generator], Values], str]] = {
    "perlin_noise": (perlin_noise, "Four octaves of gradient noise, from 4 to 32 cells a side.")
}


def brick_wall(u: Values, v: Values, rng: Generator) -> dict[str, Floats32]:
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
