"""Cuts polygons into triangles."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
_MOST_EARS = 500
"""A concave polygon with more corners is cut as a fan, since clipping ears is cubic."""


def triangulate(
    points: NDArray[np.float64], polygons: Sequence[Sequence[tuple[int, int]]]
) -> Indices:
    """The triangles' corners, (3 n, 2). The first of a corner's two numbers picks its point."""
    parts = [np.empty((0, 2), np.intp)]
    for count, group in itertools.groupby(sorted(polygons, key=len), len):
        corners = np.array(list(group), np.intp)
        outlines = points[corners[..., 0]] - points[corners[:, :1, 0]]
        normals = np.cross(outlines, np.roll(outlines, -1, axis=1)).sum(axis=1)
        fan = np.array([(0, i, i + 1) for i in range(1, count - 1)])
        facing = np.einsum("nti,ni->nt", np.cross(outlines[:, 1:-1], outlines[:, 2:]), normals)
        concave = (facing < 0).any(axis=1) & (count <= _MOST_EARS)
        parts.append(corners[~concave][:, fan].reshape(-1, 2))
        parts += [corners[i, _clip_ears(outlines[i], normals[i])] for i in np.flatnonzero(concave)]
    return np.concatenate(parts)


def _clip_ears(outline: NDArray[np.float64], normal: NDArray[np.float64]) -> list[int]:
    def is_ear(ear: list[int]) -> bool:
        corners, others = outline[ear], outline[[i for i in left if i not in ear]]
        edges = np.roll(corners, -1, axis=0) - corners
        sides = np.cross(edges, others[:, None] - corners) @ normal
        return bool(
            np.cross(edges[0], edges[1]) @ normal > 0 and not (sides >= 0).all(axis=1).any()
        )

    left, cut = list(range(len(outline))), []
    while len(left) > 3:
        candidates = ([left[i - 2], left[i - 1], left[i]] for i in range(len(left)))
        ear = next(filter(is_ear, candidates), left[:3])
        cut += ear
        left.remove(ear[1])
    return cut + left
