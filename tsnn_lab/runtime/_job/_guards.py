"""Adds guards to the C++ or CUDA that Slang emits for the user's functions.

They call shaders/tsnn/backends/guards.h. Debug mode's marks call cpu_checks.h.
"""

import re
import sys

_DIRECTIVE = re.compile(r'#line (\d+)(?: "(.*)")?$')
_USER_MODULE = re.compile(r"your Slang (user_\w+)$")
_FUNCTION = re.compile(r"^([^\s#][^\n;=]*\))\n\{\n(.*?)^\}$", re.MULTILINE | re.DOTALL)
_USER_NAME = re.compile(r"User_[0-9a-f]{12}_\w+\(")
_PLACE = re.compile(r"/\*at (\d+)\*/")
_NOT_A_STATEMENT = re.compile(r"\s*([{}#]|else\b|case\b|default\b|$)")
_GUARDED = {
    "[": "[tsnn::Index(SITE, ",
    ".rows[": "[tsnn::Index(SITE, ",
    "]": ")]",
    "->rows + (": "->rows + tsnn::Index(SITE, ",
    "_slang_vector_get_element(": "tsnn::element(SITE, ",
    "_slang_vector_get_element_ptr(": "tsnn::elementPointer(SITE, ",
    " / ": " / tsnn::Site{SITE} / ",
    " % ": " % tsnn::Site{SITE} % ",
}
_RISKS = re.compile("|".join([r'"(?:\\.|[^"\\])*"', *map(re.escape, _GUARDED)]))
_LINE_BITS = 20
"""A site is a module's index and then a line, as runtime/_guards.py reads it."""


def with_guards(code: str, modules: list[str], checked: bool) -> str:
    code = _FUNCTION.sub(lambda found: _guarded(found, checked), _with_places(code, modules))
    if _USER_NAME.search(code) and "tsnn::Turns" not in code:
        sys.exit("The user's functions were not found in the emitted code, and have no guards.")
    structs = {"FixedArray": "SIZE", "Matrix": "ROWS"}
    if "__device__" not in code:  # CUDA's vectors are its own, and are indexed by a function
        structs |= {f"Vector<T, {count}>": str(count) for count in range(1, 5)}
    for name, count in structs.items():
        opening = f"\nstruct {name}\n{{"
        if opening not in code:
            sys.exit(f"Slang's prelude has no struct {name}, so its indices cannot be guarded.")
        code = code.replace(opening, f"{opening} TSNN_INDEXED({count})")
    headers = ["cpu_checks.h"] * checked + ["guards.h"]
    return "".join(f'#include "tsnn/backends/{name}"\n' for name in headers) + code


def _with_places(code: str, modules: list[str]) -> str:
    """The code without `#line`, and with its site before each of the user's statements."""
    lines, file, number = [], "", 0
    for line in code.splitlines():
        if directive := _DIRECTIVE.match(line):
            number, file = int(directive[1]), directive[2] or file
            continue
        module = _USER_MODULE.search(file)
        if module or file.endswith(".meta.slang"):  # those hold Slang's own functions
            line = re.sub(r"\bF32_(exp|sin|cos)\(", r"TSNN_ANY_\1(", line)
        # Only the insides of functions and structs are indented.
        if module and line.startswith(" ") and not _NOT_A_STATEMENT.match(line):
            line = f"/*at {modules.index(module[1]) << _LINE_BITS | number}*/{line}"
        lines.append(line)
        number += 1
    return "\n".join(lines)


def _with_calls(line: str, site: str) -> str:
    calls = {risk: call.replace("SITE", site) for risk, call in _GUARDED.items()}
    return _RISKS.sub(lambda risk: calls.get(risk[0], risk[0]), line)


def _guarded(function: re.Match[str], checked: bool) -> str:
    header, body = function.groups()
    first = _PLACE.search(body)
    if not (first or _USER_NAME.search(header)):  # a short derivative may have no line of its own
        return function[0]
    # A loop that is stopped returns. The code after it may be missing, as it was never reached.
    stop = "return" if re.search(r"\bvoid \w+\(", header) else "return {}"
    in_derivative = int(bool(re.search(r"\bs_(bwd|fwd)\w*\(", header)))
    lines = ["tsnn::Turns turns;", *["tsnn::Frame frame;"] * checked]
    site, opens_loop = first[1] if first else "0", False
    for line in body.splitlines():
        if place := _PLACE.match(line):
            site, line = place[1], line[place.end() :]
            lines += [f"tsnn::moveTo({{{site}, {in_derivative}}});"] * checked
        if opens_loop and line.strip() == "{":
            line, opens_loop = f"{line} if (!turns.next({site})) {stop};", False
        elif line.strip() == "for(;;)":
            opens_loop = True
        elif opens_loop or re.match(r"\s*(for|while|do|goto)\b", line):
            sys.exit(f"The emitted code has a loop that cannot be guarded: {line.strip()}")
        else:
            line = _with_calls(line, site)
        lines.append(line)
    return "\n".join(["TSNN_IN_ORDER " * checked + header, "{", *lines, "}"])
