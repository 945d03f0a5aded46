"""A scene as the arrays of `Scene` in rendering/scene.slang, its hierarchy among them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import Floats, Floats32, Indices, InputError, Mask, Reals
from tsnn_lab.data import EnvironmentMap, luminance
from tsnn_lab.render._obj import MAX_TRIANGLES
from tsnn_lab.render._parts import Mesh
from tsnn_lab.runtime import Arguments, Device

_LEAF = 2
_HALVING_DEPTH = 36
"""From this depth on, each node splits in the middle, which keeps the tree within `kDeepest`."""


def scene_tables(meshes: Sequence[Mesh], environment: EnvironmentMap | None) -> Arguments:
    if (count := sum(len(mesh.faces) for mesh in meshes)) > MAX_TRIANGLES:
        raise InputError(f"A scene can have {MAX_TRIANGLES:,} triangles, and this has {count:,}.")
    materials = np.zeros((len(meshes), 3, 4))
    for rows, m in zip(materials, (mesh.material for mesh in meshes), strict=True):
        rows[:, :3], rows[0, 3] = np.array([m.diffuse, m.specular, m.emission]), m.roughness
    brightness = luminance(materials[None, :, 2, :3])[0]
    corners = np.concatenate([mesh.vertices[mesh.faces] for mesh in meshes])
    owners = np.repeat(np.arange(len(meshes)), [len(mesh.faces) for mesh in meshes])
    kept = _distinct(corners, brightness[owners] > 0)
    if not len(kept):
        raise InputError("The scene has no triangle with an area.")
    nodes, order = _hierarchy(corners[kept])
    kept = kept[order]
    corners, owners = corners[kept], owners[kept]
    edges = corners[:, 1:] - corners[:, :1]
    triangles = _padded(np.concatenate([corners[:, :1], edges], axis=1))
    triangles[:, 0, 3] = owners
    normals = np.concatenate([mesh.normals[mesh.faces] for mesh in meshes])[kept]
    normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-300)

    powers = brightness[owners] * np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) / 2
    lamps = np.flatnonzero(powers)
    image = np.zeros((1, 1, 3)) if environment is None else np.maximum(environment.image, 0)
    share = (0.5 if len(lamps) else 1.0) * bool(luminance(image).any())
    return {
        "bvh": {"nodes": nodes, "triangles": triangles},
        "triangleCount": len(kept),
        "normals": _padded(normals),
        "materials": materials.astype(np.float32),
        "lamps": lamps.astype(np.uint32),
        "lampThresholds": _thresholds(powers[lamps]),
        "lampCount": len(lamps),
        "lampDensity": float((1 - share) / (powers.sum() or 1)),
        "environment": _environment(image, share),
        "environmentShare": share,
        "clearance": float(4e-6 * np.abs(corners).max()),
    }


def _distinct(corners: Floats, emits: Mask) -> Indices:
    """The numbers of the triangles that have an area, without duplicates.

    Of two that coincide, one that emits is kept. Two lamps that face opposite ways both are.
    """
    facing = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    real = np.flatnonzero(np.abs(facing).max(axis=1) > 1e-18)
    real = real[np.argsort(~emits[real], kind="stable")]
    points = corners[real].astype(np.float32) + 0.0
    ranks = np.lexsort(points.transpose(2, 0, 1), axis=1)
    keys = np.take_along_axis(points, ranks[..., None], axis=1).reshape(-1, 9)
    clockwise = (ranks[:, 1] - ranks[:, 0]) % 3 == 2
    _, first, group = np.unique(keys.view("V36").ravel(), return_index=True, return_inverse=True)
    reversed_lamp = emits[real] & (clockwise != clockwise[first][group])
    return np.sort(real[np.unique(2 * group + reversed_lamp, return_index=True)[1]])


def _padded(vectors: Reals) -> Floats32:
    return np.concatenate([vectors, 0 * vectors[..., :1]], axis=-1, dtype=np.float32)


def _thresholds(masses: Floats) -> NDArray[np.uint32]:
    totals = np.cumsum(masses)
    return np.asarray(totals / (totals[-1] if masses.any() else 1) * (2**32 - 1), np.uint32)


def _environment(image: Reals, share: float) -> Arguments:
    height, width, channels = image.shape
    solid_angles = -np.diff(np.cos(np.linspace(0, np.pi, height + 1)))[:, None] * 2 * np.pi / width
    masses = luminance(image) * solid_angles
    pixels = _padded(image[..., [0, 1, 2] if channels > 2 else [0, 0, 0]])
    pixels[..., 3] = share * masses / solid_angles / (masses.sum() or 1)
    return {"pixels": pixels, "thresholds": _thresholds(masses), "size": (width, height)}


def upload(device: Device, tables: Arguments) -> Arguments:
    """The same tables, with a buffer in place of each array."""
    arrays = {name: device.upload(a) for name, a in tables.items() if isinstance(a, np.ndarray)}
    structs = {name: upload(device, s) for name, s in tables.items() if isinstance(s, dict)}
    return {**tables, **arrays, **structs}


def _hierarchy(corners: Floats) -> tuple[Floats32, Indices]:
    """The nodes of rendering/bvh.slang, (n, 2, 2, 4), and the order of the triangles in them.

    It is built a level at a time, by the surface area heuristic.
    """
    low, high = corners.min(axis=1), corners.max(axis=1)
    origin, size = low.min(axis=0), np.ptp(corners, axis=(0, 1)).max()
    # With the highest corner negated, one running maximum grows a box.
    boxes = np.hstack([1 - (low - origin) / size, (high - origin) / size])
    order = np.arange(len(corners))
    starts, counts = np.array([0]), np.array([len(corners)])
    levels: list[Floats32] = []
    while len(starts):
        run = np.repeat(np.arange(len(starts)), counts)
        firsts = np.cumsum(counts) - counts
        places = starts[run] + np.arange(len(run)) - firsts[run]
        halve = len(levels) >= _HALVING_DEPTH
        within, left = _split(boxes[order[places]], run, firsts, counts, halve)
        order[places] = members = order[places][within]
        # A lone triangle is both children of the root.
        offsets = np.column_stack([0 * left, np.minimum(left, counts - 1)])
        edges = (firsts[:, None] + offsets).ravel()
        starts = (starts[:, None] + offsets).ravel()
        counts = np.column_stack([left, np.maximum(counts - left, 1)]).ravel()
        is_node = counts > _LEAF
        nodes = np.empty((len(starts), 2, 4), np.float32)
        nodes[:, 0, :3] = np.minimum.reduceat(low[members], edges) - 1e-6 * size
        nodes[:, 1, :3] = np.maximum.reduceat(high[members], edges) + 1e-6 * size
        numbers = sum(map(len, levels)) + len(starts) // 2 + np.cumsum(is_node) - 1
        nodes[:, 0, 3], nodes[:, 1, 3] = np.where(is_node, numbers, starts), counts * ~is_node
        levels.append(nodes.reshape(-1, 2, 2, 4))
        starts, counts = starts[is_node], counts[is_node]
    return np.concatenate(levels), order


def _split(
    boxes: Floats, run: Indices, firsts: Indices, counts: Indices, halve: bool
) -> tuple[Indices, Indices]:
    """For each node's run of triangles: their best order, and how many go to its left child."""
    before = np.arange(len(run)) - firsts[run] + 1
    after, lift = counts[run] - before, 2.0 * run[:, None]
    best_costs = np.full(len(counts), np.inf)
    best_order, best_left = np.arange(len(run)), np.ones_like(counts)
    for axis in range(3):
        order = np.argsort(2 * lift[:, 0] + boxes[:, 3 + axis] - boxes[:, axis], kind="stable")
        left = _area(np.maximum.accumulate(boxes[order] + lift) - lift)
        right = _area(np.maximum.accumulate((boxes[order] - lift)[::-1])[::-1] + lift)
        costs = (left * before + np.roll(right, -1) * after) * (not halve)
        costs += 1e-12 * abs(before - after)  # of equal splits, the most even one wins
        costs[after == 0] = np.inf
        least = np.minimum.reduceat(costs, firsts)
        at = np.minimum.reduceat(np.where(costs == least[run], before, len(run)), firsts)
        better = least < best_costs
        best_costs, best_left = np.where(better, least, best_costs), np.where(better, at, best_left)
        best_order = np.where(better[run], order, best_order)
    return best_order, best_left


def _area(boxes: Floats) -> Floats:
    x, y, z = (boxes[:, :3] + boxes[:, 3:] - 1).T
    return np.asarray(x * y + y * z + z * x)
