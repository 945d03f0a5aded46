"""Measures of how alike two images look."""

import importlib
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from tsnn_lab.base import InputError, check_float
from tsnn_lab.data import Pixels, as_image, check_aligned, real_array

_RADIUS = 5


def _pair(a: ArrayLike, b: ArrayLike) -> tuple[Pixels, Pixels]:
    first, second = (
        as_image(real_array(x, n).astype(np.float32), n) for n, x in (("a", a), ("b", b))
    )
    if first.shape != second.shape:
        raise InputError(f"a and b must have the same shape, got {first.shape} and {second.shape}.")
    return first, second


def psnr(a: ArrayLike, b: ArrayLike, *, peak: float = 1.0) -> float:
    """10 log10(peak^2 / mean squared error) of two arrays of one shape, in dB; inf if equal.

    Values are used as given, so 8-bit images need `peak=255`.
    """
    top = check_float("peak", peak)
    check_aligned({"a": a, "b": b})
    first, second = real_array(a, "a"), real_array(b, "b")
    if first.shape != second.shape or not first.size:
        raise InputError(
            f"a and b must have the same shape and not be empty, got {first.shape} and "
            f"{second.shape}."
        )
    for name, values in (("a", first), ("b", second)):
        if not np.isfinite(values).all():
            where = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
            raise InputError(f"{name} must be finite, got {values[where]} at {where}.")
    difference = np.subtract(first, second, dtype=np.float64).ravel()
    error = float(difference @ difference) / difference.size
    return 20 * math.log10(top) - 10 * math.log10(error) if error else math.inf


def ssim(a: ArrayLike, b: ArrayLike, *, peak: float = 1.0) -> float:
    """The structural similarity of Wang et al. (2004), averaged over the channels; 1 if equal.

    The window is a Gaussian of 11x11. Borders are left out, unless that would leave nothing.
    """
    first, second = _pair(a, b)
    top = check_float("peak", peak)
    inner = tuple(
        slice(_RADIUS, -_RADIUS) if n > 2 * _RADIUS else slice(None) for n in first.shape[:2]
    )

    def local(values: np.ndarray) -> np.ndarray:
        return np.asarray(gaussian_filter(values, 1.5, radius=_RADIUS)[inner])

    scores = []
    for i in range(first.shape[2]):
        x, y = (image[..., i].astype(np.float64) / top for image in (first, second))
        mean_x, mean_y = local(x), local(y)
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        structure = (2 * (local(x * y) - product) + 0.03**2) / (
            local(x * x + y * y) - squares + 0.03**2
        )
        scores.append(np.mean((2 * product + 0.01**2) / (squares + 0.01**2) * structure))
    return float(np.mean(scores))


def flip(a: ArrayLike, b: ArrayLike) -> float:
    """The mean FLIP error (Andersson et al., 2020) of `b` against `a`, both sRGB in 0-1.

    It needs `flip-evaluator`. Alpha is left out.
    """
    try:
        evaluator = importlib.import_module("flip_evaluator")
    except ImportError as error:
        raise ImportError("FLIP needs a package: pip install flip-evaluator") from error
    pair = _pair(a, b)
    if pair[0].shape[2] > 4 or min(map(np.min, pair)) < 0 or max(map(np.max, pair)) > 1:
        raise InputError("FLIP takes grey or colour images with values from 0 to 1.")
    colours = [np.ascontiguousarray(p[..., [0, 1, 2] if p.shape[2] > 2 else [0] * 3]) for p in pair]
    return float(evaluator.evaluate(*colours, "LDR", applyMagma=False)[1])


def relative_mse(image: ArrayLike, reference: ArrayLike) -> float:
    """The mean of (image - reference)^2 / (reference^2 + 0.01), as rendering papers define it."""
    found, true = (values.astype(np.float64) for values in _pair(image, reference))
    return float(np.mean((found - true) ** 2 / (true**2 + 0.01)))
