"""Checks of settings and arguments, with errors that say what was expected and what came."""

import difflib
import math
import numbers
import os
import sys
from collections.abc import Collection

import numpy as np

from tsnn_lab.base._errors import InputError

Seed = int | np.random.Generator | None
MAX_SIDE = 16384
MAX_STEPS = 10**9
CHUNK_VALUES = 1 << 22
"""Large tables are converted and sent to a device this many values at a time."""


def check_int(name: str, value: object, low: int, high: int | None = None) -> int:
    """A whole number within the limits. Floats such as 1e6 count."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = int(value) if isinstance(value, numbers.Integral) else float(value)
        if number % 1 == 0 and low <= number and (high is None or number <= high):
            return int(number)
    limits = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    raise InputError(f"{name} must be a whole number {limits}, got {value!r}.")


def environment_int(name: str, low: int, high: int, default: int) -> int:
    text = os.environ.get(name, "").strip()
    return check_int(name, int(text) if text.isdecimal() else text, low, high) if text else default


def check_float(
    name: str, value: object, *, zero_allowed: bool = False, below: float = math.inf
) -> float:
    """A finite number above zero (or at it, if allowed) and under `below`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if (number > 0 or (zero_allowed and number == 0)) and number < below:
            return number
    low = "of at least 0" if zero_allowed else "above 0"
    high = "" if below == math.inf else f" and below {below:g}"
    raise InputError(f"{name} must be a finite number {low}{high}, got {value!r}.")


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    listed = ", ".join(map(repr, choices))
    raise InputError(f"{name} must be one of {listed}, got {value!r}.{suggestion(value, choices)}")


def suggestion(value: object, choices: Collection[str]) -> str:
    """A sentence that names the closest choice, if one is close."""
    close = difflib.get_close_matches(str(value), list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def generator(seed: Seed) -> np.random.Generator:
    """A generator for `seed`. With None, its draws differ from run to run."""
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(check_int("seed", seed, 0))


def seed_number(seed: Seed) -> int:
    """The seed as a whole number. None and a Generator give a new number each time."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**53))
    return check_int("seed", seed, 0)


def draw_key(rng: np.random.Generator) -> tuple[int, int]:
    """The key of a kernel's counter-based random numbers."""
    first, second = rng.integers(2**32, size=2)
    return int(first), int(second)


def fill_masked(x: object) -> object:
    """A masked array, or a list of them, with NaN where it is masked; anything else as it is."""
    # numpy.ma is slow to import, and there is no masked array until someone has done so.
    if "numpy.ma" not in sys.modules:
        return x
    if isinstance(x, list | tuple) and any(isinstance(item, np.ma.MaskedArray) for item in x):
        return [fill_masked(item) for item in x]
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        values = x.data if x.dtype.kind in "biufc" else x.data.astype(object)
        return np.where(x.mask, np.nan, values)
    return x


def check_size(size: object, most: int = MAX_SIDE) -> tuple[int, int]:
    sides = np.asarray(size, object).tolist()
    sides = sides if isinstance(sides, list) else [size, size]
    if len(sides) != 2:
        raise InputError(f"size must be (width, height), got {size!r}.")
    width, height = (check_int("Each side of size", side, 1, most) for side in sides)
    return width, height


def check_shape(name: str, found: int, columns: int, shape: tuple[int, ...]) -> None:
    if found != columns:
        raise InputError(
            f"{name} must have {columns} column{'s' * (columns != 1)}, as in the fit, but has "
            f"{found}: expected the shape (rows, {columns}), got {shape}."
        )
