"""Turns a flow's samples into the scaled, shuffled rows that training draws from."""

from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import AnyArray, Data, Floats, Floats32, Indices, InputError, check_float
from tsnn_lab.data import MAX_ROWS, Samples, Schema, Table, held_back, is_separate, read_tuple
from tsnn_lab.flows import Flow
from tsnn_lab.flows.internals import MARGINAL_ROWS, MAX_DIMS, Domain, Marginals, Support
from tsnn_lab.recipes.flow import _degeneracy
from tsnn_lab.train.flow_program import scaled_rows

_SHOWN_ROWS = 10_000


@dataclass(frozen=True)
class Rows:
    values: Floats32
    """The scaled coordinates, then the scaled context."""
    weights: Floats | None


@dataclass(frozen=True)
class FlowData:
    training: Rows
    validation: Rows
    shown: Samples
    """Some of the training rows as they were given, for plots and baselines."""


def check_fit(samples: Samples) -> None:
    shape = samples.x.values.shape
    if not 1 <= shape[1] <= MAX_DIMS:
        raise InputError(f"A flow takes 1 to {MAX_DIMS} columns, got data of shape {shape}.")
    if shape[0] < 2:
        raise InputError(f"A density needs at least 2 rows, got data of shape {shape}.")
    _degeneracy.require_varying(samples.x)


def effective_rows(samples: Samples) -> float:
    """Kish's effective sample size, with a run of equal rows counted as one heavier row."""
    values = samples.x.values
    weights = np.ones(len(values)) if samples.weights is None else samples.weights
    runs = np.cumsum(np.r_[False, (values[1:] != values[:-1]).any(axis=1)])
    if values.shape[1] > 1:
        weights = np.bincount(runs, weights).astype(np.float64)
    return float(weights.sum() ** 2 / (weights**2).sum())


def fit_marginals(
    schema: Schema,
    samples: Samples,
    support: Support,
    uniform: bool,
    dequantize: bool,
    rng: np.random.Generator,
) -> tuple[Marginals, Marginals]:
    """The fixed maps of the columns and of the context. It warns of data that have no density."""
    support.require_inside(samples.x, "x")
    plain = replace(samples, weights=None).draw(MARGINAL_ROWS, rng).x
    _degeneracy.warn_if_dependent(Table(plain.values[:5000], plain.names))
    steps = _degeneracy.rounding_steps(plain, dequantize)
    drawn = samples.draw(MARGINAL_ROWS, rng)
    spread = drawn.x.values + steps * rng.uniform(-0.5, 0.5, drawn.x.values.shape)
    return (
        Marginals.for_coordinates(spread, support, steps, uniform),
        Marginals.for_context(drawn.context.values, schema.context.indicators),
    )


def prepare(flow: Flow, samples: Samples, validation: Data, missing: str, seed: int) -> FlowData:
    rng = np.random.default_rng([seed, 2])
    rows = _scaled(flow, samples, "x")
    if is_separate(validation):
        separate = read_tuple(flow.schema, validation, "validation", missing)
        held_out = _subset(_scaled(flow, separate, "validation"), np.arange(len(separate)), rng)
        held = np.zeros(len(samples), bool)
    else:
        lattice = bool(flow.marginals.jitter.all())
        rule: float | AnyArray | None = samples.marks
        if rule is None:
            rule = check_float("validation", validation, zero_allowed=True, below=1)
        held = held_back(rows.values, rule, lattice, rng)
        held_out = _subset(rows, np.flatnonzero(held), rng)
    weights = None if held_out.weights is None else held_out.weights[:MAX_ROWS]
    held_out = Rows(_jittered(flow.marginals, held_out.values[:MAX_ROWS], rng), weights)
    training = np.flatnonzero(~held)
    some = samples.take(np.sort(rng.permutation(training)[: 10 * _SHOWN_ROWS]))
    return FlowData(_subset(rows, training, rng), held_out, some.draw(_SHOWN_ROWS, rng))


def _scaled(flow: Flow, samples: Samples, name: str) -> Rows:
    flow.marginals.support.require_inside(samples.x, name)
    return Rows(scaled_rows(flow, samples.x.values, samples.context.values), samples.weights)


def _subset(rows: Rows, chosen: Indices, rng: np.random.Generator) -> Rows:
    order = rng.permutation(chosen)
    return Rows(rows.values[order], None if rows.weights is None else rows.weights[order])


def _jittered(marginals: Marginals, values: Floats32, rng: np.random.Generator) -> Floats32:
    """Spreads rounded validation values over their step, as the kernel does for training rows."""
    dims = len(marginals.jitter)
    if not marginals.jitter.any():
        return values
    exact = marginals.unscale(values[:, :dims])
    offsets = marginals.jitter * rng.uniform(-0.5, 0.5, exact.shape)
    outside = (exact + offsets < marginals.lower) | (exact + offsets > marginals.upper)
    moved = exact + np.where(outside & (marginals.domain != Domain.CIRCLE), -offsets, offsets)
    limit = np.where(marginals.domain == Domain.CIRCLE, np.inf, 0)
    moved = np.clip(moved, marginals.lower - limit, marginals.upper + limit)
    return np.concatenate([marginals.scale(moved), values[:, dims:]], axis=1)
