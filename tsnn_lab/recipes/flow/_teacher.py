"""The rows that the final flow of an ensemble learns from."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tsnn_lab.base import Floats, Floats32, Indices
from tsnn_lab.flows import Flow, Mixture
from tsnn_lab.recipes.flow._data import FlowData, jittered
from tsnn_lab.train.flow_ensembles import scaled_draws, scaled_log_probs

if TYPE_CHECKING:
    from tsnn_lab.recipes.flow._gaussians import Gaussians

Source = Callable[[Floats32, np.random.Generator], Floats32]
"""Draws a scaled point for each scaled context."""

_SHORT_TABLE = 1000
"""Up to this many rows, Gaussian mixtures may teach beside the members."""
_GAUSSIAN_FOLDS = 5
_HEAD_START = 0.1
"""The members' least share. Validation sees them one at a time, which undersells their mean."""
_LEAST_SHARE = 0.01


class Teacher:
    """A blend of the members' draws and the real rows, which make up `real_share` of it.

    Draws alone would blur detail that the members have only partly learnt. For a short table, the
    blend also has the Gaussian mixtures that predict the validation rows as well as the members do.
    """

    def __init__(self, ensemble: Mixture, data: FlowData, real_share: float) -> None:
        self._members, self._data, self._real_share = ensemble.members, data, real_share
        self._dim, self._marginals = ensemble.dim, ensemble.marginals
        self._totals = None if data.training.weights is None else data.training.weights.cumsum()

    def __call__(self, count: int, rng: np.random.Generator) -> Floats32:
        """Scaled rows with their contexts, in no particular order."""
        real, (sources, shares) = self._data.training, self._sources
        if self._totals is None:
            rows = real.values[rng.integers(len(real.values), size=count)]
        else:
            rows = real.values[np.searchsorted(self._totals, rng.random(count) * self._totals[-1])]
        ends = np.round(count * (1 - self._real_share) * shares.cumsum()).astype(int)
        *parts, kept = np.split(rows, ends)
        kept[:] = jittered(self._marginals, kept, rng)
        for source, part in zip(sources, parts, strict=True):
            if len(part):
                part[:, : self._dim] = source(part[:, self._dim :], rng)
        lower, upper = self._marginals.standardize(self._members[0].support.T).astype(np.float32)
        points = rows[:, : self._dim]
        inside = ((points >= lower) & (points <= upper)) | self._marginals.support.periodic
        return np.asarray(rows[inside.all(axis=1)])

    @functools.cached_property
    def _sources(self) -> tuple[list[Source], Floats]:
        gaussians = self._gaussians()
        own = (1 - sum(share for _, share in gaussians)) / len(self._members)
        sources: list[Source] = [functools.partial(scaled_draws, flow) for flow in self._members]
        sources += [functools.partial(_gaussian_draws, fit) for fit, _ in gaussians]
        return sources, np.array([own] * len(self._members) + [share for _, share in gaussians])

    def _gaussians(self) -> list[tuple["Gaussians", float]]:
        """Mixtures with their shares of the draws. They know no periods and no point masses."""
        real, marginals, members = self._data.training, self._marginals, self._members
        if real.folds is None or len(real.values) > _SHORT_TABLE or len(np.unique(real.folds)) < 3:
            return []
        if len(marginals.masses) or marginals.support.periodic.any():
            return []
        from tsnn_lab.recipes.flow._gaussians import cross_validated

        values = jittered(marginals, real.values, np.random.default_rng(0))
        weights = np.ones(len(values)) if real.weights is None else real.weights
        given, folds = members[0].context, real.folds % _GAUSSIAN_FOLDS
        rows = np.roll(values.astype(np.float64), given, axis=1)
        candidates = list(cross_validated(rows, given, folds, weights))
        judged = (real.folds >= 0) & (real.folds < len(members))
        own = _held_out_logs(members, values[judged], real.folds[judged])
        logs = np.array([own, *(logs[judged] for _, logs in candidates)])
        shares = _stacked(logs, weights[judged])[1:]
        return [
            (fit, share / len(fits))
            for (fits, _), share in zip(candidates, shares, strict=True)
            for fit in fits
            if share > _LEAST_SHARE
        ]


def _gaussian_draws(fit: "Gaussians", contexts: Floats32, rng: np.random.Generator) -> Floats32:
    return fit.sample(contexts.astype(np.float64), rng).astype(np.float32)


def _held_out_logs(members: list[Flow], rows: Floats32, folds: Indices) -> Floats:
    """Each row's log density, in the scaled units, under the member that has not seen it."""
    logs = np.empty(len(rows))
    for fold in np.unique(folds):
        logs[folds == fold] = scaled_log_probs(members[fold], rows[folds == fold])
    return logs


def _stacked(logs: Floats, weights: Floats) -> Floats:
    """The shares with which a blend of models best predicts some rows, given each model's log
    densities there (Smyth and Wolpert, 1999). The first model has a head start."""
    densities = np.exp(logs - logs.max(axis=0))
    shares = np.full(len(logs), 1 / len(logs))
    for _ in range(30):
        parts = shares[:, None] * densities
        shares = (1 - _HEAD_START) * np.average(parts / parts.sum(axis=0), 1, weights)
        shares[0] += _HEAD_START
    return shares
