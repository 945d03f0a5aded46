"""What can be told from the user's source without compiling it, and the module made of it."""

import re
from collections.abc import Iterator

from tsnn_lab.runtime import slang_text as text

_IMPORT = re.compile(r"\b(?:__exported\s+)?import\b[^;]*;")
_MODULE = re.compile(r"\bmodule\b[^;]*;")
_FUNCTION = re.compile(
    r"(?:\bfunc|[\w\]>])\s*\b([A-Za-z_]\w*)\s*(<[^(){};]*>\s*)?\(\s*\)[^(){};=]*\{", re.ASCII
)


def _outline(source: str) -> str:
    """The source with blanks for comments, strings, directives and all that is inside brackets."""
    outline, depth = [], 0
    for piece in re.split(r"([(){}\[\]])", text.code_of(source)):
        depth -= piece in (")", "}", "]")
        outline.append(piece if depth <= 0 else text.blank(piece))
        depth += piece in ("(", "{", "[")
    return "".join(outline)


def function_names(source: str, generic: bool = True) -> list[str]:
    """The names of the functions that are defined at the top level, in order."""
    found = _FUNCTION.findall(_outline(source))
    left_out = set() if generic else {name for name, parameters in found if parameters}
    return list(dict.fromkeys(name for name, _ in found if name not in left_out))


def as_module(source: str, namespace: str, file: str) -> str:
    """The source inside a namespace, where its names hide those of Slang and of the library.

    Imports move out of it, and a `module` declaration goes, as neither works in there.
    """
    outline = _outline(source)
    imports = [source[found.start() : found.end()] for found in _IMPORT.finditer(outline)]
    for found in (*_IMPORT.finditer(outline), *_MODULE.finditer(outline)):
        source = source[: found.start()] + text.blank(found[0]) + source[found.end() :]
    edits = list(_reads_kept_apart(text.code_of(source)))
    helpers = ['#include "user/apart.slang"'] * bool(edits)
    opening = [*imports, f"namespace {namespace} {{", *helpers, f'#line 1 "{file}"']
    return "\n".join([*opening, text.edited(source, edits), "\n}\n"])


def _reads_kept_apart(code: str) -> Iterator[text.Edit]:
    """Edits that wrap indices in `tsnnApart`, which shaders/user/apart.slang explains.

    An array needs them if two of its indices may be equal, or one is not a loop's counter.
    """
    variables = text.variables_of(code)
    for function in re.finditer(r"\[\s*(Backward)?Differentiable[^{;]*\{", code):
        first = function.end()
        body = code[first : text.partner(code, first - 1)]
        loops = re.findall(r"(ForceUnroll[^]]*\]\s*)?for\s*\(\s*\w+\s+(\w+)", body)
        unrolled = {name for _, name in loops} - {name for mark, name in loops if not mark}
        counters = {"", *(name for _, name in loops)}
        reads: dict[str, list[tuple[str, int, int]]] = {}
        for start, at, end in text.subscripts(body):
            base, index = body[start : at - 1], body[at:end]
            varies = (variables - unrolled) & text.names_in(index)
            # A declaration, such as `float a[3], b[3][3];`, is no read.
            before, after = body[:start].rstrip(), body[text.reach(body, end + 1, 1, r"\s") :]
            is_read = before.endswith((*"-+*/=(?:", "return")) or after.startswith((*"-+*/).",))
            if variables & text.names_in(base) and (varies or is_read):
                # Indices that differ by a number are never equal.
                stem = re.sub(r"\s+|[-+]\s*\d+\s*$", "", index) if varies else ""
                reads.setdefault(base, []).append((stem, first + at, first + end))
        for found in reads.values():
            stems = {stem for stem, _, _ in found}
            if len(stems) > 1 or not all(stem in counters for stem in stems):
                for _, at, end in found:
                    yield from ((at, "tsnnApart(int("), (end, "))"))
