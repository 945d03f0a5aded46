"""Wavefront's OBJ and MTL files.

The lines are read here because trimesh's reader goes wrong in silence. It counts negative indices
from the end of the file, fans concave faces, and drops a colour that a comment follows.
"""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from tsnn_lab.base import DataWarning, Floats, Indices, InputError, check_choice, read_text, warn
from tsnn_lab.render._parts import Material, Mesh

MAX_TRIANGLES = 1 << 22
_UNNAMED = "default"
_COLOURS = ("ka", "kd", "ks", "ke", "tf")
_LOBES = {"ps": "sheen", "pc": "a clear coat", "aniso": "anisotropy"}
_NUMBERS = (*_COLOURS, *_LOBES, "ns", "ni", "pr", "pm", "illum", "d", "tr")
_TEXTURES = ("map_", "bump", "norm", "disp", "decal", "refl")

Polygon = list[tuple[int, int]]
"""The number of each corner's vertex and normal, from 1. A corner without a normal has 0."""


class _Line(NamedTuple):
    path: Path
    number: int
    keyword: str
    rest: str

    def error(self, fault: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {fault}.")

    def numbers(self, least: int) -> list[float]:
        """At least `least` numbers. Some exporters write decimal commas."""
        try:
            values = [float(word) for word in self.rest.partition("#")[0].replace(",", ".").split()]
        except ValueError:
            values = []
        if len(values) < least or not all(map(math.isfinite, values)):
            raise self.error(f"{self.keyword} needs {least} finite numbers, got {self.rest[:60]!r}")
        return values

    @property
    def name(self) -> str:
        return re.sub(r"\s+#\s.*", "", self.rest).strip()


def _lines(path: Path) -> Iterator[_Line]:
    begun = ""
    for number, line in enumerate([*read_text(path).split("\n"), ""], 1):
        line = begun + line.strip()
        begun = line[:-1] + " " if line.endswith("\\") and not line.startswith("#") else ""
        if line.strip() and not begun:
            keyword, *rest = line.split(maxsplit=1)
            yield _Line(path, number, keyword.lower(), "".join(rest))


# Geometry


def read_obj(file: Path, given: Mapping[str, Material]) -> dict[str, Mesh]:
    """A mesh for each material that the file uses. Those in `given` replace the file's own."""
    vertices, normals = [[0.0] * 3], [[0.0] * 3]
    polygons: dict[str, list[Polygon]] = {}
    libraries, material, triangles, is_painted = [], _UNNAMED, 0, False
    for line in _lines(file):
        if line.keyword == "v":
            values = line.numbers(3)
            vertices.append(values[:3])
            is_painted |= len(values) >= 6
        elif line.keyword == "vn":
            normals.append(line.numbers(3)[:3])
        elif line.keyword == "f":
            if len(polygon := _polygon(line, len(vertices), len(normals))) < 3:
                continue
            polygons.setdefault(material, []).append(polygon)
            if (triangles := triangles + len(polygon) - 2) > MAX_TRIANGLES:
                raise InputError(f"{file} has over {MAX_TRIANGLES:,} triangles, the limit.")
        elif line.keyword == "usemtl":
            material = line.name or _UNNAMED
        elif line.keyword == "mtllib":
            libraries.append(line.name)
        elif line.keyword == "surf":
            raise line.error("the renderer has no free-form surfaces. Export them as polygons")
    if not polygons:
        raise InputError(f"{file} has no faces, so it is not an OBJ file of a surface.")
    for name in given:
        check_choice("Each name in materials", name, polygons)
    wanted = [name for name in polygons if name not in given]
    known = {**_materials(file, libraries, wanted), **given}
    if is_painted and not polygons.keys() <= known.keys():
        warn(f"{file} has vertex colours, which the renderer leaves out.", DataWarning)
    points, directions, meshes = np.array(vertices), np.array(normals), {}
    for name, group in polygons.items():
        at, facing = _triangulate(points, group).T
        faces = np.arange(len(at)).reshape(-1, 3)
        meshes[name] = Mesh(points[at], faces, known.get(name, Material()), directions[facing])
    return meshes


def _polygon(line: _Line, vertices: int, normals: int) -> Polygon:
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
        facing = index(normal, normals, "normal") if normal and normals > 1 else 0
        corners.append((index(vertex, vertices, "vertex"), facing))
    return corners


def _triangulate(points: Floats, polygons: Sequence[Polygon]) -> Indices:
    """The triangles' corners, (3 n, 2), which run the way that their polygons do."""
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
    return np.concatenate([part.reshape(-1, 2) for part in parts])


# Materials


class _Entry(NamedTuple):
    """A material as its MTL file states it."""

    values: dict[str, list[float]]
    textures: list[str]
    from_blender: bool

    def number(self, key: str, default: float) -> float:
        return float(np.mean(self.values.get(key, default)))

    def colour(self, key: str, default: float) -> Floats:
        return np.resize(self.values.get(key, [default])[:3], 3).astype(float)

    def lacking(self) -> list[str]:
        """The features that the renderer would need to show it, and does not have."""
        illum, passed = self.number("illum", 2), self.number("tf", 0)
        # Maya gives opaque materials illum 4, Tf 1 and Ni 1. Tf is transmission only to Blender.
        mayas = illum == 4 and passed == self.number("ni", 1) == 1
        blenders = self.from_blender or ("pm" in self.values and "tr" not in self.values)
        needs = {
            f"glass (illum {illum:g})": illum in (4, 6, 7, 9) and not mayas,
            "glass (Tf)": blenders and passed > 0,
            "transparency (d or Tr)": self.number("d", 1 - self.number("tr", 0)) < 1,
            "transparency (map_d)": "map_d" in self.textures,
            **{lobe: self.number(key, 0) > 0 for key, lobe in _LOBES.items()},
        }
        return [need for need, is_needed in needs.items() if is_needed]

    def material(self) -> Material:
        illum, base = self.number("illum", 2), self.colour("kd", 0.7)
        specular = self.colour("ks", 0) * (illum >= 2)
        total, is_mirror = max((base + specular).max(), 1), illum in (3, 5, 8)
        # Blender's Ks is a grey level, 0.5 by default, and often too high to be a reflectance.
        is_level = not np.ptp(specular) and (specular[0] == 0.5 or (total > 1 and illum == 2))
        if self.from_blender or "pm" in self.values or (is_level and specular.any()):
            metal = min(self.number("pm", self.number("ka", 1) * is_mirror), 1)
            base, glint = np.minimum(base, 1), 0.08 * min(specular.mean(), 1)
            diffuse, specular = (1 - metal) * (1 - glint) * base, (1 - metal) * glint + metal * base
            roughness = 1 - math.sqrt(min(self.number("ns", 250) / 1000, 1))
        else:
            diffuse, specular = base / total, specular / total
            # A Phong exponent Ns is about a GGX alpha of sqrt(2 / (Ns + 2)).
            roughness = (2 / (self.number("ns", 30) + 2)) ** 0.25
        roughness = min(self.number("pr", roughness), 1)
        return Material(diffuse, specular, roughness, self.colour("ke", 0))


def _materials(file: Path, libraries: list[str], used: list[str]) -> dict[str, Material]:
    entries: dict[str, _Entry] = {}
    absent = []
    for reference in dict.fromkeys(libraries):
        found = _find(file, [reference]) or _find(file, reference.split())
        found = found or _find(file, [file.stem + ".mtl"])
        absent += [reference] * (not found)
        for library in found:
            entries |= _read_library(library)
    entries = {name: entries[name] for name in used if name in entries}
    needs = {name: " and ".join(entry.lacking()) for name, entry in entries.items()}
    if faults := [f"{name!r} needs {need}" for name, need in needs.items() if need]:
        raise InputError(
            f"{file} has materials that the renderer cannot show: {'; '.join(faults)}. Give each a "
            "stand-in with materials={name: tl.Material(...)}."
        )
    if textured := [name for name, entry in entries.items() if entry.textures]:
        warn(f"The renderer leaves out the texture maps of {textured} in {file}.", DataWarning)
    if missing := [name for name in used if name not in entries and name != _UNNAMED]:
        cause = f" The library {', '.join(absent)} was not found." if absent else ""
        message = f"{file} uses the undefined materials {missing}, which will be grey.{cause}"
        warn(message, DataWarning)
    return {name: entry.material() for name, entry in entries.items()}


def _find(obj: Path, names: list[str]) -> list[Path]:
    """The files that an `mtllib` line names. Their folder and their case are often wrong."""

    def matches(given: PureWindowsPath) -> Iterator[Path]:
        for folder in (obj.parent / given.parent.as_posix(), obj.parent):
            with contextlib.suppress(OSError, ValueError):
                files = [folder / given.name, *sorted(folder.iterdir())]
                namesakes = [file for file in files if file.name.lower() == given.name.lower()]
                yield from [file for file in namesakes if file.is_file()]

    found = (next(matches(PureWindowsPath(name.strip('"'))), None) for name in names)
    return [file for file in found if file]


def _read_library(path: Path) -> dict[str, _Entry]:
    entries, entry, from_blender = {}, _Entry({}, [], False), False
    for line in _lines(path):
        if line.keyword == "#":
            from_blender |= line.rest.startswith("Blender")
        elif line.keyword == "newmtl":
            entry = entries[line.name] = _Entry({}, [], from_blender)
        elif line.keyword in _NUMBERS:
            entry.values[line.keyword] = values = line.numbers(1)
            if min(values) < 0 or (line.keyword in _COLOURS and len(values) == 2):
                raise line.error(f"{line.rest!r} must be one or three numbers, none negative")
        elif line.keyword.startswith(_TEXTURES):
            entry.textures.append(line.keyword)
    return entries
