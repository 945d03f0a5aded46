"""Gathers the files of an export: its module, its buffers and the Slang library."""

import re
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import tsnn_lab
from tsnn_lab.base._errors import InputError
from tsnn_lab.base._files import PathLike, as_path
from tsnn_lab.base._resources import shader_path
from tsnn_lab.export._contents import contents_of
from tsnn_lab.files._export_folder import exports_in, write_export
from tsnn_lab.files._export_module import buffer_file, module_source, type_name, user_modules
from tsnn_lab.recipes._recipe import Recipe

_LARGEST_ELEMENT = 16
_RESERVED_NAMES = ("tsnn", "core", "glsl")
"""The library, and Slang's own modules."""


def export_slang(model: Recipe[Any], folder: PathLike, name: str | None = None) -> Path:
    """Write `model` into `folder` as the Slang module `name`, and return the module's path."""
    fitted, target = model._current_fit(), as_path(folder)
    recipe = next(c.__name__ for c in type(model).__mro__ if "_saved_name" in vars(c))
    name = re.sub(r"\B([A-Z])", r"_\1", recipe).lower() if name is None else _check_name(name)
    for other in exports_in(target):
        # They would share a type, or files where case is ignored.
        if other != name and type_name(other).lower() == type_name(name).lower():
            raise InputError(
                f"The name {name!r} is too like that of the export {other!r} in {target}."
            )
    contents = contents_of(fitted.structure, fitted.weights)
    buffers = {buffer: buffer_file(name, buffer) for buffer in contents.buffers}
    files = {
        f"{name}.slang": module_source(name, recipe, contents).encode(),
        **{buffers[buffer]: _buffer_bytes(array) for buffer, array in contents.buffers.items()},
        **{path: source.encode() for path, source in user_modules(contents).items()},
        **_library(),
    }
    description = {
        "recipe": recipe,
        "version": tsnn_lab.__version__,
        "module": name,
        "type": type_name(name),
        "buffers": buffers,
        "labels": contents.labels,
    }
    write_export(target, name, files, description)
    return target / f"{name}.slang"


def _check_name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII):
        raise InputError(
            "name must be a letter and then up to 63 letters, digits or underscores, such as "
            f"'night_sky'; got {name!r}."
        )
    if name.lower() in _RESERVED_NAMES:
        raise InputError(f"Slang already has a module {name!r}. Choose another name.")
    return name


def _buffer_bytes(array: NDArray[Any]) -> bytes:
    """Little-endian, and never empty, since graphics APIs have no empty buffers."""
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return data or bytes(_LARGEST_ELEMENT)


def _library() -> dict[str, bytes]:
    shaders = shader_path()
    files = (path for path in sorted((shaders / "tsnn").rglob("*")) if path.is_file())
    return {path.relative_to(shaders).as_posix(): path.read_bytes() for path in files}
