"""The bounding volume hierarchy of rendering/bvh.slang.

Neighbouring triangles of one mesh are first joined into clusters, from the bottom up (Meister and
Bittner, 2018). A tree over the clusters is then built from the top down. When a mesh moves, its
clusters move with it, and only that top is built again.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tsnn_lab.base import Floats, Floats32, Indices, Mask

_CLUSTERS = 8192
"""Clusters are joined until there are about this many."""
_REACH = 3
"""How many of the next clusters, along a Morton curve, each may join."""
_MOST_ROUNDS, _HALVING_DEPTH = 18, 24
"""From that depth on, the top's nodes split in the middle. Both keep the tree within `kDeepest`."""
_TIGHT = 0.8
"""Two triangles share a leaf if their box has no more than this share of their two boxes' areas."""


@dataclass(frozen=True)
class Forest:
    """A child is two rows of four: the lowest corner and a number, the highest and a count."""

    roots: Floats32
    """Each cluster as a child, (clusters, 2, 4)."""
    nodes: Floats32
    """Those within the clusters, (nodes, 2, 2, 4). They are numbered from 0."""
    root_meshes: Indices
    node_meshes: Indices

    @classmethod
    def of(cls, low: Floats32, high: Floats32, meshes: Indices) -> tuple[Self, Indices]:
        """From each triangle's box and mesh. Also returns the order of the triangles in it."""
        order = _morton_order(low + high, meshes)
        boxes, meshes = np.concatenate([low[order].T, high[order].T]).copy(order="C"), meshes[order]
        first, second = _pairs(boxes, meshes, _TIGHT)
        places, counts = np.arange(len(order)), np.ones(len(order), np.float32)
        places[second], counts[first] = first, 2
        order = order[np.argsort(places, kind="stable")]
        kept = _join(boxes, first, second)
        boxes, meshes, counts = boxes[:, kept], meshes[kept], counts[kept]
        numbers = counts.cumsum(dtype=float).astype(np.float32) - counts
        nodes, node_meshes, total = [np.empty((0, 2, 2, 4), np.float32)], [meshes[:0]], 0
        for _ in range(_MOST_ROUNDS):
            if len(meshes) <= _CLUSTERS:
                break
            first, second = _pairs(boxes, meshes, np.inf)
            sides = [_children(boxes[:, i], numbers[i], counts[i]) for i in (first, second)]
            nodes.append(np.stack(sides, axis=1))
            node_meshes.append(meshes[first])
            numbers[first], counts[first], total = (
                total + np.arange(len(first)),
                0,
                total + len(first),
            )
            kept = _join(boxes, first, second)
            boxes, meshes, counts, numbers = (
                boxes[:, kept],
                meshes[kept],
                counts[kept],
                numbers[kept],
            )
        roots = _children(boxes, numbers, counts)
        return cls(roots, np.concatenate(nodes), meshes, np.concatenate(node_meshes)), order

    def refitted(self, mesh: int, low: Floats32, high: Floats32) -> Self:
        """With new boxes for one mesh, given those of all the triangles in the forest's order."""
        nodes, roots = self.nodes.copy(), self.roots.copy()

        def fit(children: Floats32) -> Floats32:
            numbers, counts = children[:, :, 3].astype(np.intp).T
            first, last = numbers[counts > 0], (numbers + counts - 1)[counts > 0]
            children[counts > 0, 0, :3] = np.minimum(low[first], low[last])
            children[counts > 0, 1, :3] = np.maximum(high[first], high[last])
            below = nodes[numbers[counts == 0]]
            children[counts == 0, 0, :3] = np.minimum(below[:, 0, 0, :3], below[:, 1, 0, :3])
            children[counts == 0, 1, :3] = np.maximum(below[:, 0, 1, :3], below[:, 1, 1, :3])
            return children

        # A round's nodes come after their children, so a run of them ends at the first parent.
        own = np.flatnonzero(self.node_meshes == mesh)
        needs = np.where(nodes[own, :, 1, 3] == 0, nodes[own, :, 0, 3], -1).max(axis=1, initial=-1)
        while len(own):
            ready = np.argmax(np.r_[needs >= own[0], True])
            nodes[own[:ready]] = fit(nodes[own[:ready]].reshape(-1, 2, 4)).reshape(-1, 2, 2, 4)
            own, needs = own[ready:], needs[ready:]
        roots[self.root_meshes == mesh] = fit(roots[self.root_meshes == mesh])
        return replace(self, roots=roots, nodes=nodes)

    def tree(self) -> Floats32:
        """All the nodes, with the root first, and with boxes a little wide."""
        top, leaves = _top(self.roots[:, 0, :3].astype(float), self.roots[:, 1, :3].astype(float))
        nodes = np.concatenate([top, self.nodes])
        children = nodes.reshape(-1, 2, 4)
        is_cluster = np.flatnonzero(leaves >= 0)
        children[is_cluster] = self.roots[leaves[is_cluster]]
        is_below = children[:, 1, 3] == 0
        is_below[: len(leaves)] &= leaves >= 0
        children[:, 0, 3] += np.float32(len(top)) * is_below
        margin = np.float32(1e-6 * np.abs(self.roots[:, :, :3]).max())
        children += np.array([[-margin] * 3 + [0], [margin] * 3 + [0]], np.float32)
        return nodes


# From the bottom up. Boxes are (6, n): the lowest corners, then the highest.


def _morton_order(centres: Floats32, meshes: Indices) -> Indices:
    """Mesh by mesh, along a curve through that mesh's own box. `meshes` must be sorted."""
    starts = np.flatnonzero(np.diff(meshes, prepend=-1))
    sizes = np.diff(starts, append=len(meshes))
    low, high = np.minimum.reduceat(centres, starts), np.maximum.reduceat(centres, starts)
    scales = (8191 / np.maximum((high - low).max(axis=1), 1e-30)).astype(np.float32)
    cells = ((centres - low.repeat(sizes, axis=0)) * scales.repeat(sizes)[:, None]).astype(np.intp)
    spread = np.sum([(np.arange(8192) >> bit & 1) << 3 * bit for bit in range(13)], axis=0)
    keys = spread[cells[:, 0]] | spread[cells[:, 1]] << 1 | spread[cells[:, 2]] << 2
    return np.argsort(keys | meshes << 39)


def _areas(sides: Floats32) -> Floats32:
    return np.asarray(sides[0] * sides[1] + sides[2] * (sides[0] + sides[1]))


def _pairs(boxes: Floats32, meshes: Indices, tightness: float) -> tuple[Indices, Indices]:
    """The clusters that are each other's best partners: those with the smallest box together."""
    count = len(meshes)
    least, partners = np.full(count, np.inf, np.float32), np.zeros(count, np.int8)
    for gap in range(1, min(_REACH + 1, count)):
        sides = np.maximum(boxes[3:, :-gap], boxes[3:, gap:])
        sides -= np.minimum(boxes[:3, :-gap], boxes[:3, gap:])
        # In a regular mesh many tie, which would leave long chains that never pair up.
        areas = _areas(sides) + np.float32(1e-30)
        areas[1::2] *= np.float32(1.001)
        areas[meshes[:-gap] != meshes[gap:]] = np.inf
        for own, step in ((slice(gap, None), -gap), (slice(-gap), gap)):
            np.copyto(partners[own], step, where=areas < least[own])
            np.minimum(least[own], areas, out=least[own])
    first = np.flatnonzero(partners > 0)
    second = first + partners[first]
    chosen = partners[second] == -partners[first]
    if tightness < np.inf:
        alone = _areas(boxes[3:] - boxes[:3])
        chosen &= least[first] <= tightness * (alone[first] + alone[second])
    return first[chosen], second[chosen]


def _join(boxes: Floats32, first: Indices, second: Indices) -> Mask:
    """Grow the first boxes around the second, and say which clusters are left."""
    boxes[:3, first] = np.minimum(boxes[:3, first], boxes[:3, second])
    boxes[3:, first] = np.maximum(boxes[3:, first], boxes[3:, second])
    kept = np.ones(boxes.shape[1], bool)
    kept[second] = False
    return kept


def _children(boxes: Floats32, numbers: Floats32, counts: Floats32) -> Floats32:
    return np.column_stack([*boxes[:3], numbers, *boxes[3:], counts]).reshape(-1, 2, 4)


# From the top down


def _top(low: Floats, high: Floats) -> tuple[Floats32, Indices]:
    """Nodes over these boxes, and for each of their children the box that it is, or -1.

    It is built a level at a time, by the surface area heuristic.
    """
    origin, size = low.min(axis=0), (high.max(axis=0) - low.min(axis=0)).max()
    # With the highest corner negated, one running maximum grows a box.
    boxes = np.hstack([1 - (low - origin) / size, (high - origin) / size])
    order = np.arange(len(low))
    starts, counts = np.array([0]), np.array([len(low)])
    levels: list[Floats32] = []
    leaves: list[Indices] = []
    while len(starts):
        run = np.repeat(np.arange(len(starts)), counts)
        firsts = np.cumsum(counts) - counts
        places = starts[run] + np.arange(len(run)) - firsts[run]
        halve = len(levels) >= _HALVING_DEPTH
        within, left = _split(boxes[order[places]], run, firsts, counts, halve)
        order[places] = members = order[places][within]
        # A lone box is both children of the root.
        offsets = np.column_stack([0 * left, np.minimum(left, counts - 1)])
        edges = (firsts[:, None] + offsets).ravel()
        starts = (starts[:, None] + offsets).ravel()
        counts = np.column_stack([left, np.maximum(counts - left, 1)]).ravel()
        is_node = counts > 1
        nodes = np.zeros((len(starts), 2, 4), np.float32)
        nodes[:, 0, :3] = np.minimum.reduceat(low[members], edges)
        nodes[:, 1, :3] = np.maximum.reduceat(high[members], edges)
        nodes[:, 0, 3] = sum(map(len, levels)) + len(starts) // 2 + np.cumsum(is_node) - 1
        levels.append(nodes.reshape(-1, 2, 2, 4))
        leaves.append(np.where(is_node, -1, order[starts]))
        starts, counts = starts[is_node], counts[is_node]
    return np.concatenate(levels), np.concatenate(leaves)


def _split(
    boxes: Floats, run: Indices, firsts: Indices, counts: Indices, halve: bool
) -> tuple[Indices, Indices]:
    """For each node's run of boxes: their best order, and how many go to its left child."""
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
