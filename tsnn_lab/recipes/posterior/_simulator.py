"""Calls the user's simulator."""

import inspect
import os
import random
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

import numpy as np

from tsnn_lab.base import (
    Floats,
    Indices,
    InputError,
    check_executor,
    immediate,
    in_pieces,
    one_by_one,
    progress_bar,
)
from tsnn_lab.data import Names, Table, as_table
from tsnn_lab.recipes.posterior._inputs import checked_data
from tsnn_lab.recipes.posterior._pairs import Pairs

_BATCH = 2500
"""The most simulations in one call. Those of the calls before it outlast an error."""
_Task = tuple[Callable[..., object], Floats, bool, np.random.Generator, bool, int]
"""The arguments of `_simulate`."""


@dataclass
class Simulator:
    function: Callable[..., object]
    names: Names
    vectorized: bool
    executor: Executor | None
    progress: bool
    pairs: Pairs | None = field(default=None, init=False)
    """Every simulation so far."""

    def __post_init__(self) -> None:
        check_executor(self.executor)
        self._takes_rng = False
        with suppress(TypeError, ValueError):  # a compiled function may have no signature
            self._takes_rng = "rng" in inspect.signature(self.function).parameters

    def run(self, theta: Floats, rng: np.random.Generator, label: str) -> Pairs:
        """Simulate at these parameters, and return all the pairs so far."""
        if self.pairs is None and self.executor is not None and not self._takes_rng:
            self._check_noise(theta[0], rng)
        batch = len(theta) if self.executor else _BATCH if self.vectorized else 1
        done: list[tuple[Indices, Table]] = []

        def arguments(rows: Indices) -> tuple[object, ...]:
            return self._arguments(theta[rows], rng)

        try:
            with immediate(), progress_bar(label, 0, len(theta), self.progress, " runs") as bar:
                for some in np.array_split(np.arange(len(theta)), -(-len(theta) // batch)):
                    with closing(in_pieces(self.executor, _simulate, arguments, some)) as pieces:
                        for rows, result in pieces:
                            earlier = done[0][1] if done else self.pairs and self.pairs.x
                            done.append((rows, _checked(result, len(rows), earlier or None)))
                            bar.update(len(rows))
        finally:
            self._keep(theta, sorted(done, key=lambda piece: piece[0][0]))
        assert self.pairs is not None
        return self.pairs

    def _arguments(self, theta: Floats, rng: np.random.Generator) -> _Task:
        own = rng.spawn(1)[0]
        return self.function, theta, self.vectorized, own, self._takes_rng, os.getpid()

    def _keep(self, theta: Floats, done: list[tuple[Indices, Table]]) -> None:
        if done:
            rows = np.concatenate([rows for rows, _ in done])
            x = np.concatenate([table.values for _, table in done], dtype=np.float64)
            new = Pairs(Table(theta[rows], self.names), replace(done[0][1], values=x))
            self.pairs = new if self.pairs is None else self.pairs + new

    def _check_noise(self, theta: Floats, rng: np.random.Generator) -> None:
        """A generator that travels with the function starts anew in every task."""
        assert self.executor is not None
        twice = np.tile(theta, (2, 1))
        tasks = [self.executor.submit(_simulate, *self._arguments(twice, rng)) for _ in "ab"]
        with immediate():
            first, second = (_checked(task.result(), 2, None).values for task in tasks)
        is_random = len(np.intersect1d(first[0], first[1])) < first.shape[1] / 2
        is_continuous = (first != np.round(first)).all()
        if is_random and is_continuous and np.array_equal(first, second):
            raise InputError(
                "The simulator gave the same noise in two of the executor's tasks, because each "
                "has a copy of its random generator. Give it an argument named rng, and draw from "
                "that."
            )


def _simulate(
    function: Callable[..., object],
    theta: Floats,
    vectorized: bool,
    rng: np.random.Generator,
    takes_rng: bool,
    home: int,
) -> object:
    if os.getpid() != home:  # forked workers would share the states of the global generators
        np.random.seed(rng.integers(2**32))  # noqa: NPY002
        random.seed(int(rng.integers(2**63)))

    def call(parameters: Floats) -> object:
        return function(parameters, rng=rng) if takes_rng else function(parameters)

    return call(theta.copy()) if vectorized else one_by_one(call, theta.copy())


def _checked(result: object, rows: int, earlier: Table | None) -> Table:
    table = checked_data(as_table(result, "The simulator's data"))
    shape = table.values.shape
    if shape[0] != rows:
        raise InputError(
            f"The simulator must return a row of data for each of {rows:,} rows of parameters, but "
            f"returned the shape {shape}. If it takes one row at a time, pass vectorized=False."
        )
    if earlier is not None and (earlier.values.shape[1], earlier.names) != (shape[1], table.names):
        raise InputError(
            f"The simulator's data must always have the same columns, but had "
            f"{earlier.names or earlier.values.shape[1]} and then {table.names or shape[1]}. For a "
            "failed simulation, return a row of NaN."
        )
    return replace(table, values=table.values.copy())
