"""What a sampler learns, and how it is called."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import AnyArray, Data, Floats, InputError, immediate
from tsnn_lab.data import EnvironmentMap, as_image, luminance
from tsnn_lab.slang import Slang
from tsnn_lab.train.flow_objectives import one_value_a_row

_TASKS = 64
"""The pieces that an executor gets of each batch of points."""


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
    function: Callable[..., ArrayLike] | Slang
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise InputError(
                f"executor must be a concurrent.futures executor, got {self.executor!r}."
            )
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

    def values(self, x: Floats, contexts: Floats) -> Floats:
        """The results of a Python function. `contexts` has a row for each point, or no columns."""
        assert not isinstance(self.function, Slang)
        # The function gets copies, which it may overwrite.
        arguments = (x.copy(), contexts.copy()) if contexts.size else (x.copy(),)
        with immediate():
            if self.executor is None:
                return one_value_a_row(self.function(*arguments), len(x), "The target")
            pieces = [np.array_split(array, min(_TASKS, len(x))) for array in arguments]
            futures = [self.executor.submit(self.function, *a) for a in zip(*pieces, strict=True)]
            try:
                results = zip(futures, map(len, pieces[0]), strict=True)
                parts = [one_value_a_row(task.result(), n, "The target") for task, n in results]
                return np.concatenate(parts)
            finally:
                for future in futures:
                    if not future.done():
                        future.cancel()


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
