"""Writes a texture's maps as image files."""

import re
from pathlib import Path

from tsnn_lab.base._errors import InputError
from tsnn_lab.base._files import DECODED_MAP, make_folder, save_files
from tsnn_lab.data._image import Pixels, encode_image
from tsnn_lab.recipes.texture._structure import TextureStructure


def write_maps(
    structure: TextureStructure, decoded: Pixels, folder: Path, bits: int, overwrite: bool
) -> list[Path]:
    if bits not in (8, 16):
        raise InputError(f"bits must be 8 or 16, got {bits!r}.")
    make_folder(folder)
    written: dict[Path, list[bytes]] = {}
    for name, part in structure.parts.items():
        pixels = decoded[..., part]
        suffix = ".png" if pixels.min() >= 0 and pixels.max() <= 1 else ".exr"
        # Anyone may have written the name, so it must not lead out of the folder.
        stem = re.sub(r"[^\w .+-]|^\.", "_", name)[:200] or "_"
        for first in range(0, pixels.shape[2], 4):
            path = folder / (stem + f"_{first}" * (pixels.shape[2] > 4) + suffix)
            while path.name.casefold() in (other.name.casefold() for other in written):
                path = path.with_stem(path.stem + "_")
            written[path] = [encode_image(path, pixels[..., first : first + 4], bits)]
    save_files(written, DECODED_MAP, overwrite)
    return list(written)
