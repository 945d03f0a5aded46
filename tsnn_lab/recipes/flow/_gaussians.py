"""Gaussian mixtures, which teach a flow where a table is too short for it to learn alone."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, softmax

from tsnn_lab.base import Floats, Indices

_SIZES = (1, 2, 3, 4, 6, 9)
_KINDS = ("full", "tied", "diag")
_RIDGES = (2e-3, 5e-2)
"""What is added to each variance, for columns of unit variance."""
_ROWS_A_COMPONENT = 8


@dataclass(frozen=True)
class Gaussians:
    """A mixture over rows whose first `given` columns are the context."""

    shares: Floats
    means: Floats
    factors: Floats
    """The lower triangular roots of the covariances."""
    given: int

    @classmethod
    def fitted(cls, rows: Floats, given: int, size: int, kind: str, ridge: float) -> "Gaussians":
        from sklearn.mixture import GaussianMixture

        centre, spread = rows.mean(axis=0), rows.std(axis=0)
        spread[spread == 0] = 1
        model = GaussianMixture(
            size, covariance_type=kind, reg_covar=ridge, tol=3e-3, max_iter=30, random_state=0
        )
        with warnings.catch_warnings(action="ignore"):  # cross-validation judges the result
            found = model.fit((rows - centre) / spread).covariances_
        found = found[:, None] * np.eye(len(centre)) if kind == "diag" else found
        factors = np.broadcast_to(np.linalg.cholesky(found), (size, len(centre), len(centre)))
        return cls(model.weights_, centre + spread * model.means_, spread[:, None] * factors, given)

    def _whitened(self, rows: Floats) -> tuple[Floats, Floats]:
        """For whole rows or for contexts: their normal scores under each component, (k, n, width),
        and the logs of its term of their density, (k, n)."""
        width = rows.shape[1]
        factors = self.factors[:, :width, :width]
        white = rows - self.means[:, None, :width]
        for own, factor in zip(white, factors, strict=True) if width else ():
            own[:] = solve_triangular(factor, own.T, lower=True).T
        scales = np.log(np.sqrt(2 * np.pi) * np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        return white, (np.log(self.shares) - scales)[:, None] - 0.5 * (white**2).sum(axis=2)

    def log_prob(self, rows: Floats) -> Floats:
        """The log density of each row's other columns, given its context."""
        whole, context = (self._whitened(part)[1] for part in (rows, rows[:, : self.given]))
        return np.asarray(logsumexp(whole, axis=0) - logsumexp(context, axis=0))

    def sample(self, contexts: Floats, rng: np.random.Generator) -> Floats:
        """One draw of the other columns for each context."""
        white, logs = self._whitened(contexts)
        chosen = (softmax(logs, axis=0).cumsum(axis=0)[:-1] < rng.random(len(contexts))).sum(axis=0)
        draws = rng.normal(size=(len(contexts), self.means.shape[1]))
        for k, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            own = chosen == k
            draws[own, : self.given] = white[k, own]
            draws[own] = mean + draws[own] @ factor.T
        return draws[:, self.given :]


def cross_validated(
    rows: Floats, given: int, folds: Indices, weights: Floats
) -> Iterator[tuple[list[Gaussians], Floats]]:
    """For each kind and size of mixture: a fit without each fold, and every row's log density
    under the fit that has not seen it. Sizes grow until they stop doing better."""
    masks = [folds == fold for fold in np.unique(folds)]
    seen = [np.flatnonzero(~held) for held in masks]
    if np.ptp(weights):  # scikit-learn takes no weights, so rows are repeated in proportion
        seen = [own[_in_proportion(weights[own])] for own in seen]
    fewest = min(map(len, seen))
    sizes = [size for size in _SIZES if size * _ROWS_A_COMPONENT <= fewest]
    for kind, ridge in itertools.product(_KINDS, _RIDGES):
        scores: list[float] = []
        for size in sizes[kind == "tied" :]:
            fits = [Gaussians.fitted(rows[own], given, size, kind, ridge) for own in seen]
            logs = np.empty(len(rows))
            for fit, held in zip(fits, masks, strict=True):
                logs[held] = fit.log_prob(rows[held])
            yield fits, logs
            scores.append(float(weights @ logs))
            if np.argmax(scores) < len(scores) - 2:
                break


def _in_proportion(weights: Floats) -> Indices:
    totals = np.cumsum(weights)
    levels = (np.arange(len(totals)) + 0.5) / len(totals) * totals[-1]
    return np.asarray(np.searchsorted(totals, levels))
