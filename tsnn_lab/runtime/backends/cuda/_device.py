"""The CUDA device: Slang's CUDA output, compiled by NVRTC and launched through the driver.

Going to the driver directly lets a child process do all the compiling, with our flags, into the
same checked cache as the CPU's.
"""

import ctypes
import sys
import time
import weakref
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from tsnn_lab.base import AnyArray, Floats32, ShaderError, immediate
from tsnn_lab.runtime import _cache, _compiler, _guards
from tsnn_lab.runtime._arguments import AddressedBuffer, PackedLaunch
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
from tsnn_lab.runtime._dlpack import LEGACY_STREAM
from tsnn_lab.runtime.backends.cuda._driver import Driver
from tsnn_lab.runtime.backends.cuda._toolchain import HOPPER, nvrtc_toolchain
from tsnn_lab.runtime.backends.cuda._transfers import Transfers, pinned
from tsnn_lab.runtime.backends.cuda._tuning import CUDA_FLOATS, CUDA_PORTABLE, HOPPER_MMA, MMA, Mma

_FIRST_MMA_ARCHITECTURE = 75
_FIRST_TF32_ARCHITECTURE = 80
_MAX_LOCAL_BYTES = 512 << 10


class CudaBuffer(AddressedBuffer):
    """`owner` is kept alive, for memory that the buffer does not free itself."""

    def __init__(self, device: "CudaDevice", address: int, nbytes: int, owner: object) -> None:
        self._device, self._call, self._owner = device, device.driver.call, owner
        self.address, self.nbytes = address, nbytes

    def write(self, array: AnyArray, offset: int = 0) -> None:
        self._device.transfers.upload(self.address + offset, array.ctypes.data, array.nbytes)

    def read(self, dtype: DTypeLike = np.float32, count: int | None = None) -> AnyArray:
        if self._device.unchecked.kernels:
            self._device.wait()
        array = np.empty(self.nbytes // np.dtype(dtype).itemsize if count is None else count, dtype)
        self._device.transfers.download(array.ctypes.data, self.address, array.nbytes)
        return array

    def copy_from(self, source: Buffer) -> None:
        assert isinstance(source, CudaBuffer)
        self._call("cuMemcpyDtoD", self.address, source.address, self.nbytes)

    def clear(self) -> None:
        self._call("cuMemsetD32", self.address, 0, self.nbytes // 4)


class CudaKernel(Kernel):
    def __init__(self, device: "CudaDevice", spec: KernelSpec, entry: _cache.Entry) -> None:
        self.device, self.spec, self.layout = device, spec, entry.layout
        self.driver = driver = device.driver
        module = driver.call("cuModuleLoadData", entry.binary.read_bytes())
        self.function = driver.call("cuModuleGetFunction", module, spec.entry.encode())
        self.most_groups = sys.maxsize
        if isinstance(spec.backend, Mma) and spec.backend.rounds:
            shape = (self.function, spec.backend.group_threads, 0)
            each = driver.call("cuOccupancyMaxActiveBlocksPerMultiprocessor", *shape)
            self.most_groups = max(each, 1) * driver.multiprocessors
        if spec.modules:
            local = driver.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
            if driver.call("cuFuncGetAttribute", local, self.function) >= _MAX_LOCAL_BYTES:
                raise ShaderError(
                    f"{_compiler.kernel_label(spec)} needs more than CUDA's 512 KiB of local "
                    "variables. Use smaller arrays."
                )
            # See backends/cuda_guards.cuh.
            self.guard = int(driver.call("cuModuleGetGlobal", module, b"tsnn_guard"))
            self._seconds = 0

    def bind(self, arguments: Arguments) -> Launch:
        if self.spec.modules and (seconds := _guards.loop_seconds()) != self._seconds:
            self.driver.call("cuMemsetD32", self.guard + 16, seconds, 1)
            self._seconds = seconds
        return CudaLaunch(self).update(arguments)

    def take_report(self) -> Sequence[int]:
        report = np.empty(4, np.int32)
        self.driver.call("cuMemcpyDtoH", report.ctypes.data, self.guard, report.nbytes)
        if report[0]:
            self.driver.call("cuMemsetD32", self.guard, 0, len(report))
        return list(report)


class CudaLaunch(PackedLaunch):
    def __init__(self, kernel: CudaKernel) -> None:
        super().__init__(kernel.spec.backend, kernel.layout)
        self._kernel, self._groups = kernel, 0
        self._parameters = (ctypes.c_void_p * 1)(ctypes.addressof(self._block))
        api = kernel.driver.api
        self._config = config = api.CUlaunchConfig()
        config.blockDimX = self.backend.group_threads
        config.blockDimY = config.blockDimZ = config.gridDimY = config.gridDimZ = 1
        if kernel.device.starts_early and isinstance(self.backend, Mma):
            early = api.CUlaunchAttribute()  # The kernel must then wait, as `beginWarp` does.
            early.id = api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            early.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [early], 1
        self._call = (config, kernel.function, ctypes.addressof(self._parameters), 0)

    def _run_groups(self, groups: int) -> None:
        kernel = self._kernel
        if groups != self._groups:
            self._config.gridDimX, self._groups = min(groups, kernel.most_groups), groups
        if kernel.spec.modules:
            kernel.device.unchecked.kernels[kernel] = None
        kernel.driver.call("cuLaunchKernelEx", *self._call)

    def run_on(self, stream: int, samples: int) -> None:
        kernel = self._kernel
        self._config.hStream = stream
        try:
            self.run(samples)
        finally:
            self._config.hStream = 0
        if kernel.spec.modules:  # No read of ours follows, at which a fault would be raised.
            kernel.driver.call("cuStreamSynchronize", stream)
            kernel.device.wait()


def cuda_identity() -> str:
    """Of the GPU, its driver and NVRTC. It takes no context, of which a GPU may allow only one."""
    driver = Driver()
    toolchain = nvrtc_toolchain(driver.architecture, driver.version // 1000)
    return f"{driver.name}, CUDA {driver.version}, {toolchain.identity}"


class CudaDevice(Device):
    kind = "cuda"
    shares_memory = True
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
        has_tf32 = has_mma and self._toolchain.options["architecture"] >= _FIRST_TF32_ARCHITECTURE
        self.float_backend = CUDA_FLOATS if has_tf32 else CUDA_PORTABLE
        self.starts_early = self._toolchain.options["architecture"] >= HOPPER
        """Whether a launch can start while the last one ends."""
        self.unchecked = _guards.Unchecked[CudaKernel]()
        apart = self.driver.api.CUstream_flags.CU_STREAM_NON_BLOCKING
        self._side_stream = self.driver.call("cuStreamCreate", int(apart))
        untimed = self.driver.api.CUevent_flags.CU_EVENT_DISABLE_TIMING
        self._event = self.driver.call("cuEventCreate", int(untimed))
        self.transfers = Transfers(self.driver)

    def allocate(self, nbytes: int) -> Buffer:
        address = int(self.driver.call("cuMemAlloc", padded_size(nbytes)))
        buffer = CudaBuffer(self, address, padded_size(nbytes), None)
        weakref.finalize(buffer, self.driver.free, "cuMemFree", address).atexit = False
        buffer.clear()
        return buffer

    def borrow(self, owner: object, address: int, nbytes: int) -> Buffer:
        return CudaBuffer(self, address, nbytes, owner)

    def shared(self, count: int) -> tuple[Buffer, Floats32]:
        values = pinned(self.driver, 4 * count).view(np.float32)
        return CudaBuffer(self, values.ctypes.data, values.nbytes, values), values

    def go_before(self, stream: int | None) -> None:
        if stream is None or self.unchecked.kernels:
            self.wait()
        elif stream not in (0, LEGACY_STREAM):
            with self.lock:
                self.driver.call("cuEventRecord", self._event, 0)
                self.driver.call("cuStreamWaitEvent", stream, self._event, 0)

    def wait(self) -> None:
        if self.unchecked.kernels:
            self._wait_for_guarded()
        self.driver.call("cuStreamSynchronize", 0)
        self.unchecked.check()

    def _wait_for_guarded(self) -> None:
        """Wait for the kernels that have the user's Slang.

        An interrupt ends their loops. It sets their fault flags from a second stream, which does
        not have to wait for them.
        """
        busy, began = self.driver.api.CUresult.CUDA_ERROR_NOT_READY, time.monotonic()
        try:
            with immediate():
                while self.driver.attempt("cuStreamQuery", 0)[0] == busy:
                    if time.monotonic() > began + 0.02:  # a sleep would slow short work down
                        time.sleep(0.001)
        except BaseException:
            fault = np.array([_guards.INTERRUPTED], np.int32)
            for kernel in self.unchecked.kernels:
                copy = (kernel.guard, fault.ctypes.data, fault.nbytes, self._side_stream)
                self.driver.call("cuMemcpyHtoDAsync", *copy)
            self.driver.call("cuStreamSynchronize", self._side_stream)
            self.unchecked.take_reports()
            raise

    def _build(self, specs: Sequence[KernelSpec]) -> list[Kernel]:
        entries = _compiler.build_kernels(self, specs, self._toolchain)
        return [CudaKernel(self, *pair) for pair in zip(specs, entries, strict=True)]
