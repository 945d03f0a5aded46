"""The Slang compiler, through its C interface."""

import ctypes
import os
import sys
from ctypes import c_char_p, c_void_p
from typing import Any

# Messages are written as they come, because Slang may crash after an error.
_REPORT = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)(lambda text, _: os.write(2, text))


def c_strings(strings: list[str]) -> Any:
    return (c_char_p * len(strings))(*map(os.fsencode, strings))


class Compilation:
    """The result of `slangc ARGUMENTS`. An error ends the process."""

    def __init__(self, library: str, arguments: list[str]) -> None:
        self._library = ctypes.CDLL(library)
        self.request = self.handle("spCreateCompileRequest", self.handle("spCreateSession", None))
        self.call(None, "spSetDiagnosticCallback", self.request, _REPORT, None)
        line = (self.request, c_strings(arguments), len(arguments))
        if self.number("spProcessCommandLineArguments", *line) < 0:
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
