"""The maps of a material: from an image file, a folder, an array or a dict of those."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.base._files import as_path
from tsnn_lab.data._image import MAX_SIDE, Pixels, as_image

MAX_CHANNELS = 16
LONE_MAP = "image"
"""The name of an array given alone."""
_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".tga", ".webp", ".gif"),
    *(".ppm", ".pgm", ".hdr", ".exr"),
}
_PREVIEW = re.compile(r"preview|thumb", re.IGNORECASE)


def read_material(source: Any) -> dict[str, Pixels]:
    """The maps by name, all of one size. A grey file has one channel, even if saved as RGB."""
    if isinstance(source, Mapping):
        maps = {str(name): as_image(image, f"The map {name!r}") for name, image in source.items()}
        labels = {name: name for name in maps}
    elif isinstance(source, str | os.PathLike):
        path = as_path(source)
        files = _map_files(path) if path.is_dir() else [path]
        stems = [file.stem for file in files]
        names = [f.stem if stems.count(f.stem) == 1 else f.name for f in files]
        maps = {name: as_image(file, name) for name, file in zip(names, files, strict=True)}
        labels = {name: file.name for name, file in zip(names, files, strict=True)}
        maps = {name: _without_copies(pixels) for name, pixels in maps.items()}
    else:
        maps, labels = {LONE_MAP: as_image(source, "The texture")}, {LONE_MAP: "the array"}
    _check(maps, labels)
    return maps


def has_image_suffix(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def is_image_file(path: Path) -> bool:
    return has_image_suffix(path) and not path.name.startswith(".") and path.is_file()


def _is_preview(file: Path, images: list[Path]) -> bool:
    """By its name. ambientCG's Bricks102.png shows Bricks102_1K_Color.jpg and the other maps."""
    others = [other.stem for other in images if other != file]
    names_the_rest = all(stem.startswith(file.stem + "_") for stem in others)
    has_colour = any(stem.endswith("_Color") for stem in others)
    return bool(others and _PREVIEW.search(file.stem)) or (names_the_rest and has_colour)


def _map_files(folder: Path) -> list[Path]:
    try:
        images = sorted(filter(is_image_file, folder.iterdir()))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error
    maps = [file for file in images if not _is_preview(file, images)]
    if not maps:
        raise InputError(f"{folder} holds no maps. It needs image files, such as PNG or JPEG.")
    if previews := [file.name for file in images if file not in maps]:
        warn(f"Passed over the previews {previews} in {folder}.", DataWarning)
    return maps


def _without_copies(pixels: Pixels) -> Pixels:
    """One channel for a grey map that was saved as RGB."""
    grey = pixels.shape[2] == 3 and (pixels[..., 1:] == pixels[..., :1]).all()
    return pixels[..., :1].copy() if grey else pixels


def _check(maps: dict[str, Pixels], labels: dict[str, str]) -> None:
    if not maps:
        raise InputError("The texture has no maps.")
    sizes = {labels[name]: f"{p.shape[1]}x{p.shape[0]}" for name, p in maps.items()}
    listed = ", ".join(f"{label} is {size}" for label, size in sizes.items())
    if len(set(sizes.values())) > 1:
        raise InputError(f"The maps must have one size, but {listed}. Resize or remove some.")
    if max(next(iter(maps.values())).shape[:2]) > MAX_SIDE:
        raise InputError(f"A texture can be up to {MAX_SIDE}x{MAX_SIDE}, but {listed}.")
    if (total := sum(pixels.shape[2] for pixels in maps.values())) > MAX_CHANNELS:
        counts = ", ".join(f"{labels[name]} has {p.shape[2]}" for name, p in maps.items())
        raise InputError(
            f"A texture can have {MAX_CHANNELS} channels, and this has {total}: {counts}. Compress "
            "some maps apart."
        )
