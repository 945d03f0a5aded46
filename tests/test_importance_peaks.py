"""Narrow modes that no draw would land in are found by climbing, and are then integrated."""

import pickle

import numpy as np
import pytest
from scipy.special import logsumexp

import tsnn_lab as tl
from tsnn_lab.recipes.importance._peaks import Climber


def normals(shares, means, spreads):
    """The log density of a mixture of round normals."""

    def log_density(x):
        parts = [
            np.log(share / (2 * np.pi * sd**2) ** (x.shape[1] / 2))
            - ((x - mean) ** 2).sum(axis=1) / (2 * sd**2)
            for share, mean, sd in zip(shares, means, spreads, strict=True)
        ]
        return logsumexp(parts, axis=0)

    return log_density


SPIKE = normals([0.5, 0.5], np.zeros((2, 10)), [0.1, 0.01]), [(-0.5, 0.5)] * 10


@pytest.mark.parametrize("seed", range(5))
def test_climbs_find_each_peak_with_its_mass_in_any_units(seed):
    rng = np.random.default_rng(seed)
    dims, unit = rng.integers(1, 7), 10.0 ** rng.integers(-6, 7)
    shares, means = rng.dirichlet([5] * 3), rng.uniform(-1, 1, (3, dims))
    means[:, 0] = -6, 0, 6
    target = normals(shares, unit * means, unit * rng.uniform(0.05, 0.1, 3))
    box = unit * np.array([[-10.0] * dims, [10.0] * dims])
    broad = rng.uniform(*box, (5000, dims))
    peaks = Climber(target, box, 30_000).peaks(broad, [(broad, target(broad))], rng)
    peaks.sort(key=lambda peak: peak.centre[0])
    assert np.allclose([np.exp(peak.log_mass) for peak in peaks], shares, rtol=0.02)


def test_a_peak_that_training_has_not_reached_makes_the_result_unreliable():
    sampler = tl.ImportanceSampler(evals=400_000, steps=1)
    sampler.fit(lambda x: np.exp(SPIKE[0](x)), SPIKE[1], progress=False)
    for kept in (sampler, pickle.loads(pickle.dumps(sampler))):
        with pytest.warns(tl.TrainingWarning, match="draws miss about"):
            assert not kept.integrate(1000, target=lambda x: np.exp(SPIKE[0](x)), seed=0).reliable
