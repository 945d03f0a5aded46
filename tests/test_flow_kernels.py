"""The flow's kernels against float64 and finite differences."""

import numpy as np
import pytest
from reference import flow as reference
from reference.network import indices_in_every_layer, partials
from reference.random import batch_rows
from scipy import integrate, stats
from support import banana, relative_error, skip_repeat, step_gradient, tolerance

import tsnn_lab as tl
from tsnn_lab.runtime._selection import get_device

SHAPES = {
    "1-D": (1, {}),
    "2-D": (2, {}),
    "7-D": (7, {}),
    "ragged": (11, {"bins": 5, "hidden": (50, 20, 33)}),
}


def shaken_flow(device, dims, strength=0.3, **settings):
    """An untrained flow whose heads, which start at zero, are random."""
    x = banana(500, dims)
    flow = tl.SplineFlow(**{"layers": 3, "steps": 0, "batch_size": 77, **settings}, device=device)
    flow.fit(x, validation=0)
    fitted, rng = flow._fitted, np.random.default_rng(1)
    for matrix, biases in fitted.structure.layout.split(fitted.weights):
        if not biases.any():
            matrix[:] = rng.normal(0, strength / np.sqrt(matrix.shape[1]), matrix.shape)
            biases[:] = rng.normal(0, strength / 2, biases.shape)
    return flow, x


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_values_and_gradients_match_float64(device, shape, half):
    skip_repeat(device, half)
    dims, settings = SHAPES[shape]
    flow, x = shaken_flow(device, dims, precision="half" if half else "float32", **settings)
    fitted, limit = flow._fitted, tolerance(device, half)
    structure, exact = fitted.structure, fitted.weights.astype(np.float64)
    assert relative_error(flow.log_prob(x), reference.log_prob(structure, exact, x)) < limit

    samples, log_probs = flow.sample_and_log_prob(300, seed=0)
    assert relative_error(log_probs, reference.log_prob(structure, exact, samples)) < limit

    objective = flow._objective(fitted, get_device(device))
    loss, gradient = step_gradient(objective, fitted.weights, step=5)
    rows = batch_rows(objective.key, 5, 77, len(x))
    batch = structure.marginals.unscale(fitted.data.training[rows])

    def total(weights):
        return -reference.log_prob(structure, weights, batch).sum()

    assert loss + 77 * objective.loss_offset == pytest.approx(total(exact), rel=limit)
    at = indices_in_every_layer(structure.layout, np.random.default_rng(2), each=4)
    assert relative_error(gradient[at], partials(total, exact, at)) < limit


@pytest.mark.parametrize("strength", [0, 0.5])
@pytest.mark.parametrize("dims", [1, 2])
def test_the_density_integrates_to_one(device, dims, strength):
    flow, _ = shaken_flow(device, dims, strength)
    t = np.linspace(-8, 8, 20_001 if dims == 1 else 601)
    grid = np.stack(np.meshgrid(*[t] * dims), axis=-1).reshape(-1, dims)
    mass = (np.exp(flow.log_prob(np.sinh(grid))) * np.cosh(grid).prod(axis=1)).reshape([len(t)] * dims)
    for _ in range(dims):
        mass = integrate.trapezoid(mass, t)
    assert mass == pytest.approx(1, abs=2e-3)


def test_samples_round_trip_to_independent_normals(device):
    flow, _ = shaken_flow(device, 5)
    latent, _ = reference.to_latent(flow._fitted.structure, flow._fitted.weights, flow.sample(20_000, seed=0))
    assert min(stats.kstest(column, "norm").pvalue for column in latent.T) > 1e-3
    assert np.abs(np.corrcoef(np.c_[latent[1:], latent[:-1]].T) - np.eye(10)).max() < 0.03


@pytest.mark.parametrize("strength", [3, 1e4])
def test_extreme_weights_give_finite_results(device, strength):
    flow, x = shaken_flow(device, 4, strength)
    samples, log_probs = flow.sample_and_log_prob(2000, seed=0)
    assert np.isfinite(samples).all() and np.isfinite(log_probs).all()
    assert np.isfinite(flow.log_prob(x)).all()


@pytest.mark.parametrize("distance", [1e3, 1e12, 1e300])
def test_far_tails_are_finite_and_unlikely(device, distance):
    flow, x = shaken_flow(device, 3)
    far = flow.log_prob(distance * np.sign(x))
    assert np.isfinite(far).all() and far.max() < flow.log_prob(x).min()
