"""The CPU device: Slang's C++ output, compiled for this processor and run on every core.

slangpy's own CPU device is not used. It runs on one thread, without this processor's SIMD
instructions, caches nothing, and can make the whole process flush subnormals.
"""

import contextlib
import ctypes
import functools
import os
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tsnn_lab.base import (
    AnyArray,
    DataWarning,
    DeviceError,
    Floats32,
    ShaderError,
    immediate,
    in_main_thread,
    warn,
)
from tsnn_lab.runtime import _cache, _compiler, _guards
from tsnn_lab.runtime._arguments import AddressedBuffer, PackedLaunch
from tsnn_lab.runtime._backend import Backend, Cells, Macros, Work
from tsnn_lab.runtime._device import (
    Arguments,
    Buffer,
    Device,
    Kernel,
    KernelSpec,
    Launch,
    padded_size,
)
from tsnn_lab.runtime._threads import thread_count
from tsnn_lab.runtime.backends.cpu._toolchain import native_toolchain

_CACHE_LINE = 64
_CALLERS_STACK = 1 << (19 if sys.platform == "win32" else 20)
"""A kernel that needs more than this runs only on the workers, whose stacks have 32 MiB."""
_WORKERS_STACK = 30 << 20


class CpuCells(Cells):
    def addition_bytes(self, cells: int, listed: int) -> int:
        return 8 * listed

    def items_per_table(self, tables: int, most_cells: int, most_touched: int) -> int:
        return 1


@dataclass(frozen=True)
class Simd(Backend):
    """A thread carries 32 samples, and loops over them become SIMD instructions."""

    name: str = "SIMD"
    macros: Macros = (("TSNN_BACKEND_CPU", "1"),)
    group_threads: int = 1
    lanes: int = 32
    reads_columns: bool = False
    cells = CpuCells()

    def tuned(self, work: Work) -> Sequence[Backend]:
        if work.task == "query flow" and work.batch == 1:
            return [Simd(macros=(("TSNN_ONE_ROW", "1"), *self.macros), lanes=1, reads_columns=True)]
        return [self]


CPU = Simd()


class CpuBuffer(AddressedBuffer):
    def __init__(self, memory: AnyArray) -> None:
        self._bytes = memory.reshape(-1).view(np.uint8)
        self.address, self.nbytes = memory.ctypes.data, memory.nbytes

    def write(self, array: AnyArray, offset: int = 0) -> None:
        self._bytes[offset:][: array.nbytes] = array.reshape(-1).view(np.uint8)

    def read(self, dtype: DTypeLike = np.float32, count: int | None = None) -> AnyArray:
        return self._bytes.view(dtype)[:count].copy()

    def copy_from(self, source: Buffer) -> None:
        assert isinstance(source, CpuBuffer)
        self._bytes[:] = source._bytes

    def clear(self) -> None:
        self._bytes[:] = 0


class CpuKernel(Kernel):
    def __init__(self, device: "CpuDevice", spec: KernelSpec, entry: _cache.Entry) -> None:
        self.spec, self.layout, self.threads = spec, entry.layout, device.threads
        if self.layout["stack"] > _WORKERS_STACK:
            raise ShaderError(
                f"{_compiler.kernel_label(spec)} needs {self.layout['stack'] >> 20:,} MiB of local "
                f"variables, and the limit is {_WORKERS_STACK >> 20}. Use smaller arrays."
            )
        self._is_deep = self.layout["stack"] > _CALLERS_STACK
        self.library = _load(entry.binary)
        self.function = self.library.tsnn_run
        self.launch: Any = device.workers.tsnn_launch

    def bind(self, arguments: Arguments) -> Launch:
        return CpuLaunch(self).update(arguments)

    def run(self, arguments: object, groups: int, uneven: bool, watch: object = None) -> None:
        threads = min(groups, self.threads)
        slices = groups if uneven else threads
        if not self.launch(self.function, arguments, groups, slices, threads, self._is_deep, watch):
            raise DeviceError("The system would not start a thread. It may be out of memory.")


class Watch(ctypes.Structure):
    """What a guarded launch shares with the workers: `Watch` of _workers.cpp."""

    _fields_ = (
        ("python", ctypes.c_void_p * 3),
        ("loop_seconds", ctypes.c_uint32),
        ("report", ctypes.c_uint32 * 2),
        ("index", ctypes.c_int32 * 2),
    )


class GuardedKernel(CpuKernel):
    """A kernel with the user's Slang, which a fault or an interrupt ends."""

    def __init__(self, device: "CpuDevice", spec: KernelSpec, entry: _cache.Entry) -> None:
        super().__init__(device, spec, entry)
        for name in ("tsnn_fail", "tsnn_poll"):
            ctypes.c_void_p.in_dll(self.library, name).value = _address(device.workers[name])
        self.launch = ctypes.PYFUNCTYPE(ctypes.c_int)(("tsnn_launch_watched", device.workers))
        self.launch.argtypes = [*[ctypes.c_void_p] * 2, *[ctypes.c_uint32] * 4, ctypes.c_void_p]
        calls = ("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals")
        self._python = tuple(_address(ctypes.pythonapi[name]) for name in calls)

    def run(self, arguments: object, groups: int, uneven: bool, watch: object = None) -> None:
        seconds = 0 if in_main_thread() else _guards.loop_seconds()
        watch = Watch(self._python, seconds)
        with immediate():
            super().run(arguments, groups, uneven, ctypes.byref(watch))
        _guards.raise_fault(self.spec, [*watch.report, *watch.index])


class CheckedKernel(GuardedKernel):
    """A kernel of debug mode. It also raises an error for a NaN, and warns once of an infinity."""

    _has_warned = False

    def run(self, arguments: object, groups: int, uneven: bool, watch: object = None) -> None:
        try:
            super().run(arguments, groups, uneven)
        finally:
            fault, infinity = map(self._take, ("tsnn_fault", "tsnn_infinity"))
        if fault.kind:
            raise ShaderError(fault.described(self.spec))
        if infinity.kind and not self._has_warned:
            warn(infinity.described(self.spec), DataWarning)
            self._has_warned = True

    def _take(self, name: str) -> _guards.Finding:
        kept = _guards.Finding.in_dll(self.library, name)
        finding, kept.kind = _guards.Finding.from_buffer_copy(kept), 0
        return finding


class CpuLaunch(PackedLaunch):
    def __init__(self, kernel: CpuKernel) -> None:
        super().__init__(kernel.spec.backend, kernel.layout)
        self._kernel = kernel

    def _run_groups(self, groups: int) -> None:
        self._kernel.run(self._block, groups, self.uneven)


class CpuDevice(Device):
    kind = "cpu"
    shares_memory = True
    half_backend = float_backend = CPU

    def __init__(self) -> None:
        super().__init__()
        _compiler.slang_library()
        self._toolchain = native_toolchain()
        self.identity = self._toolchain.identity
        self.threads = thread_count()
        self.name = f"{_processor_name()}, {self.threads} thread{'s' * (self.threads > 1)}"
        self.launch_samples = self.threads << 14

    def allocate(self, nbytes: int) -> Buffer:
        memory = np.zeros(padded_size(nbytes) + _CACHE_LINE, np.uint8)
        return CpuBuffer(memory[-memory.ctypes.data % _CACHE_LINE :][: padded_size(nbytes)])

    def borrow(self, owner: object, address: int, nbytes: int) -> Buffer:
        interface = {"version": 3, "typestr": "|u1", "shape": (nbytes,), "data": (address, False)}
        return CpuBuffer(np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)))

    def shared(self, count: int) -> tuple[Buffer, Floats32]:
        values = np.zeros(count, np.float32)
        return CpuBuffer(values), values

    def wait(self) -> None:
        """A CPU launch is done when it returns."""

    def replicas(self, samples: int) -> int:
        return min(self.threads, -(-samples // CPU.group_samples))

    def _build(self, specs: Sequence[KernelSpec]) -> list[Kernel]:
        entries = _compiler.build_kernels(self, specs, self._toolchain)
        return [self._kernel(*pair) for pair in zip(specs, entries, strict=True)]

    def _kernel(self, spec: KernelSpec, entry: _cache.Entry) -> Kernel:
        return (GuardedKernel if spec.modules else CpuKernel)(self, spec, entry)

    @functools.cached_property
    def workers(self) -> ctypes.CDLL:
        job = _compiler.file_job(Path(__file__).with_name("_workers.cpp"), self._toolchain)
        [(entry, _)] = _compiler.build([job])
        return _started_workers(entry.binary)


class CheckedCpuDevice(CpuDevice):
    """Debug mode's device. It has one thread, so that the first fault is always the same one."""

    def __init__(self) -> None:
        super().__init__()
        self.threads = 1
        self._toolchain = self._toolchain.with_options("-O1", checked=True)

    def _kernel(self, spec: KernelSpec, entry: _cache.Entry) -> Kernel:
        return CheckedKernel(self, spec, entry)


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


@functools.cache
def _started_workers(binary: Path) -> ctypes.CDLL:
    workers = _load(binary)
    workers.tsnn_reset()
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=workers.tsnn_reset)
    return workers


def _load(binary: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(binary))
    except OSError as error:
        raise DeviceError(
            f"A compiled kernel does not load: {error}. If the folder does not allow programs to "
            "run, set TSNN_LAB_CACHE_DIR to one that does."
        ) from error


def _processor_name() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
