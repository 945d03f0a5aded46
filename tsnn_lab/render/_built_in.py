"""The geometry of the built-in scenes."""

import itertools
from collections.abc import Sequence

import numpy as np

from tsnn_lab.render._parts import Camera, Material, Mesh, Triple

_SIDES = ("left", "right", "floor", "ceiling", "back", "front")
_QUADS = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))
"""The numbers of the corners of each side, in the order that makes it face outwards."""


def box(
    low: Triple, high: Triple, material: Material, sides: Sequence[str] = _SIDES, turn: float = 0
) -> Mesh:
    """Some sides of a box, turned about its upright axis by degrees."""
    corners = np.array(list(itertools.product(*zip(low, high, strict=True))), float)
    cos, sin, centre = np.cos(np.radians(turn)), np.sin(np.radians(turn)), corners.mean(axis=0)
    corners = (corners - centre) @ [[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]] + centre
    quads = np.array([_QUADS[_SIDES.index(side)] for side in sides])
    return Mesh(corners, np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]]), material)


def cornell_box() -> tuple[dict[str, Mesh], Camera]:
    room, white = ((-1, 0, -1), (1, 2, 1)), Material((0.73, 0.71, 0.68))
    lamp = Material(0.78, emission=(17, 12, 4))
    meshes = {
        "walls": box(*room, white, ["floor", "ceiling", "back"]),
        "left wall": box(*room, Material((0.63, 0.065, 0.05)), ["left"]),
        "right wall": box(*room, Material((0.14, 0.45, 0.09)), ["right"]),
        "tall block": box((-0.64, 0, -0.6), (-0.04, 1.2, 0), white, turn=18),
        "short block": box((0.03, 0, 0.08), (0.63, 0.6, 0.68), white, turn=-17),
        "light": box((-0.24, 1.98, -0.2), (0.24, 2, 0.18), lamp, ["floor"]),
    }
    return meshes, Camera((0, 1, 3.9), (0, 1, 0), 40)


def indirect_room() -> tuple[dict[str, Mesh], Camera]:
    room, pale = ((-2, 0, -2), (2, 2.5, 2.5)), Material((0.78, 0.76, 0.72))
    gold = Material((0.1, 0.07, 0.02), (0.8, 0.6, 0.25), 0.45)
    lamp = Material(0, emission=(30, 26, 20))
    meshes = {
        "walls": box(*room, pale, ["ceiling", "back", "front", "right"]),
        "left wall": box(*room, Material((0.25, 0.42, 0.7)), ["left"]),
        "floor": box(*room, Material((0.55, 0.36, 0.22), 0.08, 0.35), ["floor"]),
        "screen": box((0.2, 0, -1), (2, 1.9, -0.92), Material((0.7, 0.25, 0.18))),
        "plinth": box((-1.2, 0, -0.7), (-0.5, 0.6, 0), pale, turn=25),
        "cube": box((-1.05, 0.6, -0.55), (-0.65, 1, -0.15), gold, turn=-15),
        "light": box((0.7, 0.8, -1.15), (1.3, 1.4, -1.1), lamp, ["back"]),
    }
    return meshes, Camera((0, 1.25, 2.4), (0, 1.05, 0), 58)
