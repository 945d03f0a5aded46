"""Checks a flow's data, and splits and scales them for training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab._checks import check_float
from tsnn_lab._errors import InputError
from tsnn_lab.io._table import Table, require_finite, row_chunks
from tsnn_lab.recipes.flow._marginals import Marginals
from tsnn_lab.recipes.flow._objective import FlowData
from tsnn_lab.recipes.flow._shape import MAX_DIMS

DEFAULT_VALIDATION = 0.1
_MAX_VALIDATION_ROWS = 20_000
_MARGINAL_ROWS = 50_000


def check_training_table(table: Table) -> None:
    rows, columns = table.values.shape
    if not 1 <= columns <= MAX_DIMS:
        raise InputError(f"A flow takes 1 to {MAX_DIMS} columns, got data of shape {table.values.shape}.")
    if rows < 2:
        raise InputError(f"A density needs at least 2 rows, got data of shape {table.values.shape}.")
    require_finite(table, "x")
    for column in np.flatnonzero(table.values.min(axis=0) == table.values.max(axis=0)):
        raise InputError(f"The {table.label(int(column))} is constant, so it has no density. Leave it out.")


def fit_marginals(table: Table, rng: np.random.Generator) -> Marginals:
    rows = len(table.values)
    chosen = np.sort(rng.choice(rows, min(rows, _MARGINAL_ROWS), replace=False))
    return Marginals.fit(table.values[chosen].astype(np.float64))


def prepare(table: Table, marginals: Marginals, validation: Any, seed: int) -> FlowData:
    order = np.random.default_rng([seed, 2]).permutation(len(table.values))
    share = check_float("validation", validation, zero_allowed=True, below=1)
    held = min(int(np.ceil(share * len(order))), _MAX_VALIDATION_ROWS, len(order) - 1)
    scaled: NDArray[np.float32] = np.empty(table.values.shape, np.float32)
    for rows in row_chunks(*scaled.shape):
        scaled[rows] = marginals.scale(table.values[order[rows]])
    return FlowData(scaled[held:], scaled[:held])
