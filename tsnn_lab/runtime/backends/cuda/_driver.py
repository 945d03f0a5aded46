"""Calls into NVIDIA's driver, through cuda-bindings."""

import ctypes
import os
import sys
from typing import Any

from tsnn_lab.base import DeviceError
from tsnn_lab.runtime._device import NoHardwareError
from tsnn_lab.runtime.backends.cuda._toolchain import INSTALL


def _bindings() -> Any:
    try:  # Without a GPU, the bindings need be neither installed nor imported.
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise NoHardwareError(
            "No NVIDIA driver was found. If this machine has an NVIDIA GPU, install its driver."
        ) from error
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(f"The package cuda-bindings was not found. {INSTALL}") from error
    return driver


class Driver:
    """The first visible GPU, in the primary context that PyTorch and others also use."""

    def __init__(self) -> None:
        self.api = api = _bindings()
        try:
            (status,) = api.cuInit(0)
        except RuntimeError as error:  # a stub of the driver has none of its functions
            raise NoHardwareError(f"The NVIDIA driver does not load: {error}") from error
        if status in (api.CUresult.CUDA_ERROR_STUB_LIBRARY, api.CUresult.CUDA_ERROR_NO_DEVICE):
            raise NoHardwareError(
                "The NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
            )
        self._result("cuInit", (status,))
        self._process = os.getpid()
        self.version = self._query("cuDriverGetVersion")
        self._gpu = self._query("cuDeviceGet", 0)
        major, minor, self.multiprocessors = (
            self._query("cuDeviceGetAttribute", attribute, self._gpu)
            for attribute in (
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            )
        )
        self.architecture = 10 * major + minor
        self.name = self._query("cuDeviceGetName", 256, self._gpu).partition(b"\0")[0].decode()

    def open_context(self) -> None:
        self._context = self._query("cuDevicePrimaryCtxRetain", self._gpu)
        self._context_address = int(self._context)

    def call(self, name: str, *arguments: object) -> Any:
        """Call a function in our context, and leave any other current in this thread as it was."""
        return self._result(name, self.attempt(name, *arguments))

    def attempt(self, name: str, *arguments: object) -> Any:
        """As `call`, but it returns the status and the results."""
        api = self.api
        current = int(api.cuCtxGetCurrent()[1] or 0)
        if not current:  # Ours stays, as after a call of CUDA's runtime. Later calls cost less.
            api.cuCtxSetCurrent(self._context)
        if current in (0, self._context_address):
            return getattr(api, name)(*arguments)
        try:
            api.cuCtxPushCurrent(self._context)
            return getattr(api, name)(*arguments)
        finally:
            api.cuCtxPopCurrent()

    def free(self, function: str, address: int) -> None:
        if os.getpid() == self._process:
            self.attempt(function, address)

    def _query(self, name: str, *arguments: object) -> Any:
        return self._result(name, getattr(self.api, name)(*arguments))

    def _result(self, name: str, outcome: tuple[Any, ...]) -> Any:
        """The first result, if there is any."""
        status = outcome[0]
        if not status:
            return outcome[1] if len(outcome) > 1 else None
        cause = (self.api.cuGetErrorString(status)[1] or b"%d" % status).decode()
        cure = (
            "Free some device memory, or use a smaller batch or model."
            if status == self.api.CUresult.CUDA_ERROR_OUT_OF_MEMORY
            else "Check the driver with nvidia-smi and restart Python. CUDA does not work in a "
            "forked process: start workers with the 'spawn' method."
        )
        raise DeviceError(f"CUDA failed in {name}: {cause}. {cure}")
