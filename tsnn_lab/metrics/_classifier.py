"""The two-sample test's classifier: a weighted vote of three that see different faults.

A Gaussian fit to each class sees wrong means and correlations, nearest neighbours see fine
structure in few dimensions, and a small neural network sees shapes in many.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.special import expit

from tsnn_lab.metrics._samples import Floats

_NEIGHBOURS = (4, 16, 64)
_MAX_TREE_COLUMNS = 8
_HIDDEN = (64, 64)
_STEPS = 1500
_BATCH = 128
_LEARNING_RATE = 1.5e-2
_STEPS_PER_CHECK = 75
_SPARSITY = 0.2
"""How fast the first layer's weights shrink, so that it drops columns that tell nothing."""


@dataclass(frozen=True)
class Labelled:
    points: Floats
    labels: NDArray[np.bool_]

    @property
    def weights(self) -> Floats:
        """They sum to a half in each class."""
        ayes = int(self.labels.sum())
        return np.where(self.labels, 0.5 / ayes, 0.5 / (len(self.labels) - ayes))

    def loss(self, log_odds: NDArray[Any]) -> float:
        return float(self.weights @ np.logaddexp(0, np.where(self.labels, -log_odds, log_odds)))


def classify(
    train: Labelled, validation: Labelled, points: Floats, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """The likelier class of each point. `validation` stops the network and weighs the vote."""
    centre = train.points.mean(axis=0)
    factor = _covariance_factor(train.points, 1e-8)

    def whiten(x: Floats) -> Floats:
        return np.ascontiguousarray(solve_triangular(factor, (x - centre).T, lower=True).T)

    train = Labelled(whiten(train.points), train.labels)
    validation = Labelled(whiten(validation.points), validation.labels)
    queries = np.concatenate([validation.points, whiten(points)])
    voters = [
        _gaussian_log_odds(train, queries),
        _network_log_odds(train, validation, queries, rng),
    ]
    if points.shape[1] <= _MAX_TREE_COLUMNS:
        voters += _neighbour_log_odds(train, queries)
    votes = np.clip(np.column_stack(voters), -8, 8)
    known, unknown = np.split(votes, [len(validation.points)])
    return np.asarray(unknown @ _vote_weights(known, validation) > 0)


def _covariance_factor(x: Floats, ridge: float) -> Floats:
    covariance = np.atleast_2d(np.cov(x, rowvar=False))
    return np.linalg.cholesky(covariance + ridge * np.eye(x.shape[1])).astype(np.float64)


def _vote_weights(votes: Floats, validation: Labelled) -> Floats:
    """Logistic regression. Its weights stay above 0, so that noise cannot reverse a voter."""
    start = np.full(votes.shape[1], 1 / votes.shape[1])
    bounds = [(1e-3, 4)] * len(start)
    return np.asarray(minimize(lambda w: validation.loss(votes @ w), start, bounds=bounds).x)


def _gaussian_log_odds(train: Labelled, queries: Floats) -> Floats:
    def log_density(x: Floats) -> Floats:
        factor = _covariance_factor(x, x.shape[1] / len(x))
        z = solve_triangular(factor, (queries - x.mean(axis=0)).T, lower=True)
        return np.asarray(-0.5 * (z**2).sum(axis=0) - np.log(factor.diagonal()).sum())

    return log_density(train.points[train.labels]) - log_density(train.points[~train.labels])


def _neighbour_log_odds(train: Labelled, queries: Floats) -> list[Floats]:
    count = min(max(_NEIGHBOURS), len(train.points))
    nearest = KDTree(train.points).query(queries, count, eps=0.5)[1]
    weights, labels = len(train.points) * train.weights[nearest], train.labels[nearest]
    ayes, noes = weights * labels, weights * ~labels
    return [np.log((1 + ayes[:, :k].sum(1)) / (1 + noes[:, :k].sum(1))) for k in _NEIGHBOURS]


def _network_log_odds(
    train: Labelled, validation: Labelled, queries: Floats, rng: np.random.Generator
) -> Floats:
    """Train with Adam, and answer with the weights that did best on `validation`."""
    network = _Network(queries.shape[1], rng)
    points, labels = train.points.astype(np.float32), train.labels.astype(np.float32)
    mean, square = np.zeros((2, len(network.parameters)), np.float32)
    best, lowest = network.parameters.copy(), np.inf
    for step, batch in enumerate(rng.choice(len(points), (_STEPS, _BATCH), p=train.weights), 1):
        gradient = network.gradient(points[batch], labels[batch])
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        rate = _LEARNING_RATE * (1 - step / _STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        network.parameters -= rate * mean / (np.sqrt(square) + 1e-8)
        network.shrink_inputs(rate * _SPARSITY)
        if step % _STEPS_PER_CHECK == 0:
            loss = validation.loss(network.log_odds(validation.points))
            if loss < lowest:
                best, lowest = network.parameters.copy(), loss
    network.parameters[:] = best
    return network.log_odds(queries)


class _Network:
    """A ReLU perceptron. Each layer is a view of `parameters`, with the bias as its last row."""

    def __init__(self, inputs: int, rng: np.random.Generator) -> None:
        shapes = [(n + 1, m) for n, m in pairwise((inputs, *_HIDDEN, 1))]
        ends = np.cumsum([n * m for n, m in shapes])
        self.parameters = np.zeros(ends[-1], np.float32)
        pieces = np.split(self.parameters, ends[:-1])
        self._layers = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        for layer in self._layers[:-1]:
            layer[:] = rng.normal(0, (2 / len(layer)) ** 0.5, layer.shape)

    def log_odds(self, points: Floats) -> Floats:
        return self._activations(points.astype(np.float32))[-1][:, 0].astype(np.float64)

    def shrink_inputs(self, amount: float) -> None:
        weights = self._layers[0][:-1]
        weights -= np.clip(weights, -amount, amount)

    def gradient(self, points: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.float32]:
        """Of the mean cross-entropy, laid out like `parameters`."""
        *inputs, output = self._activations(points)
        delta = (expit(np.clip(output, -15, 15)) - labels[:, None]) / len(points)
        pieces: list[NDArray[np.float32]] = []
        for layer, x in zip(self._layers[::-1], inputs[::-1], strict=True):
            pieces = [(x.T @ delta).ravel(), delta.sum(axis=0), *pieces]
            delta = (delta @ layer[:-1].T) * (x > 0)
        return np.concatenate(pieces)

    def _activations(self, points: NDArray[Any]) -> list[NDArray[Any]]:
        values = [points]
        for layer in self._layers:
            z = values[-1] @ layer[:-1] + layer[-1]
            values.append(z if layer is self._layers[-1] else np.maximum(z, 0))
        return values
