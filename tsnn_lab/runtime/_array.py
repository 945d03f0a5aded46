"""Arrays that stay on a device."""

import math
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tsnn_lab.base import AnyArray, Floats32, InputError, fill_masked
from tsnn_lab.runtime import _dlpack
from tsnn_lab.runtime._arguments import AddressedBuffer
from tsnn_lab.runtime._device import Buffer, Device
from tsnn_lab.runtime._selection import get_device

MAX_ELEMENTS = 2**31 - 1
"""Kernels index with 32 bits."""


class DeviceArray:
    """A float32 array on a device. Make one with `to_device`, and read it with `numpy`.

    Models take it as input and as `out=`, and then copy nothing to or from the host. Other
    libraries' `from_dlpack` take it too.
    """

    def __init__(self, _device: Device, _buffer: Buffer, _shape: tuple[int, ...]) -> None:
        self._device = _device
        self._buffer = _buffer
        self._shape = _shape

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[np.float32]:
        return np.dtype(np.float32)

    @property
    def device(self) -> str:
        """The kind of device, such as "cuda"."""
        return self._device.kind

    def numpy(self) -> Floats32:
        """A copy on the host, once the work that writes this array is done."""
        return self._buffer.read(np.float32, math.prod(self._shape)).reshape(self._shape)

    def wait(self) -> "DeviceArray":
        """Return when the work that writes this array is done. Use it when timing."""
        self._device.wait()
        return self

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> AnyArray:
        if copy is False:
            raise ValueError("A DeviceArray cannot be viewed on the host without a copy.")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CUDA if self.device == "cuda" else _dlpack.CPU, 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """For another library's `from_dlpack`. The CPU and CUDA share the memory, and other devices
        give a copy on the host."""
        own = self.__dlpack_device__()
        wanted = own if dl_device is None else tuple(dl_device)
        options: dict[str, Any] = {} if max_version is None else {"max_version": max_version}
        if wanted != own or not isinstance(self._buffer, AddressedBuffer):
            if wanted != (_dlpack.CPU, 0) or copy is False:
                raise BufferError(f"An array on {self.device} cannot be shared with {wanted}.")
            return self.numpy().__dlpack__(**options)
        buffer = _copied(self._device, self._buffer) if copy else self._buffer
        assert isinstance(buffer, AddressedBuffer)
        if stream != -1:
            self._device.go_before(_dlpack.LEGACY_STREAM if stream is None else stream)
        return _dlpack.capsule_of(buffer, buffer.address, self._shape, own[0], **options)

    def __len__(self) -> int:
        return self._shape[0]

    def __reduce__(self) -> NoReturn:
        raise TypeError("A DeviceArray cannot be pickled. Send its .numpy() instead.")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype=float32, device={self.device!r})"


Output = DeviceArray | AnyArray
"""What a query returns: the array that was given as `out=`, or else a new NumPy array."""


def to_device(x: ArrayLike, device: str | None = None) -> DeviceArray:
    """Copy an array to a device, as float32. The device is chosen as it is for a model.

    >>> tl.to_device(np.ones((1000, 3)), "cpu")
    DeviceArray(shape=(1000, 3), dtype=float32, device='cpu')
    """
    target = get_device(device)
    if _dlpack.is_foreign(x):
        if (view := view_of(x, target)) is not None:
            copied = DeviceArray(target, _copied(target, view._buffer), view.shape)
            return copied.wait()
        x = _dlpack.on_host(x, "The array")
    try:
        array = np.atleast_1d(np.asarray(fill_masked(x)))
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype}")
        if array.size <= MAX_ELEMENTS:
            with np.errstate(over="raise"):
                array = np.ascontiguousarray(array, np.float32)
    except (TypeError, ValueError, FloatingPointError) as error:
        raise InputError(f"to_device needs real numbers that fit in float32: {error}.") from error
    if array.size > MAX_ELEMENTS:
        raise InputError(f"A DeviceArray holds up to {MAX_ELEMENTS:,} values, got {array.size:,}.")
    return DeviceArray(target, target.upload(array), array.shape)


def from_dlpack(x: Any) -> DeviceArray:
    """Another library's array as a `DeviceArray` that shares its memory, on the CPU or CUDA.

    It must be float32 and contiguous. Work that is queued on it so far is waited for.

    >>> x = np.zeros((1000, 3), np.float32)
    >>> np.shares_memory(x, np.from_dlpack(tl.from_dlpack(x)))
    True
    """
    if isinstance(x, DeviceArray):
        return x
    if not hasattr(x, "__dlpack_device__"):
        raise InputError(f"from_dlpack needs an array that has DLPack, got a {type(x).__name__}.")
    if (view := view_of(x, get_device("cuda" if _dlpack.is_foreign(x) else "cpu"))) is None:
        raise InputError(
            f"Only a contiguous float32 array of up to {MAX_ELEMENTS:,} values, on the CPU or the "
            "first CUDA device, can be shared. to_device makes a copy of any other."
        )
    return view


def view_of(x: Any, device: Device) -> DeviceArray | None:
    """`x` without a copy, if the device's kernels can read it where it is."""
    is_cuda = device.kind == "cuda"
    place = _dlpack.CUDA if is_cuda else _dlpack.CPU, 0
    if not device.shares_memory or tuple(x.__dlpack_device__()) != place:
        return None
    try:
        capsule = x.__dlpack__(stream=_dlpack.LEGACY_STREAM if is_cuda else None)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"The array cannot be shared: {error}") from error
    tensor = _dlpack.Tensor.inside(capsule)
    if not tensor.is_plain or (count := math.prod(tensor.shape)) > MAX_ELEMENTS:
        return None
    address = tensor.data + tensor.byte_offset
    buffer = device.borrow(capsule, address, 4 * count) if count else device.allocate(0)
    return DeviceArray(device, buffer, tensor.shape)


def _copied(device: Device, buffer: Buffer) -> Buffer:
    copy = device.allocate(buffer.nbytes)
    assert isinstance(copy, AddressedBuffer)
    device.borrow(copy, copy.address, buffer.nbytes).copy_from(buffer)
    return copy


def buffer_on(device: Device, array: DeviceArray, name: str) -> Buffer:
    if array._device is not device:
        raise InputError(
            f"{name} is on {array.device}, but the model runs on {device.kind}. "
            f"Make it with to_device(..., device={device.kind!r})."
        )
    return array._buffer
