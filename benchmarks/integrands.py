"""The test integrands of i-flow and MadNIS, on the unit cube. They take NumPy or PyTorch arrays."""

import math

import numpy as np

WIDTH = 0.2


def _exp(x):
    return np.exp(x) if isinstance(x, np.ndarray) else x.exp()


def gaussian(x, centre=0.5):
    return _exp(-((x - centre) ** 2).sum(1) / WIDTH**2) / (WIDTH * math.sqrt(math.pi)) ** x.shape[1]


def camel(x):
    return (gaussian(x, 1 / 3) + gaussian(x, 2 / 3)) / 2


def circles(x):
    def circle(u, v):
        return v**3 * _exp(-250 * abs((u - 0.4) ** 2 + (v - 0.6) ** 2 - 0.0625))

    return circle(x[:, 0], x[:, 1]) + circle(1 - x[:, 0], 1 - x[:, 1])


def ring(x):
    square = ((x - 0.5) ** 2).sum(1)
    return 1.0 * ((square >= 0.2**2) & (square <= 0.45**2))


def product(x):
    return (2 * x).prod(1)


_CAMEL_SIDE = (math.erf(1 / (3 * WIDTH)) + math.erf(2 / (3 * WIDTH))) / 2
# name: the function, its dimensions, and its integral
INTEGRANDS = {
    "camel, 4-D": (camel, 4, _CAMEL_SIDE**4),
    "camel, 8-D": (camel, 8, _CAMEL_SIDE**8),
    "Gaussian, 8-D": (gaussian, 8, math.erf(0.5 / WIDTH) ** 8),
    "circles, 2-D": (circles, 2, 0.0136848),
    "ring, 2-D": (ring, 2, math.pi * (0.45**2 - 0.2**2)),
    "product, 4-D": (product, 4, 1.0),
}
