"""Adds checks to the C++ that Slang emits for the user's code."""

import re

_GUARD = "#define SLANG_BOUND_CHECK_FIXED_ARRAY(i, count) i = size_t(i) < count ? i : 0;\n"
_DIRECTIVE = re.compile(r'#line (\d+)(?: "(.*)")?$')
_USER_MODULE = re.compile(r"your Slang (user_\w+)$")
_FUNCTION = re.compile(r"^static [^\n;=]*\)\n\{\n.*?^\}$", re.MULTILINE | re.DOTALL)
_NOT_A_STATEMENT = re.compile(r"\s*([{}]|else\b|case\b|default\b|$)")


def with_guards(code: str) -> str:
    """An index out of range reads or writes element 0, and cannot end the process."""
    return _GUARD + _with_vector_bounds(code)


def with_checks(code: str) -> str:
    """Each of the user's statements first tells backends/cpu_checks.h where it is."""
    marked = _FUNCTION.sub(_with_frame, _with_places(code))
    return '#include "tsnn/backends/cpu_checks.h"\n' + _with_vector_bounds(marked)


def _with_vector_bounds(code: str) -> str:
    """Slang's prelude has a hook for the indices of arrays. Vectors and matrices get it too."""

    def checked(vector: re.Match[str]) -> str:
        check = f"SLANG_BOUND_CHECK_FIXED_ARRAY(index, {vector[1]});"
        return re.sub(r"operator\[\]\(size_t index\)[^{]*\{", rf"\g<0> {check}", vector[0])

    code = re.sub(r"^struct Vector<T, (\d)>$.*?^\};$", checked, code, flags=re.M | re.S)
    return code.replace("Vector<T, COLS> rows[ROWS];", "FixedArray<Vector<T, COLS>, ROWS> rows;")


def _with_places(code: str) -> str:
    lines, module, number = [], None, 0
    for line in code.splitlines():
        if directive := _DIRECTIVE.match(line):
            number = int(directive[1])
            if directive[2] is not None:
                module = _USER_MODULE.search(directive[2])
            continue
        # Only the insides of functions and structs are indented.
        if module and line.startswith(" ") and not _NOT_A_STATEMENT.match(line):
            line = f'/*at "{module[1]}", {number}*/{line}'
        lines.append(line)
        number += 1
    return "\n".join(lines)


def _with_frame(function: re.Match[str]) -> str:
    header, body = function[0].split("\n{\n", 1)
    in_derivative = str(bool(re.search(r"\bs_(bwd|fwd)\w*\(", header))).lower()
    body, places = re.subn(r"/\*at (.*?)\*/", rf"tsnn::moveTo({{\1, {in_derivative}}});", body)
    return f"TSNN_IN_ORDER {header}\n{{\ntsnn::Frame frame;\n{body}" if places else function[0]
