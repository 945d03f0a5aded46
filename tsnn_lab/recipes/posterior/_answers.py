"""Draws and densities of a fitted posterior, kept to where the prior allows."""

from dataclasses import dataclass

import numpy as np

from tsnn_lab.base import Floats, Mask
from tsnn_lab.flows.internals import SciPyPrior
from tsnn_lab.recipes.posterior._network import Network

_TRIAL_DRAWS = 10_000
_MOST_SPARES = 20
"""For each draw that the prior rules out, at most this many more are made."""


@dataclass(frozen=True)
class Answers:
    network: Network
    holes: SciPyPrior | None
    """The prior, if it is zero in places within its bounds."""

    def _are_allowed(self, theta: Floats) -> Mask:
        assert self.holes is not None
        return self.holes.log_density(theta) > -np.inf

    def sample(self, n: int, x: Floats, rng: np.random.Generator) -> Floats:
        """(len(x), n, dim). Draws in the prior's holes are replaced in one more pass, so the time
        has a bound. If that finds too few, some repeat. If it finds none, they are the prior's."""
        draws = self.network.sample(n, x, rng)
        for own, row in zip(draws, x, strict=True) if self.holes is not None and n else ():
            allowed = self._are_allowed(own)
            if lacking := int((~allowed).sum()):
                count = int(lacking * min(1.5 / max(allowed.mean(), 1e-9), _MOST_SPARES)) + 100
                spares = self.network.sample(count, row[None], rng)[0]
                spares = spares[self._are_allowed(spares)]
                spares = spares if len(spares) else self.network.origin.prior_draws
                own[~allowed] = np.resize(rng.permutation(spares), (lacking, own.shape[1]))
        return draws

    def log_prob(self, theta: Floats, x: Floats) -> Floats:
        """`x` has one row, or one for each row of `theta`."""
        logs = self.network.log_prob(theta, x)
        if self.holes is None or not len(theta):
            return logs
        distinct, owners = np.unique(x, axis=0, return_inverse=True)
        shares = [self._share_allowed(row) for row in distinct]
        logs -= np.log(np.maximum(shares, 1 / _TRIAL_DRAWS))[owners.ravel()]
        return np.where(self._are_allowed(theta), logs, -np.inf)

    def _share_allowed(self, x: Floats) -> float:
        draws = self.network.sample(_TRIAL_DRAWS, x[None], np.random.default_rng(0))[0]
        return float(self._are_allowed(draws).mean())
