"""Normal maps: which maps they are, and which only repeat another with its green turned over."""

from collections.abc import Mapping

import numpy as np

from tsnn_lab.data import Pixels, map_role

_MOST_DIFFERENCE = 0.02
"""The share of a map's variance by which its twin may differ from it, as two JPEGs of it do."""


def is_normal_map(name: str, channels: int) -> bool:
    return channels == 3 and map_role(name) in ("normal", "normal_dx")


def find_twins(maps: Mapping[str, Pixels], allowed: float) -> tuple[tuple[int, int], ...]:
    """The first channel of each DirectX normal map that mirrors an OpenGL one, and that one's.

    `allowed` is the most mean squared difference between the two that may be lost.
    """
    starts = np.cumsum([0, *(pixels.shape[2] for pixels in maps.values())]).tolist()
    normals = [
        (map_role(name), start, pixels)
        for (name, pixels), start in zip(maps.items(), starts, strict=False)
        if is_normal_map(name, pixels.shape[2]) and pixels.min() >= 0 and pixels.max() <= 1
    ]
    twins = {
        start: first
        for role, start, twin in normals
        for other, first, source in normals
        if (role, other) == ("normal_dx", "normal") and _mirrors(twin, source, allowed)
    }
    return tuple(twins.items())


def _mirrors(twin: Pixels, source: Pixels, allowed: float) -> bool:
    difference = twin - source
    difference[..., 1] = twin[..., 1] + source[..., 1] - 1
    variance = np.mean([source[..., i].var(dtype=float) for i in range(3)])
    error = np.square(difference, out=difference).mean(dtype=float)
    return bool(error <= min(allowed, _MOST_DIFFERENCE * variance) + 1e-13)
