"""Writes a model for the user's own shader: a Slang module, its buffers and the Slang library."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tsnn_lab.base import (
    VERSION,
    AnyArray,
    DataWarning,
    InputError,
    PathLike,
    as_path,
    shader_path,
    warn,
)
from tsnn_lab.files._export_folder import exports_in, write_export
from tsnn_lab.runtime import KernelSpec, Matrix

_OUTSIDE_LIBRARY = re.compile(
    r'^(#include "(?P<file>(export|recipes|user)/\w+\.slang)"|import recipes\.(?P<module>\w+);)\n+',
    re.MULTILINE,
)
_LARGEST_ELEMENT = 16
_RESERVED_NAMES = ("tsnn", "core", "glsl")
"""The library, and Slang's own modules."""


@dataclass(frozen=True)
class Export:
    """What `export_slang` writes. The buffers are the fields of the template's struct."""

    template: str | Path
    """The name of a file in shaders/export/, without its extension, or the path of your own."""
    kernel: KernelSpec
    """One of the model's own kernels, whose type names and constants the export shares."""
    buffers: Mapping[str, AnyArray]
    labels: Mapping[str, object]
    """What the elements of its arrays stand for, as JSON."""
    macros: Mapping[str, object] = field(default_factory=dict)
    halves: tuple[AnyArray, Sequence[Matrix]] | None = None
    """The buffer that the struct also has if it is compiled for cooperative vectors, and the
    matrices in it."""


def warn_unless_float32(fits_float32: bool) -> None:
    if not fits_float32:
        warn(
            "The data's offset or unit is too large for a shader's float32, so the export will be "
            "less precise than the model. Centre and scale the data before fitting.",
            DataWarning,
        )


def write_slang(contents: Export, recipe: str, folder: PathLike, name: str | None) -> Path:
    """Write the Slang module `name`, by default that of `recipe`, and return its path."""
    target = as_path(folder)
    name = _check_name(re.sub(r"\B([A-Z])", r"_\1", recipe).lower() if name is None else name)
    for other in exports_in(target):
        # They would share a type, or files where case is ignored.
        if other != name and type_name(other).lower() == type_name(name).lower():
            raise InputError(
                f"The name {name!r} is too like that of the export {other!r} in {target}."
            )
    arrays, vectors = dict(contents.buffers), {}
    if contents.halves is not None:
        arrays["halves"], matrices = contents.halves
        places = [matrix._asdict() for matrix in matrices]
        vectors["halves"] = {"file": buffer_file(name, "halves"), "matrices": places}
    files = {
        f"{name}.slang": module_source(name, recipe, contents).encode(),
        **{buffer_file(name, buffer): _buffer_bytes(array) for buffer, array in arrays.items()},
        # The user's own modules are named by their content, so exports can share them.
        **{f"{own}.slang": _expanded(source).encode() for own, source in contents.kernel.modules},
        **_library(),
    }
    description = {
        "recipe": recipe,
        "version": VERSION,
        "module": name,
        "type": type_name(name),
        "buffers": {buffer: buffer_file(name, buffer) for buffer in contents.buffers},
        **vectors,
        "labels": contents.labels,
    }
    write_export(target, name, files, description)
    return target / f"{name}.slang"


def _check_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII):
        raise InputError(
            "name must be a letter and then up to 63 letters, digits or underscores, such as "
            f"'night_sky'; got {name!r}."
        )
    if name.lower() in _RESERVED_NAMES:
        raise InputError(f"Slang already has a module {name!r}. Choose another name.")
    return name


def _buffer_bytes(array: AnyArray) -> bytes:
    """Little-endian, and never empty, since graphics APIs have no empty buffers."""
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return data or bytes(_LARGEST_ELEMENT)


def _library() -> dict[str, bytes]:
    shaders = shader_path()
    files = (path for path in sorted((shaders / "tsnn").rglob("*")) if path.is_file())
    return {path.relative_to(shaders).as_posix(): path.read_bytes() for path in files}


def type_name(name: str) -> str:
    """`night_sky` gives `NightSkyModel`."""
    return "".join(word[:1].upper() + word[1:] for word in name.split("_")) + "Model"


def buffer_file(name: str, buffer: str) -> str:
    return f"{name}.{buffer}.bin"


def module_source(name: str, recipe: str, contents: Export) -> str:
    macros = {"EXPORT_TYPE": type_name(name), **dict(contents.kernel.macros), **contents.macros}
    # As ASCII JSON, a label can neither end its comment's line nor continue it.
    labels = [f"// {kind}: {json.dumps(text)}" for kind, text in contents.labels.items() if text]
    template = contents.template
    if isinstance(template, str):
        template = shader_path() / "export" / f"{template}.slang"
    lines = [
        f"// A {recipe} exported by tsnn-lab. With this folder on the include path:",
        "//",
        f"//     import {name};",
        f"//     {type_name(name)} model;",
        "//",
        "// Bind each of its buffers to the bytes of a file:",
        "//",
        *(f"//     model.{buffer:<10} {buffer_file(name, buffer)}" for buffer in contents.buffers),
        *[f"//     model.halves     {buffer_file(name, 'halves')}, if TSNN_BACKEND_COOPVEC"]
        * (contents.halves is not None),
        *(["//", *labels] if labels else []),
        "",
        # Imports go by the file's name. Declared here, `log` or `Flow` would hide its namesake.
        f"module exported_{name};",
        "",
        *(_private(f"#define {macro} {value}") for macro, value in macros.items()),
        "",
        _expanded(_private(template.read_text(encoding="utf-8"))).rstrip() + "\n",
    ]
    return "\n".join(lines)


def _expanded(source: str) -> str:
    """The source with the files that it needs from outside the library in place."""

    def included(found: re.Match[str]) -> str:
        path = found["file"] or f"recipes/{found['module']}.slang"
        return _expanded(_private((shader_path() / path).read_text(encoding="utf-8"))) + "\n"

    return _OUTSIDE_LIBRARY.sub(included, source)


def _private(source: str) -> str:
    """Nothing is re-exported, so that the library's names stay out of the user's shader."""
    return source.replace("__exported import", "import")
