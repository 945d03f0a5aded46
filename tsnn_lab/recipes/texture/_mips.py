"""Mip chains."""

import re
from collections.abc import Iterator

import numpy as np
from PIL import Image

from tsnn_lab.data._image import Pixels, linear_to_srgb, srgb_to_linear

_COLOUR = re.compile(r"colou?r|albedo|diff|emiss|(?<![a-z])(col|base|srgb)(?![a-z])", re.IGNORECASE)
_DATA = re.compile(
    r"norm|rough|metal|height|disp|occlusion|(?<![a-z])(nor|nrm|ao|orm|arm)(?![a-z])", re.IGNORECASE
)


def looks_like_colour(name: str, pixels: Pixels, alone: bool) -> bool:
    """Whether a map is probably in sRGB: by its name, or if it is a lone colour image."""
    if pixels.min() < 0 or pixels.max() > 1:
        return False
    return bool(
        _COLOUR.search(name) or (alone and pixels.shape[2] in (3, 4) and not _DATA.search(name))
    )


def mip_chain(pixels: Pixels, sizes: list[tuple[int, int]], srgb: bool) -> Iterator[Pixels]:
    """Each mip is the mean of the one before over its texels' areas; in linear light if `srgb`."""
    yield pixels
    colours = (1 if pixels.shape[2] < 3 else 3) * srgb
    if len(sizes) > 1:
        planes = [
            Image.fromarray(srgb_to_linear(plane) if i < colours else plane)
            for i, plane in enumerate(np.moveaxis(pixels, 2, 0))
        ]
    for size in sizes[1:]:
        planes = [plane.resize(size, Image.Resampling.BOX) for plane in planes]
        mip = np.dstack([np.asarray(plane) for plane in planes])
        mip[..., :colours] = linear_to_srgb(mip[..., :colours])
        yield mip
