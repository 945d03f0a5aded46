"""Runs a kernel over any number of rows, in bounded device memory. See tsnn/rows.slang."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from tsnn_lab.base import CHUNK_VALUES, AnyArray, Floats32, InputError, check_shape
from tsnn_lab.runtime._array import DeviceArray, Output, buffer_on
from tsnn_lab.runtime._device import Arguments, Buffer, Device, Launch
from tsnn_lab.runtime._threads import convert_rows

MAX_ROWS = 2**32 - 1


@dataclass(frozen=True)
class Stream:
    """An input or output of a kernel, with `columns` values a row."""

    array: Output
    columns: int
    convert: Callable[[AnyArray], AnyArray] = np.asarray
    """For a host array: converts some rows on their way to or from the kernel."""
    repeat: int = 1
    """How many of the launch's rows share one row of this input."""

    @property
    def on_device(self) -> bool:
        return isinstance(self.array, DeviceArray)


NOTHING = Stream(np.empty((0, 0)), 0)
"""For an input or output that a launch does not use."""


def rows_arguments(buffer: Buffer, columns: int) -> Arguments:
    """`InputRows` or `OutputRows` of tsnn/rows.slang."""
    return {"values": buffer, "first": 0, "columns": columns}


def device_rows(x: DeviceArray, name: str, columns: int) -> int:
    """The rows of a device array that must have `columns` columns."""
    if x.shape == (columns,):
        return 1
    check_shape(name, x.shape[1] if x.ndim == 2 else int(x.ndim == 1), columns, x.shape)
    return len(x)


def output_array(out: object, shape: tuple[int, ...], dtype: DTypeLike) -> Output:
    """The caller's `out=`, checked, or a new array."""
    if out is None:
        try:
            return np.empty(shape, dtype)
        except (MemoryError, ValueError) as error:
            raise InputError(f"A result of shape {shape} does not fit in memory.") from error
    if isinstance(out, DeviceArray) or (
        isinstance(out, np.ndarray)
        and out.dtype.kind == "f"
        and out.flags.writeable
        and out.flags.c_contiguous
    ):
        if out.shape not in (shape, shape[:-1] if shape[-1] == 1 else shape):
            raise InputError(f"out must have the shape {shape}, got {out.shape}.")
        return out
    raise InputError(
        "out must be a DeviceArray, or a writable C-ordered NumPy array of floats; "
        f"got a {type(out).__name__}."
    )


def run_over_rows(
    device: Device,
    launch: Launch,
    rows: int,
    inputs: Mapping[str, Stream],
    outputs: Mapping[str, Stream],
    prefix: str = "",
    chunk: int = MAX_ROWS,
    arguments: Arguments | None = None,
) -> None:
    """Device arrays are used in place. Host arrays pass through buffers of one chunk.

    The streams and `range` are arguments of the launch, with names that begin with `prefix`. They
    and `arguments` are set anew for each chunk, so that threads can share a launch.
    """
    streams = {**inputs, **outputs}
    host_columns = sum(stream.columns for stream in streams.values() if not stream.on_device)
    if host_columns:
        chunk = min(chunk, CHUNK_VALUES // host_columns)
    chunk = max(min(chunk, device.launch_samples, rows), 1)
    in_place = {
        name: buffer_on(device, stream.array, "out" if name in outputs else "The input")
        for name, stream in streams.items()
        if isinstance(stream.array, DeviceArray)
    }
    for first in range(0, rows, chunk):
        count, staged = min(chunk, rows - first), {}
        with device.lock:
            launch.update(arguments or {})
            launch.set(prefix + "range.first", first)
            launch.set(prefix + "range.count", count)
            for slot, (name, stream) in enumerate(streams.items()):
                start, last = first // stream.repeat, (first + count - 1) // stream.repeat
                if name in in_place:
                    buffer = in_place[name]
                elif not stream.columns:
                    buffer = device.placeholder(written=name in outputs)
                else:
                    buffer = device.scratch(slot, 4 * (last + 1 - start) * stream.columns)
                    if name in outputs:
                        staged[name] = buffer
                    else:
                        buffer.write(_converted(stream, start, last + 1))
                launch.set(f"{prefix}{name}.values", buffer)
                launch.set(f"{prefix}{name}.first", start * (name in in_place))
                launch.set(f"{prefix}{name}.columns", stream.columns)
            launch.run(count)
            for name in in_place:
                launch.release(f"{prefix}{name}.values")
            for name, buffer in staged.items():
                stream = outputs[name]
                values = buffer.read(np.float32, count * stream.columns).reshape(count, -1)
                target = np.asarray(stream.array).reshape(rows, stream.columns)
                convert_rows(stream.convert, values, target[first : first + count])


def _converted(stream: Stream, start: int, end: int) -> Floats32:
    source = np.asarray(stream.array)[start:end].reshape(end - start, -1)
    values = np.empty((end - start, stream.columns), np.float32)
    convert_rows(stream.convert, source, values)
    return values


class Repeat:
    """A launch that has run on device arrays, for later calls that differ only in those arrays.

    Whoever keeps it checks that they have the shapes that the launch expects.
    """

    def __init__(self, device: Device, launch: Launch, *names: str) -> None:
        self._device, self._launch = device, launch
        self._names = [f"{name}.values" for name in names]

    def run(self, rows: int, *arrays: DeviceArray) -> bool:
        """False if one launch cannot serve these arrays."""
        device, launch = self._device, self._launch
        if rows > device.launch_samples:
            return False
        with device.lock:
            for name, array in zip(self._names, arrays, strict=True):
                if array._device is not device:
                    return False
                launch.set(name, array._buffer)
            launch.set("range.count", rows)
            launch.run(rows)
            for name in self._names:
                launch.release(name)
        return True
