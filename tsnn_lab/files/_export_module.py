"""The Slang module of an export: the model's macros, and then a file of shaders/export/."""

import json
import re

from tsnn_lab.base._resources import shader_path
from tsnn_lab.export._contents import Contents

_OUTSIDE_LIBRARY = re.compile(
    r'^(#include "(?P<file>(export|recipes|user)/\w+\.slang)"|import recipes\.(?P<module>\w+);)\n+',
    re.MULTILINE,
)


def type_name(name: str) -> str:
    """`night_sky` gives `NightSkyModel`."""
    return "".join(word[:1].upper() + word[1:] for word in name.split("_")) + "Model"


def buffer_file(name: str, buffer: str) -> str:
    return f"{name}.{buffer}.bin"


def module_source(name: str, recipe: str, contents: Contents) -> str:
    macros = {"EXPORT_TYPE": type_name(name), **dict(contents.kernel.macros), **contents.macros}
    # As ASCII JSON, a label can neither end its comment's line nor continue it.
    labels = [f"// {kind}: {json.dumps(text)}" for kind, text in contents.labels.items() if text]
    lines = [
        f"// A {recipe} exported by tsnn-lab. With this folder on the include path:",
        "//",
        f"//     import {name};",
        f"//     {type_name(name)} model;",
        "//",
        "// Bind each of its buffers to the bytes of a file:",
        "//",
        *(f"//     model.{buffer:<10} {buffer_file(name, buffer)}" for buffer in contents.buffers),
        *(["//", *labels] if labels else []),
        "",
        # Imports go by the file's name. Declared here, `log` or `Flow` would hide its namesake.
        f"module exported_{name};",
        "",
        *(_private(f"#define {macro} {value}") for macro, value in macros.items()),
        "",
        _expanded(f'#include "export/{contents.template}.slang"\n').rstrip() + "\n",
    ]
    return "\n".join(lines)


def user_modules(contents: Contents) -> dict[str, str]:
    """The files of the user's own Slang. They are named by content, so exports can share them."""
    return {f"{name}.slang": _expanded(source) for name, source in contents.kernel.modules}


def _expanded(source: str) -> str:
    """The source with the files that it needs from outside the library in place."""

    def included(found: re.Match[str]) -> str:
        path = found["file"] or f"recipes/{found['module']}.slang"
        return _expanded(_private((shader_path() / path).read_text(encoding="utf-8"))) + "\n"

    return _OUTSIDE_LIBRARY.sub(included, source)


def _private(source: str) -> str:
    """Nothing is re-exported, so that the library's names stay out of the user's shader."""
    return source.replace("__exported import", "import")
