"""A material's mip chain: what its maps mean, and how each is filtered."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from tsnn_lab.base import InputError
from tsnn_lab.data import Pixels, as_list, linear_to_srgb, map_kind, srgb_to_linear

Srgb = bool | str | Sequence[str] | None
ALPHA_MODES = ("test", "blend", "data")
_CUTOFF = 0.5
_CLEARANCE = 0.04
"""How far an adjusted alpha stays from the cutoff, so that compression leaves it on its side."""
_UNSEEN = 1e-4
"""The weight of a transparent texel. It gives a wholly transparent area its plain mean."""


class Map(NamedTuple):
    name: str
    channels: int
    srgb: bool
    opacity: bool = False
    """Whether its last channel is an opacity."""


def describe_maps(pixels: Mapping[str, Pixels], srgb: Srgb, alpha: str) -> list[Map]:
    """What each map holds, going by its name and by NeuralTexture's `srgb` and `alpha`."""
    named = [] if srgb is None else list(pixels) * srgb if isinstance(srgb, bool) else as_list(srgb)
    if unknown := [name for name in named if name not in pixels]:
        raise InputError(f"srgb names {unknown}, but the maps are {list(pixels)}.")
    maps = []
    for name, values in pixels.items():
        channels = values.shape[2]
        kind = map_kind(name, channels)
        colour = kind == "colour" or (kind is None and len(pixels) == 1 and channels in (3, 4))
        is_srgb = colour and _is_fraction(values) if srgb is None else name in named
        has_alpha = (channels == 4 and kind != "data") or (channels in (2, 4) and is_srgb)
        opacity = (has_alpha or kind == "opacity") and _is_fraction(values[..., -1])
        maps.append(Map(name, channels, is_srgb, opacity and alpha != "data"))
    return maps


def _is_fraction(values: Pixels) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def mip_chain(
    pixels: Mapping[str, Pixels],
    maps: Sequence[Map],
    name: str,
    sizes: Sequence[tuple[int, int]],
    alpha: str,
) -> Iterator[Pixels]:
    """The mips of one map. Each is the mean of the one before over its texels' areas.

    Colour is averaged in linear light, and by how opaque it is.
    """
    values, [this] = pixels[name], [part for part in maps if part.name == name]
    yield values
    if len(sizes) == 1:
        return
    shown = this.channels - this.opacity
    colours = min(1 if this.channels < 3 else 3, shown) * this.srgb
    masks = [part for part in (this, *maps) if part.opacity and (part is this or this.srgb)]
    weights = pixels[masks[0].name][..., -1] + np.float32(_UNSEEN) if masks else None
    planes = [
        srgb_to_linear(p) if i < colours else p for i, p in enumerate(values.transpose(2, 0, 1))
    ]
    if weights is not None:
        planes = [p * weights if i < shown else p for i, p in enumerate(planes)] + [weights]
    images = [Image.fromarray(plane) for plane in planes]
    coverage = float((values[..., -1] >= _CUTOFF).mean()) if this.opacity else 0
    for size in sizes[1:]:
        images = [image.resize(size, Image.Resampling.BOX) for image in images]
        mip = np.dstack([np.asarray(image) for image in images[: this.channels]])
        if weights is not None:
            mip[..., :shown] /= np.asarray(images[-1])[..., None]
        mip[..., :colours] = linear_to_srgb(mip[..., :colours])
        if this.opacity and alpha == "test":
            mip[..., -1] = _with_coverage(mip[..., -1], coverage)
        yield np.clip(mip, values.min(), values.max()) if weights is not None else mip


def _with_coverage(alpha: Pixels, coverage: float) -> Pixels:
    """The alpha, scaled so that a share `coverage` passes the alpha test (Castaño, 2010)."""
    wanted = round(coverage * alpha.size)
    unsure = np.count_nonzero(np.abs(alpha - _CUTOFF) < 1e-3) * (0 < coverage < 1)
    if abs(np.count_nonzero(alpha >= _CUTOFF) - wanted) + unsure <= 0.02 * wanted:
        return alpha
    # A fine pattern leaves many texels equal. An even dither decides which of them pass.
    rows, columns = np.arange(len(alpha))[:, None], np.arange(alpha.shape[1])
    ranked = alpha + 1e-5 * ((0.7548777 * columns + 0.5698403 * rows) % 1)
    last = np.sort(ranked, axis=None)[-max(wanted, 1)]
    scaled = alpha * np.float32(_CUTOFF / max(last, 1e-3) if wanted else 1)
    passing = np.clip(scaled, _CUTOFF + _CLEARANCE, 1)
    return np.where((ranked >= last) & (wanted > 0), passing, scaled.clip(0, _CUTOFF - _CLEARANCE))
