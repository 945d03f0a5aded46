"""The Slang compiler and its reflection, through their C interface."""

import ctypes
import os
import sys
from ctypes import c_char_p, c_void_p
from typing import Any

# Errors are written as they come, because Slang may crash after an error.
_REPORT = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)(
    lambda text, _: text.startswith(b"warning[") or os.write(2, text)
)
# SlangTypeKind, SlangScalarType and SlangModifierID of slang.h
_STRUCT, _ARRAY, _MATRIX, _VECTOR, _SCALAR = 1, 2, 3, 4, 5
_SCALARS = {1: "void", 2: "bool", 3: "int", 4: "uint", 7: "half", 8: "float", 9: "double"}
_NO_DIFF, _DIFFERENTIABLE, _OUT, _INOUT = 1, 6, 9, 10


class Compilation:
    """The result of `slangc ARGUMENTS`. An error ends the process."""

    def __init__(self, library: str, arguments: list[str]) -> None:
        self._library = ctypes.CDLL(library)
        self.request = self.handle("spCreateCompileRequest", self.handle("spCreateSession", None))
        self.call(None, "spSetDiagnosticCallback", self.request, _REPORT, None)
        words = (c_char_p * len(arguments))(*map(os.fsencode, arguments))
        if self.number("spProcessCommandLineArguments", self.request, words, len(words)) < 0:
            sys.exit(1)
        if self.number("spCompile", self.request) < 0:
            sys.exit(1)

    def call(self, result_type: Any, name: str, *arguments: Any) -> Any:
        function = getattr(self._library, name)
        function.restype = result_type
        return function(*arguments)

    def handle(self, name: str, *arguments: Any) -> c_void_p:
        return c_void_p(self.call(c_void_p, name, *arguments))

    def number(self, name: str, *arguments: Any) -> int:
        return int(self.call(ctypes.c_int, name, *arguments))

    def text(self, name: str, *arguments: Any) -> str:
        return bytes(self.call(c_char_p, name, *arguments) or b"").decode(errors="replace")

    def code(self) -> bytes:
        size = ctypes.c_size_t()
        start = self.handle("spGetEntryPointCode", self.request, 0, ctypes.byref(size))
        return ctypes.string_at(start, size.value)


def signatures(slang: Compilation, names: list[str]) -> dict[str, Any]:
    """Of functions in the namespace `User`. A name that is not that of exactly one has None."""
    program = slang.handle("spGetReflection", slang.request)
    if slang.number("spReflection_GetParameterCount", program):  # nothing would give it a value
        parameter = slang.handle("spReflection_GetParameterByIndex", program, 0)
        variable = slang.handle("spReflectionVariableLayout_GetVariable", parameter)
        name = slang.text("spReflectionVariable_GetName", variable)
        sys.exit(f"The global {name} would have no value. Make it `static const`, or a parameter.")
    found = {}
    for name in names:
        path = f"User::{name}".encode()
        function = slang.handle("spReflection_FindFunctionByName", program, path)
        is_one = function and not slang.number("spReflectionFunction_isOverloaded", function) & 1
        found[name] = _signature(slang, function) if is_one else None
    return found


def _signature(slang: Compilation, function: c_void_p) -> dict[str, Any]:
    count = slang.number("spReflectionFunction_GetParameterCount", function)
    parameters = [
        slang.handle("spReflectionFunction_GetParameter", function, i) for i in range(count)
    ]
    marked = slang.handle("spReflectionFunction_FindModifier", function, _DIFFERENTIABLE)
    return {
        "parameters": [_parameter(slang, parameter) for parameter in parameters],
        "result": _type(slang, slang.handle("spReflectionFunction_GetResultType", function)),
        "differentiable": bool(marked),
    }


def _parameter(slang: Compilation, variable: c_void_p) -> dict[str, Any]:
    def has(modifier: int) -> bool:
        return bool(slang.handle("spReflectionVariable_FindModifier", variable, modifier))

    return {
        "name": slang.text("spReflectionVariable_GetName", variable),
        "type": _type(slang, slang.handle("spReflectionVariable_GetType", variable)),
        "written": has(_OUT) or has(_INOUT),
        "no_diff": has(_NO_DIFF),
    }


def _type(slang: Compilation, kind: c_void_p) -> dict[str, Any]:
    """`base` is a scalar or a struct, `inner` the sides of a vector or a matrix of it, and `outer`
    the lengths of arrays of that. A struct has its fields' types.
    """
    outer = []
    while (form := slang.number("spReflectionType_GetKind", kind)) == _ARRAY:
        outer.append(slang.number("spReflectionType_GetElementCount", kind))
        kind = slang.handle("spReflectionType_GetElementType", kind)
    base, inner, fields = slang.text("spReflectionType_GetName", kind), [], []
    if form in (_MATRIX, _VECTOR, _SCALAR):
        sides = [slang.number(f"spReflectionType_Get{s}Count", kind) for s in ("Row", "Column")]
        inner = {_MATRIX: sides, _VECTOR: sides[1:], _SCALAR: []}[form]
        base = _SCALARS.get(slang.number("spReflectionType_GetScalarType", kind), base)
    elif form == _STRUCT:
        for i in range(slang.number("spReflectionType_GetFieldCount", kind)):
            field = slang.handle("spReflectionType_GetFieldByIndex", kind, i)
            fields.append(_type(slang, slang.handle("spReflectionVariable_GetType", field)))
    return {"base": base, "outer": outer, "inner": inner, "fields": fields}
