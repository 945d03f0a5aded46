import numpy as np
from own_slang import RIPPLE, TWINS
from scipy.special import expit

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "silu": lambda x: x * expit(x),
    "gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "sigmoid": expit,
    "tanh": np.tanh,
    "sine": np.sin,
    "exponential": np.exp,
    "softplus": lambda x: np.logaddexp(x, 0),
    "squareplus": lambda x: (x + np.hypot(x, 2)) / 2,
    "sharp_softplus": lambda x: np.logaddexp(10 * x, 0) / 10,
    "sharp_squareplus": lambda x: (10 * x + np.hypot(10 * x, 2)) / 20,
    "wavy": lambda x: np.cos(x) + 0.5 * x,  # defined in tests/shaders/composed.slang
    RIPPLE: TWINS[RIPPLE],
}


def run_layers(layers, activation, x):
    """`layers` is a list of (matrix, biases). No activation follows the last."""
    for i, (matrix, biases) in enumerate(layers):
        x = (ACTIVATIONS[activation](x) if i else x) @ matrix.T
        x = x + biases if len(biases) else x
    return x


def slope(function, x, direction, step=2e-8):
    """The derivative along a direction, by central differences."""
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def partials(function, x, indices, step=2e-8):
    found = []
    for index in indices:
        direction = np.zeros(x.size)
        direction[index] = 1
        found.append(slope(function, x, direction.reshape(x.shape), step))
    return np.array(found)


def indices_in_every_layer(layout, rng, each=12):
    """Some entries of every matrix and of every bias vector, with the first and the last."""
    parts = [part.ravel() for pair in layout.split(np.arange(layout.count)) for part in pair]
    return np.concatenate([[*rng.choice(p, each), p[0], p[-1]] for p in parts if p.size])
