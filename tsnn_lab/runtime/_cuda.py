"""The CUDA device: Slang's CUDA output, compiled by NVRTC and launched through the driver.

Going to the driver directly lets a child process do all the compiling, with our flags, into the
same checked cache as the CPU's.
"""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tsnn_lab.runtime import _cache, _compiler
from tsnn_lab.runtime._arguments import AddressedBuffer, PackedLaunch
from tsnn_lab.runtime._cuda_driver import Driver
from tsnn_lab.runtime._device import (
    MMA,
    PORTABLE,
    Arguments,
    Backend,
    Buffer,
    Device,
    Kernel,
    KernelSpec,
    Launch,
    padded_size,
    portable_forced,
)
from tsnn_lab.runtime._nvrtc import nvrtc_toolchain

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


class CudaKernel(Kernel):
    def __init__(self, driver: Driver, entry: _cache.Entry, name: str, backend: Backend) -> None:
        self.driver = driver
        self.layout = entry.layout
        self.backend = backend
        module, self.function = c_void_p(), c_void_p()
        driver.call("cuModuleLoadData", ctypes.byref(module), entry.binary.read_bytes())
        driver.call("cuModuleGetFunction", ctypes.byref(self.function), module, name.encode())

    def bind(self, arguments: Arguments) -> Launch:
        return CudaLaunch(self).update(arguments)


class CudaLaunch(PackedLaunch):
    def __init__(self, kernel: CudaKernel) -> None:
        super().__init__(kernel.backend, kernel.layout)
        self._kernel = kernel
        self._parameters = (c_void_p * 1)(ctypes.addressof(self._block))

    def _run_groups(self, groups: int) -> None:
        kernel, threads = self._kernel, self.backend.group_threads
        kernel.driver.call(
            "cuLaunchKernel",
            *(kernel.function, groups, 1, 1, threads, 1, 1),
            *(0, None, self._parameters, None),  # no dynamic shared memory; the default stream
        )


class CudaDevice(Device):
    kind = "cuda"
    float_backend = PORTABLE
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
        self.half_backend = MMA if has_mma else PORTABLE

    def allocate(self, nbytes: int) -> Buffer:
        return CudaBuffer(self.driver, nbytes)

    def wait(self) -> None:
        self.driver.call("cuStreamSynchronize", None)

    def _build(self, specs: Sequence[KernelSpec]) -> list[Kernel]:
        entries = _compiler.build_kernels(self, specs, self._toolchain)
        return [
            CudaKernel(self.driver, entry, spec.entry, self.backend(spec.half).grouped(spec.grouping))
            for spec, entry in zip(specs, entries, strict=True)
        ]
