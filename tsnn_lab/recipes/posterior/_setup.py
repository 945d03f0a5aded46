"""From simulations to untrained members, and to the rows that train and validate them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tsnn_lab.base import Data, DataWarning, Floats, Indices, InputError, warn
from tsnn_lab.data import ContextColumns, Schema, validation_folds
from tsnn_lab.flows import Affine, Chain, Flow, Mixture, SplineLayers
from tsnn_lab.flows.internals import MARGINAL_ROWS, Marginals, SciPyPrior, Support
from tsnn_lab.recipes.posterior import _defaults
from tsnn_lab.recipes.posterior._inputs import Inputs
from tsnn_lab.recipes.posterior._network import Network, Origin
from tsnn_lab.recipes.posterior._pairs import Pairs
from tsnn_lab.train import Rows

_PRIOR_DRAWS, _PROBES = 2000, 20_000
_HELD_SHARE, _MOST_HELD = 0.05, 2000
"""The size of each member's fold, and of the one that judges them all."""
_REACH = 5
"""Where an even parameter's bounds would fall, if its map did not bend there."""
_STRAIGHT = 100
"""An asinh map that is this many units wide stands for a straight one."""
_UNLIKE = 2.5
"""A Kolmogorov-Smirnov gap of this many times its unit has a chance of under 1e-5."""


@dataclass(frozen=True)
class Start:
    """What is known of the parameters before any data."""

    prior: SciPyPrior | None
    support: Support
    draws: Floats
    has_holes: bool
    """Whether the prior is zero in places within its bounds."""

    @classmethod
    def of(cls, prior: SciPyPrior, bounds: Data, rng: np.random.Generator) -> Self:
        support = prior.support(bounds, None)
        draws = prior.draws_inside(support, _PRIOR_DRAWS, rng)
        return cls(prior, support, draws, _has_holes(prior, support, draws, rng))

    @classmethod
    def of_draws(cls, pairs: Pairs, bounds: Data, rng: np.random.Generator) -> Self:
        """Without a prior, the simulations' parameters stand for it."""
        draws = rng.choice(pairs.theta.values, min(len(pairs), _PRIOR_DRAWS), replace=False)
        return cls(None, Support.from_settings(bounds, None, pairs.theta), draws, False)

    def check_draws(self, pairs: Pairs) -> None:
        """Refuse parameters that the prior rules out, and warn of ones that it did not give."""
        from tsnn_lab.metrics import ks

        assert self.prior is not None
        self.support.require_inside(pairs.theta, "theta")
        pairs.sound()
        if self.has_holes and (odd := self.prior.log_density(pairs.theta.values) == -np.inf).any():
            raise InputError(f"The prior is zero at row {odd.argmax()} of theta.")
        some = pairs.theta.values[:: max(len(pairs) // _PROBES, 1)]
        gaps, distinct = ks(some, self.draws), len(np.unique(some, axis=0))
        if gaps.max() > _UNLIKE * np.sqrt(1 / distinct + 1 / len(self.draws)):
            warn(
                f"The {pairs.theta.label(int(gaps.argmax()))} of theta is not distributed as the "
                "prior is. The result is the posterior for the distribution that theta was drawn "
                "from. If you only left out failed simulations, that does no harm.",
                DataWarning,
            )


@dataclass(frozen=True)
class Training:
    """What a fit holds, but does not save."""

    pairs: Pairs
    folds: Indices
    """For each of the pairs, the member that validates on it and must not train on it, or -1."""
    unseen: Pairs
    """The simulations that no member trains or validates on."""
    prior: SciPyPrior | None

    @classmethod
    def of(cls, sound: Pairs, network: Network, prior: SciPyPrior | None, seed: int) -> Self:
        maps, count = network.flows.marginals, network.members + 1
        maps.support.require_inside(sound.theta, "theta")
        share = min(_HELD_SHARE, 1 / count, _MOST_HELD / len(sound))
        # Simulations that share their parameters stay together.
        rng, scaled = np.random.default_rng([seed, 2]), maps.scale(sound.theta.values)
        folds = validation_folds(scaled, share, False, count, rng).astype(np.intp)
        is_seen = folds != 0
        return cls(
            sound.take(is_seen), np.maximum(folds[is_seen] - 1, -1), sound.take(~is_seen), prior
        )

    def rows(self, only_held: bool = False) -> Rows:
        chosen = self.folds >= 0 if only_held else slice(None)
        theta, x = self.pairs.theta.values[chosen], self.pairs.x.values[chosen]
        return Rows(theta, self.folds[chosen], context=x)


def new_network(
    pairs: Pairs,
    support: Support,
    layers: SplineLayers,
    members: int,
    origin: Origin,
    rng: np.random.Generator,
) -> Network:
    """`pairs` are the sound ones."""
    support.require_inside(pairs.theta, "theta")
    theta = rng.choice(pairs.theta.values, min(len(pairs), MARGINAL_ROWS), replace=False)
    for column in np.flatnonzero(np.ptp(theta, axis=0) == 0):
        raise InputError(
            f"The {pairs.theta.label(int(column))} of theta is constant. Leave it out."
        )
    dims, features = theta.shape[1], _defaults.features(theta.shape[1])
    plain = Flow(Affine(), dim=1, context=features).context_marginals
    maps = _parameter_maps(theta, support), plain
    schema = Schema(dims, pairs.theta.names, ContextColumns(None, (None,) * features))
    # The affine map first takes out the posterior's place and size, which leaves its shape.
    bijection = Chain(Affine(), layers)
    flows = [Flow.assembled(bijection, None, schema, maps, rng) for _ in range(members)]
    network = Network(Mixture(flows), Inputs.of(pairs.x, rng), origin)
    network.weights = network.initial_weights(rng)
    return network


def _has_holes(
    prior: SciPyPrior, support: Support, draws: Floats, rng: np.random.Generator
) -> bool:
    """Whether the prior is zero somewhere within the bounds, among its draws or around them."""
    shuffled = np.column_stack([rng.choice(column, _PROBES) for column in draws.T])
    probes = shuffled + rng.normal(0, draws.std(axis=0), shuffled.shape) * rng.random((_PROBES, 1))
    probes = np.r_[draws, probes[((probes > support.lower) & (probes < support.upper)).all(axis=1)]]
    return bool((prior.log_density(probes) == -np.inf).any())


def _parameter_maps(theta: Floats, support: Support) -> Marginals:
    """Between two bounds, parameters that fill their range get a map that bends only close to the
    bounds. A posterior then keeps its shape wherever it lies, which is far easier to learn."""
    rows = Marginals.for_coordinates(theta, support, np.zeros(theta.shape[1]), False).to_array()
    lower, upper = support.lower, support.upper
    middles = np.ptp(np.quantile(theta, [0.25, 0.75], axis=0), axis=0)
    for i in np.flatnonzero(middles > (upper - lower) / 4):
        width = _STRAIGHT * (upper[i] - lower[i]) / (2 * _REACH)
        rows[i, 2:6] = (lower[i] + upper[i]) / 2, width, _STRAIGHT, 0
    return Marginals.from_array(rows)
