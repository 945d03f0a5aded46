"""Wavefront's material files."""

from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from tsnn_lab.base._errors import DataWarning, warn
from tsnn_lab.render._wavefront import read_lines

Fields = dict[str, Any]
"""The arguments of a `Material`."""


def find_library(obj: Path, reference: str) -> list[Path]:
    """The files that an `mtllib` line means. Its folder and its case are often wrong."""

    def find(name: str) -> Path | None:
        given = PureWindowsPath(name.strip('"'))
        for folder in (obj.parent / given.parent.as_posix(), obj.parent):
            try:
                for file in [folder / given.name, *sorted(folder.iterdir())]:
                    if file.name.casefold() == given.name.casefold() and file.is_file():
                        return file
            except (OSError, ValueError):
                continue
        return None

    whole = find(reference)
    return [whole] if whole else [file for name in reference.split() if (file := find(name))]


def read_library(path: Path) -> dict[str, Fields]:
    entries: dict[str, dict[str, list[float]]] = {}
    entry: dict[str, list[float]] = {}
    ignored = set()
    for line in read_lines(path):
        if line.keyword == "newmtl":
            entry = entries[line.name] = {}
        elif line.keyword in ("kd", "ks", "ke", "ns", "pr", "illum", "d"):
            entry[line.keyword] = values = line.numbers(1)
            if min(values) < 0 or (line.keyword[0] == "k" and len(values) == 2):
                raise line.error(f"{line.rest!r} must be one or three numbers, none negative")
        elif line.keyword.startswith("map_"):
            ignored.add("texture maps")
    ignored |= {"transparency" for entry in entries.values() if entry.get("d", [1])[0] < 1}
    if ignored:
        warn(
            f"{path} has {' and '.join(sorted(ignored))}, which the renderer ignores.", DataWarning
        )
    return {name: _fields(entry) for name, entry in entries.items()}


def _fields(entry: dict[str, list[float]]) -> Fields:
    diffuse, specular, emission = (
        np.resize(entry.get(key, [default])[:3], 3).astype(float)
        for key, default in (("kd", 0.7), ("ks", 0), ("ke", 0))
    )
    specular *= entry.get("illum", [2])[0] >= 2
    total = max((diffuse + specular).max(), 1)
    # A Phong exponent Ns is about a GGX alpha of sqrt(2 / (Ns + 2)).
    [roughness, *_] = entry.get("pr", [(2 / (entry.get("ns", [30])[0] + 2)) ** 0.25])
    colours = {"diffuse": diffuse / total, "specular": specular / total, "emission": emission}
    return {**colours, "roughness": min(roughness, 1)}
