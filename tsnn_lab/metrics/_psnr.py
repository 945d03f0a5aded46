"""The peak signal-to-noise ratio."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base._checks import check_float
from tsnn_lab.base._errors import InputError
from tsnn_lab.data._table import real_array


def psnr(a: ArrayLike, b: ArrayLike, *, peak: float = 1.0) -> float:
    """10 log10(peak^2 / mean squared error) of two arrays of one shape, in dB; inf if equal.

    Values are used as given, so 8-bit images need `peak=255`.
    """
    top = check_float("peak", peak)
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
