"""The shape of the tail of importance weights."""

import math

import numpy as np
from scipy.special import softmax

from tsnn_lab.base import Floats

_FEWEST = 5


def tail_length(weights: int) -> int:
    return int(min(weights / 5, 3 * math.sqrt(weights)))


def pareto_shape(largest: Floats) -> float:
    """The k of a generalised Pareto fitted to how far these weights exceed the least of them.

    It is the posterior mean of Zhang and Stephens (2009), with the weak prior of Vehtari et al.,
    "Pareto Smoothed Importance Sampling" (2024). A flat tail gives -inf, and a short one inf.
    """
    if len(largest) <= _FEWEST:
        return math.inf
    excess = np.sort(largest - largest.min())[1:]
    count, quartile = len(excess), excess[int(len(excess) / 4 + 0.5) - 1]
    if quartile <= 1e-30 * excess[-1]:
        return math.inf if excess[-1] > 10 * largest.min() else -math.inf
    size = 30 + int(math.sqrt(count))
    rates = 1 / excess[-1] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = softmax(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float((np.log1p(-rate * excess).sum() + 10 * 0.5) / (count + 10))
