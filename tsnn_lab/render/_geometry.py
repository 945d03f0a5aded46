"""A scene's triangles, as the arrays that rendering/bvh.slang and finish.slang read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import Floats, Floats32, Indices, InputError, Mask
from tsnn_lab.render._hierarchy import Forest
from tsnn_lab.render._parts import MAX_TRIANGLES, Mesh, PBRMaterial

_HASH = np.random.default_rng(0).integers(2**63, size=4, dtype=np.uint64) * 2 + 1


@dataclass(frozen=True)
class Geometry:
    """The triangles are in the forest's order, which keeps those of a mesh together."""

    forest: Forest
    nodes: Floats32
    triangles: Floats32
    faces: NDArray[np.uint32]
    vertices: Floats32
    owners: Indices
    """The mesh of each triangle."""
    first_vertices: Indices
    entangled: frozenset[int]
    """The meshes with a triangle that coincides with another."""

    @classmethod
    def of(cls, meshes: Sequence[Mesh]) -> Self:
        sizes = [len(mesh.faces) for mesh in meshes]
        if sum(sizes) > MAX_TRIANGLES:
            raise InputError(
                f"A scene can have {MAX_TRIANGLES:,} triangles, and this has {sum(sizes):,}."
            )
        firsts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
        points = np.concatenate([mesh.vertices for mesh in meshes])
        faces = np.concatenate([m.faces + first for m, first in zip(meshes, firsts, strict=False)])
        owners = np.repeat(np.arange(len(meshes)), sizes)
        triangles, low, high = _triangles(points, faces)
        emits = np.array([np.any(mesh.material.emission) for mesh in meshes])[owners]
        real = np.flatnonzero(np.abs(_facing(triangles)).sum(axis=1) > 1e-18)
        if not len(real):
            raise InputError("The scene has no triangle with an area.")
        is_kept, copies = _distinct(points, faces[real], emits[real])
        entangled, kept = frozenset(np.unique(owners[real[copies]]).tolist()), real[is_kept]
        forest, order = Forest.of(low[kept], high[kept], owners[kept])
        kept = kept[order]
        triangles, owners = triangles.take(kept, axis=0), owners[kept]
        triangles[:, 0, 3], triangles[:, 1, 3] = owners, _have_holes(meshes)[owners]
        padded = np.zeros((len(kept), 4), np.uint32)
        padded[:, :3] = faces.take(kept, axis=0)
        vertices = np.concatenate([_vertices(mesh) for mesh in meshes])
        return cls(forest, forest.tree(), triangles, padded, vertices, owners, firsts, entangled)

    def _rows_of(self, mesh: int) -> slice:
        return slice(*np.searchsorted(self.owners, [mesh, mesh + 1]))

    def with_moved(self, meshes: Sequence[Mesh], moved: Sequence[int]) -> "Geometry":
        """For the same meshes, of which some have their vertices elsewhere."""
        if self.entangled.intersection(moved):
            return Geometry.of(meshes)
        triangles, forest = self.triangles.copy(), self.forest
        low, high = np.empty((2, len(triangles), 3), np.float32)
        for mesh in moved:
            rows = self._rows_of(mesh)
            faces = self.faces[rows, :3] - self.first_vertices[mesh]
            own, low[rows], high[rows] = _triangles(meshes[mesh].vertices, faces)
            triangles[rows, :, :3] = own[..., :3]
            forest = forest.refitted(mesh, low, high)
        return replace(self, forest=forest, nodes=forest.tree(), triangles=triangles)

    def with_materials(self, meshes: Sequence[Mesh], changed: Sequence[int]) -> "Geometry":
        """For the same meshes, of which some have other materials."""
        if self.entangled.intersection(changed):
            return Geometry.of(meshes)
        marks = _have_holes(meshes)[self.owners]
        if np.array_equal(marks, self.triangles[:, 1, 3]):
            return self
        triangles = self.triangles.copy()
        triangles[:, 1, 3] = marks
        return replace(self, triangles=triangles)

    def areas(self, rows: Indices) -> Floats:
        return np.asarray(np.linalg.norm(_facing(self.triangles[rows].astype(float)), axis=1) / 2)


def _have_holes(meshes: Sequence[Mesh]) -> Mask:
    return np.array([isinstance(m.material, PBRMaterial) and m.material.has_holes for m in meshes])


def _triangles(points: Floats, faces: Indices) -> tuple[Floats32, Floats32, Floats32]:
    """The rows of `Bvh.triangles`, without their `w`, and the corners of their boxes."""
    a, b, c = (points.take(corner, axis=0) for corner in faces.T)
    triangles = np.zeros((len(faces), 3, 4), np.float32)
    triangles[:, 0, :3], triangles[:, 1, :3], triangles[:, 2, :3] = a, b - a, c - a
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    return triangles, low.astype(np.float32), high.astype(np.float32)


def _facing(triangles: Floats | Floats32) -> Floats:
    return np.asarray(np.cross(triangles[:, 1, :3], triangles[:, 2, :3]))


def _vertices(mesh: Mesh) -> Floats32:
    rows = np.ones((len(mesh.vertices), 2, 4), np.float32)
    lengths = np.sqrt(np.einsum("ni,ni->n", mesh.normals, mesh.normals))
    rows[:, 0, :3] = mesh.normals / np.maximum(lengths, 1e-300)[:, None]
    rows[:, :, 3] = 0 if mesh.uv is None else mesh.uv
    if mesh.colors is not None:
        rows[:, 1, :3] = mesh.colors
    return rows


def _distinct(points: Floats, faces: Indices, emits: Mask) -> tuple[Mask, Indices]:
    """Which triangles to keep, and the numbers of all those that coincide with another.

    Of two that coincide, one that emits is kept. Two lamps that face opposite ways both are.
    """
    codes = (points.astype(np.float32) + 0.0).view(np.uint32).astype(np.uint64) @ _HASH[:3]
    codes = ((codes ^ codes >> np.uint64(32)) * _HASH[3])[faces]
    codes ^= codes >> np.uint64(29)
    keys = codes[:, 0] + codes[:, 1] + codes[:, 2]
    ordered = np.sort(keys)
    copies = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    copies = copies[np.argsort(~emits[copies], kind="stable")]
    ranks = np.argsort(codes[copies], axis=1)
    clockwise = (ranks[:, 1] - ranks[:, 0]) % 3 == 2
    _, first, group = np.unique(keys[copies], return_index=True, return_inverse=True)
    reversed_lamp = emits[copies] & (clockwise != clockwise[first][group])
    kept = np.ones(len(faces), bool)
    kept[copies] = False
    kept[copies[np.unique(2 * group + reversed_lamp, return_index=True)[1]]] = True
    return kept, copies
