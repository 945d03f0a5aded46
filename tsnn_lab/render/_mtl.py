"""Wavefront's MTL files."""

import contextlib
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from tsnn_lab.base import DataWarning, Floats, warn
from tsnn_lab.data import Pixels, as_image
from tsnn_lab.render._maps import CLAMP, REPEAT, Maps
from tsnn_lab.render._obj_lines import read_lines
from tsnn_lab.render._parts import AnyMaterial, Material, PBRMaterial, refuse_lacking

UNNAMED = "default"
_COLOURS = ("ka", "kd", "ks", "ke", "tf")
_LOBES = {"ps": "sheen", "pc": "a clear coat", "aniso": "anisotropy"}
_NUMBERS = (*_COLOURS, *_LOBES, "ns", "ni", "pr", "pm", "illum", "d", "tr")
_TEXTURES = ("map_", "bump", "norm", "disp", "decal", "refl")
_ROLES = {
    "map_kd": "base_color",
    "map_pr": "roughness",
    "map_pm": "metallic",
    "norm": "normal",
    "map_d": "opacity",
    "map_ke": "emission",
}
_BLENDERS_ROLES = {
    "map_ns": "roughness",
    "map_refl": "metallic",
    "refl": "metallic",
    "map_bump": "normal",
}
_OPTION = re.compile(r"-(\w+)((?:\s+(?:[-+.\d][-+.\de]*|on|off|[rgbmlz])(?=\s))*)\s+")


class _Entry(NamedTuple):
    """A material as its MTL file states it."""

    values: dict[str, list[float]]
    textures: dict[str, str]
    """What follows each keyword that names a map."""
    from_blender: bool
    library: Path

    def number(self, key: str, default: float) -> float:
        return float(np.mean(self.values.get(key, default)))

    def colour(self, key: str, default: float) -> Floats:
        return np.resize(self.values.get(key, [default])[:3], 3).astype(float)

    def lacking(self) -> list[str]:
        """The features that the renderer would need to show it, and does not have."""
        return [lobe for key, lobe in _LOBES.items() if self.number(key, 0) > 0]

    def transmission(self) -> float:
        illum, passed = self.number("illum", 2), self.number("tf", 0)
        # Maya gives opaque materials illum 4, Tf 1 and Ni 1. Tf is transmission only to Blender.
        mayas = illum == 4 and passed == self.number("ni", 1) == 1
        if self.from_blender or ("pm" in self.values and "tr" not in self.values):
            return min(passed, 1) or float(illum in (6, 7))
        return float(illum in (4, 6, 7, 9) and not mayas)

    def images(self) -> tuple[dict[str, Pixels], dict[str, dict[str, list[str]]], list[str]]:
        """Its maps and their options by role, and the keywords of the maps that are left out."""
        roles = _ROLES | (_BLENDERS_ROLES if self.from_blender else {})
        images, options, unused = {}, {}, []
        for keyword, text in self.textures.items():
            own = {}
            while found := _OPTION.match(text):
                own[found[1]], text = found[2].split(), text[found.end() :]
            if keyword in roles and (files := _find(self.library, [text])):
                pixels = as_image(files[0], text)
                is_alpha = roles[keyword] == "opacity" and pixels.shape[2] in (2, 4)
                has_alpha = is_alpha and pixels[..., -1].min() < 1
                kept = slice(-1, None) if has_alpha else slice(3 if pixels.shape[2] > 2 else 1)
                images[roles[keyword]], options[roles[keyword]] = pixels[..., kept], own
            elif keyword != "map_ka":
                unused.append(text if keyword in roles else keyword)
        return images, options, unused

    def material(self, maps: Maps) -> AnyMaterial:
        """A `PBRMaterial` if it has maps, glass or holes."""
        plain, glass = self._plain(), self.transmission()
        opacity = min(max(self.number("d", 1 - self.number("tr", 0)), 0), 1)
        if not (maps.by_role or glass or opacity < 1):
            return plain
        is_blenders = self.from_blender or "pm" in self.values
        metal = self.number("pm", self.number("ka", 1) * (self.number("illum", 2) in (3, 5, 8)))
        colour = self.colour("tf", 1) if glass and not is_blenders else self.colour("kd", 0.7)
        factors = {
            "base_color": np.minimum(colour, 1),
            "metallic": min(metal, 1) * is_blenders,
            "roughness": plain.roughness,
            "emission": plain.emission,
        }
        # Exporters write a map in place of its factor, and leave any value in that.
        factors |= {role: 1 for role in maps.by_role if role in factors and role != "emission"}
        factors["emission"] = plain.emission if np.any(plain.emission) else None
        return PBRMaterial(
            **factors,  # type: ignore[arg-type]
            maps=maps,
            transmission=glass,
            ior=max(self.number("ni", 1.5), 1) if self.number("ni", 0) > 1 or glass else 1.5,
            specular=float(np.any(plain.specular)),
            opacity=1 if glass or "opacity" in maps.by_role else opacity,
        )

    def _plain(self) -> Material:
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


def _maps(images: dict[str, Pixels], options: dict[str, dict[str, list[str]]]) -> Maps:
    by_role = dict(Maps.of(images).by_role)
    for role, own in options.items():
        across, up = map(float, [*own.get("s", []), "1", "1"][:2])
        left, low = map(float, [*own.get("o", []), "0", "0"][:2])
        transform = np.array([[across, 0, left], [0, up, 1 - up - low]])
        wrap = CLAMP if own.get("clamp") == ["on"] else REPEAT
        by_role[role] = replace(by_role[role], transform=transform, wraps=(wrap, wrap))
    return Maps(by_role)


def read_materials(
    file: Path, libraries: list[str], used: list[str], mapped: Collection[str]
) -> dict[str, AnyMaterial]:
    """The `used` ones that the libraries of an OBJ file have. `mapped` are those with any uv."""
    entries: dict[str, _Entry] = {}
    absent = []
    for reference in dict.fromkeys(libraries):
        found = _find(file, [reference]) or _find(file, reference.split())
        found = found or _find(file, [file.stem + ".mtl"])
        absent += [reference] * (not found)
        for library in found:
            entries |= _read_library(library)
    entries = {name: entries[name] for name in used if name in entries}
    refuse_lacking(file, {name: entry.lacking() for name, entry in entries.items()})
    materials, unused = {}, dict[str, list[str]]()
    for name, entry in entries.items():
        images, options, left = entry.images() if name in mapped else ({}, {}, [*entry.textures])
        materials[name] = entry.material(_maps(images, options))
        unused |= {name: left} if left else {}
    if unused:
        warn(
            f"The renderer leaves out these texture maps of {file}, which are missing, have no uv "
            f"or are of a kind that it lacks: {unused}.",
            DataWarning,
        )
    if missing := [name for name in used if name not in entries and name != UNNAMED]:
        cause = f" The library {', '.join(absent)} was not found." if absent else ""
        message = f"{file} uses the undefined materials {missing}, which will be grey.{cause}"
        warn(message, DataWarning)
    return materials


def _find(obj: Path, names: list[str]) -> list[Path]:
    """The files that a line names. Their folder and their case are often wrong."""

    def matches(given: PureWindowsPath) -> Iterator[Path]:
        for folder in (obj.parent / given.parent.as_posix(), obj.parent):
            with contextlib.suppress(OSError, ValueError):
                files = [folder / given.name, *sorted(folder.iterdir())]
                namesakes = [file for file in files if file.name.lower() == given.name.lower()]
                yield from [file for file in namesakes if file.is_file()]

    found = (next(matches(PureWindowsPath(name.strip('"'))), None) for name in names)
    return [file for file in found if file]


def _read_library(path: Path) -> dict[str, _Entry]:
    entries, entry, from_blender = {}, _Entry({}, {}, False, path), False
    for line in read_lines(path):
        if line.keyword == "#":
            from_blender |= line.rest.startswith("Blender")
        elif line.keyword == "newmtl":
            entry = entries[line.name] = _Entry({}, {}, from_blender, path)
        elif line.keyword in _NUMBERS:
            entry.values[line.keyword] = values = line.numbers(1)
            if min(values) < 0 or (line.keyword in _COLOURS and len(values) == 2):
                raise line.error(f"{line.rest!r} must be one or three numbers, none negative")
        elif line.keyword.startswith(_TEXTURES):
            entry.textures[line.keyword] = line.name
    return entries
