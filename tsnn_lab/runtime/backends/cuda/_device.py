"""The CUDA device: Slang's CUDA output, compiled by NVRTC and launched through the driver.

Going to the driver directly lets a child process do all the compiling, with our flags, into the
same checked cache as the CPU's.
"""

import ctypes
import sys
import weakref
from collections.abc import Sequence
from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tsnn_lab.runtime import _cache, _compiler
from tsnn_lab.runtime._arguments import AddressedBuffer, PackedLaunch
from tsnn_lab.runtime._backend import Backend
from tsnn_lab.runtime._device import (
    Arguments,
    Buffer,
    Device,
    Kernel,
    KernelSpec,
    Launch,
    padded_size,
    portable_forced,
)
from tsnn_lab.runtime.backends.cuda._driver import Driver
from tsnn_lab.runtime.backends.cuda._toolchain import HOPPER, nvrtc_toolchain
from tsnn_lab.runtime.backends.cuda._tuning import CUDA_PORTABLE, HOPPER_MMA, MMA, Mma

_FIRST_MMA_ARCHITECTURE = 75


class CudaBuffer(AddressedBuffer):
    def __init__(self, driver: Driver, nbytes: int) -> None:
        self._driver = driver
        self.nbytes = padded_size(nbytes)
        self._pointer = c_uint64()
        driver.call("cuMemAlloc_v2", ctypes.byref(self._pointer), c_size_t(self.nbytes))
        self.address = self._pointer.value
        weakref.finalize(self, driver.free, self.address).atexit = False
        self.clear()

    def write(self, array: NDArray[Any], offset: int = 0) -> None:
        source, target = c_void_p(array.ctypes.data), c_uint64(self.address + offset)
        self._driver.call("cuMemcpyHtoD_v2", target, source, c_size_t(array.nbytes))

    def read(self, dtype: DTypeLike = np.float32, count: int | None = None) -> NDArray[Any]:
        array = np.empty(self.nbytes // np.dtype(dtype).itemsize if count is None else count, dtype)
        target = c_void_p(array.ctypes.data)
        self._driver.call("cuMemcpyDtoH_v2", target, self._pointer, c_size_t(array.nbytes))
        return array

    def copy_from(self, source: Buffer) -> None:
        assert isinstance(source, CudaBuffer)
        self._driver.call("cuMemcpyDtoD_v2", self._pointer, source._pointer, c_size_t(self.nbytes))

    def clear(self) -> None:
        self._driver.call("cuMemsetD32_v2", self._pointer, 0, c_size_t(self.nbytes // 4))


class _LaunchAttribute(ctypes.Structure):
    _fields_ = (("kind", c_uint64), ("value", c_int * 16))


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        *((name, c_uint) for name in ("groups", "rows", "layers")),
        ("threads", c_uint * 3),
        ("dynamic_shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(_LaunchAttribute)),
        ("attribute_count", c_uint),
    )


_EARLY_START = _LaunchAttribute(6, (1,))
"""Programmatic stream serialisation. The kernel must then wait, as `beginWarp` does."""


class CudaKernel(Kernel):
    def __init__(
        self, driver: Driver, entry: _cache.Entry, name: str, backend: Backend, starts_early: bool
    ) -> None:
        self.driver = driver
        self.layout = entry.layout
        self.backend = backend
        self.starts_early = starts_early
        module, self.function = c_void_p(), c_void_p()
        driver.call("cuModuleLoadData", ctypes.byref(module), entry.binary.read_bytes())
        driver.call("cuModuleGetFunction", ctypes.byref(self.function), module, name.encode())
        self.most_groups = (
            self._resident_groups() if isinstance(backend, Mma) and backend.rounds else sys.maxsize
        )

    def _resident_groups(self) -> int:
        each = c_int()
        self.driver.call(
            "cuOccupancyMaxActiveBlocksPerMultiprocessor",
            *(ctypes.byref(each), self.function, self.backend.group_threads, c_size_t(0)),
        )
        return max(each.value, 1) * self.driver.multiprocessors

    def bind(self, arguments: Arguments) -> Launch:
        return CudaLaunch(self).update(arguments)


class CudaLaunch(PackedLaunch):
    def __init__(self, kernel: CudaKernel) -> None:
        super().__init__(kernel.backend, kernel.layout)
        self._kernel = kernel
        self._parameters = (c_void_p * 1)(ctypes.addressof(self._block))
        self._config = _LaunchConfig(
            rows=1,
            layers=1,
            threads=(kernel.backend.group_threads, 1, 1),
            attributes=ctypes.pointer(_EARLY_START),
            attribute_count=int(kernel.starts_early),
        )

    def _run_groups(self, groups: int) -> None:
        kernel = self._kernel
        self._config.groups = min(groups, kernel.most_groups)
        kernel.driver.call(
            "cuLaunchKernelEx", ctypes.byref(self._config), kernel.function, self._parameters, None
        )


class CudaDevice(Device):
    kind = "cuda"
    float_backend = CUDA_PORTABLE
    float_atomics = True
    launch_samples = 1 << 30

    def __init__(self) -> None:
        super().__init__()
        self.driver = Driver()
        _compiler.slang_library()
        architecture = self.driver.architecture
        self._toolchain = nvrtc_toolchain(architecture, self.driver.version // 1000)
        self.driver.open_context()
        self.name = f"{self.driver.name}, sm_{architecture}"
        has_mma = architecture >= _FIRST_MMA_ARCHITECTURE and not portable_forced()
        mma = HOPPER_MMA if architecture == HOPPER else MMA
        self.half_backend = mma if has_mma else CUDA_PORTABLE

    def allocate(self, nbytes: int) -> Buffer:
        return CudaBuffer(self.driver, nbytes)

    def wait(self) -> None:
        self.driver.call("cuStreamSynchronize", None)

    def _build(self, specs: Sequence[KernelSpec]) -> list[Kernel]:
        entries = _compiler.build_kernels(self, specs, self._toolchain)
        can_wait = self._toolchain.options["architecture"] >= HOPPER
        kernels: list[Kernel] = []
        for spec, entry in zip(specs, entries, strict=True):
            backend = spec.backend
            kernels.append(
                CudaKernel(
                    self.driver, entry, spec.entry, backend, can_wait and isinstance(backend, Mma)
                )
            )
        return kernels
