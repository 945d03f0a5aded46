"""DLPack, the protocol by which array libraries share memory. NumPy makes our capsules."""

import ctypes
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from tsnn_lab.base import AnyArray, InputError

CPU, CUDA = 1, 2
"""Values of `DLDeviceType`."""
LEGACY_STREAM = 1
"""How the protocol names CUDA's default stream, on which all our work is queued."""
_FLOAT32 = 2 | 32 << 8 | 1 << 16
_VERSION_BYTES = 32
"""In a versioned capsule, these come before the tensor."""
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    """`DLTensor`. It is valid while its capsule lives."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("sides", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )

    @classmethod
    def inside(cls, capsule: object) -> "Tensor":
        name = _name_of(capsule)
        return cls.from_address(_pointer_in(capsule, name) + _VERSION_BYTES * (name != b"dltensor"))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sides[: self.ndim])

    @property
    def is_plain(self) -> bool:
        """Whether it is float32, with axes, in C order and without gaps."""
        stride = 1
        for axis in reversed(range(self.ndim if self.strides and all(self.shape) else 0)):
            if self.sides[axis] > 1 and self.strides[axis] != stride:
                return False
            stride *= self.sides[axis]
        return bool(self.dtype == _FLOAT32 and self.ndim)


def capsule_of(
    owner: object, address: int, shape: tuple[int, ...], device_type: int, **options: Any
) -> object:
    """A capsule of float32 values, which keeps `owner` alive. Nothing here reads the values."""
    interface = {"version": 3, "typestr": "<f4", "shape": shape, "data": (address, False)}
    memory = SimpleNamespace(__array_interface__=interface, owner=owner)
    capsule = np.asarray(memory).__dlpack__(**options)
    Tensor.inside(capsule).device_type = device_type
    return capsule


def is_foreign(x: Any) -> bool:
    """Whether it is another library's array in CUDA's memory."""
    is_array = hasattr(x, "__dlpack_device__") and not hasattr(x, "_buffer")
    return is_array and not isinstance(x, np.ndarray) and _device_type(x) == CUDA


def _device_type(x: Any) -> int | None:
    try:
        return int(x.__dlpack_device__()[0])
    except (BufferError, ValueError):  # such as an array that is spread over several devices
        return None


def on_host(x: Any, name: str) -> AnyArray:
    """A copy of another library's CUDA array, with its own type."""
    try:
        return np.from_dlpack(x, device="cpu")
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be copied from the GPU: {error}") from error


def stream_of(x: Any) -> int | None:
    """The stream on which its library now queues work, if that can be known."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(x, torch.Tensor):
        return int(torch.cuda.current_stream(x.device).cuda_stream)
    stream: int | None = getattr(x, "__cuda_array_interface__", {}).get("stream")
    return stream
