"""Turns a flow's samples into the scaled, shuffled rows that training draws from."""

from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import AnyArray, Data, Floats, Floats32, Indices, InputError, check_float
from tsnn_lab.data import (
    MAX_ROWS,
    Samples,
    Schema,
    Table,
    held_back,
    is_separate,
    read_tuple,
    validation_folds,
)
from tsnn_lab.flows import Distribution
from tsnn_lab.flows.internals import MARGINAL_ROWS, MAX_DIMS, Domain, Marginals, Support
from tsnn_lab.recipes.flow import _degeneracy, _masses
from tsnn_lab.train.flow_program import scaled_rows

_SHOWN_ROWS = 10_000
_LEAST_FOLDS = 10
"""Folds that no member takes still serve to validate the Gaussian mixtures of a short table."""


@dataclass(frozen=True)
class Rows:
    values: Floats32
    """The scaled coordinates, then the scaled context."""
    weights: Floats | None
    folds: Indices | None = None
    """If members have folds of their own: the number of the member that must not train on a row."""

    def take(self, chosen: Indices) -> "Rows":
        weights = None if self.weights is None else self.weights[chosen]
        return Rows(
            self.values[chosen], weights, None if self.folds is None else self.folds[chosen]
        )


@dataclass(frozen=True)
class FlowData:
    training: Rows
    validation: Rows
    shown: Samples
    """Some of the training rows as they were given, for plots and baselines."""

    def for_one_flow(self) -> "FlowData":
        """The rows of the first member."""
        training, held = self.training, self.validation
        if training.folds is None:
            return self
        training = training.take(np.flatnonzero(training.folds != 0))
        return FlowData(training, held.take(np.flatnonzero(held.folds == 0)), self.shown)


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
    point_masses: bool,
    rng: np.random.Generator,
) -> tuple[Marginals, Marginals]:
    """The fixed maps of the columns and of the context. It warns of data that have no density."""
    support.require_inside(samples.x, "x")
    plain = replace(samples, weights=None).draw(MARGINAL_ROWS, rng).x
    _degeneracy.warn_if_dependent(Table(plain.values[:5000], plain.names))
    masses = _masses.find(samples, support) if point_masses else np.empty((0, 3))
    steps = _degeneracy.rounding_steps(_masses.without(plain, masses, support), dequantize)
    drawn = samples.draw(MARGINAL_ROWS, rng)
    others = _masses.without(drawn.x, masses, support).values
    spread = others + steps * rng.uniform(-0.5, 0.5, others.shape)
    return (
        Marginals.for_coordinates(spread, support, steps, uniform).with_masses(masses),
        Marginals.for_context(drawn.context.values, schema.context.indicators),
    )


def prepare(
    flow: Distribution, samples: Samples, validation: Data, missing: str, seed: int, members: int
) -> FlowData:
    """Several members each get a fold, unless `validation` names the very rows to hold back."""
    rng = np.random.default_rng([seed, 2])
    rows, held = _scaled(flow, samples, "x"), np.zeros(len(samples), bool)
    if is_separate(validation):
        separate = read_tuple(flow.schema, validation, "validation", missing)
        held_out = _scaled(flow, separate, "validation").take(rng.permutation(len(separate)))
    else:
        lattice, told_apart = bool(flow.marginals.jitter.all()), _told_apart(flow.marginals, rows)
        rule: float | AnyArray | None = samples.marks
        if rule is None:
            rule = check_float("validation", validation, zero_allowed=True, below=1)
            rule = min(rule, 1 / members)
        if members > 1 and np.asarray(rule).dtype != bool:
            folds = validation_folds(told_apart, rule, lattice, max(members, _LEAST_FOLDS), rng)
            rows, judged = replace(rows, folds=folds.astype(int)), (folds >= 0) & (folds < members)
        else:
            held = judged = held_back(told_apart, rule, lattice, rng)
        held_out = rows.take(rng.permutation(np.flatnonzero(judged)))
    held_out = held_out.take(np.arange(min(len(held_out.values), MAX_ROWS)))
    held_out = replace(held_out, values=jittered(flow.marginals, held_out.values, rng))
    training = np.flatnonzero(~held)
    some = samples.take(np.sort(rng.permutation(training)[: 10 * _SHOWN_ROWS]))
    return FlowData(rows.take(rng.permutation(training)), held_out, some.draw(_SHOWN_ROWS, rng))


def _told_apart(marginals: Marginals, rows: Rows) -> Floats32:
    """The rows, changed a little where point masses make them equal by chance. The split would take
    those for copies, and validate on none of them."""
    if not len(marginals.masses):
        return rows.values
    values = rows.values.copy()
    points = values[:, : len(marginals.jitter)]
    on_mass = marginals.on_masses(points)
    changed = on_mass & (on_mass | (marginals.jitter > 0)).all(axis=1, keepdims=True)
    noise = np.random.default_rng(0).uniform(0, 0.01, changed.sum())
    points[changed] += noise * (1 + np.abs(points[changed]))
    return values


def _scaled(flow: Distribution, samples: Samples, name: str) -> Rows:
    flow.marginals.support.require_inside(samples.x, name)
    return Rows(scaled_rows(flow, samples.x.values, samples.context.values), samples.weights)


def jittered(marginals: Marginals, values: Floats32, rng: np.random.Generator) -> Floats32:
    """Spreads rounded values over their step, as the kernel does for training rows."""
    dims = len(marginals.jitter)
    if not marginals.jitter.any():
        return values
    exact = marginals.unscale(values[:, :dims])
    offsets = marginals.jitter * rng.uniform(-0.5, 0.5, exact.shape)
    outside = (exact + offsets < marginals.lower) | (exact + offsets > marginals.upper)
    moved = exact + np.where(outside & (marginals.domain != Domain.CIRCLE), -offsets, offsets)
    limit = np.where(marginals.domain == Domain.CIRCLE, np.inf, 0)
    moved = np.clip(moved, marginals.lower - limit, marginals.upper + limit)
    spread = np.where(
        marginals.on_masses(values[:, :dims]), values[:, :dims], marginals.scale(moved)
    )
    return np.concatenate([spread, values[:, dims:]], axis=1)
