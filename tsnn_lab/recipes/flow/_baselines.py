"""The simple densities that a flow is compared with: a Gaussian and a kernel density estimate.

Both are Gaussian mixtures with one covariance over the context and the columns together, so both
can be conditioned in closed form, which SciPy's KDE cannot.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from tsnn_lab.base import Floats

_BLOCK = 256
_RIDGE = 1e-9
"""Keeps the covariance invertible: the features of a category add up to a constant."""


class Baseline:
    def __init__(self, x: Floats, context: Floats, kde: bool) -> None:
        joint = np.hstack([context, x])
        rows, columns = joint.shape
        self._given = context.shape[1]
        self._mean = joint.mean(axis=0)
        covariance = np.atleast_2d(np.cov(joint.T))
        covariance += np.diag(_RIDGE * np.diag(covariance) + (np.diag(covariance) == 0))
        scotts_factor = rows ** (-1 / (columns + 4))
        self._factor = np.linalg.cholesky(covariance) * (scotts_factor if kde else 1)
        self._centres = self._whiten(joint if kde else self._mean[None])

    def _whiten(self, joint: Floats) -> Floats:
        """Takes whole rows, or only their context: the triangular factor allows either."""
        width = joint.shape[1]
        if not width:
            return joint
        offsets = (joint - self._mean[:width]).T
        return np.asarray(solve_triangular(self._factor[:width, :width], offsets, lower=True).T)

    def _exponents(self, white: Floats) -> Iterator[Floats]:
        for start in range(0, len(white), _BLOCK):
            centres = self._centres[:, : white.shape[1]]
            yield -0.5 * cdist(white[start : start + _BLOCK], centres, "sqeuclidean")

    def log_prob(self, x: Floats, context: Floats) -> Floats:
        def log_sum(points: Floats) -> Floats:
            if not points.shape[1]:
                return np.log([len(self._centres)])
            blocks = self._exponents(self._whiten(points))
            return np.concatenate([logsumexp(block, axis=1) for block in blocks])

        scales = np.diag(self._factor)[self._given :] * np.sqrt(2 * np.pi)
        conditional = log_sum(np.hstack([context, x])) - log_sum(context)
        return np.asarray(conditional - np.log(scales).sum())

    def sample(self, context: Floats, rng: np.random.Generator) -> Floats:
        """One draw for each row of the context."""
        white = self._whiten(context)
        totals = (softmax(block, axis=1).cumsum(axis=1) for block in self._exponents(white))
        chosen = np.concatenate([(t >= rng.random((len(t), 1))).argmax(axis=1) for t in totals])
        centres = self._centres[chosen, self._given :]
        joint = np.hstack([white, centres + rng.normal(size=centres.shape)]) @ self._factor.T
        return np.asarray(joint + self._mean)[:, self._given :]
