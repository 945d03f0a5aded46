"""Builds the hierarchy of rendering/bvh.slang, a level at a time, by the surface area heuristic."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
_LEAF = 2
_HALVING_DEPTH = 36
"""From here on runs are halved, which keeps the depth within `kDeepest`."""


def build(corners: Floats) -> tuple[NDArray[np.float32], Indices]:
    """The nodes, (n, 2, 2, 4), and the order of the triangles (m, 3, 3) that they refer to."""
    low, high = corners.min(axis=1), corners.max(axis=1)
    origin, size = low.min(axis=0), np.ptp(corners, axis=(0, 1)).max()
    # With the highest corner negated, one running maximum grows a box.
    boxes = np.hstack([1 - (low - origin) / size, (high - origin) / size])
    order = np.arange(len(corners))
    starts, counts = np.array([0]), np.array([len(corners)])
    levels: list[NDArray[np.float32]] = []
    while len(starts):
        run = np.repeat(np.arange(len(starts)), counts)
        firsts = np.cumsum(counts) - counts
        places = starts[run] + np.arange(len(run)) - firsts[run]
        within, left = _split(
            boxes[order[places]], run, firsts, counts, len(levels) >= _HALVING_DEPTH
        )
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
    """The best order within each run, and how many of it go left."""
    before = np.arange(len(run)) - firsts[run] + 1
    after, lift = counts[run] - before, 2.0 * run[:, None]
    best_costs = np.full(len(counts), np.inf)
    best_order, best_left = np.arange(len(run)), np.ones_like(counts)
    for axis in range(3):
        order = np.argsort(2 * lift[:, 0] + boxes[:, 3 + axis] - boxes[:, axis], kind="stable")
        left = _area(np.maximum.accumulate(boxes[order] + lift) - lift)
        right = _area(np.maximum.accumulate((boxes[order] - lift)[::-1])[::-1] + lift)
        costs = (left * before + np.roll(right, -1) * after) * (not halve) + 1e-12 * abs(
            before - after
        )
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
