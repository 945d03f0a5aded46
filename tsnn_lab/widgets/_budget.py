"""Spaces frames out by what they are measured to cost."""

import contextlib
import time
from collections.abc import Callable, Iterator

from tsnn_lab.runtime._device import kernel_stats

_SHORTEST_GAP = 0.1


class Budget:
    """Keeps drawing to a `share` of the time spent training."""

    def __init__(self, share: float, clock: Callable[[], float] = time.perf_counter) -> None:
        self._share, self._clock = share, clock
        self._drawn_at: float | None = None
        self._cost = 0.0
        self._credit = 0.0
        self.frames = 0
        self.seconds = 0.0
        """Spent on frames that compiled nothing."""

    def allows_frame(self, reserve: float = 0) -> bool:
        """Whether one can be had with `reserve` more to spare. The first, of unknown cost, can."""
        if self._drawn_at is None:
            return True
        gap = self._clock() - self._drawn_at
        needed = (1 + reserve) * self._cost
        return gap >= _SHORTEST_GAP and self._credit + self._share * gap >= needed

    @contextlib.contextmanager
    def frame(self) -> Iterator[None]:
        began, compiled = self._clock(), kernel_stats().compiled
        if self._drawn_at is not None:
            self._credit += self._share * (began - self._drawn_at)
        yield
        self._drawn_at = self._clock()
        self.frames += 1
        # Any use of the model would compile the same kernels, once, and no later frame will.
        if kernel_stats().compiled == compiled:
            self._cost = self._drawn_at - began
            self._credit -= self._cost
            self.seconds += self._cost
