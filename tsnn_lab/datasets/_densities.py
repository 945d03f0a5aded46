"""Densities in two dimensions: toys, and images. Each draws `n` independent points, (n, 2)."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tsnn_lab.base import Floats32, InputError, Reals
from tsnn_lab.data import luminance

Points = NDArray[np.float64]


def _polar(radius: Points | float, angle: Reals) -> Points:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def moons(n: int, rng: Generator) -> Points:
    side = rng.choice([-1.0, 1.0], (n, 1))
    arc = _polar(1.0, rng.uniform(0, np.pi, n)) - (0.5, 0.25)
    return np.asarray(side * arc + rng.normal(0, 0.1, (n, 2)))


def rings(n: int, rng: Generator, count: int) -> Points:
    radius = rng.integers(1, count + 1, n).astype(np.float64)
    return _polar(radius, rng.uniform(0, 2 * np.pi, n)) + rng.normal(0, 0.1, (n, 2))


def spirals(n: int, rng: Generator) -> Points:
    # The square root spreads the points about evenly along an arm.
    along = np.sqrt(rng.random(n))
    angle = np.pi * (3 * along + rng.integers(2, size=n))
    return _polar(3 * along, angle) + rng.normal(0, 0.1, (n, 2))


def checkerboard(n: int, rng: Generator) -> Points:
    column = rng.integers(4, size=n)
    row = 2 * rng.integers(2, size=n) + column % 2
    return 2 * (np.column_stack([column, row]) + rng.random((n, 2))) - 4


def eight_gaussians(n: int, rng: Generator) -> Points:
    return _polar(3.0, rng.integers(8, size=n) * (np.pi / 4)) + rng.normal(0, 0.3, (n, 2))


def pinwheel(n: int, rng: Generator) -> Points:
    along, across = rng.normal(1, 0.3, n), rng.normal(0, 0.1, n)
    angle = rng.integers(5, size=n) * (2 * np.pi / 5) + 0.25 * np.exp(along)
    return 2 * (_polar(along, angle) + _polar(across, angle + np.pi / 2))


def banana(n: int, rng: Generator) -> Points:
    x = rng.normal(0, 1, n)
    return np.column_stack([x, rng.normal(x**2 - 1, 0.5)])


def funnel(n: int, rng: Generator) -> Points:
    log_variance = rng.normal(0, 3, n)
    return np.column_stack([rng.normal(0, np.exp(log_variance / 2)), log_variance])


DENSITIES: dict[str, tuple[Callable[[int, Generator], Points], str]] = {
    "moons": (moons, "Two interleaved half circles of radius 1, with noise of 0.1."),
    "circles": (partial(rings, count=2), "Equally likely circles of radius 1 and 2; noise of 0.1."),
    "rings": (partial(rings, count=4), "Equally likely circles of radius 1 to 4; noise of 0.1."),
    "spirals": (spirals, "Two arms of one and a half turns out to radius 3, with noise of 0.1."),
    "checkerboard": (checkerboard, "Uniform on eight squares of a 4x4 board from -4 to 4."),
    "eight_gaussians": (eight_gaussians, "Eight normals of scale 0.3 on a circle of radius 3."),
    "pinwheel": (pinwheel, "Five stretched normals, bent around the origin."),
    "banana": (banana, "x is standard normal; y is normal with mean x^2 - 1 and scale 0.5."),
    "funnel": (funnel, "Neal's funnel: y is normal with scale 3; x is normal with variance e^y."),
}


def draw_from_image(image: Floats32, invert: bool, n: int, rng: Generator) -> Points:
    """Pixels are chosen by brightness, or darkness, times opacity. Points are uniform in them."""
    height, width, channels = image.shape
    mass = luminance(image)
    if mass.min() < 0:
        raise InputError(f"image must not be negative, but its brightness falls to {mass.min():g}.")
    if invert:
        mass = max(mass.max(), 1.0) - mass
    if channels in (2, 4):
        mass *= np.clip(image[..., -1], 0, 1)
    if not mass.any():
        shade = "white" if invert else "black"
        raise InputError(f"image is {shade} or transparent everywhere: there is nothing to draw.")
    row, column = np.divmod(rng.choice(mass.size, n, p=mass.ravel() / mass.sum()), width)
    corners = np.column_stack([column, height - 1 - row])
    return np.asarray((corners + rng.random((n, 2))) / max(height, width))
