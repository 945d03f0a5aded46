"""A fixed linear layer. Its kernel side is shaders/tsnn/flows/whitening.slang."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import InputError
from tsnn_lab.data import real_array
from tsnn_lab.flows._layers import Bijection, Layer, Layers
from tsnn_lab.flows._marginals import Domain

_SIGNIFICANT = 3
"""An entry of the matrix is kept if it is this many of its standard errors from zero."""


@dataclass(frozen=True, repr=False)
class Whitening(Bijection):
    """The fixed map `matrix @ (x - mean)`, which is never trained.

    As a flow's first layer it removes correlations that are too tight to learn, such as 0.99999.

    Args:
        mean: Of shape (dim,).
        matrix: Lower triangular, with a positive diagonal.

    >>> from tsnn_lab import datasets, flows
    >>> x = datasets.load("moons")
    >>> flow = flows.Flow(flows.Chain(flows.Whitening.of(x), flows.Coupling()), dim=2)
    """

    mean: tuple[float, ...]
    matrix: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        mean, matrix = real_array(self.mean, "mean"), real_array(self.matrix, "matrix")
        if mean.ndim != 1 or matrix.shape != mean.shape * 2:
            raise InputError(
                f"A Whitening needs a mean (d,) and a matrix (d, d), got {mean.shape} and "
                f"{matrix.shape}."
            )
        is_finite = (np.abs(np.c_[mean, matrix]) < 1e15).all()
        if not is_finite or np.triu(matrix, 1).any() or not (matrix.diagonal() > 0).all():
            raise InputError(
                "A Whitening needs finite numbers, and a lower triangular matrix with a positive "
                "diagonal."
            )
        rows = matrix.astype(float).tolist()
        self._store(mean=tuple(mean.astype(float).tolist()), matrix=tuple(map(tuple, rows)))

    @classmethod
    def of(cls, x: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """The map that gives the rows `x`, (n, dim), a mean of 0 and a covariance of about 1.

        It leaves alone any correlation that could be chance.
        """
        rows = real_array(x, "x").astype(float)
        shares = np.ones(len(rows)) if weights is None else real_array(weights, "weights")
        if rows.ndim != 2 or len(rows) <= rows.shape[1] or shares.shape != (len(rows),):
            raise InputError(
                f"x needs more rows than columns, and a weight for each if any; got {rows.shape}."
            )
        shares = shares / shares.sum()
        mean = shares @ rows
        spreads = np.sqrt(shares @ (rows - mean) ** 2)
        if not (spreads > 0).all():
            raise InputError("Each column of x must be finite, and not constant.")
        standard = (rows - mean) / spreads
        correlations = standard.T * shares @ standard + 1e-10 * np.eye(len(mean))
        matrix = np.tril(np.linalg.inv(np.linalg.cholesky(correlations)))
        errors = np.sqrt(((standard @ matrix.T).T * shares) ** 2 @ standard**2)
        matrix[np.tril(np.abs(matrix) < _SIGNIFICANT * errors, -1)] = 0
        matrix /= np.sqrt(shares @ (standard @ matrix.T) ** 2 + 1e-10)[:, None]
        return cls(tuple(mean), tuple(map(tuple, matrix / spreads)))

    def __repr__(self) -> str:
        return f"<Whitening of dim {len(self.mean)}>"

    def add_to(self, layers: Layers) -> None:
        dims, first = len(self.mean), len(layers.dense)
        if dims != layers.dims:
            raise InputError(f"This Whitening maps {dims} columns, but the flow has {layers.dims}.")
        if set(layers.domains) != {Domain.LINE}:
            raise InputError("A Whitening cannot have periodic columns or a uniform prior.")
        matrix = np.array(self.matrix)
        numbers = np.r_[np.log(matrix.diagonal()).sum(), self.mean, matrix[np.tril_indices(dims)]]
        words = numbers.astype(np.float32).view(np.uint32).tolist()
        layers.add(Layer("Whitening", range(dims), words, first, first, first))
