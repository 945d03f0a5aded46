"""The textures of a material, and their form in shaders/tsnn/rendering/maps.slang."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import DataWarning, Floats, InputError, warn
from tsnn_lab.data import Pixels, as_image, map_role, read_material

ROLES = ("base_color", "roughness", "metallic", "normal", "opacity", "emission")
"""In the order of the Slang enum `MapRole`."""
REPEAT, CLAMP, MIRROR = range(3)
_MAP_WORDS = 11
_MOST_WORDS = 1 << 29
_CHANNELS = {
    "base_color": {"base_color": 0},
    "emission": {"emission": 0},
    "normal": {"normal": 0},
    "normal_dx": {"normal": 0},
    "roughness": {"roughness": 0},
    "gloss": {"roughness": 0},
    "metallic": {"metallic": 0},
    "opacity": {"opacity": 0},
    "orm": {"roughness": 1, "metallic": 2},
}
"""For each kind of map, the first channel of each role that it fills."""
Words = NDArray[np.uint32]


@runtime_checkable
class Compressed(Protocol):
    """What the tracer needs of a `NeuralTexture`."""

    @property
    def maps(self) -> dict[str, int]: ...

    @property
    def config(self) -> dict[str, object]: ...

    def decode(self, mip: int = 0, map: str | None = None) -> object: ...

    def tracer_words(self) -> Words | None: ...


@dataclass(frozen=True, eq=False)
class SurfaceMap:
    """The fields of the Slang struct of that name."""

    texels: Words | None = field(repr=False)
    """(height, width), as from `packed`. None for channels of a compressed texture."""
    channel: int = 0
    is_srgb: bool = False
    is_grey: bool = False
    is_flipped: bool = False
    is_nearest: bool = False
    wraps: tuple[int, int] = (REPEAT, REPEAT)
    transform: Floats = field(default_factory=lambda: np.eye(2, 3), repr=False)

    def words(self, first: int) -> Words:
        switches = self.is_srgb, self.is_nearest, self.is_grey, self.is_flipped
        flags = (
            self.wraps[0] | self.wraps[1] << 2 | sum(on << 4 + i for i, on in enumerate(switches))
        )
        height, width = (0, 0) if self.texels is None else self.texels.shape
        numbers = self.transform.astype(np.float32).ravel().view(np.uint32)
        return np.array([first, width, height, self.channel, flags, *numbers], np.uint32)


def packed(pixels: Pixels) -> Words:
    """A byte for each of red, green, blue and alpha. Grey fills the first three."""
    levels = np.full((*pixels.shape[:2], 4), 255, np.uint8)
    channels = pixels.shape[2]
    sources = [0, 0, 0, 1][: channels + 2] if channels < 3 else range(min(channels, 4))
    for i, source in enumerate(sources):
        levels[..., i] = np.rint(np.clip(pixels[..., source], 0, 1) * 255)
    return levels.view("<u4")[..., 0]


@dataclass(frozen=True, eq=False)
class Maps:
    """A material's maps by role, and the words of a compressed texture that holds some."""

    by_role: Mapping[str, SurfaceMap] = field(default_factory=dict)
    compressed: Words | None = field(default=None, repr=False)

    @classmethod
    def of(cls, given: object) -> "Maps":
        """From a `NeuralTexture`, a folder, a file, or a dict of images by name."""
        if given is None or isinstance(given, Maps):
            return given or cls()
        if isinstance(given, Compressed):
            return cls._of_compressed(given)
        if isinstance(given, Mapping):
            images = {str(name): as_image(own, f"The map {name!r}") for name, own in given.items()}
        elif isinstance(given, str | os.PathLike) and Path(given).is_dir():
            images = read_material(given, is_one_texture=False)
        else:
            images = {"base_color": as_image(given, "maps")}
        counts = {name: pixels.shape[2] for name, pixels in images.items()}
        used = _used(counts, is_strict=isinstance(given, Mapping))
        texels = {name: packed(_in_range(images[name], name)) for name, _ in used.values()}
        return cls({role: _image_map(texels[n], own, counts[n]) for role, (n, own) in used.items()})

    @classmethod
    def _of_compressed(cls, texture: Compressed) -> Self:
        counts, words = texture.maps, texture.tracer_words()
        firsts = dict(zip(counts, np.cumsum([0, *counts.values()]).tolist(), strict=False))
        wraps = (REPEAT, REPEAT) if texture.config["wrap"] else (CLAMP, CLAMP)
        maps = {}
        for role, (name, own) in _used(counts, is_strict=False).items():
            # Every ray may ask for these two, and needs their exact bilinear mean.
            if words is None or role in ("opacity", "emission"):
                texels = packed(_in_range(np.asarray(texture.decode(0, name)), name))
                maps[role] = replace(_image_map(texels, own, counts[name]), wraps=wraps)
            else:
                maps[role] = replace(own, channel=firsts[name] + own.channel)
        return cls(maps, words)


def _in_range(pixels: Pixels, name: str) -> Pixels:
    if pixels.min() < -1e-3 or pixels.max() > 1.001:
        raise InputError(f"The map {name!r} must be from 0 to 1. Scale it, and raise its factor.")
    return pixels


def _image_map(texels: Words, own: SurfaceMap, channels: int) -> SurfaceMap:
    """`packed` moves the alpha of a grey image to the fourth byte."""
    return replace(own, texels=texels, channel=3 if channels == 2 and own.channel else own.channel)


def _used(counts: Mapping[str, int], is_strict: bool) -> dict[str, tuple[str, SurfaceMap]]:
    """For each role, the map that fills it, going by the names, and how to read that map."""
    kinds = {name: map_role(name) for name in counts}
    if len(counts) == 1 and None in kinds.values() and not is_strict:
        kinds = dict.fromkeys(counts, "base_color")
    if unknown := [name for name, kind in kinds.items() if kind is None]:
        message = f"The names {unknown} do not say what those maps are for. Use any of {ROLES}."
        if is_strict:
            raise InputError(message)
        warn(message, DataWarning)
    used: dict[str, tuple[str, SurfaceMap]] = {}
    # A flipped map serves only if its twin is absent.
    for name in sorted(counts, key=lambda name: kinds[name] in ("gloss", "normal_dx")):
        is_flipped, count = kinds[name] in ("gloss", "normal_dx"), counts[name]
        for role, channel in _CHANNELS.get(kinds[name] or "", {}).items():
            if count < 3 and kinds[name] in ("normal", "normal_dx", "orm"):
                raise InputError(f"The map {name!r} needs 3 channels, and has {count}.")
            if role in used and not is_flipped:
                raise InputError(f"Both {used[role][0]!r} and {name!r} give the {role}. Drop one.")
            is_colour = role in ("base_color", "emission")
            is_grey = count < 3 or not (is_colour or role == "normal")
            used.setdefault(role, (name, SurfaceMap(None, channel, is_colour, is_grey, is_flipped)))
    if "base_color" in used and counts[name := used["base_color"][0]] in (2, 4):
        used.setdefault("opacity", (name, SurfaceMap(None, counts[name] - 1, is_grey=True)))
    return used


@dataclass(frozen=True)
class MapTable:
    """The words of all a scene's maps. An image that several use is there once."""

    words: Words
    places: Mapping[Maps, list[int]]
    """Where a material's compressed texture is named, and then each role's map; or zeros."""

    @classmethod
    def of(cls, materials: Iterable[Maps]) -> Self:
        distinct = list(dict.fromkeys(materials))
        end = 1 + sum(1 + _MAP_WORDS * len(maps.by_role) for maps in distinct)
        heads, bodies, firsts, places = [np.zeros(1, np.uint32)], [], dict[int, int](), {}

        def first_of(words: Words | None) -> int:
            nonlocal end
            if words is not None and id(words) not in firsts:
                firsts[id(words)], end = end, end + words.size
                bodies.append(words.ravel())
            if end > _MOST_WORDS:
                raise InputError(f"A scene's textures can have {_MOST_WORDS:,} texels in all.")
            return firsts.get(id(words), 0)

        at = 1
        for maps in distinct:
            heads.append(np.array([first_of(maps.compressed)], np.uint32))
            places[maps], at = [at * (maps.compressed is not None)], at + 1
            for own in map(maps.by_role.get, ROLES):
                places[maps].append(at * (own is not None))
                if own is not None:
                    heads.append(own.words(first_of(own.texels)))
                    at += _MAP_WORDS
        return cls(np.concatenate(heads + bodies), places)
