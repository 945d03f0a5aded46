"""From the arguments of `fit` to a proposal's domain, units and default settings."""

import math

import numpy as np

from tsnn_lab.base import Data, Floats, InputError, check_int
from tsnn_lab.data import ContextColumns, Table, as_table, count_pairs, open_table, require_finite
from tsnn_lab.flows import Flow, SplineLayers, Uniform
from tsnn_lab.flows.internals import MAX_DIMS, Marginals, SciPyPrior, Support
from tsnn_lab.nn import AdamW, Cosine, Frequency, Identity, Optimizer
from tsnn_lab.recipes.importance._evaluator import SUMMARIZE
from tsnn_lab.recipes.importance._proposal import LOSSES, Proposal
from tsnn_lab.recipes.importance._rounds import RoundsFeed
from tsnn_lab.runtime import KernelSpec
from tsnn_lab.train.flow_program import context_rows, training_kernel

EVALS = 1_000_000
ESS = 20_000
"""The effective points of a fit's own estimate, unless it is given a goal."""
DEFENSIVE = 1 / 64
"""A power of two, so that the defensive draws of a Sobol net are a net themselves."""
BATCH_SIZE = 256
_START_ROWS = 20_000


def read_start(init: Data, rng: np.random.Generator) -> Table | None:
    """Up to 20,000 samples from `init=`, which is a table or a model to draw from."""
    if init is None:
        return None
    if hasattr(init, "sample_and_log_prob") and hasattr(init, "sample"):
        return Table(init.sample(_START_ROWS, seed=rng), getattr(init, "columns", None))
    table = as_table(open_table(init), "init")
    require_finite(table, "init")
    if len(table.values) < 2:
        raise InputError(f"init needs at least 2 samples, got the shape {table.values.shape}.")
    return Table(rng.permutation(table.values)[:_START_ROWS].astype(np.float64), table.names)


def read_support(
    bounds: Data, dim: int | None, start: Table | None, sphere: bool, image: bool, periodic: Data
) -> Support:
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
    support = Support.from_settings(bounds, periodic, table)
    support.require_inside(table, "init")
    return support


def prior_support(
    prior: SciPyPrior, bounds: Data, dim: int | None, start: Table | None, periodic: Data
) -> Support:
    dims = len(prior.bounds)
    if dim not in (None, dims):
        raise InputError(f"dim is {dim}, but the prior has {dims} parameters.")
    if start is not None and start.values.shape[1] != dims:
        raise InputError(f"init must have {dims} columns, got {start.values.shape}.")
    support = prior.support(bounds, periodic)
    if start is not None:
        support.require_inside(start, "init")
    return support


def read_contexts(columns: ContextColumns, context: Data) -> Floats:
    if any(columns.indicators):
        raise InputError("A sampler's context must be numbers.")
    return context_rows(columns, context)


def marginals_for(support: Support, start: Floats | None, boxed: bool) -> Marginals:
    """A box is taken as it is. Elsewhere the units come from rough samples, or else are 1."""
    dims = len(support.lower)
    if start is None or boxed:
        start = np.clip(0, support.lower + 1, support.upper - 1) + np.linspace(-2, 2, 9)[:, None]
    return Marginals.for_coordinates(start, support, np.zeros(dims), uniform=boxed)


def default_shape(dims: int, context: int, boxed: bool) -> SplineLayers:
    few = dims <= 2 and not context
    return SplineLayers(
        layers=4 if dims <= 16 else 6,
        bins=16 if few else 10,
        hidden=(64, 64) if context or dims > 12 else (32, 32),
        mixing="permutation" if boxed or dims < 2 else "linear",
        encoding=Frequency(5) if few and boxed and dims == 2 else Identity(),
    )


def default_loss(context: int, boxed: bool) -> str:
    """The variance loss thins the weights' tail. It is too noisy on the few rows of one context."""
    return "chi2" if boxed and not context else "kl"


def default_training(evals: int, context: int) -> tuple[int, int, Optimizer]:
    """The steps, the batch size and the optimiser."""
    steps = int(np.clip(round(2 * math.sqrt(evals), -2), 600, 50_000)) * (3 if context else 1)
    optimizer = AdamW(4e-3, betas=(0.9, 0.99), weight_decay=0, schedule=Cosine(), ema=0)
    return steps, BATCH_SIZE, optimizer


def final_steps(members: int) -> int:
    """The steps on the points of the levels. Each row passes through every member."""
    return max(2000 // members, 200)


def default_kernels() -> list[KernelSpec]:
    """The kernels for boxes of 2 to 9 dimensions."""
    specs, name = [SUMMARIZE], default_loss(0, boxed=True)
    for dims in (2, 8):
        flow = Flow(default_shape(dims, 0, boxed=True), Uniform(), dim=dims)
        model = Proposal(flow, loss=name)
        parts = LOSSES[name].slang_type, RoundsFeed.source, RoundsFeed.path
        specs.append(training_kernel(model, True, BATCH_SIZE, *parts))
        specs += [model.kernel("draw", half) for half in (True, False)]
    return specs
