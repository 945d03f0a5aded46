"""Shares the host's work on large arrays among its cores."""

import contextlib
import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from tsnn_lab.base import AnyArray, deferred, environment_int

MOST_HELPERS = 8
"""More threads would only wait for memory, and for Python's lock."""
_PIECE_VALUES = 1 << 17
"""A piece and its temporary arrays stay in a core's cache."""


def thread_count() -> int:
    """TSNN_LAB_THREADS, or else the cores that this process may use."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    with contextlib.suppress(OSError, ValueError):  # a container's quota, if there is one
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return environment_int("TSNN_LAB_THREADS", 1, 1024, cores)


def over_pieces(work: Callable[[slice, int], None], count: int, piece: int) -> None:
    """Call `work` with each run of `piece` out of `count`, and the number of its thread."""
    pieces = [slice(first, min(first + piece, count)) for first in range(0, count, piece)]
    helpers = min(thread_count(), MOST_HELPERS, len(pieces) // 2) if len(pieces) > 3 else 1

    def take_share(helper: int) -> None:
        for own in pieces[helper::helpers]:
            work(own, helper)

    if helpers == 1:
        take_share(0)
        return
    with deferred():  # No helper may go on with the caller's memory after an interrupt.
        shares = [_pool(os.getpid()).submit(take_share, helper) for helper in range(helpers)]
        wait(shares)
    for share in shares:
        share.result()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(MOST_HELPERS, "tsnn-lab")


def convert_rows(
    convert: Callable[[AnyArray], AnyArray], source: AnyArray, target: AnyArray
) -> None:
    """`target[:] = convert(source)`, for a function that treats each row on its own."""

    def work(rows: slice, _: int) -> None:
        target[rows] = convert(source[rows])

    over_pieces(work, len(source), max(_PIECE_VALUES >> (source[:1].size - 1).bit_length(), 1))
