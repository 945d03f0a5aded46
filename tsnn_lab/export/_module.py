"""The Slang module of an export: the model's macros, and then a file of shaders/export/."""

import json
import re

from tsnn_lab._resources import shader_path
from tsnn_lab.export._contents import Contents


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
        f"module {name};",
        "",
        *(f"#define {macro} {value}" for macro, value in macros.items()),
        "",
        _expanded(f"export/{contents.template}.slang"),
    ]
    return "\n".join(lines)


def _expanded(path: str) -> str:
    """A file with those that it includes in place.

    Nothing is re-exported, so that the library's names stay out of the user's shader.
    """
    source = (shader_path() / path).read_text(encoding="utf-8").replace("__exported ", "")
    return re.sub(r'^#include "(.+)"\n\n?', lambda m: _expanded(m[1]) + "\n", source, flags=re.M)
