"""Turns a flow's samples into the scaled, shuffled rows that training draws from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import InputError
from tsnn_lab.data import _samples, _split
from tsnn_lab.data._samples import Samples, Schema
from tsnn_lab.data._table import Table, row_chunks
from tsnn_lab.recipes.flow import _degeneracy
from tsnn_lab.recipes.flow._marginals import Domain, Marginals
from tsnn_lab.recipes.flow._shape import MAX_DIMS
from tsnn_lab.recipes.flow._structure import FlowStructure
from tsnn_lab.recipes.flow._support import Support

_MARGINAL_ROWS = 50_000
_SHOWN_ROWS = 10_000


@dataclass(frozen=True)
class Rows:
    values: NDArray[np.float32]
    """The scaled coordinates, then the scaled context."""
    weights: NDArray[np.float64] | None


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
    """Those of the coordinates and of the context. Warns of data that have no density."""
    support.require_inside(samples.x, "x")
    plain = replace(samples, weights=None).draw(_MARGINAL_ROWS, rng).x
    _degeneracy.warn_if_dependent(Table(plain.values[:5000], plain.names))
    steps = _degeneracy.rounding_steps(plain, dequantize)
    drawn = samples.draw(_MARGINAL_ROWS, rng)
    spread = drawn.x.values + steps * rng.uniform(-0.5, 0.5, drawn.x.values.shape)
    return (
        Marginals.for_coordinates(spread, support, steps, uniform),
        Marginals.for_context(drawn.context.values, schema.context.indicators),
    )


def prepare(
    structure: FlowStructure, samples: Samples, validation: Any, missing: str, seed: int
) -> FlowData:
    rng = np.random.default_rng([seed, 2])
    rows = _scaled(structure, samples, "x")
    if _samples.is_separate(validation):
        separate = _samples.read_tuple(structure.schema, validation, "validation", missing)
        held_out = _subset(
            _scaled(structure, separate, "validation"), np.arange(len(separate)), rng
        )
        held = np.zeros(len(samples), bool)
    else:
        lattice = bool(structure.marginals.jitter.all())
        rule = validation if samples.marks is None else samples.marks
        held = _split.held_back(rows.values, rule, lattice, rng)
        held_out = _subset(rows, np.flatnonzero(held), rng)
    held_out = Rows(
        _jittered(structure.marginals, held_out.values[: _split.MAX_ROWS], rng), held_out.weights
    )
    training = np.flatnonzero(~held)
    some = samples.take(np.sort(rng.permutation(training)[: 10 * _SHOWN_ROWS]))
    return FlowData(_subset(rows, training, rng), held_out, some.draw(_SHOWN_ROWS, rng))


def _scaled(structure: FlowStructure, samples: Samples, name: str) -> Rows:
    structure.support.require_inside(samples.x, name)
    dims = structure.shape.dims
    values = np.empty((len(samples), dims + structure.shape.context), np.float32)
    for part in row_chunks(*values.shape):
        values[part, :dims] = structure.marginals.scale(samples.x.values[part])
        values[part, dims:] = structure.context_marginals.scale(samples.context.values[part])
    return Rows(values, samples.weights)


def _subset(rows: Rows, chosen: NDArray[np.intp], rng: np.random.Generator) -> Rows:
    order = rng.permutation(chosen)
    return Rows(rows.values[order], None if rows.weights is None else rows.weights[order])


def _jittered(
    marginals: Marginals, values: NDArray[np.float32], rng: np.random.Generator
) -> NDArray[np.float32]:
    """Rounded validation rows, spread once as the kernel spreads training rows at every draw."""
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
