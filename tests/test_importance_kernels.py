"""The sampler's kernels against float64, finite differences and exact counts."""

import numpy as np
import pytest
from reference import flow as reference
from reference.network import indices_in_every_layer, partials
from reference.random import random_words
from scipy import stats
from support import (
    changed_weights,
    program_of,
    relative_error,
    skip_repeat,
    step_gradient,
    tolerance,
)

import tsnn_lab as tl
from tsnn_lab.recipes.importance._evaluator import Blocks
from tsnn_lab.recipes.importance._pareto import pareto_shape, tail_length
from tsnn_lab.recipes.importance._proposal import Design
from tsnn_lab.runtime._selection import get_device

BOX = [(0, 2), (-1, 1), (5, 6)]


def wavy(x):
    return 1.2 + np.sin(3 * x.sum(axis=1))


def shaken(device, domain, strength=0.3, **settings):
    sampler = tl.ImportanceSampler(steps=0, layers=2, defensive=0.25, device=device, **settings)
    fitted, rng = sampler.fit(wavy, **domain).fitted, np.random.default_rng(1)
    with changed_weights(fitted.model) as weights:
        for matrix, biases in fitted.model.layout.split(weights):
            if not biases.any():
                matrix[:] = rng.normal(0, strength / np.sqrt(matrix.shape[1] + 1), matrix.shape)
                biases[:] = rng.normal(0, strength / 2, biases.shape)
    return sampler


@pytest.mark.parametrize("precision", ["float32", "half"])
def test_the_mixture_matches_float64(device, precision):
    skip_repeat(device, precision == "half")
    sampler = shaken(device, {"bounds": BOX}, precision=precision)
    fitted, limit = sampler.fitted, tolerance(device, precision == "half")
    x, log_probs = sampler.sample_and_log_prob(500, seed=0)
    flow = reference.log_prob(fitted.model._flow, fitted.model.weights.astype(float), x, None)
    expected = np.log(0.75 * np.exp(flow) + 0.25 / 4)
    assert relative_error(log_probs, expected) < limit
    assert relative_error(sampler.log_prob(x), expected) < limit
    assert sampler.log_prob([[3, 0, 5.5]])[0] == -np.inf


@pytest.mark.parametrize("bounds", [[(0, 2)], [(None, None)], [(1, None)]], ids=str)
def test_draws_follow_log_prob(device, bounds):
    sampler = shaken(device, {"bounds": bounds}, strength=1)
    ends = [far if end is None else end for end, far in zip(bounds[0], (-1e4, 1e4), strict=True)]
    edges = np.sinh(np.linspace(*np.arcsinh(ends), 200_001))
    masses = np.exp(sampler.log_prob((edges[1:] + edges[:-1]) / 2)) * np.diff(edges)
    masses[0] += (unresolved := 1 - masses.sum())  # float32 puts these draws on the bound
    assert abs(unresolved) < (1e-2 if bounds == [(1, None)] else 2e-3)
    draws = sampler.sample(50_000, seed=0)[:, 0]
    assert stats.kstest(draws, lambda x: np.interp(x, edges[1:], masses.cumsum())).pvalue > 1e-3


def test_directions_are_unit_and_their_density_is_per_steradian(device):
    sampler = shaken(device, {"sphere": True})
    directions, log_probs = sampler.sample_and_log_prob(50_000, seed=0)
    assert np.allclose(np.linalg.norm(directions, axis=1), 1, atol=1e-12)
    assert np.exp(-log_probs).mean() == pytest.approx(4 * np.pi, rel=0.02)
    assert np.median(np.abs(sampler.log_prob(3 * directions) - log_probs)) < 1e-4
    out = tl.to_device(np.zeros((100, 3)), device)
    assert np.allclose(sampler.sample(100, seed=0, out=out).numpy(), directions[:100], atol=1e-5)


def test_each_replicate_is_a_scrambled_sobol_net(device):
    sampler = shaken(device, {"bounds": [(0, 1)] * 3}, strength=0)
    points = sampler.fitted.model.draw(Design((1, 2), 0.0, 6), 64 * 300, np.empty((1, 0)))[0]
    nets = points.reshape(300, 64, 3)
    for bits in range(7):
        cells = (nets[..., 0] * 2**bits).astype(int) * 64 + (nets[..., 1] * 2 ** (6 - bits)).astype(
            int
        )
        assert (
            np.mean([len(set(net)) == 64 for net in cells]) > 0.98
        )  # rounding crosses a few edges
    for first_points in (nets[:, 0, 0], nets[:, 5, 2], nets[:, 0, 0] * 64 % 1):
        assert stats.kstest(first_points, "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(nets[:, 0, 0], nets[:, 0, 1])[0, 1]) < 0.2


@pytest.mark.parametrize("loss", ["kl", "chi2"])
def test_the_gradient_matches_finite_differences(device, loss):
    sampler = shaken(device, {"bounds": BOX}, 0.1, loss=loss, evals=256, batch_size=50)
    fitted = sampler.fitted
    structure, exact = fitted.model, fitted.model.weights.astype(float)
    structure.evals = 256
    objective = program_of(sampler.set_params(precision="float32"))
    _, gradient = step_gradient(objective, fitted.model.weights)

    stored = fitted.data.replay.stored()
    weights = np.exp(stored.log_weights) / np.exp(stored.log_weights).mean()
    sizes = (1 + weights).reshape(-1, 32)
    picks = [
        random_words((objective.key[0] + use, objective.key[1]), np.arange(50), 0)[3] / 2**32
        for use in (0, 1)
    ]
    blocks = np.searchsorted(sizes.sum(axis=1).cumsum() / sizes.sum(), picks[0])
    within = sizes[blocks].cumsum(axis=1)
    rows = 32 * blocks + (within < picks[1][:, None] * within[:, -1:]).sum(axis=1)
    p, drawn = weights[rows], stored.log_densities[rows] + structure.log_constant

    def divergence(values):
        q = np.exp(reference.log_prob(structure._flow, values, stored.points[rows], None) - drawn)
        return np.sum((q + (p * p / q if loss == "chi2" else -p * np.log(q))) * 2 / (1 + p))

    at = indices_in_every_layer(structure.layout, np.random.default_rng(2), each=4)
    assert relative_error(gradient[at], partials(divergence, exact, at)) < 1e-3


def test_sums_over_blocks_match_numpy(device):
    rng, target = np.random.default_rng(0), get_device(device)
    densities, logs, signs = rng.normal(size=800), rng.normal(300, 3, 800), rng.choice([-1, 1], 800)
    logs[:20] = -1e30
    table = np.column_stack([rng.random(800), densities, logs, signs]).astype("f4")
    found = Blocks.of_table(target, target.upload(table), 4, range(800), 16, power=0.5)
    _, densities, logs, signs = table.T.astype(float).reshape(4, 50, 16)[:, 1:]
    w = np.exp(0.5 * (logs - logs.max(axis=1, keepdims=True)))
    assert found.log_largest[0] == -np.inf and found.total[0] == 0
    for sums, terms in zip(
        found[1:], [signs * w, w, w * w, w * w * np.exp(densities)], strict=True
    ):
        assert relative_error(sums[1:], terms.sum(axis=1)) < 1e-5


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.5, 1.0])
def test_pareto_k_recovers_a_known_tail(shape):
    weights = np.sort(stats.genpareto.rvs(shape, size=500_000, random_state=0))
    assert pareto_shape(weights[-tail_length(len(weights)) :]) == pytest.approx(shape, abs=0.1)
