"""Where a sampler's points go in a picture."""

import numpy as np

from tsnn_lab.recipes.importance._blocks import Floats
from tsnn_lab.recipes.importance._structure import SamplerStructure

SPHERE_LABELS = ("azimuth, degrees", "elevation, degrees")


def places_of(points: Floats, sphere: bool) -> Floats:
    if not sphere:
        return points
    x, y, z = points.T
    return np.asarray(np.degrees([np.arctan2(x, -z), np.arcsin(np.clip(y, -1, 1))]).T)


def directions_at(places: Floats) -> Floats:
    azimuth, elevation = np.radians(places).T
    radius = np.cos(elevation)
    return np.column_stack([radius * np.sin(azimuth), np.sin(elevation), -radius * np.cos(azimuth)])


def limits_of(places: Floats, weights: Floats, structure: SamplerStructure) -> Floats:
    """The bounds, or a margin around the target's mass where that is far smaller."""
    if structure.sphere:
        return np.array([(-180.0, 180.0), (-90.0, 90.0)])
    support = structure.support
    some = places[np.random.default_rng(0).choice(len(places), 5000, p=weights / weights.sum())]
    low, high = np.quantile(some, [0.005, 0.995], axis=0)
    margin = 0.3 * (high - low) + (high == low)
    whole = support.upper - support.lower < 8 * (high - low)
    lower = np.where(whole, support.lower, np.maximum(low - margin, support.lower))
    upper = np.where(whole, support.upper, np.minimum(high + margin, support.upper))
    return np.column_stack([lower, upper])
