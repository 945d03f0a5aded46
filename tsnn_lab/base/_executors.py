"""Runs a user's function on pieces of rows, with their executor."""

from collections.abc import Callable, Generator
from concurrent.futures import Executor, as_completed

import numpy as np

from tsnn_lab.base._checks import fill_masked
from tsnn_lab.base._errors import InputError
from tsnn_lab.base._types import AnyArray, Indices

_TASKS = 64
"""The pieces that an executor gets of each batch of rows."""


def check_executor(executor: object) -> None:
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor, got {executor!r}.")


def in_pieces(
    executor: Executor | None,
    function: Callable[..., object],
    arguments: Callable[[Indices], tuple[object, ...]],
    rows: Indices,
) -> Generator[tuple[Indices, object], None, None]:
    """Pieces of `rows` with the function's results, as they are done. Closing it cancels the
    rest. Without an executor there is one piece."""
    if executor is None:
        yield rows, function(*arguments(rows))
        return
    pieces = np.array_split(rows, min(_TASKS, len(rows)))
    tasks = {executor.submit(function, *arguments(piece)): piece for piece in pieces}
    try:
        for task in as_completed(tasks):
            yield tasks[task], task.result()
    finally:
        for task in tasks:
            if not task.done():
                task.cancel()


def one_by_one(function: Callable[..., object], *arrays: AnyArray) -> AnyArray:
    """The results of a function that takes one row of each array at a time."""
    return np.array([fill_masked(function(*rows)) for rows in zip(*arrays, strict=True)])
