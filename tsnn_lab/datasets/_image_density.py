"""An image as a density in the plane."""

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._image import luminance


def pixel_masses(image: NDArray[np.float32], invert: bool) -> NDArray[np.float64]:
    """(h, w) brightness, or darkness, times opacity."""
    channels = image.shape[2]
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
    return mass


def draw(mass: NDArray[np.float64], n: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Points uniform within their pixels, with y upwards and the longer side spanning 0-1."""
    height, width = mass.shape
    row, column = np.divmod(rng.choice(mass.size, n, p=mass.ravel() / mass.sum()), width)
    corners = np.column_stack([column, height - 1 - row])
    return np.asarray((corners + rng.random((n, 2))) / max(height, width))
