"""What can be told from Slang source without compiling it."""

import re

_NOT_CODE = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|^[ \t]*#(?:\\\n|[^\n])*', re.DOTALL | re.MULTILINE
)
_IMPORT = re.compile(r"\b(?:__exported\s+)?import\b[^;]*;")
_MODULE = re.compile(r"\bmodule\b[^;]*;")
_FUNCTION = re.compile(
    r"(?:\bfunc|[\w\]>])\s*\b([A-Za-z_]\w*)\s*(?:<[^(){};]*>\s*)?\(\s*\)[^(){};=]*\{", re.ASCII
)


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _outline(source: str) -> str:
    """The source with blanks for comments, strings, directives and all that is inside brackets."""
    outline, depth = [], 0
    for piece in re.split(r"([(){}\[\]])", _NOT_CODE.sub(lambda found: _blank(found[0]), source)):
        depth -= piece in (")", "}", "]")
        outline.append(piece if depth <= 0 else _blank(piece))
        depth += piece in ("(", "{", "[")
    return "".join(outline)


def function_names(source: str) -> list[str]:
    """Those defined at the top level, in order."""
    return list(dict.fromkeys(_FUNCTION.findall(_outline(source))))


def as_module(source: str, namespace: str, file: str) -> str:
    """The source inside a namespace, where its names hide those of Slang and of the library.

    Imports move out of it, and a `module` declaration goes, as neither works in there.
    """
    outline = _outline(source)
    imports = [source[found.start() : found.end()] for found in _IMPORT.finditer(outline)]
    for found in (*_IMPORT.finditer(outline), *_MODULE.finditer(outline)):
        source = source[: found.start()] + _blank(found[0]) + source[found.end() :]
    return "\n".join([*imports, f"namespace {namespace} {{", f'#line 1 "{file}"', source, "\n}\n"])
