"""From the arguments of `fit` to a proposal's domain and units."""

from typing import Any

import numpy as np

from tsnn_lab.base._checks import check_int
from tsnn_lab.base._errors import InputError
from tsnn_lab.data._bounds import count_pairs
from tsnn_lab.data._columns import open_table
from tsnn_lab.data._context import ContextColumns
from tsnn_lab.data._table import Table, as_table, require_finite
from tsnn_lab.recipes.flow._marginals import Marginals
from tsnn_lab.recipes.flow._shape import MAX_DIMS
from tsnn_lab.recipes.flow._support import Support
from tsnn_lab.recipes.importance._blocks import Floats

NO_CONTEXT = np.empty((1, 0))
_START_ROWS = 20_000


def read_start(init: Any, rng: np.random.Generator) -> Table | None:
    """`init=` as samples."""
    if init is None:
        return None
    if hasattr(init, "sample_and_log_prob"):
        return Table(init.sample(_START_ROWS, seed=rng), getattr(init, "columns", None))
    table = as_table(open_table(init), "init")
    require_finite(table, "init")
    if len(table.values) < 2:
        raise InputError(f"init needs at least 2 samples, got the shape {table.values.shape}.")
    return Table(rng.permutation(table.values)[:_START_ROWS].astype(np.float64), table.names)


def read_support(bounds: Any, dim: Any, start: Table | None, sphere: bool, image: bool) -> Support:
    if sphere or image:
        if bounds is not None or dim is not None:
            raise InputError("An image and the sphere have their own domain: omit bounds and dim.")
        bounds = [(-np.pi, np.pi), (-1, 1)] if sphere else [(0, 1), (0, 1)]
    dims = count_pairs(bounds) if dim is None else dim
    if start is not None and (dims is None or (dim is None and dims == 1)):
        dims = start.values.shape[1]
    if dims is None:
        raise InputError(
            "Give the target's domain: bounds=[(low, high), ...] with a pair for each dimension, "
            "or dim= for all of R^d."
        )
    dims = check_int("The number of dimensions", dims, 1, MAX_DIMS)
    if start is not None and start.values.shape[1] != dims + sphere:
        raise InputError(f"init must have {dims + sphere} columns, got {start.values.shape}.")
    table = Table(np.empty((0, dims))) if start is None or sphere else start
    support = Support.from_settings(bounds, None, table)
    support.require_inside(table, "init")
    return support


def read_contexts(columns: ContextColumns, context: Any) -> Floats:
    if context is None and not columns.features:
        return NO_CONTEXT
    if any(columns.indicators):
        raise InputError("A sampler's context must be numbers.")
    table, _ = columns.encode(context)
    require_finite(table, "context")
    if not len(table.values):
        raise InputError("context has no rows.")
    return table.values


def marginals_for(support: Support, start: Floats | None, boxed: bool) -> Marginals:
    """A box is taken as it is. Elsewhere the units come from rough samples, or else are 1."""
    dims = len(support.lower)
    if start is None or boxed:
        start = np.clip(0, support.lower + 1, support.upper - 1) + np.linspace(-2, 2, 9)[:, None]
    return Marginals.for_coordinates(start, support, np.zeros(dims), uniform=boxed)
