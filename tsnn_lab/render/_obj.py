"""Wavefront's OBJ files.

The lines are read here because trimesh's reader goes wrong in silence. It counts negative indices
from the end of the file, fans concave faces, and drops a colour that a comment follows.
"""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tsnn_lab.base import DataWarning, Floats, Indices, InputError, check_choice, warn
from tsnn_lab.render._mtl import UNNAMED, read_materials
from tsnn_lab.render._obj_lines import Line, read_lines
from tsnn_lab.render._parts import MAX_TRIANGLES, AnyMaterial, Material, Mesh

Polygon = list[tuple[int, int, int]]
"""The number of each corner's vertex, normal and uv, from 1. A corner without one has 0."""


def read_obj(file: Path, given: Mapping[str, AnyMaterial]) -> dict[str, Mesh]:
    """A mesh for each material that the file uses. Those in `given` replace the file's own."""
    vertices, normals, places = [[0.0] * 3], [[0.0] * 3], [[0.0] * 2]
    polygons: dict[str, list[Polygon]] = {}
    libraries, material, triangles, is_painted = [], UNNAMED, 0, False
    for line in read_lines(file):
        if line.keyword == "v":
            values = line.numbers(3)
            vertices.append(values[:3])
            is_painted |= len(values) >= 6
        elif line.keyword == "vn":
            normals.append(line.numbers(3)[:3])
        elif line.keyword == "vt":
            places.append([0, 0] if "nan" in line.rest.lower() else [*line.numbers(1), 0][:2])
        elif line.keyword == "f":
            if len(polygon := _polygon(line, len(vertices), len(normals), len(places))) < 3:
                continue
            polygons.setdefault(material, []).append(polygon)
            if (triangles := triangles + len(polygon) - 2) > MAX_TRIANGLES:
                raise InputError(f"{file} has over {MAX_TRIANGLES:,} triangles, the limit.")
        elif line.keyword == "usemtl":
            material = line.name or UNNAMED
        elif line.keyword == "mtllib":
            libraries.append(line.name)
        elif line.keyword == "surf":
            raise line.error("the renderer has no free-form surfaces. Export them as polygons")
    if not polygons:
        raise InputError(f"{file} has no faces, so it is not an OBJ file of a surface.")
    for name in given:
        check_choice("Each name in materials", name, polygons)
    wanted = [name for name in polygons if name not in given]
    mapped = {name for name in wanted if any(polygon[0][2] for polygon in polygons[name])}
    known = {**read_materials(file, libraries, wanted, mapped), **given}
    if is_painted and not polygons.keys() <= known.keys():
        warn(f"{file} has vertex colours, which the renderer leaves out.", DataWarning)
    points, directions, meshes = np.array(vertices), np.array(normals), {}
    uvs = np.array(places) * (1, -1) + (0, 1)  # an OBJ file's v runs up the image
    for name, group in polygons.items():
        at, facing, place = _triangulate(points, group).T
        faces, uv = np.arange(len(at)).reshape(-1, 3), uvs[place] if place.any() else None
        meshes[name] = Mesh(points[at], faces, known.get(name, Material()), directions[facing], uv)
    return meshes


def _polygon(line: Line, vertices: int, normals: int, places: int) -> Polygon:
    def index(text: str, count: int, kind: str) -> int:
        try:
            number = int(text)
        except ValueError:
            raise line.error(f"{text[:30]!r} is not the number of a {kind}") from None
        if not 0 < abs(number) < count:
            raise line.error(f"the face names {kind} {number}, but {count - 1} come before it")
        return number % count

    corners = []
    for word in line.rest.partition("#")[0].split():
        vertex, uv, normal, *_ = *word.split("/"), "", ""
        facing = index(normal, normals, "normal") if normal and normals > 1 else 0
        place = index(uv, places, "texture vertex") if uv not in ("", "0") and places > 1 else 0
        corners.append((index(vertex, vertices, "vertex"), facing, place))
    return corners


def _triangulate(points: Floats, polygons: Sequence[Polygon]) -> Indices:
    """The triangles' corners, (3 n, 3), which run the way that their polygons do."""
    import mapbox_earcut

    parts = []
    for count, group in itertools.groupby(sorted(polygons, key=len), len):
        corners = np.array(list(group), np.intp)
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
