"""Wavefront's geometry files."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.base._files import PathLike, as_path
from tsnn_lab.render._mtl import Fields, find_library, read_library
from tsnn_lab.render._polygons import triangulate
from tsnn_lab.render._wavefront import Line, read_lines

MAX_TRIANGLES = 1 << 22
_UNNAMED = "default"
Floats = NDArray[np.float64]
Polygon = list[tuple[int, int]]
"""Each corner's vertex and normal, from 1. Normal 0 is none."""


def read_obj(path: PathLike) -> dict[str, tuple[Floats, Floats, Fields]]:
    """For each material used: its triangles' corners and normals, both (3 n, 3), and its fields."""
    file = as_path(path)
    vertices, normals = [[0.0] * 3], [[0.0] * 3]
    polygons: dict[str, list[Polygon]] = {}
    libraries, material, triangles = [], _UNNAMED, 0
    for line in read_lines(file):
        if line.keyword in ("v", "vn"):
            (vertices if line.keyword == "v" else normals).append(line.numbers(3)[:3])
        elif line.keyword == "f":
            polygon = _polygon(line, len(vertices), len(normals))
            polygons.setdefault(material, []).append(polygon)
            if (triangles := triangles + len(polygon) - 2) > MAX_TRIANGLES:
                raise InputError(
                    f"{file} has over {MAX_TRIANGLES:,} triangles, which is the limit."
                )
        elif line.keyword == "usemtl":
            material = line.name or _UNNAMED
        elif line.keyword == "mtllib":
            libraries.append(line.name)
    if not polygons:
        raise InputError(f"{file} has no faces, so it is not an OBJ file of a surface.")
    points, directions = np.array(vertices), np.array(normals)
    known, meshes = _materials(file, libraries, list(polygons)), {}
    for name, group in polygons.items():
        corners = triangulate(points, [polygon for polygon in group if len(polygon) > 2])
        meshes[name] = points[corners[:, 0]], directions[corners[:, 1]], known.get(name, {})
    return meshes


def _polygon(line: Line, vertices: int, normals: int) -> Polygon:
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
        vertex, _, normal, *_ = *word.split("/"), "", ""
        has_normal = normal and normals > 1
        corners.append(
            (
                index(vertex, vertices, "vertex"),
                index(normal, normals, "normal") if has_normal else 0,
            )
        )
    return corners


def _materials(file: Path, libraries: list[str], used: list[str]) -> dict[str, Fields]:
    known: dict[str, Fields] = {}
    absent = []
    for reference in dict.fromkeys(libraries):
        found = find_library(file, reference) or find_library(file, file.stem + ".mtl")
        absent += [reference] * (not found)
        for library in found:
            known |= read_library(library)
    if missing := [name for name in used if name not in known and name != _UNNAMED]:
        cause = f" The library {', '.join(absent)} was not found." if absent else ""
        warn(
            f"{file} uses the undefined materials {missing}, which will be grey.{cause}",
            DataWarning,
        )
    return known
