"""Puts into words what the guards of a kernel with the user's Slang have found."""

import ctypes
import threading
from collections.abc import Iterable, Sequence
from typing import Generic, Protocol, TypeVar

from tsnn_lab.base import ShaderError, environment_int
from tsnn_lab.runtime._compiler import USER_FILE
from tsnn_lab.runtime._device import KernelSpec

LINE_BITS = 20
"""A site says where a fault arose. It has a line of the user's source in this many low bits, and
the index of its module above them."""
INTERRUPTED = 5
_FAULTS = {  # `Fault` of backends/guards.h, and then the kinds of a `Finding`
    1: "The index {index} is outside a length of {count}",
    2: "A whole number is divided by zero",
    3: "The lowest whole number is divided by -1, which overflows,",
    4: "A loop did not end",
    INTERRUPTED: "An interrupt stopped the work",
    "index": "The index {index} is outside a length of {count}",
    "nan": "The first NaN arises",
    "argument": "An argument is already NaN",
    "infinity": "An infinity arises",
}
_SHOWN_ARGUMENTS = 24


def loop_seconds() -> int:
    """How long the user's function may loop for, where an interrupt might not reach it."""
    return environment_int("TSNN_LAB_LOOP_SECONDS", 1, 10**6, 5)


def _described(
    spec: KernelSpec, fault: int | str, site: int, index: int, count: int, where: str = "at"
) -> str:
    words = _FAULTS[fault].format(index=index, count=count)
    if not site:
        return f"{words} in the kernel {spec.entry} of {spec.path}."
    module, line = divmod(site, 1 << LINE_BITS)
    name, source = spec.modules[module]
    lines = source.partition(f'"{USER_FILE} {name}"\n')[2].split("\n")
    message = f"{words} {where} {USER_FILE}:{line}\n    {''.join(lines[line - 1 : line]).strip()}"
    if fault == 4:
        message += "\nIf it only needs more time, raise TSNN_LAB_LOOP_SECONDS."
    elif fault in (1, "index") and "MaxIters" in source:
        message += "\nIn a derivative, a loop that takes more turns than its MaxIters does this."
    return message


def raise_fault(spec: KernelSpec, report: Sequence[int]) -> None:
    """`report` begins with the fault, which may be zero, and its site, index and count."""
    fault, site, index, count = map(int, report[:4])
    if fault:
        raise ShaderError(_described(spec, fault, site, index, count))


class Finding(ctypes.Structure):
    """What a kernel in debug mode has found: `Finding` of backends/cpu_checks.h."""

    _fields_ = (
        ("kind", ctypes.c_uint32),
        ("site", ctypes.c_uint32),
        ("in_derivative", ctypes.c_uint32),
        ("index", ctypes.c_int64),
        ("length", ctypes.c_uint64),
        ("count", ctypes.c_uint64),
        ("arguments", ctypes.c_double * _SHOWN_ARGUMENTS),
    )

    def described(self, spec: KernelSpec) -> str:
        kind = ("index", "nan", "argument", "infinity")[self.kind - 1]
        where = "in the derivative of" if self.in_derivative else "at"
        message = _described(spec, kind, self.site, self.index, self.length, where)
        values = [f"{x:.10g}" if x.is_integer() else f"{x:.7g}" for x in self.arguments]
        listed = ", ".join(values[: self.count] + ["..."] * (self.count > _SHOWN_ARGUMENTS))
        return message + f"\nThe function was called with the values {listed}." * bool(self.site)


class Guarded(Protocol):
    spec: KernelSpec

    def take_report(self) -> Sequence[int]:
        """What `raise_fault` needs, once the queued work is done. Clears it."""


_Kernel = TypeVar("_Kernel", bound=Guarded)


class Unchecked(threading.local, Generic[_Kernel]):
    """The guarded kernels that a thread has queued on a GPU. Its next read or wait checks them."""

    def __init__(self) -> None:
        self.kernels: dict[_Kernel, None] = {}

    def take_reports(self) -> Iterable[tuple[KernelSpec, Sequence[int]]]:
        reports = [(kernel.spec, kernel.take_report()) for kernel in self.kernels]
        self.kernels.clear()
        return reports

    def check(self) -> None:
        for spec, report in self.take_reports():
            raise_fault(spec, report)
