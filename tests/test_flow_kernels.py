"""The flow's kernels against float64 and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from own_slang import BEND, POWERS
from reference import flow as reference
from reference.network import indices_in_every_layer, partials, slope
from reference.random import batch_rows
from scipy import stats
from support import (
    banana,
    changed_weights,
    marked,
    program_of,
    relative_error,
    skip_repeat,
    step_gradient,
    tolerance,
)

import tsnn_lab as tl
from tsnn_lab.recipes.flow._data import Rows

PLAIN = {"bins": 10, "hidden": (64, 64), "mixing": "permutation", "encoding": tl.nn.Identity()}
SMALL = {"bins": 5, "hidden": (20,)}
EVERY_BOUND = {"bounds": [(-4, 4), (-2, None), (None, 9), (-3, 12), None], "periodic": [0]}
# name: columns, context columns, settings. Cases of one shape share their kernels.
CASES = {
    "1-D": (1, 0, {}),
    "2-D": (2, 0, {}),
    "7-D": (7, 0, {}),
    "1-D conditional": (1, 2, {}),
    "bounded and periodic": (5, 1, EVERY_BOUND),
    "uniform prior": (5, 1, {**EVERY_BOUND, "prior": "uniform"}),
    "ragged, mixed": (11, 3, {"bins": 6, "hidden": (50, 20, 33), "mixing": "linear"}),
    "affine, frequency": (3, 1, {**SMALL, "coupling": "affine", "encoding": tl.nn.Frequency(3)}),
    "own coupling and encoding": (3, 1, {**SMALL, "coupling": BEND, "encoding": POWERS}),
    "linear, triangle": (
        3,
        0,
        {**SMALL, "coupling": "piecewise_linear", "encoding": tl.nn.TriangleWave(3)},
    ),
    "quadratic, one-blob, mixed": (
        5,
        0,
        {
            **SMALL,
            **EVERY_BOUND,
            "coupling": "piecewise_quadratic",
            "encoding": tl.nn.OneBlob(4),
            "mixing": "linear",
        },
    ),
}
SLOW_TO_COMPILE = [
    "1-D conditional",
    "ragged, mixed",
    "affine, frequency",
    "own coupling and encoding",
    "linear, triangle",
    "quadratic, one-blob, mixed",
]


def shaken(model, strength=0.3):
    """The model, with random values for the weights that start at zero."""
    rng = np.random.default_rng(1)
    with changed_weights(model) as weights:
        for matrix, biases in model.layout.split(weights):
            if biases.any():
                matrix += rng.normal(0, 0.1, matrix.shape) * (matrix == 0)
            else:
                matrix[:] = rng.normal(0, strength / np.sqrt(matrix.shape[1] + 1), matrix.shape)
                biases[:] = rng.normal(0, strength / 2, biases.shape)
    return model


def shaken_flow(device, dims, contexts=0, strength=0.3, **settings):
    """A `shaken` SplineFlow, with its data."""
    x = banana(500, dims)
    context = np.random.default_rng(3).normal(5, 2, (len(x), contexts)) if contexts else None
    flow = tl.SplineFlow(**{**PLAIN, "layers": 3, "steps": 0, "batch_size": 77, **settings})
    flow.set_params(device=device).fit(x, context=context, validation=0)
    shaken(flow.density, strength)
    return flow, x, context


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    "case",
    marked(
        CASES, software_gpu=["affine, frequency", "own coupling and encoding"], slow=SLOW_TO_COMPILE
    ),
)
def test_values_and_gradients_match_float64(device, case, half):
    skip_repeat(device, half)
    dims, contexts, settings = CASES[case]
    precision = "half" if half else "float32"
    flow, x, context = shaken_flow(device, dims, contexts, precision=precision, **settings)
    fitted, limit = flow.fitted, tolerance(device, half)
    structure, exact = fitted.model, fitted.model.weights.astype(np.float64)

    def expected(x):
        return reference.log_prob(structure, exact, x, context)

    assert relative_error(flow.log_prob(x, context), expected(x)) < limit
    samples, log_probs = flow.sample_and_log_prob(None if contexts else len(x), context, seed=0)
    assert relative_error(log_probs, expected(samples)) < limit
    assert relative_error(flow.from_latent(flow.to_latent(x, context), context), x) < limit

    # Half precision moves a few rows across a knot, where the gradient jumps. They are left out.
    slopes = np.stack([slope(expected, x, direction) for direction in np.eye(dims)], axis=1)
    found = flow.grad_log_prob(x, context)
    steady = np.linalg.norm(found - slopes, axis=1) < 0.05 * np.linalg.norm(slopes, axis=1).mean()
    assert steady.mean() > (0.9 if half else 0.995)
    assert relative_error(found[steady], slopes[steady]) < limit

    scaled = [
        structure.marginals.scale(x),
        structure.context_marginals.scale(context if contexts else x[:, :0]),
    ]
    fitted.data = replace(fitted.data, training=Rows(np.hstack(scaled)[steady], None))
    objective = program_of(flow)
    loss, gradient = step_gradient(objective, fitted.model.weights, step=5)
    batch = fitted.data.training.values[batch_rows(objective.key, 5, 77, steady.sum())]
    batch = (
        structure.marginals.unscale(batch[:, :dims]),
        structure.context_marginals.unscale(batch[:, dims:]),
    )

    def total(weights):
        return -reference.log_prob(structure, weights, *batch).sum()

    assert loss + 77 * objective.loss_offset == pytest.approx(total(exact), rel=limit)
    at = indices_in_every_layer(structure.layout, np.random.default_rng(2), each=4)
    assert relative_error(gradient[at], partials(total, exact, at)) < limit


@pytest.mark.parametrize("case", ["7-D", "ragged, mixed"])
def test_a_large_batch_has_the_gradient_of_float32(device, case):
    """CUDA has another kernel for it."""
    skip_repeat(device, True)
    dims, contexts, settings = CASES[case]
    results = []
    for precision in ("half", "float32"):
        flow, *_ = shaken_flow(
            device, dims, contexts, precision=precision, batch_size=5000, **settings
        )
        objective = program_of(flow)
        results.append(step_gradient(objective, flow.fitted.model.weights))
    (loss, gradient), (expected_loss, expected) = results
    assert loss == pytest.approx(expected_loss, rel=2e-3)
    # A few rows cross a knot, as above.
    assert relative_error(gradient, expected) < 0.05


@pytest.mark.parametrize("strength", [0, 0.3])
@pytest.mark.parametrize("dims", [1, 2])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"prior": "uniform"},
        {"bounds": (-4, None)},
        {"bounds": (-4, 9)},
        {"bounds": (-4, 9), "prior": "uniform"},
        {"bounds": (-4, 9), "periodic": [0]},
    ],
    ids=str,
)
def test_the_density_integrates_to_one(device, settings, dims, strength):
    flow, *_ = shaken_flow(device, dims, strength=strength, **settings)
    # The midpoint rule in t = asinh(x).
    low, high = np.arcsinh(np.clip(flow.support[0], -3000, 3000))
    count = 20_000 if dims == 1 else 1200
    t = low + (np.arange(count) + 0.5) / count * (high - low)
    grid = np.stack(np.meshgrid(*[t] * dims), axis=-1).reshape(-1, dims)
    mass = np.exp(flow.log_prob(np.sinh(grid))) * np.cosh(grid).prod(axis=1)
    assert mass.mean() * (high - low) ** dims == pytest.approx(1, abs=3e-3)


def test_samples_map_to_independent_draws_of_the_prior(device):
    flow, *_ = shaken_flow(device, 5, **EVERY_BOUND)
    latent = flow.to_latent(flow.sample(20_000, seed=0))
    priors = ["uniform"] + ["norm"] * 4
    assert min(stats.kstest(*pair).pvalue for pair in zip(latent.T, priors, strict=True)) > 1e-3
    assert np.abs(np.corrcoef(np.c_[latent[1:], latent[:-1]].T) - np.eye(10)).max() < 0.03


@pytest.mark.parametrize("strength", [3, 1e4])
@pytest.mark.parametrize("settings", [{}, EVERY_BOUND, {"prior": "uniform"}], ids=str)
def test_extreme_weights_give_finite_results(device, settings, strength):
    flow, x, _ = shaken_flow(device, 5, strength=strength, **settings)
    samples, log_probs = flow.sample_and_log_prob(2000, seed=0)
    assert np.isfinite(samples).all() and np.isfinite(log_probs).all()
    assert np.isfinite(flow.log_prob(x)).all()


@pytest.mark.parametrize("size", [1, 10, 1e4])
def test_extreme_splines_round_trip_beside_their_knots(device, size):
    from reference.splines import BOUND, sizes

    for seed in range(20):
        flow, *_ = shaken_flow(device, 1, strength=0, layers=1)
        with changed_weights(flow.fitted.model) as weights:
            _, biases = flow.fitted.model.layout.split(weights)[-1]
            biases[:-2] = np.random.default_rng(seed).normal(0, size, len(biases) - 2)
        knots = (np.r_[0, np.cumsum(sizes(biases[None, 10:20].astype(float)))] - BOUND).astype("f4")
        z = np.r_[np.nextafter(knots, -9), knots, np.nextafter(knots, 9)][:, None]
        x = flow.from_latent(z)
        # Where the spline is flat x is ill-determined, and where it is steep z is. One must hold.
        back = flow.to_latent(x)
        assert np.isfinite(x).all() and np.isfinite(flow.log_prob(x)).all()
        assert np.minimum(np.abs(back - z), np.abs(flow.from_latent(back) - x)).max() < 1e-4


@pytest.mark.parametrize("distance", [1e3, 1e12, 1e300])
@pytest.mark.parametrize("settings", [{}, {"bounds": (-9, None)}, {"prior": "uniform"}], ids=str)
def test_far_tails_are_finite_and_unlikely(device, settings, distance):
    flow, x, _ = shaken_flow(device, 3, **settings)
    far = distance * (np.ones_like(x) if "bounds" in settings else np.sign(x))
    assert np.isfinite(flow.log_prob(far)).all() and np.isfinite(flow.grad_log_prob(far)).all()
    assert flow.log_prob(far).max() < flow.log_prob(x).min()
