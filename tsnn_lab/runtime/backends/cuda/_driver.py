"""Calls into NVIDIA's driver."""

import contextlib
import ctypes
import os
import sys
from typing import Any

from tsnn_lab.base._errors import DeviceError
from tsnn_lab.runtime._device import NoHardwareError

_OUT_OF_MEMORY = 2
_MULTIPROCESSORS = 16  # the attribute for their number
_COMPUTE_CAPABILITY = (75, 76)  # the attributes for its major and minor number


class Driver:
    """The first visible GPU, in the primary context that PyTorch and others also use."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError as error:
            raise NoHardwareError(
                "No NVIDIA driver was found. If this machine has an NVIDIA GPU, install its driver."
            ) from error
        status = self._library.cuInit(0)
        if status in (34, 100):  # only a stub of the driver; no device
            raise NoHardwareError(
                "The NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
            )
        self._check("cuInit", status)
        self._process = os.getpid()
        self.version = self._query("cuDriverGetVersion")
        gpu = self._query("cuDeviceGet", 0)
        major, minor = (
            self._query("cuDeviceGetAttribute", key, gpu) for key in _COMPUTE_CAPABILITY
        )
        self.architecture = 10 * major + minor
        self.multiprocessors = self._query("cuDeviceGetAttribute", _MULTIPROCESSORS, gpu)
        name = ctypes.create_string_buffer(256)
        self._check("cuDeviceGetName", self._library.cuDeviceGetName(name, len(name), gpu))
        self.name = name.value.decode()
        self._gpu = gpu
        self._context = ctypes.c_void_p()
        self._popped = ctypes.byref(ctypes.c_void_p())

    def open_context(self) -> None:
        status = self._library.cuDevicePrimaryCtxRetain(ctypes.byref(self._context), self._gpu)
        self._check("cuDevicePrimaryCtxRetain", status)

    def call(self, name: str, *arguments: Any) -> None:
        """Call a function in our context, and leave the thread's current context as it was."""
        library = self._library
        library.cuCtxPushCurrent_v2(self._context)
        try:
            status = getattr(library, name)(*arguments)
        finally:
            library.cuCtxPopCurrent_v2(self._popped)
        self._check(name, status)

    def free(self, address: int) -> None:
        if os.getpid() == self._process:
            with contextlib.suppress(DeviceError):
                self.call("cuMemFree_v2", ctypes.c_uint64(address))

    def _query(self, name: str, *arguments: int) -> int:
        result = ctypes.c_int()
        self._check(name, getattr(self._library, name)(ctypes.byref(result), *arguments))
        return result.value

    def _check(self, name: str, status: int) -> None:
        if status == 0:
            return
        text = ctypes.c_char_p()
        self._library.cuGetErrorString(status, ctypes.byref(text))
        cause = text.value.decode() if text.value else f"error {status}"
        cure = (
            "Free some device memory, or use a smaller batch or model."
            if status == _OUT_OF_MEMORY
            else "Check the driver with nvidia-smi and restart Python. CUDA does not work in a "
            "forked process: start workers with the 'spawn' method."
        )
        raise DeviceError(f"CUDA failed in {name}: {cause}. {cure}")
