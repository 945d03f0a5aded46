"""The maps of a material: what their names mean, and reading and writing them."""

import os
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from tsnn_lab.base import (
    DECODED_MAP,
    Data,
    DataWarning,
    InputError,
    as_path,
    make_folder,
    save_files,
    warn,
)
from tsnn_lab.data._dds import block_format, encode_dds
from tsnn_lab.data._image import Pixels, as_image, encode_image
from tsnn_lab.data._image_formats import MAX_CHANNELS, MAX_SIDE

LONE_MAP = "image"
"""The name of an array given alone."""
_READ = r"png|jpe?g|jfif|tiff?|tx|bmp|tga|webp|gif|p[pgnb]m|dds|hdr|exr"
_UNREAD = (
    r"ps[db]|xcf|kra|svg|ktx2?|basis|astc|pvr|pkm|vtf|avif|hei[cf]|jxl|jp2|qoi|pfm|pcx|dpx|dng"
)
_PREVIEW = re.compile(r"preview|thumb(nail|s)?(?![a-z])", re.IGNORECASE)
# The words of Poly Haven, ambientCG and Substance. The short ones, after the bar, are also words
# in the names of materials, so they count only at the end of a name.
_KINDS = {
    "colour": ("colou?r|albedo|diffuse|emissi(on|ve)", "diff|dif|coll?|base|srgb|emit|translucent"),
    "opacity": ("opacity|transparency", "alpha"),
    "specular": ("specular", "spec"),
    "data": (
        "normals?(gl|dx)?|roughness|metal(lic|ness)|height|displacement|occlusion|"
        "(gloss|smooth|thick)i?ness|anisotropy|curvature",
        "no?rm?|norm|rough|rgh|metal|met|disp|bump|gloss|ao|arm|orm|rma|mask|ior|level|id|cavity",
    ),
}
_ROLES = {
    "emission": ("emissi(on|ve)(colou?r)?", "emit"),
    "base_color": ("colou?r|albedo|diffuse", "diff|dif|coll?|base"),
    "normal": ("normals?(gl|dx)?", "no?rm?|norm"),
    "orm": ("metallicroughness", "orm|arm"),
    "roughness": ("roughness", "rough|rgh"),
    "gloss": ("(gloss|smooth)i?ness", "gloss"),
    "metallic": ("metal(lic|ness)", "metal|met"),
    "opacity": ("opacity|transparency", "alpha"),
    "unused": ("height|displacement|occlusion|curvature|specular", "disp|bump|ao|cavity|spec|id"),
}
_FILLER = re.compile(r"\d*|k|gl|dx|open(gl)?|direct|x|map|tex(ture)?|bits?|png|jpe?g|tiff?|exr|dds")


def map_kind(name: str, channels: int) -> str | None:
    """ "colour", "opacity" or "data", by the last word of the name that tells; or None."""
    for place, word in enumerate(_last_words_first(name)):
        for kind, (long, short) in _KINDS.items():
            if re.search(f"({long})(map)?$", word) or (not place and re.fullmatch(short, word)):
                if kind == "specular":
                    return "colour" if channels > 2 else "data"
                if kind != "opacity" or channels == 1:  # AlbedoTransparency is a colour
                    return kind
    return None


def map_role(name: str) -> str | None:
    """What a material uses a map for: a key of `_ROLES`, "normal_dx", or None if its name does not
    say."""
    words = _last_words_first(name)
    if words[:2] in (["roughness", "metallic"], ["metallic", "roughness"]):
        return "orm"
    for place, word in enumerate(words):
        for role, (long, short) in _ROLES.items():
            if re.search(f"({long})(map)?$", word) or (not place and re.fullmatch(short, word)):
                if role == "opacity" and map_role(" ".join(words[:place:-1])) == "base_color":
                    return "base_color"  # AlbedoTransparency
                is_dx = re.search(r"(dx|direct.?x)(?![a-z])", name, re.IGNORECASE)
                return "normal_dx" if role == "normal" and is_dx else role
    return None


def _last_words_first(name: str) -> list[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    return [word for word in reversed(words) if not _FILLER.fullmatch(word)]


def read_material(source: Data, is_one_texture: bool = True) -> dict[str, Pixels]:
    """The maps by name, all of one size if they are one texture. A grey file has one channel, even
    if saved as RGB."""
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
    if is_one_texture:
        _check(maps, labels)
    return maps


def write_material(
    maps: Mapping[str, Pixels], folder: Path, bits: int, overwrite: bool
) -> list[Path]:
    """A PNG for each map, or an EXR if it leaves 0-1."""
    if bits not in (8, 16):
        raise InputError(f"bits must be 8 or 16, got {bits!r}.")
    written: dict[Path, list[bytes]] = {}
    for name, pixels in maps.items():
        suffix = ".png" if pixels.min() >= 0 and pixels.max() <= 1 else ".exr"
        for path, part in _files_of(name + suffix, pixels.shape[2], 4, folder, written):
            written[path] = [encode_image(path, pixels[..., part], bits)]
    return _saved(written, folder, overwrite)


def write_dds_material(
    chains: Iterable[tuple[str, list[Pixels], bool]], folder: Path, overwrite: bool
) -> list[Path]:
    """A DDS file for each map, given as its name, its mips, and whether it is sRGB."""
    written: dict[Path, list[bytes]] = {}
    for name, mips, is_srgb in chains:
        is_normal, most = map_role(name) in ("normal", "normal_dx"), 3 if mips[0].max() > 1 else 4
        for path, part in _files_of(f"{name}.dds", mips[0].shape[2], most, folder, written):
            kind = block_format(mips[0][..., part], is_srgb and not part.start, is_normal)
            written[path] = encode_dds([mip[..., part] for mip in mips], kind)
    return _saved(written, folder, overwrite)


def _files_of(
    name: str, channels: int, most: int, folder: Path, taken: Collection[Path]
) -> Iterator[tuple[Path, slice]]:
    """A free path for each run of a map's channels."""
    stem, _, suffix = name.rpartition(".")
    # Anyone may have written the name, so it must not lead out of the folder.
    stem = re.sub(r"[^\w .+-]|^\.", "_", stem)[:200] or "_"
    for first in range(0, channels, most):
        path = folder / (stem + f"_{first}" * (channels > most) + f".{suffix}")
        while path.name.casefold() in (other.name.casefold() for other in taken):
            path = path.with_stem(path.stem + "_")
        yield path, slice(first, first + most)


def _saved(written: dict[Path, list[bytes]], folder: Path, overwrite: bool) -> list[Path]:
    make_folder(folder)
    save_files(written, DECODED_MAP, overwrite)
    return list(written)


def checksum(maps: Mapping[str, Pixels]) -> int:
    """Of the maps' names, sizes and values."""
    total = zlib.crc32(ascii([(name, pixels.shape) for name, pixels in maps.items()]).encode())
    for pixels in maps.values():
        total = zlib.crc32(np.ascontiguousarray(pixels).data, total)
    return total


def has_image_suffix(path: Path) -> bool:
    return bool(re.fullmatch(f"{_READ}|{_UNREAD}", path.suffix.lower()[1:]))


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
    readable = [file for file in images if re.fullmatch(_READ, file.suffix.lower()[1:])]
    maps = [file for file in readable if not _is_preview(file, readable)]
    if unread := [file.name for file in images if file not in readable]:
        message = f"Passed over {unread} in {folder}. To use them, save them as PNG, TIFF or EXR."
        warn(message, DataWarning)
    if not maps:
        raise InputError(f"{folder} holds no maps. It needs image files, such as PNG or JPEG.")
    if previews := [file.name for file in readable if file not in maps]:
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
