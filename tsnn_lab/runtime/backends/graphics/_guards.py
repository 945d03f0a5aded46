"""Puts the calls of shaders/tsnn/backends/guards.slang into the user's source.

slangpy takes only Slang, so unlike C++ and CUDA, the emitted code cannot be given guards. No edit
changes the type of an expression. In an edit, @ stands for its site.
"""

import re
from collections.abc import Iterator

from tsnn_lab.runtime import slang_text as text
from tsnn_lab.runtime._compiler import USER_FILE
from tsnn_lab.runtime._device import Modules
from tsnn_lab.runtime._guards import LINE_BITS
from tsnn_lab.runtime.slang_text import Edit


def with_guards(modules: Modules) -> Modules:
    guarded = []
    for i, (name, module) in enumerate(modules):
        head, mark, source = module.partition(f'"{USER_FILE} {name}"\n')
        for find_edits in (_divisions, _indices, _loops):
            code, edits = text.code_of(source, directives=find_edits is _loops), []
            for at, insertion in find_edits(code):
                site = i << LINE_BITS | code.count("\n", 0, at) + 1
                edits.append((at, insertion.replace("@", f"{site}u").replace("\n", " ")))
            source = text.edited(source, edits)
        guarded.append((name, "import tsnn.backends.guards;\n" * bool(mark) + head + mark + source))
    return tuple(guarded)


def _effects(code: str) -> re.Pattern[str]:
    """A pattern that finds possible side effects, with which a guard must not evaluate twice."""
    calls_write = re.search(r"\b(out|inout|mutating)\b|^static (?!const)", code, re.MULTILINE)
    calls = r"|(?<!Guard::)\b(?!(?:u?int\d?|float\d?|min|max|abs)\b)\w+\s*\(" * bool(calls_write)
    return re.compile(r"\+\+|--|(?<![=!<>])=(?!=)" + calls)


def _loops(code: str) -> Iterator[Edit]:
    for loop in re.finditer(r"(\[\s*ForceUnroll[^]]*\]\s*)?\b(for|while)\s*\(", code):
        end = text.partner(code, loop.end() - 1)
        if loop[2] == "while" and not loop[1]:
            yield from ((loop.end(), "TsnnGuard::goesOn(@) && bool("), (end, ")"))
        elif not loop[1]:  # Slang reads a bound for derivatives from the header, so that stays.
            yield end + 1, " if (!TsnnGuard::goesOn(@)) break; else"
    # A function that only its loop could return from can now reach its end.
    for function in re.finditer(r"\b(?!void|else)\w+\S*\s+\w+\s*\([^;{}]*\)\s*\{", code):
        end = text.partner(code, function.end() - 1)
        body = code[function.end() : end]
        is_unending = re.search(r"while\s*\(\s*(true|1)\s*\)|for\s*\([^;]*;\s*(true)?\s*;", body)
        if is_unending and re.search(r"\breturn\b\s*[^;\s]", body):
            yield end, " return {}; "


def _indices(code: str) -> Iterator[Edit]:
    variables, effects = text.variables_of(code), _effects(code)
    for start, at, end in text.subscripts(code):
        base = code[start : at - 1]
        if variables & text.names_in(code[at:end]) and not effects.search(base):
            yield from ((at, f"TsnnGuard::index(@, {base}, int("), (end, "))"))


def _divisions(code: str) -> Iterator[Edit]:
    variables, effects = text.variables_of(code), _effects(code)
    for sign in re.finditer(r"(?<!operator)(?<!operator )[/%](=?)\s*[-+~]?", code):
        start = sign.start() + 1 + len(sign[1])
        end = text.reach(code, sign.end(), 1, r"[^;,)\]}]" if sign[1] else r"[\w. ]|::|(?<=:):")
        first = text.reach(code, sign.start() - 1, -1, r"[\w.\s*/%]|::|(?<=:):") + 1
        # What comes before the statement, such as `if (...)`, is not part of the dividend.
        keywords = r"(?s)^.*\b((return|else|do)\b|(?!return)\w+\s*\(.*\)(?=\s*\w))"
        left = re.sub(keywords, "", code[first : sign.start()])
        operands = f"{left}, {code[start:end]}"
        is_safe = left.strip() and not effects.search(operands + code[end : end + 2])
        if is_safe and variables & text.names_in(code[start:end]):
            yield from ((start, f" (TsnnGuard::divides(@, {operands}), "), (end, ")"))
