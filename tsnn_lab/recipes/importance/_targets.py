"""What a sampler learns, and how it is called."""

import functools
import os
from collections.abc import Callable, Generator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import (
    AnyArray,
    Data,
    Floats,
    Indices,
    InputError,
    Mask,
    check_executor,
    immediate,
    in_pieces,
    one_by_one,
)
from tsnn_lab.data import EnvironmentMap, as_image, luminance
from tsnn_lab.flows.internals import SciPyPrior
from tsnn_lab.recipes.importance._journal import Journal
from tsnn_lab.slang import Slang, call_on_rows
from tsnn_lab.train.flow_objectives import one_value_a_row


class ImageFunction:
    """An image's luminance at (u, v), from its top left."""

    def __init__(self, image: Data) -> None:
        self._values = luminance(as_image(image, "The target, unless it is a function,"))

    def __call__(self, uv: Floats) -> Floats:
        size = np.array(self._values.shape[::-1])
        columns, rows = np.clip((uv * size).astype(np.intp), 0, size - 1).T
        return np.asarray(self._values[rows, columns])


@dataclass(frozen=True)
class Target:
    """A function, times a prior if it has one."""

    function: Callable[..., ArrayLike] | Slang
    executor: Executor | None = None
    prior: SciPyPrior | None = None
    vectorized: bool = True
    device: str | None = None
    """Where a Slang function runs if it is not fused."""
    journal: Journal | None = None

    def __post_init__(self) -> None:
        check_executor(self.executor)
        if self.executor is not None and isinstance(self.function, Slang):
            raise InputError("A Slang target runs on the device, so it takes no executor.")

    @classmethod
    def of(cls, target: object, sphere: bool | None, executor: Executor | None) -> "Target":
        """An image is an environment map if `sphere` says so, or else if it is an HDR file."""
        if isinstance(target, Slang) or callable(target):
            return cls(target, executor)
        if sphere is None and isinstance(target, str | os.PathLike):
            sphere = Path(target).suffix.lower() in (".hdr", ".exr")
        return cls(EnvironmentMap(target) if sphere else ImageFunction(target), executor)

    @property
    def code(self) -> dict[str, str]:
        """What a model file keeps of it."""
        own = self.function
        return {"source": own.source, "target": own.name} if isinstance(own, Slang) else {}

    @property
    def is_image(self) -> bool:
        return isinstance(self.function, ImageFunction | EnvironmentMap)

    def values(self, x: Floats, contexts: Floats, log: bool) -> Floats:
        """`contexts` has a row for each point, or no columns. `log` says what the function gives.

        The function is not called where the prior is zero. Where the prior is remote, it may
        overflow, and then counts as zero.
        """
        if self.prior is None:
            return self._recorded(x, contexts)
        log_priors, zero = self.prior.log_density(x), -np.inf if log else 0.0
        values, allowed = np.full(len(x), zero), log_priors != -np.inf
        values[allowed] = self._recorded(x[allowed], contexts[allowed])
        values[~np.isfinite(values) & (log_priors < self.prior.log_remote)] = zero
        with np.errstate(invalid="ignore"):
            return np.asarray(values + log_priors if log else values * np.exp(log_priors))

    def own_values(self, x: Floats) -> Floats:
        """Those of the function alone, whatever a checkpoint holds."""
        return replace(self, journal=None)._recorded(x, np.empty((len(x), 0)))

    def _recorded(self, x: Floats, contexts: Floats) -> Floats:
        journal = self.journal
        values = np.full(len(x), np.nan) if journal is None else journal.values(x)
        with immediate(), closing(self._evaluated(x, contexts, np.isnan(values))) as pieces:
            for rows, found in pieces:
                values[rows] = found
                if journal is not None:
                    journal.add(x[rows], found)
        return values

    def _evaluated(
        self, x: Floats, contexts: Floats, wanted: Mask
    ) -> Generator[tuple[Indices, Floats], None, None]:
        """Pieces of the wanted rows with their values, as they are done."""
        function, rows = self.function, np.flatnonzero(wanted)
        if not len(rows):
            return
        if isinstance(function, Slang):
            yield rows, call_on_rows(function, np.hstack([x, contexts])[rows], self.device)
            return
        call = function if self.vectorized else functools.partial(one_by_one, function)

        def arguments(piece: Indices) -> tuple[Floats, ...]:
            """Copies, which the function may overwrite."""
            return (x[piece], contexts[piece]) if contexts.size else (x[piece],)

        saves_each = self.executor is None and self.journal is not None and not self.vectorized
        for some in rows[:, None] if saves_each else [rows]:
            with closing(in_pieces(self.executor, call, arguments, some)) as pieces:
                for piece, result in pieces:
                    yield piece, _checked(result, len(piece))


def _checked(result: object, rows: int) -> Floats:
    try:
        return one_value_a_row(result, rows, "The target")
    except InputError as error:
        hint = "If it takes one point at a time, pass vectorized=False."
        raise InputError(f"{error} {hint}") from None


def logs_and_signs(values: Floats, log: bool, x: Floats, contexts: Floats) -> tuple[Floats, Floats]:
    """The log of the target's absolute value, and its sign."""
    if (bad := np.isnan(values) | (values == np.inf if log else np.isinf(values))).any():
        row = int(bad.argmax())
        raise not_finite(str(values[row]), x[row], contexts[row] if contexts.size else None)
    if log:
        return values, np.ones(len(values))
    with np.errstate(divide="ignore"):
        return np.log(np.abs(values)), np.where(values < 0, -1.0, 1.0)


def not_finite(value: str, point: AnyArray, context: AnyArray | None) -> InputError:
    given = "" if context is None else f" with the context {context.tolist()}"
    return InputError(
        f"The target is {value} at the point {point.tolist()}{given}. Return 0 there (-inf with "
        "log=True), or narrow the bounds."
    )
