"""Launch times on the device's clock, and its memory. This reaches into the private runtime."""

import contextlib
import time
import types
from unittest import mock

import numpy as np

from tsnn_lab.runtime._device import Launch
from tsnn_lab.runtime._selection import get_device

_SCRATCH = {}


class HostClock:
    """For the CPU, where a launch is done when it returns."""

    def __init__(self, device, capacity):
        self._marks = []

    def mark(self):
        self._marks.append(time.perf_counter())

    def seconds(self):
        return np.array(self._marks)


class CudaClock:
    def __init__(self, device, capacity):
        self._call, self._used = device.driver.call, 0
        self._events = [self._call("cuEventCreate", 0) for _ in range(capacity)]

    def mark(self):
        self._call("cuEventRecord", self._events[self._used], 0)
        self._used += 1

    def seconds(self):
        first, events = self._events[0], self._events[: self._used]
        return np.array([self._call("cuEventElapsedTime", first, event) for event in events]) / 1e3


class GraphicsClock:
    def __init__(self, device, capacity):
        import slangpy

        self._device, self._used = device, 0
        self._pool = device.handle.create_query_pool(slangpy.QueryType.timestamp, capacity)

    def mark(self):
        self._device.encoder().write_timestamp(self._pool, self._used)
        self._used += 1

    def seconds(self):
        ticks = np.array(self._pool.get_results(0, self._used), np.int64)
        return (ticks - ticks[0]) / self._device.handle.info.timestamp_frequency


def keep_busy(kind):
    """Queue some milliseconds of work on a GPU, so that the host can get ahead of it."""
    device = get_device(kind)
    if kind != "cpu":
        buffer = _SCRATCH[kind] = device.allocate(1 << 28)
        for _ in range(200):
            buffer.clear()


@contextlib.contextmanager
def recorded_launches():
    """Yields a list that gains (launch, samples) for every launch made."""
    launches, run = [], Launch.run

    def record(launch, samples):
        launches.append((launch, samples))
        run(launch, samples)

    with mock.patch.object(Launch, "run", record):
        yield launches


@contextlib.contextmanager
def timed_launches(kind, most):
    """Yields a list that, on leaving, has the seconds of each kernel's runs, in order of first use.

    There may be up to `most` runs in all.
    """
    device, run, launches, durations = get_device(kind), Launch.run, [], []
    clock = {"cpu": HostClock, "cuda": CudaClock}.get(kind, GraphicsClock)(device, 2 * most)

    def timed(launch, samples):
        launches.append(launch)
        clock.mark()
        run(launch, samples)
        clock.mark()

    with mock.patch.object(Launch, "run", timed):
        yield durations
    device.wait()
    by_kernel = {}
    for launch, seconds in zip(launches, np.diff(clock.seconds())[::2], strict=True):
        by_kernel.setdefault(launch._kernel, []).append(seconds)
    durations += by_kernel.values()


@contextlib.contextmanager
def cuda_memory(kind):
    """Yields an object whose `megabytes` is the most that free memory falls; None off CUDA."""
    used = types.SimpleNamespace(megabytes=None)
    if kind != "cuda":
        yield used
        return
    driver = get_device(kind).driver
    call = driver.call

    def watched(name, *arguments):
        result = call(name, *arguments)
        if name == "cuMemAlloc":
            used.megabytes = max(used.megabytes or 0, (before - call("cuMemGetInfo")) / 1e6)
        return result

    before = call("cuMemGetInfo")
    with mock.patch.object(driver, "call", watched):
        yield used
