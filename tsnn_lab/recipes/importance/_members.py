"""Fits a flow to the weighted points of one mode."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from tsnn_lab.base import Floats, Floats32, Mask
from tsnn_lab.data import Schema
from tsnn_lab.flows import Chain, Flow, SplineLayers, Whitening
from tsnn_lab.flows.internals import Domain, Kind, Marginals, Support
from tsnn_lab.nn import AdamW, Cosine
from tsnn_lab.recipes.importance._journal import Journal
from tsnn_lab.recipes.importance._setup import BATCH_SIZE
from tsnn_lab.train import Rows, Trainer, Validation
from tsnn_lab.train.flow_objectives import LogDensityRegression, regression_loss
from tsnn_lab.train.flow_program import ScaledRows

SURPLUS = 0.3
"""Flows are asked for a log density this much too high, so that none has mass to spare."""
_CLOSE_ENOUGH = 0.03
"""A flow is not trained if its loss is within this of a perfect one's."""
_OPTIMIZER = AdamW(1e-2, betas=(0.9, 0.99), weight_decay=0.1, schedule=Cosine(), ema=0.9)
_MARGINAL_ROWS = 4000
_VALIDATION_ROWS = 1500
_HEAVY_TAILS = 6
"""A column is compressed if 99% of it spans this many times its middle half. A normal spans 3.8."""
_FAR = 25
"""A bound this many standard deviations away is never drawn."""
_STRAIGHT = 100
"""The width, in standard deviations, of an asinh map that stands for a straight one."""


class Examples(NamedTuple):
    """Points at which a density's log is known."""

    x: Floats
    wanted: Floats
    weights: Floats
    """How often training takes each."""
    is_held: Mask

    def rows(self, marginals: Marginals) -> tuple[Rows, Validation]:
        x, wanted, weights, is_held = marginals.scale(self.x), *self[1:]
        held = np.flatnonzero(is_held)
        shares = weights[held]
        if len(held) > _VALIDATION_ROWS:
            marks = (np.arange(_VALIDATION_ROWS) + 0.5) / _VALIDATION_ROWS * shares.sum()
            chosen, counts = np.unique(np.searchsorted(shares.cumsum(), marks), return_counts=True)
            held, shares = held[chosen], counts.astype(float)
        rows = Rows(ScaledRows(x[~is_held]), wanted[~is_held], weights=weights[~is_held])
        return rows, Validation(ScaledRows(x[held]), wanted[held], weights=shares)


@dataclass
class Learner:
    """What the flows of one fit share."""

    layers: SplineLayers
    schema: Schema
    device: str | None
    precision: str | None
    seed: int
    journal: Journal | None

    def normal(self, x: Floats, weights: Floats, support: Support) -> Flow:
        """An untrained flow, which is about the normal density of the points."""
        counts = weights > 1e-14 * weights.max()  # a stray point can be too far for float32
        x, weights = x[counts], weights[counts] / weights[counts].sum()
        rng = np.random.default_rng(self.seed)
        marginals = _marginals(rng.choice(x, _MARGINAL_ROWS, p=weights), x, weights, support)
        dims = x.shape[1]
        plain = self._flow(marginals, Whitening((0,) * dims, tuple(map(tuple, np.eye(dims)))))
        return self._flow(marginals, Whitening.of(plain.to_latent(x), weights))

    def _flow(self, marginals: Marginals, whitening: Whitening) -> Flow:
        """All have the same splits of the columns, so one can start from another's weights."""
        rng, maps = np.random.default_rng(self.seed), (marginals, Marginals.from_array(np.empty(0)))
        flow = Flow.assembled(Chain(whitening, self.layers), None, self.schema, maps, rng)
        flow.device, flow.precision = self.device, self.precision
        flow.weights = flow.initial_weights(rng)
        return flow

    def trained(self, flow: Flow, examples: Examples, old: Flow | None, steps: int) -> Flow:
        """It goes on from the mode's `old` flow, if that suits the points better than `flow`."""
        x, wanted, weights, is_held = examples
        if is_held.all() or not is_held.any():
            return flow
        starts = [flow]
        if old is not None:
            starts.append(flow.with_weights(old.weights))
            starts += [old.with_weights(old.weights)] * np.array_equal(old.support, flow.support)
        gaps = [wanted[is_held] - np.asarray(own.log_prob(x[is_held])) for own in starts]
        losses = [regression_loss(gap, weights[is_held]) for gap in gaps]
        flow = starts[np.argmin(losses)]
        if min(losses) < SURPLUS**2 / 2 + _CLOSE_ENOUGH:
            return flow

        def train() -> Floats32:
            rows, validation = examples.rows(flow.marginals)
            Trainer(
                flow,
                LogDensityRegression(),
                rows,
                optimizer=_OPTIMIZER,
                batch_size=BATCH_SIZE,
                callbacks=[validation],
                seed=self.seed,
            ).run(steps)
            return flow.weights

        inputs = *examples, flow.weights
        flow.weights = train() if self.journal is None else self.journal.weights(inputs, train)
        return flow


def _marginals(drawn: Floats, x: Floats, weights: Floats, support: Support) -> Marginals:
    """Straight maps where those will do, since they keep a thin, slanted ridge straight."""
    means = weights @ x
    spreads = np.sqrt(weights @ (x - means) ** 2)
    tails, middles = (np.ptp(np.quantile(drawn, [q, 1 - q], axis=0), axis=0) for q in (0.005, 0.25))
    rows = Marginals.for_coordinates(drawn, support, 0 * means, uniform=False).to_array()
    for i in np.flatnonzero(tails <= _HEAVY_TAILS * middles):
        low, high = (np.array([support.lower[i], support.upper[i]]) - means[i]) / spreads[i]
        if min(-low, high) > _FAR:
            rows[i, :6] = Kind.LINEAR, Domain.LINE, means[i], spreads[i], 1, 0
        else:
            centre, scale = _cut_normal(low, high)
            centre, width = means[i] + centre * spreads[i], _STRAIGHT * scale * spreads[i]
            rows[i, :6] = Kind.TRUNCATED, Domain.LINE, centre, width, _STRAIGHT, 0
    return Marginals.from_array(rows)


def _cut_normal(low: float, high: float) -> tuple[float, float]:
    """The centre and the scale of the normal, cut off at these bounds, that best suits points with
    a mean of 0 and a variance of 1."""
    scales = np.geomspace(1, 8, 31)[:, None]
    centres = np.linspace(-3, 3, 61) * scales
    below, above = ((end - centres) / scales for end in (low, high))
    with np.errstate(divide="ignore"):
        log_inside = np.log(ndtr(above) - ndtr(below))
    losses = (1 + centres**2) / (2 * scales**2) + np.log(scales) + log_inside
    best = np.unravel_index(np.where(np.isfinite(losses), losses, np.inf).argmin(), losses.shape)
    return centres[best], scales[best[0], 0]
