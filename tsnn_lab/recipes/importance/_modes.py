"""Splits points into groups with empty space between them."""

import numpy as np

from tsnn_lab.base import Floats, Mask, effective_size

_JUDGED = 1000
"""The most points that a split is decided on."""
_NEIGHBOURS = 20
_STRAYS = 2
"""So many points may lie in a gap."""
_GAP = 6
"""A gap is this much longer than the span of the nearest points on either side."""
_TRIES = 12


def separate(x: Floats, weights: Floats, most: int, rng: np.random.Generator) -> list[Mask]:
    """Up to `most` groups of the rows. A single flow can learn modes that nearly touch."""
    groups, done = [np.ones(len(x), bool)], list[Mask]()
    while groups and len(groups) + len(done) < most:
        group = groups.pop(0)
        if (side := _split(x, weights * group, rng)) is None:
            done.append(group)
        else:
            groups += [group & side, group & ~side]
    return done + groups


def _split(x: Floats, weights: Floats, rng: np.random.Generator) -> Mask | None:
    count = min(int(effective_size(weights)), _JUDGED)
    least = max(_NEIGHBOURS, 2 * x.shape[1])
    if count <= 2 * least + _STRAYS + 1:
        return None
    some = x[rng.choice(len(x), count, replace=False, p=weights / weights.sum())]
    centre, spreads = some.mean(axis=0), some.std(axis=0) + 1e-300
    some = (some - centre) / spreads
    directions = _directions(some, rng)
    places = np.sort(directions @ some.T, axis=1)
    last = np.arange(least - 1, count - least - _STRAYS)
    first = last + _STRAYS + 1
    spans = np.maximum(
        places[:, last] - places[:, last - _NEIGHBOURS + 1],
        places[:, first + _NEIGHBOURS - 1] - places[:, first],
    )
    # Among close neighbours a long step can be chance, so it must also be long for the whole.
    spans = np.maximum(spans, 0.1 * places.std(axis=1, keepdims=True))
    gaps = (places[:, first] - places[:, last]) / (spans + 1e-300)
    way, at = np.unravel_index(gaps.argmax(), gaps.shape)
    if gaps[way, at] < _GAP:
        return None
    across = places[way, last[at] : first[at] + 1]
    middle = across[np.diff(across).argmax() :][:2].mean()
    return np.asarray((x - centre) / spreads @ directions[way] > middle)


def _directions(x: Floats, rng: np.random.Generator) -> Floats:
    """The axes, and lines between the two means that Lloyd's method finds from random starts."""
    found = list(np.eye(x.shape[1]))
    distances = (x**2).sum(axis=1) + 1e-300
    for start in rng.choice(x, _TRIES, p=distances / distances.sum()):
        near, far = np.zeros_like(start), start
        for _ in range(4):
            side = (x - (near + far) / 2) @ (far - near) > 0
            if side.any() and not side.all():
                near, far = x[~side].mean(axis=0), x[side].mean(axis=0)
        found.append(far - near)
    return np.array(found)
