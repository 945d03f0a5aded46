"""Runs a kernel over any number of rows, in bounded device memory. See tsnn/rows.slang."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from tsnn_lab.base import CHUNK_VALUES, AnyArray, InputError, check_shape
from tsnn_lab.runtime._array import DeviceArray, Output, buffer_on
from tsnn_lab.runtime._device import Arguments, Buffer, Device, Launch

MAX_ROWS = 2**32 - 1


@dataclass(frozen=True)
class Stream:
    """An input or output of a kernel, with `columns` values a row."""

    array: Output
    columns: int
    convert: Callable[[AnyArray], AnyArray] = np.asarray
    """For a host array: converts a chunk on its way to or from the kernel."""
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
) -> None:
    """Device arrays are used in place. Host arrays pass through buffers of one chunk.

    The streams and `range` are arguments of the launch, with names that begin with `prefix`.
    """
    streams = {**inputs, **outputs}
    host_columns = sum(stream.columns for stream in streams.values() if not stream.on_device)
    if host_columns:
        chunk = min(chunk, CHUNK_VALUES // host_columns)
    chunk = max(min(chunk, device.launch_samples, rows), 1)
    staged: dict[str, Buffer] = {}
    for name, stream in streams.items():
        if isinstance(stream.array, DeviceArray):
            buffer = buffer_on(device, stream.array, "out" if name in outputs else "The input")
        elif stream.columns:
            buffer = staged[name] = device.allocate(4 * chunk * stream.columns)
        else:
            buffer = device.placeholder(written=name in outputs)
        launch.update({prefix + name: rows_arguments(buffer, stream.columns)})

    for first in range(0, rows, chunk):
        count = min(chunk, rows - first)
        launch.update({prefix + "range": {"first": first, "count": count}})
        with device.lock:
            for name, stream in streams.items():
                start, last = first // stream.repeat, (first + count - 1) // stream.repeat
                if stream.on_device:
                    launch.set(f"{prefix}{name}.first", start)
                elif name in staged and name in inputs:
                    values = stream.convert(np.asarray(stream.array)[start : last + 1])
                    staged[name].write(np.ascontiguousarray(values, np.float32))
            launch.run(count)
            for name in staged.keys() & outputs.keys():
                stream = outputs[name]
                values = staged[name].read(np.float32, count * stream.columns).reshape(count, -1)
                target = np.asarray(stream.array).reshape(rows, stream.columns)
                target[first : first + count] = stream.convert(values)


_ByCall = dict[Hashable, tuple[Launch, int]]


class Repeats:
    """Launches on device arrays, kept so that the same call again costs the host almost nothing.

    A launch is forgotten with either of its arrays. `call` tells apart all else about it.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._kept: WeakKeyDictionary[DeviceArray, WeakKeyDictionary[DeviceArray, _ByCall]]
        self._kept = WeakKeyDictionary()

    def keep(
        self, x: DeviceArray, out: DeviceArray, call: Hashable, launch: Launch, rows: int
    ) -> None:
        """Keep a launch that has just run, if it covered all the rows at once."""
        if rows <= self._device.launch_samples:
            self._kept.setdefault(out, WeakKeyDictionary()).setdefault(x, {})[call] = launch, rows

    def run(self, x: DeviceArray, out: DeviceArray, call: Hashable) -> bool:
        """Run a kept launch again. False if there is none for these arrays and this call."""
        try:
            launch, rows = self._kept[out][x][call]
        except KeyError:
            return False
        with self._device.lock:
            launch.run(rows)
        return True
