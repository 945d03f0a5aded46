"""The flow, written from the papers' formulas rather than from the kernels' rearranged ones."""

import numpy as np
from scipy.special import softmax

from reference.network import ACTIVATIONS, run_layers

BOUND = 4.0
SMALLEST_BIN = 0.004


def soft_clip(x, limit):
    return x / np.sqrt(1 + (x / limit) ** 2)


def knots(logits):
    sizes = SMALLEST_BIN + softmax(logits, axis=1) * (2 * BOUND - logits.shape[1] * SMALLEST_BIN)
    return np.pad(np.cumsum(sizes, axis=1), [(0, 0), (1, 0)]) - BOUND


def rational_quadratic(x, parameters):
    bins = (parameters.shape[1] - 1) // 3
    log_scale = soft_clip(parameters[:, -2], 3)
    u = (x + parameters[:, -1]) * np.exp(log_scale)
    inside = np.abs(u) < BOUND
    v = np.where(inside, u, 0)
    xs, ys = knots(parameters[:, :bins]), knots(parameters[:, bins : 2 * bins])
    slopes = np.exp(np.pad(soft_clip(parameters[:, 2 * bins : -2], 5), [(0, 0), (1, 1)]))
    row, k = np.arange(len(x)), (v[:, None] >= xs[:, 1:-1]).sum(axis=1)
    width, height = xs[row, k + 1] - xs[row, k], ys[row, k + 1] - ys[row, k]
    d0, d1, s, t = slopes[row, k], slopes[row, k + 1], height / width, (v - xs[row, k]) / width
    denominator = s + (d0 + d1 - 2 * s) * t * (1 - t)
    y = ys[row, k] + height * (s * t**2 + d0 * t * (1 - t)) / denominator
    slope = s**2 * (d1 * t**2 + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2) / denominator**2
    return np.where(inside, y, u), np.where(inside, np.log(slope), 0) + log_scale


def to_latent(structure, weights, x):
    """The latent points and the log determinant."""
    shape, marginals = structure.shape, structure.marginals
    z = (x - marginals.centre) / marginals.width
    log_det = np.log(marginals.gain / marginals.width / np.hypot(1, z)).sum(axis=1)
    z = marginals.gain * np.arcsinh(z) + marginals.bias
    pieces = iter(structure.layout.split(weights.astype(np.float64)))
    for order in structure.order:
        trunk = [next(pieces) for _ in shape.hidden]
        features = ACTIVATIONS["SiLU"](run_layers(trunk, "SiLU", soft_clip(z[:, order[: shape.kept]], 8)))
        for column in order[shape.kept :]:
            matrix, biases = next(pieces)
            z[:, column], log_slope = rational_quadratic(z[:, column], features @ matrix.T + biases)
            log_det += log_slope
    return z, log_det


def log_prob(structure, weights, x):
    z, log_det = to_latent(structure, weights, x)
    return log_det - 0.5 * (z**2 + np.log(2 * np.pi)).sum(axis=1)
