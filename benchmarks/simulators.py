"""Seven tasks of the benchmark of Lueckmann et al. (2021), in NumPy.

Their observations and reference draws come with the sbibm package, which need not be installed:
`pip download --no-deps sbibm==1.1.0`, and unzip the wheel into the folder of --data.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit


class Task(NamedTuple):
    simulator: object
    prior: object


def two_moons(theta, rng):
    angle, radius = (
        rng.uniform(-np.pi / 2, np.pi / 2, len(theta)),
        rng.normal(0.1, 0.01, len(theta)),
    )
    along, across = theta.sum(axis=1) / np.sqrt(2), (theta[:, 1] - theta[:, 0]) / np.sqrt(2)
    return np.c_[radius * np.cos(angle) + 0.25 - np.abs(along), radius * np.sin(angle) + across]


def gaussian_mixture(theta, rng):
    return rng.normal(theta, rng.choice([1, 0.1], (len(theta), 1)))


def gaussian_linear(theta, rng):
    return rng.normal(theta, np.sqrt(0.1))


STIMULUS = np.random.RandomState(42).randn(100).astype(np.float32)
DESIGN = np.column_stack([np.ones(100), *(np.r_[[0] * lag, STIMULUS][:100] for lag in range(9))])


def bernoulli_glm(theta, rng):
    return (rng.random((len(theta), 100)) < expit(theta @ DESIGN.T)) @ DESIGN


def smooth_filters():
    difference = np.eye(9) - np.eye(9, k=-1)
    roughness = difference @ difference + np.diag(np.sqrt(np.arange(9) / 9))
    precision = np.diag(np.r_[0.5, np.zeros(9)])
    precision[1:, 1:] = roughness.T @ roughness
    return stats.multivariate_normal(np.zeros(10), np.linalg.inv(precision))


def slcp(theta, rng):
    sds, correlation = theta[:, None, 2:4] ** 2, np.tanh(theta[:, 4:])
    first, second = rng.normal(size=(2, len(theta), 4))
    z = np.stack([first, correlation * first + np.sqrt(1 - correlation**2) * second], axis=2)
    return rng.normal(theta[:, None, :2] + sds * z, 1e-3).reshape(-1, 8)


def solved(slopes, start, gap, steps):
    """The state at ten times, `gap` apart from 0, by Runge and Kutta's classic method."""
    states, h = [start], gap / steps
    for _ in range(9):
        y = states[-1]
        for _ in range(steps):
            a = slopes(y)
            b = slopes(y + h / 2 * a)
            c = slopes(y + h / 2 * b)
            y = y + h / 6 * (a + 2 * b + 2 * c + slopes(y + h * c))
        states.append(y)
    return np.stack(states, axis=-1)


def sir(theta, rng):
    contact, recovery = theta.T

    def slopes(y):
        return np.array([-contact * y[0] * y[1], (contact * y[0] - recovery) * y[1]])

    infected = solved(slopes, np.tile([[1 - 1e-6], [1e-6]], len(theta)), 17, 68)[1]
    return rng.binomial(1000, np.clip(infected, 0, 1))


def lotka_volterra(theta, rng):
    alpha, beta, gamma, delta = theta.T

    def slopes(logs):
        return np.array([alpha - beta * np.exp(logs[1]), delta * np.exp(logs[0]) - gamma])

    with np.errstate(all="ignore"):
        logs = solved(slopes, np.tile(np.log([[30], [1]]), len(theta)), 2.1, 84)
    return np.exp(rng.normal(np.clip(np.hstack(logs), np.log(1e-10), np.log(1e4)), 0.1))


def log_normals(medians, sds):
    return [stats.lognorm(sd, scale=median) for median, sd in zip(medians, sds, strict=True)]


TASKS = {
    "two_moons": Task(two_moons, [stats.uniform(-1, 2)] * 2),
    "gaussian_mixture": Task(gaussian_mixture, [stats.uniform(-10, 20)] * 2),
    "gaussian_linear": Task(gaussian_linear, [stats.norm(0, np.sqrt(0.1))] * 10),
    "bernoulli_glm": Task(bernoulli_glm, smooth_filters()),
    "sir": Task(sir, log_normals([0.4, 0.125], [0.5, 0.2])),
    "slcp": Task(slcp, [stats.uniform(-3, 6)] * 5),
    "lotka_volterra": Task(lotka_volterra, log_normals(np.exp([-0.125, -3] * 2), [0.5] * 4)),
}


def observation(folder, task, number):
    """The data of observation 1 to 10, and 10,000 draws of its true posterior."""
    files = folder / "sbibm" / "tasks" / task / "files" / f"num_observation_{number}"
    names = "observation.csv", "reference_posterior_samples.csv.bz2"
    return tuple(np.loadtxt(files / name, delimiter=",", skiprows=1) for name in names)
