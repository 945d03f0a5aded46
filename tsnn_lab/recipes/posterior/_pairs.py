"""Simulations: parameters with the data that they gave."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tsnn_lab.base import Data, InputError, Mask, check_int, check_shape
from tsnn_lab.data import (
    Names,
    Table,
    as_table,
    check_aligned,
    finite_rows,
    open_table,
    query_table,
    require_finite,
)
from tsnn_lab.flows.internals import MAX_DIMS
from tsnn_lab.recipes.posterior._inputs import Inputs, checked_data

FEWEST = 20
"""The fewest sound simulations that a fit takes."""


@dataclass(frozen=True)
class Pairs:
    theta: Table
    x: Table
    """A row that is not finite is that of a failed simulation."""

    @classmethod
    def read(
        cls, theta: Data, x: Data, dims: int | None, names: Names, inputs: Inputs | None = None
    ) -> Self:
        """Frames are matched to the parameters' `names`, and to the `inputs` of an earlier fit."""
        theta, x = open_table(theta), open_table(x)
        check_aligned({"theta": theta, "x": x})
        given = (
            query_table(theta, "theta", dims, names) if dims and names else as_table(theta, "theta")
        )
        check_shape(
            "theta", given.values.shape[1], dims or given.values.shape[1], given.values.shape
        )
        check_int("The number of parameters", given.values.shape[1], 1, MAX_DIMS)
        require_finite(given, "theta")
        if inputs is None:
            data = checked_data(as_table(x, "x"))
        else:
            data = query_table(x, "x", inputs.columns, inputs.names)
        if len(data.values) != len(given.values):
            raise InputError(
                f"theta has {len(given.values):,} rows, but x has {len(data.values):,}."
            )
        return cls(*(replace(t, values=t.values.astype(np.float64)) for t in (given, data)))

    def __len__(self) -> int:
        return len(self.theta.values)

    def __add__(self, more: "Pairs") -> "Pairs":
        tables = (self.theta, more.theta), (self.x, more.x)
        return Pairs(*(replace(a, values=np.r_[a.values, b.values]) for a, b in tables))

    def sound(self) -> "Pairs":
        """Those that did not fail. Given sound data, the parameters of these have the posterior
        that they have among all, so leaving out the others biases nothing."""
        rows = finite_rows(self.x)
        if rows.sum() < FEWEST:
            raise InputError(
                f"At least {FEWEST} simulations must give finite data, but only {rows.sum():,} of "
                f"{len(self):,} did."
            )
        return self if rows.all() else self.take(rows)

    def take(self, rows: Mask) -> "Pairs":
        return Pairs(*(replace(own, values=own.values[rows]) for own in (self.theta, self.x)))
