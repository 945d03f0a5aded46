"""The CPU device: Slang's C++ output, compiled for this processor and run on every core.

slangpy's own CPU device is not used. It runs on one thread, without this processor's SIMD
instructions, caches nothing, and can make the whole process flush subnormals.
"""

import contextlib
import ctypes
import functools
import math
import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tsnn_lab.base._checks import environment_int
from tsnn_lab.base._errors import DeviceError
from tsnn_lab.runtime import _cache, _compiler, _faults
from tsnn_lab.runtime._arguments import AddressedBuffer, PackedLaunch
from tsnn_lab.runtime._backend import Backend, Cells, Macros
from tsnn_lab.runtime._device import (
    Arguments,
    Buffer,
    Device,
    Kernel,
    KernelSpec,
    Launch,
    padded_size,
)
from tsnn_lab.runtime.backends.cpu._toolchain import cxx_toolchain

_CACHE_LINE = 64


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
    lanes = 32
    cells = CpuCells()


CPU = Simd()


class CpuBuffer(AddressedBuffer):
    def __init__(self, nbytes: int) -> None:
        self.nbytes = padded_size(nbytes)
        memory = np.zeros(self.nbytes + _CACHE_LINE, np.uint8)
        self._bytes = memory[-memory.ctypes.data % _CACHE_LINE :][: self.nbytes]
        self.address = self._bytes.ctypes.data

    def write(self, array: NDArray[Any], offset: int = 0) -> None:
        self._bytes[offset:][: array.nbytes] = array.reshape(-1).view(np.uint8)

    def read(self, dtype: DTypeLike = np.float32, count: int | None = None) -> NDArray[Any]:
        return self._bytes.view(dtype)[:count].copy()

    def copy_from(self, source: Buffer) -> None:
        assert isinstance(source, CpuBuffer)
        self._bytes[:] = source._bytes

    def clear(self) -> None:
        self._bytes[:] = 0


class CpuKernel(Kernel):
    def __init__(self, entry: _cache.Entry, launch: Callable[..., None], threads: int) -> None:
        self.layout = entry.layout
        self.threads = threads
        self.launch = launch
        self.library = _load(entry)
        self.function = self.library.tsnn_run

    def bind(self, arguments: Arguments) -> Launch:
        return CpuLaunch(self).update(arguments)

    def run(self, arguments: Any, groups: int, uneven: bool) -> None:
        threads = min(groups, self.threads)
        self.launch(self.function, arguments, groups, groups if uneven else threads, threads)


class CheckedKernel(CpuKernel):
    """After each launch it raises an error for a fault. It warns once of an infinity."""

    def __init__(self, entry: _cache.Entry, launch: Callable[..., None], spec: KernelSpec) -> None:
        super().__init__(entry, launch, threads=1)
        self._spec = spec
        self._has_warned = False
        self.library.tsnn_take_report.restype = ctypes.c_char_p

    def run(self, arguments: Any, groups: int, uneven: bool) -> None:
        super().run(arguments, groups, uneven)
        report = self.library.tsnn_take_report().decode()
        if report and not (self._has_warned and report.startswith("infinity")):
            _faults.raise_or_warn(report, self._spec)
            self._has_warned = True


class CpuLaunch(PackedLaunch):
    def __init__(self, kernel: CpuKernel) -> None:
        super().__init__(CPU, kernel.layout)
        self._kernel = kernel

    def _run_groups(self, groups: int) -> None:
        self._kernel.run(self._block, groups, self.uneven)


class CpuDevice(Device):
    kind = "cpu"
    half_backend = float_backend = CPU

    def __init__(self) -> None:
        super().__init__()
        _compiler.slang_library()
        self._toolchain = cxx_toolchain()
        self.threads = thread_count()
        self.name = f"{_processor_name()}, {self.threads} thread{'s' * (self.threads > 1)}"
        self.launch_samples = self.threads << 14

    def allocate(self, nbytes: int) -> Buffer:
        return CpuBuffer(nbytes)

    def wait(self) -> None:
        """A CPU launch is done when it returns."""

    def replicas(self, samples: int) -> int:
        return min(self.threads, -(-samples // CPU.group_samples))

    def _build(self, specs: Sequence[KernelSpec]) -> list[Kernel]:
        entries = _compiler.build_kernels(self, specs, self._toolchain)
        return [CpuKernel(entry, self._workers.tsnn_launch, self.threads) for entry in entries]

    @functools.cached_property
    def _workers(self) -> ctypes.CDLL:
        job = _compiler.cxx_job(Path(__file__).with_name("_workers.cpp"), self._toolchain)
        [(entry, _)] = _compiler.build([job])
        return _load(entry)


class CheckedCpuDevice(CpuDevice):
    """Debug mode's device. It has one thread, so that the first fault is always the same one."""

    def __init__(self) -> None:
        super().__init__()
        self.threads = 1

    def _build(self, specs: Sequence[KernelSpec]) -> list[Kernel]:
        options = self._toolchain.options
        flags = [*options["compile_flags"], "-O1"]
        toolchain = replace(
            self._toolchain, options={**options, "compile_flags": flags, "checked": True}
        )
        entries = _compiler.build_kernels(self, specs, toolchain)
        return [
            CheckedKernel(entry, self._workers.tsnn_launch, spec)
            for entry, spec in zip(entries, specs, strict=True)
        ]


def _load(entry: _cache.Entry) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(entry.binary))
    except OSError as error:
        raise DeviceError(
            f"A compiled kernel does not load: {error}. If the folder does not allow programs to "
            "run, set TSNN_LAB_CACHE_DIR to one that does."
        ) from error


def thread_count() -> int:
    """TSNN_LAB_THREADS, or else the cores that this process may use."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with contextlib.suppress(OSError, ValueError):  # a container's quota, if there is one
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return environment_int("TSNN_LAB_THREADS", 1, 1024, cores)


def _processor_name() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
