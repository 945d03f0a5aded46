"""Reads and edits the user's Slang as text. Nothing here adds or removes a line."""

import re
from collections.abc import Iterable, Iterator

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_DECLARATION = re.compile(
    r"\b(const\s+\w+|let|(?!return|else|case)\w+)\s+(\w+)\s*(?:=([^;]*)|[,;)[:])"
    r"|,\s*(\w+)\s*=|[>\]] (\w+)\s*[,)]"
)
_PARTNERS = {"(": ")", "[": "]", "{": "}", ")": "(", "]": "["}

Edit = tuple[int, str]
"""A position in the source, and the text to insert there."""


def blank(text: str) -> str:
    return re.sub(".", " ", text)


def code_of(source: str, directives: bool = False) -> str:
    """The source with blanks for its comments and strings, and unless wanted, its directives."""
    code = _NOT_CODE.sub(lambda found: blank(found[0]), source)
    return code if directives else _DIRECTIVE.sub(lambda found: blank(found[0]), code)


def edited(source: str, edits: Iterable[Edit]) -> str:
    for at, insertion in sorted(edits, key=lambda edit: edit[0])[::-1]:
        source = source[:at] + insertion + source[at:]
    return source


def names_in(code: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", code))


def variables_of(code: str) -> set[str]:
    """The names that are not constants.

    An expression that uses none of them may be the size of a type, so no guard may go into it.
    """
    variables, constants = set[str](), set[str]()
    for kind, name, value, *others in _DECLARATION.findall(code):
        is_constant = kind.startswith(("const", "let")) and not variables & names_in(value)
        (constants if is_constant else variables).update(filter(None, [name, *others]))
    return variables - constants


def partner(code: str, at: int) -> int:
    """Where the bracket at `at` is closed, or opened."""
    depth, step = 0, 1 if code[at] in "([{" else -1
    for i in range(at, len(code) if step > 0 else -1, step):
        depth += (code[i] == code[at]) - (code[i] == _PARTNERS[code[at]])
        if not depth:
            return i
    return at


def reach(code: str, at: int, step: int, allowed: str) -> int:
    """Walk from `at` by `step` over brackets and `allowed` characters, and say where that ends."""
    while 0 <= at < len(code):
        if code[at] in ("([" if step > 0 else ")]"):
            at = partner(code, at)
        elif not re.compile(allowed).match(code, at):
            break
        at += step
    return at


def subscripts(code: str) -> Iterator[tuple[int, int, int]]:
    """For each `base[index]`, where the base and the index start, and where the index ends."""
    for bracket in re.finditer(r"(?<=[\w\])])\[", code):
        at = bracket.start()
        yield reach(code, at - 1, -1, r"[\w.]|::|(?<=:):") + 1, at + 1, partner(code, at)
