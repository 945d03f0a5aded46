"""Puts the calls of shaders/tsnn/backends/guards.slang into the user's source.

slangpy takes only Slang, so unlike C++ and CUDA, the emitted code cannot be given guards. No edit
adds a line, or changes the type of an expression.
"""

import re
from collections.abc import Iterator

from tsnn_lab.runtime._compiler import USER_FILE
from tsnn_lab.runtime._device import Modules
from tsnn_lab.runtime._guards import LINE_BITS

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_DECLARATION = re.compile(
    r"\b(const\s+\w+|let|(?!return|else|case|define)\w+)\s+(\w+)\s*(?:=([^;]*)|[,;)[:])"
    r"|,\s*(\w+)\s*=|[>\]] (\w+)\s*[,)]"
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_CLOSERS = {"(": ")", "[": "]", "{": "}", ")": "(", "]": "["}

Edit = tuple[int, str]
"""Where to insert a text. In it, @ stands for that line."""


def with_guards(modules: Modules) -> Modules:
    guarded = []
    for i, (name, text) in enumerate(modules):
        head, mark, source = text.partition(f'"{USER_FILE} {name}"\n')
        for find_edits in (_divisions, _indices, _loops):
            code = _blanked(_NOT_CODE, source)
            for at, insertion in sorted(find_edits(code), key=lambda edit: edit[0])[::-1]:
                site = i << LINE_BITS | code.count("\n", 0, at) + 1
                source = source[:at] + insertion.replace("@", f"{site}u") + source[at:]
        guarded.append((name, "import tsnn.backends.guards;\n" * bool(mark) + head + mark + source))
    return tuple(guarded)


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(".", " ", found[0]), text)


def _effects(code: str) -> re.Pattern[str]:
    """What may make it matter how often an expression is evaluated."""
    calls_write = re.search(r"\b(out|inout|mutating|import)\b|^static (?!const)", code, re.M)
    calls = r"|\b(?!(?:u?int\d?|float\d?|min|max|abs)\b)\w+\s*\(" * bool(calls_write)
    return re.compile(r"\+\+|--|(?<![=!<>])=(?!=)" + calls)


def _variables(code: str) -> set[str]:
    """Names that cannot be constants. What mentions none may size a type, and is left alone."""
    variables, constants = set[str](), set[str]()
    for kind, name, value, *others in _DECLARATION.findall(code):
        is_constant = kind.startswith(("const", "let")) and not variables & {*_NAME.findall(value)}
        (constants if is_constant else variables).update(filter(None, [name, *others]))
    return variables - constants


def _partner(code: str, at: int) -> int:
    """Where the bracket at `at` is closed, or opened."""
    depth, step = 0, 1 if code[at] in "([{" else -1
    for i in range(at, len(code) if step > 0 else -1, step):
        depth += (code[i] == code[at]) - (code[i] == _CLOSERS[code[at]])
        if not depth:
            return i
    return at


def _reach(code: str, at: int, step: int, allowed: str) -> int:
    """The first place from `at` that is neither in brackets nor a character that is allowed."""
    while 0 <= at < len(code):
        if code[at] in ("([" if step > 0 else ")]"):
            at = _partner(code, at)
        elif not re.match(allowed, code[at]):
            break
        at += step
    return at


def _loops(code: str) -> Iterator[Edit]:
    for loop in re.finditer(r"(\[\s*ForceUnroll[^]]*\]\s*)?\b(for|while)\s*\(", code):
        end = _partner(code, loop.end() - 1)
        if loop[2] == "while" and not loop[1]:
            yield from ((loop.end(), "TsnnGuard::goesOn(@) && bool("), (end, ")"))
        elif not loop[1]:  # Slang reads a bound for derivatives from the header, so that stays.
            yield end + 1, " if (!TsnnGuard::goesOn(@)) break; else"
    # A function that only its loop could return from can now reach its end.
    for function in re.finditer(r"\b(?!void|else)\w+\S*\s+\w+\s*\([^;{}]*\)\s*\{", code):
        end = _partner(code, function.end() - 1)
        body = code[function.end() : end]
        if re.search(r"while\s*\(\s*(true|1)\s*\)|;\s*(true)?\s*;[^;]*\)", body) and not re.search(
            r"[;}]\s*return\b[^;]*;\s*$", body
        ):
            yield end, " return {}; "


def _indices(code: str) -> Iterator[Edit]:
    code = _blanked(_DIRECTIVE, code)
    variables, effects = _variables(code), _effects(code)
    for bracket in re.finditer(r"(?<=[\w\])])\[", code):
        at, end = bracket.start(), _partner(code, bracket.start())
        base = code[_reach(code, at - 1, -1, r"[\w.:]") + 1 : at]
        if variables & {*_NAME.findall(code[at:end])} and not effects.search(base):
            yield from ((at + 1, f"TsnnGuard::index(@, {_flat(base)}, int("), (end, "))"))


def _divisions(code: str) -> Iterator[Edit]:
    code = _blanked(_DIRECTIVE, code)
    variables, effects = _variables(code), _effects(code)
    for sign in re.finditer(r"[/%](=?)\s*[-+~]?", code):
        start = sign.start() + 1 + len(sign[1])
        end = _reach(code, sign.end(), 1, r"[^;,)\]}]" if sign[1] else r"[\w. ]")
        left = code[_reach(code, sign.start() - 1, -1, r"[\w.\s*/%]") + 1 : sign.start()]
        left = re.sub(r"^.*\b(return|else|do|(if|for|while)\s*\(.*\))\s", "", left, flags=re.DOTALL)
        operands = _flat(f"{left}, {code[start:end]}")
        varies = variables & {*_NAME.findall(code[start:end])}
        if varies and left.strip() and not effects.search(operands + code[end : end + 2]):
            yield from ((start, f" (TsnnGuard::divides(@, {operands}), "), (end, ")"))


def _flat(text: str) -> str:
    return " ".join(text.split())
