"""A posterior's members in float64."""

import numpy as np
from scipy.special import expit

from reference import flow as flows


def summaries(network, weights, x, member):
    own = len(network.flows.layout.layers)
    pieces = network.layout.split(weights)[own:]
    each = len(pieces) // network.members
    *blocks, second, third, deep, skip = pieces[member * each : (member + 1) * each]
    inputs = np.c_[network.inputs.encode(x), np.ones(len(x))]
    first = sums = inputs @ np.concatenate([matrix for matrix, _ in blocks])
    for matrix, biases in (second, third, deep):
        sums = sums * expit(sums) @ matrix.T + biases
    return sums + first @ skip[0].T + skip[1]


def log_prob(network, weights, theta, x, member):
    flow = network.flows.members[member]
    own = weights[member * flow.layout.count : (member + 1) * flow.layout.count]
    return flows.log_prob(flow, own, theta, summaries(network, weights, x, member))
