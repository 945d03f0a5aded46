"""Tables, images and toy densities that come with the package. Nothing is downloaded."""

from typing import Any

import numpy as np

from tsnn_lab.base import (
    Data,
    Floats,
    InputError,
    Seed,
    check_choice,
    check_flag,
    check_int,
    check_size,
    generator,
    resource_folder,
)
from tsnn_lab.data import MAX_SIDE, as_image, read_image
from tsnn_lab.datasets._densities import DENSITIES, draw_from_image
from tsnn_lab.datasets._patterns import PATTERNS, RANDOM_PATTERNS, brick_wall, texel_centres

__all__ = ["describe", "from_image", "load", "names"]

_TABLES = {
    "penguins": "Bill, flipper and mass measurements of 333 penguins of the Palmer Archipelago, "
    "with species, island and sex. By Gorman, Williams and Fraser; CC0.",
    "zipcodes": "The distinct locations of the postal codes of the contiguous United States. "
    "By GeoNames; CC BY 4.0.",
    "earthquakes": "Place, depth and magnitude of a week's earthquakes, to 7 February 2018. "
    "By the US Geological Survey; public domain.",
    "seattle_weather": "Seattle's daily precipitation, temperatures, wind and kind of weather, "
    "2012 to 2015. By NOAA; public domain.",
}
_PHOTOGRAPHS = {"astronaut": "Eileen Collins, 512x512, in colour. By NASA; public domain."}
_MATERIALS = {"brick_wall": "A generated material: colour, height, normal and roughness maps."}


class _Default:
    """Marks a seed that was left out, because None asks for fresh draws."""

    def __repr__(self) -> str:
        return "0"


_DEFAULT_SEED = _Default()


def names() -> list[str]:
    """Every name that `load` takes."""
    return [*_TABLES, *_PHOTOGRAPHS, *DENSITIES, *PATTERNS, *RANDOM_PATTERNS, *_MATERIALS]


def describe(name: str) -> str:
    """What a data set holds, with its credit and licence if it has a source."""
    check_choice("name", name, names())
    stored = _TABLES | _PHOTOGRAPHS | _MATERIALS
    return stored[name] if name in stored else (DENSITIES | PATTERNS | RANDOM_PATTERNS)[name][1]


def load(
    name: str,
    *,
    n: int | None = None,
    size: int | tuple[int, int] | None = None,
    seed: Seed | _Default = _DEFAULT_SEED,
) -> Any:
    """A table as a DataFrame, a toy density as (n, 2) float64, or an image as float32 in 0-1.

    A material is a dict of images.

    Args:
        name: one of `names()`.
        n: how many points to draw from a toy density; 10,000 by default.
        size: a test pattern's (width, height), or one number for a square; 512 by default.
        seed: for toy densities, noise and materials. They repeat unless it is None.

    >>> load("moons", n=500).shape, load("penguins").shape
    ((500, 2), (333, 7))
    """
    check_choice("name", name, names())
    given = {"n": n is not None, "size": size is not None, "seed": seed is not _DEFAULT_SEED}
    options = _options(name)
    if unused := [option for option in given if given[option] and option not in options]:
        takes = f"only {' and '.join(options)}" if options else "no options"
        raise InputError(f"{unused[0]} does not apply to {name!r}, which takes {takes}.")

    if name in _TABLES:
        import pandas as pd

        return pd.read_csv(resource_folder("datasets") / f"{name}.csv")
    if name in _PHOTOGRAPHS:
        return read_image(resource_folder("datasets") / f"{name}.png")
    rng = generator(0 if isinstance(seed, _Default) else seed)
    if name in DENSITIES:
        return DENSITIES[name][0](check_int("n", 10_000 if n is None else n, 0), rng)
    u, v = texel_centres(*check_size(512 if size is None else size, MAX_SIDE))
    if name in _MATERIALS:
        return brick_wall(u, v, rng)
    pattern = PATTERNS[name][0](u, v) if name in PATTERNS else RANDOM_PATTERNS[name][0](u, v, rng)
    return pattern.astype(np.float32)


def from_image(image: Data, n: int = 10_000, *, seed: Seed = 0, invert: bool = False) -> Floats:
    """(n, 2) points whose density is proportional to an image's brightness.

    x runs to the right and y upwards, so that the picture is upright when plotted, and the longer
    side spans 0 to 1. Transparent pixels get no points.

    Args:
        image: a path, a PIL image, or an array (h, w) or (h, w, channels).
        seed: the draws repeat by default; None gives fresh ones.
        invert: follow darkness instead, as for ink on paper.

    >>> from_image(load("astronaut"), 500).shape
    (500, 2)
    """
    n, rng = check_int("n", n, 0), generator(seed)
    return draw_from_image(as_image(image, "image"), check_flag("invert", invert), n, rng)


def _options(name: str) -> tuple[str, ...]:
    if name in DENSITIES:
        return ("n", "seed")
    if name in RANDOM_PATTERNS or name in _MATERIALS:
        return ("size", "seed")
    return ("size",) if name in PATTERNS else ()
