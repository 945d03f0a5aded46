"""Learning rate schedules."""

import math
from dataclasses import dataclass

from tsnn_lab.base._checks import check_float, check_int
from tsnn_lab.nn._part import Part


@dataclass(frozen=True)
class Schedule(Part):
    """The base of learning rate schedules. To add one, subclass it and write `factor`."""

    def factor(self, step: int, steps: int) -> float:
        """What multiplies the learning rate at `step`, counted from 0, of `steps`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Constant(Schedule):
    """The same learning rate throughout."""

    def factor(self, step: int, steps: int) -> float:
        return 1.0


@dataclass(frozen=True)
class Cosine(Schedule):
    """A linear rise over the share `warmup` of the steps, then half a cosine down to `final`."""

    warmup: float = 0.03
    final: float = 0.01

    def __post_init__(self) -> None:
        self._store(
            warmup=check_float("warmup", self.warmup, zero_allowed=True, below=1),
            final=check_float("final", self.final, zero_allowed=True, below=1),
        )

    def factor(self, step: int, steps: int) -> float:
        rise = min((step + 1) / max(self.warmup * steps, 1), 1)
        fall = (1 + math.cos(math.pi * min(step / steps, 1))) / 2
        return rise * (self.final + (1 - self.final) * fall)


@dataclass(frozen=True)
class ExponentialDecay(Schedule):
    """Multiplies the rate by `base` at step `start`, and every `interval` steps until `end`."""

    base: float = 0.1
    start: int = 10_000
    interval: int = 10_000
    end: int | None = None

    def __post_init__(self) -> None:
        self._store(
            base=check_float("base", self.base, below=math.nextafter(1, 2)),
            start=check_int("start", self.start, 0),
            interval=check_int("interval", self.interval, 1),
            end=None if self.end is None else check_int("end", self.end, 0),
        )

    def factor(self, step: int, steps: int) -> float:
        step = step if self.end is None else min(step, self.end)
        return self.base ** max((step - self.start) // self.interval + 1, 0)
