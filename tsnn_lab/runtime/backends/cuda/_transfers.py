"""Copies between the host's memory and the GPU's.

The driver takes ordinary memory through a page-locked buffer, on one thread. Several threads, each
with such a buffer of its own, are several times faster.
"""

import ctypes
import functools
import threading
import weakref
from collections.abc import Callable

import numpy as np

from tsnn_lab.base import AnyArray
from tsnn_lab.runtime._threads import MOST_HELPERS, over_pieces
from tsnn_lab.runtime.backends.cuda._driver import Driver

_PIECE_BYTES = 2 << 20
_LARGE = 4 * _PIECE_BYTES


def pinned(driver: Driver, nbytes: int) -> AnyArray:
    """Page-locked bytes, which the GPU reaches at the same address."""
    address = int(driver.call("cuMemAllocHost", nbytes))
    memory = (ctypes.c_uint8 * nbytes).from_address(address)
    weakref.finalize(memory, driver.free, "cuMemFreeHost", address).atexit = False
    return np.ctypeslib.as_array(memory)


class Transfers:
    """Each copy is ordered with the default stream, and has finished with the host's memory when it
    returns."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._lock = driver, threading.Lock()

    def upload(self, target: int, source: int, nbytes: int) -> None:
        def move(offset: int, size: int, stage: int) -> None:
            ctypes.memmove(stage, source + offset, size)
            self._driver.call("cuMemcpyHtoD", target + offset, stage, size)

        if nbytes < _LARGE:
            self._driver.call("cuMemcpyHtoD", target, source, nbytes)
        else:
            self._in_pieces(move, nbytes)

    def download(self, target: int, source: int, nbytes: int) -> None:
        def move(offset: int, size: int, stage: int) -> None:
            self._driver.call("cuMemcpyDtoH", stage, source + offset, size)
            ctypes.memmove(target + offset, stage, size)

        if nbytes < _LARGE:
            self._driver.call("cuMemcpyDtoH", target, source, nbytes)
        else:
            self._in_pieces(move, nbytes)

    @functools.cached_property
    def _stages(self) -> AnyArray:
        return pinned(self._driver, MOST_HELPERS * _PIECE_BYTES)

    def _in_pieces(self, move: Callable[[int, int, int], None], nbytes: int) -> None:
        def work(piece: slice, helper: int) -> None:
            move(piece.start, piece.stop - piece.start, first + helper * _PIECE_BYTES)

        with self._lock:
            first = self._stages.ctypes.data
            over_pieces(work, nbytes, _PIECE_BYTES)
