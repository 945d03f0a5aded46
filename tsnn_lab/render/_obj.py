"""Wavefront's OBJ files.

The lines are read here because trimesh's reader goes wrong in silence. It counts negative indices
from the end of the file, fans concave faces, and drops a colour that a comment follows.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tsnn_lab.base import DataWarning, Floats, Indices, InputError, check_choice, warn
from tsnn_lab.render._mtl import UNNAMED, read_materials
from tsnn_lab.render._parts import MAX_TRIANGLES, AnyMaterial, Material, Mesh


def read_obj(file: Path, given: Mapping[str, AnyMaterial]) -> dict[str, Mesh]:
    """A mesh for each material that the file uses. Those in `given` replace the file's own."""
    from tsnn_lab.render._obj_words import ObjWords

    words = ObjWords(file)
    for line in map(words.line, words.rows("surf")):
        raise line.error("the renderer has no free-form surfaces. Export them as polygons")
    sides = words.counts(words.rows("f"))
    if np.maximum(sides - 2, 0).sum() > MAX_TRIANGLES:
        raise InputError(f"{file} has over {MAX_TRIANGLES:,} triangles, the limit.")
    points, widths = words.numbers("v", 3, 3)
    normals = words.numbers("vn", 3, 3)[0]
    uvs = words.numbers("vt", 1, 2)[0] * (1, -1) + (0, 1)  # an OBJ file's v runs up the image
    corners = words.corners()
    if not (sides > 2).any():
        raise InputError(f"{file} has no faces, so it is not an OBJ file of a surface.")
    switches, firsts = words.rows("usemtl"), np.cumsum(sides) - sides
    names = [UNNAMED, *(words.line(row).name or UNNAMED for row in switches)]
    runs = np.split(np.arange(len(sides)), np.searchsorted(words.rows("f"), switches))
    polygons: dict[str, list[Indices]] = {}
    for name, run in zip(names, runs, strict=True):
        if (sides[run] > 2).any():
            polygons.setdefault(name, []).append(run[sides[run] > 2])
    for name in given:
        check_choice("Each name in materials", name, polygons)
    chosen = {name: np.concatenate(own) for name, own in polygons.items()}
    wanted = [name for name in chosen if name not in given]
    mapped = {name for name in wanted if corners[firsts[chosen[name]], 1].any()}
    libraries = [words.line(row).name for row in words.rows("mtllib")]
    known = {**read_materials(file, libraries, wanted, mapped), **given}
    if (widths >= 6).any() and not chosen.keys() <= known.keys():
        warn(f"{file} has vertex colours, which the renderer leaves out.", DataWarning)
    meshes = {}
    for name, own in chosen.items():
        starts = {count: firsts[own[sides[own] == count]] for count in np.unique(sides[own])}
        groups = [corners[at[:, None] + np.arange(count)] for count, at in starts.items()]
        at, place, facing = _triangulate(points, groups).T
        faces, uv = np.arange(len(at)).reshape(-1, 3), uvs[place] if place.any() else None
        meshes[name] = Mesh(points[at], faces, known.get(name, Material()), normals[facing], uv)
    return meshes


def _triangulate(points: Floats, groups: list[Indices]) -> Indices:
    """The triangles' corners, (3 n, 3), which run the way that their polygons do.

    Each group has the polygons with one number of corners, (polygons, corners, 3).
    """
    import mapbox_earcut

    parts = []
    for corners in groups:
        if (count := corners.shape[1]) == 3:
            parts.append(corners)
            continue
        outlines = points[corners[..., 0]] - points[corners[:, :1, 0]]
        blades = np.cross(outlines[:, 1:-1], outlines[:, 2:])
        normals = blades.sum(axis=1)
        concave = (np.einsum("nti,ni->nt", blades, normals) < 0).any(axis=1)
        parts.append(corners[~concave][:, [(0, i, i + 1) for i in range(1, count - 1)]])
        for i in np.flatnonzero(concave):
            flat = np.delete(outlines[i], np.abs(normals[i]).argmax(), axis=1).copy(order="C")
            ears = mapbox_earcut.triangulate_float64(flat, np.array([count], np.uint32))
            # Three corners of a polygon, taken in its order, face its way.
            parts.append(corners[i, np.sort(ears.reshape(-1, 3), axis=1)])
    return np.concatenate([part.reshape(-1, 3) for part in parts])
