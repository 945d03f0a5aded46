"""Arrays that stay on a device."""

import math
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tsnn_lab.base import AnyArray, Floats32, InputError, fill_masked
from tsnn_lab.runtime._device import Buffer, Device
from tsnn_lab.runtime._selection import get_device

MAX_ELEMENTS = 2**31 - 1
"""Kernels index with 32 bits."""


class DeviceArray:
    """A float32 array on a device. Make one with `to_device`, and read it with `numpy`.

    Models take it as input and as `out=`, and then copy nothing to or from the host.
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


def buffer_on(device: Device, array: DeviceArray, name: str) -> Buffer:
    if array._device is not device:
        raise InputError(
            f"{name} is on {array.device}, but the model runs on {device.kind}. "
            f"Make it with to_device(..., device={device.kind!r})."
        )
    return array._buffer
