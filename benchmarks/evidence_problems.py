"""Likelihoods with priors whose log evidence is known.

The first six are test problems of nautilus (Lange, 2023), pocoMC (Karamanis et al., 2022) and
dynesty (Speagle, 2020). Their true values are by quadrature, or as published there.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import gammaln, logsumexp


class Problem(NamedTuple):
    log_likelihood: object
    prior: list
    log_evidence: float


def box(low, high, dims):
    return [stats.uniform(low, high - low)] * dims


def log_normal(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def log_gamma(x):
    def skewed(x, mode):
        return 30 * (x - mode) - np.exp(30 * (x - mode)) + np.log(30)

    first = np.logaddexp(skewed(x[:, 0], 1 / 3), skewed(x[:, 0], 2 / 3))
    second = np.logaddexp(*(log_normal(x[:, 1], mode, 1 / 30) for mode in (1 / 3, 2 / 3)))
    rest = skewed(x[:, 2:16], 2 / 3).sum(axis=1) + log_normal(x[:, 16:], 2 / 3, 1 / 30).sum(axis=1)
    return first + second - np.log(4) + rest


FUNNEL_SHAPE = stats.multivariate_normal(np.zeros(19), 0.95 + 0.05 * np.eye(19))


def funnel(x):
    inner = FUNNEL_SHAPE.logpdf(x[:, 1:] * np.exp(-x[:, :1] / 2)) - 9.5 * x[:, 0]
    return 20 * np.log(20) + log_normal(x[:, 0], 0, 1) + inner


def chained_rosenbrock(x):
    return -(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def paired_rosenbrock(x):
    return -(10 * (x[:, ::2] ** 2 - x[:, 1::2]) ** 2 + (x[:, ::2] - 1) ** 2).sum(axis=1)


def shells(x):
    radii = [np.linalg.norm(x - side * np.eye(10)[0], axis=1) for side in (-3.5, 3.5)]
    return np.logaddexp(*(log_normal(radius, 2, 0.1) for radius in radii))


def eggbox(x):
    return (2 + np.cos(x / 2).prod(axis=1)) ** 5


STANDARD = {
    "LogGamma-30": Problem(log_gamma, box(0, 1, 30), 0.0),
    "Funnel-20": Problem(funnel, box(-10, 10, 20), -0.0004),
    "chained Rosenbrock-10": Problem(chained_rosenbrock, box(-5, 5, 10), -43.1084),
    "paired Rosenbrock-10": Problem(paired_rosenbrock, [stats.norm(0, 3)] * 10, -21.4021),
    "Shells-10": Problem(shells, box(-6, 6, 10), -14.5905),
    "Eggbox": Problem(eggbox, box(0, 10 * np.pi, 2), 235.856),
}


def normals(shares, means, sds, half_width):
    def log_likelihood(x):
        parts = [log_normal(x, mean, sd).sum(axis=1) for mean, sd in zip(means, sds, strict=True)]
        return logsumexp(parts + np.log(shares)[:, None], axis=0)

    dims = len(means[0])
    prior = box(-half_width, half_width, dims)
    return Problem(log_likelihood, prior, -dims * np.log(2 * half_width))


def neal(x):
    rest = log_normal(x[:, 1:], 0, np.exp(np.clip(x[:, :1], -500, 500) / 2)).sum(axis=1)
    return log_normal(x[:, 0], 0, 3) + rest


FOUR = [0.4, 0.3, 0.2, 0.1], np.random.default_rng(1).uniform(-6, 6, (4, 8)), [0.25, 0.5, 0.5, 0.5]
HIDDEN = {
    "four unequal modes, 8-D": normals(*FOUR, 10),
    "the same in a box 10,000 times as wide": normals(*FOUR, 100_000),
    "a spike on a peak, 10-D": normals([0.5, 0.5], np.zeros((2, 10)), [0.1, 0.01], 0.5),
}


def random_problem(seed):
    """Up to four modes in a box, each turned at random: normal, bent, heavy-tailed or spiked.

    It is drawn again until no mode is a needle: each is the highest over a thousandth of the box.
    """
    rng = np.random.default_rng([seed, 1])
    dims, count = int(rng.integers(2, 17)), rng.integers(1, 5)
    while True:
        problem, log_parts = random_modes(dims, count, rng)
        highest = np.argmax(log_parts(rng.uniform(-30, 30, (10_000, dims))), axis=0)
        if np.bincount(highest, minlength=count).min() >= 10:
            return problem


def random_modes(dims, count, rng):
    """Each is a normalised density, with under a ten-thousandth of its mass outside the box."""
    parts = []
    for share in rng.dirichlet(np.full(count, 1.5)):
        kind = rng.choice(["normal", "bent", "heavy", "spiked"])
        centre, turn = rng.uniform(-12, 12, dims), stats.ortho_group.rvs(dims, random_state=rng)
        scales = np.exp(rng.uniform(np.log(0.1), np.log(0.6)) + rng.uniform(-1, 0.3, dims))
        parts.append((kind, np.log(share), centre, turn / scales, rng.uniform(0.05, 0.3)))

    def log_part(x, kind, log_share, centre, matrix, spike):
        z = (x - centre) @ matrix
        if kind == "bent":
            z[:, 1::2] -= 0.7 * (z[:, : dims - 1 : 2] ** 2 - 1)
        logs = log_normal(z, 0, 1).sum(axis=1)
        if kind == "spiked":
            logs = np.logaddexp(logs, log_normal(z, 0, spike).sum(axis=1)) - np.log(2)
        if kind == "heavy":
            constant = gammaln(2.5 + dims / 2) - gammaln(2.5) - dims / 2 * np.log(5 * np.pi)
            logs = constant - (2.5 + dims / 2) * np.log1p((z**2).sum(axis=1) / 5)
        return log_share + logs + np.linalg.slogdet(matrix)[1]

    def log_parts(x):
        return [log_part(x, *part) for part in parts]

    prior, log_evidence = box(-30, 30, dims), -dims * np.log(60)
    return Problem(lambda x: logsumexp(log_parts(x), axis=0), prior, log_evidence), log_parts
