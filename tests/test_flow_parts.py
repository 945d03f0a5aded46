"""One table of flows built from parts, and the contract that they all keep."""

import copy
import functools
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from own_slang import BEND, LOGISTIC, LOGIT, TWIST, UNTWIST
from reference import flow as reference
from reference.network import indices_in_every_layer, partials, slope
from reference.random import batch_rows, random_words
from scipy import stats
from support import banana, marked, relative_error, skip_repeat, step_gradient, tolerance
from test_flow_kernels import shaken

import tsnn_lab as tl
from tsnn_lab import flows, nn, train
from tsnn_lab.flows import Affine, Autoregressive, Chain, Coupling, Flow, Mixture, Spline, Stack

# This layer has the kernels of test_flow_kernels.py, however it is composed.
USUAL = (Spline(10), nn.MLP((64, 64), "silu"))
SMALL = nn.MLP((12,), "tanh")
BATCH = 45


def plain(bijection, prior=None, **settings):
    return Flow(bijection, prior, dim=2, **settings)


def every_part(**settings):
    layers = Chain(
        flows.LinearMixing(),
        Stack(Coupling([BEND, flows.PiecewiseQuadratic(4)], SMALL, nn.Frequency(2)), 2),
        flows.Whitening((0.2, -0.1), ((1.3, 0), (-0.6, 0.8))),
        flows.CustomBijection(TWIST, UNTWIST),
        Affine(),
    )
    return plain(layers, flows.CustomPrior(LOGISTIC, LOGIT), **settings)


def different_members():
    scaled = Flow.for_data(
        Stack(Coupling(Spline(4), SMALL), 2), x=banana(99), context=np.arange(99) / 50
    )
    boxed = plain(flows.PiecewiseLinear(5), flows.Uniform(), bounds=(-1, 3), context=1)
    inner = Mixture([plain(Autoregressive(Affine(), SMALL), flows.StudentT(3), context=1), boxed])
    return Mixture([scaled, inner], [1, 2])


MODELS = {
    "stack": lambda: plain(Stack(Coupling(*USUAL), 3)),
    "nested": lambda: plain(Chain(Stack(Chain(Coupling(*USUAL), Autoregressive(*USUAL)), 2))),
    "bounded": lambda: plain(
        Stack(Autoregressive(*USUAL), 2), bounds=[(-4, 4), (-2, None)], periodic=[0]
    ),
    "uniform": lambda: plain(
        Stack(Coupling(*USUAL), 2), flows.Uniform(), bounds=[(-4, 4), (-2, 9)]
    ),
    "mixture of maps": lambda: Mixture(
        [plain(Affine(), prior, context=1) for prior in (flows.Normal(), flows.StudentT(4))]
    ),
    "every part": lambda: every_part(context=1),
    "different members": different_members,
}
CASES = marked(MODELS, slow=["nested", "every part", "different members"])


def model_of(case, device, half=False):
    """A shaken model, with rows and contexts for it."""
    model, x = shaken(MODELS[case]()), banana(300)
    model.device, model.precision = device, "half" if half else "float32"
    context = np.random.default_rng(3).normal(1, 1, (len(x), 1)) if model.context else None
    return model, x, context


def gradient_of(model, objective, batches):
    program = train.Trainer(model, objective, batches, batch_size=BATCH).begin(1).program
    loss, gradient = step_gradient(program, model.weights, step=5)
    return program.key, loss + BATCH * program.loss_offset, gradient


def assert_gradient(model, loss, gradient, total, limit):
    exact = model.weights.astype(np.float64)
    assert loss == pytest.approx(total(exact), rel=limit, abs=limit)
    at = indices_in_every_layer(model.layout, np.random.default_rng(2), each=3)
    assert relative_error(gradient[at], partials(total, exact, at)) < limit


def taken(context, rows):
    return None if context is None else context[rows]


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_densities_and_likelihood_gradients_match_float64(device, case, half):
    skip_repeat(device, half)
    (model, x, context), limit = model_of(case, device, half), tolerance(device, half)
    expected = functools.partial(reference.log_prob, model, model.weights.astype(np.float64))
    assert relative_error(model.log_prob(x, context), expected(x, context)) < limit
    draws, log_probs = model.sample_and_log_prob(None if model.context else len(x), context, seed=0)
    assert relative_error(log_probs, expected(draws, context)) < limit

    # Half precision moves a few rows across a knot, where the gradient jumps. They are left out.
    slopes = np.stack([slope(lambda x: expected(x, context), x, along) for along in np.eye(2)], 1)
    found = model.grad_log_prob(x, context)
    steady = np.linalg.norm(found - slopes, axis=1) < 0.05 * np.linalg.norm(slopes, axis=1).mean()
    assert steady.mean() > (0.9 if half else 0.99)
    assert relative_error(found[steady], slopes[steady]) < limit

    x, context = x[steady], taken(context, steady)
    key, *found = gradient_of(model, train.MaximumLikelihood(), train.Rows(x, context=context))
    rows = batch_rows(key, 5, BATCH, len(x))
    batch = x[rows], taken(context, rows)
    assert_gradient(model, *found, lambda w: -reference.log_prob(model, w, *batch).sum(), limit)


def draws_of(model, member, key, context):
    """What one member draws in a training step."""
    twin, key = (
        copy.copy(model),
        tuple(int(w[0]) for w in random_words((key[0] + 1, key[1]), np.zeros(1, int), 5)[2:]),
    )
    twin.draw_arguments = lambda _: model.draw_arguments(key)
    if isinstance(model, Mixture):
        count = len(model.shares)
        twin.weights = np.r_[model.weights[:-count], -70.0 * (np.arange(count) != member)]
    return twin.sample(None if model.context else BATCH, context)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_gradients_through_sampling_match_finite_differences(device, case, half):
    skip_repeat(device, half)
    model, _, contexts = model_of(case, device, half)
    more, centre = (", float c", "c") if model.context else ("", "1")
    loss = tl.Slang(f"""[Differentiable] float f(float2 x, float logQ{more})
        {{ return logQ + 0.01 * logQ * logQ + sin(x.x + {centre}) * atan(x.y); }}""")
    key, *found = gradient_of(model, train.FlowLoss(loss), train.Draws(context=contexts))
    context = taken(contexts, batch_rows(key, 5, BATCH, 300))
    starts = []
    for k, (flow, own, _) in enumerate(reference.members(model, model.weights)):
        x = draws_of(model, k, key, context)

        def latent(x, flow=flow, own=own):
            return reference.Pass(flow, own, x, context).z

        starts.append((x, latent(x), np.stack([slope(latent, x, d) for d in np.eye(2)], axis=-1)))

    def total(weights):
        """One step of Newton's method moves each draw so that it keeps its latent point."""
        terms = 0
        for (flow, own, share), (x, z, jacobian) in zip(
            reference.members(model, weights), starts, strict=True
        ):
            moved = reference.Pass(flow, own, x, context).z - z
            x = x - np.linalg.solve(jacobian, moved[..., None])[..., 0]
            q, c = reference.log_prob(model, weights, x, context), context[:, 0] if more else 1
            terms += np.exp(share) * (q + 0.01 * q * q + np.sin(x[:, 0] + c) * np.arctan(x[:, 1]))
        return terms.sum()

    # No row can be left out here, and one that crosses a knot in half precision counts for much.
    assert_gradient(model, *found, total, 5 * tolerance(device, half))


@pytest.mark.parametrize("case", CASES)
def test_the_density_integrates_to_one_and_draws_follow_it(device, case):
    model, *_ = model_of(case, device)
    context = 0.5 if model.context else None
    # The midpoint rule in t = asinh(x), with finer cells at the bounds, where a density may soar.
    steps = (1 - np.cos(np.linspace(0, np.pi, 801))) / 2
    edges = [np.interp(steps, [0, 1], np.arcsinh(np.clip(b, -900, 900))) for b in model.support]
    for flow in getattr(model, "members", []):  # the density jumps at their bounds
        edges = [
            np.union1d(t, np.arcsinh(np.clip(b, -900, 900)))
            for t, b in zip(edges, flow.support, strict=True)
        ]
    grid = np.stack(np.meshgrid(*[(t[1:] + t[:-1]) / 2 for t in edges], indexing="ij"), axis=-1)
    mass = np.exp(model.log_prob(np.sinh(grid).reshape(-1, 2), context)).reshape(grid.shape[:2])
    mass *= np.cosh(grid).prod(axis=-1) * np.outer(*map(np.diff, edges))
    assert mass.sum() == pytest.approx(1, abs=4e-3)
    draws = np.arcsinh(model.sample(20_000, context, seed=0))
    for axis, t in enumerate(edges):
        below = np.r_[0, mass.sum(axis=1 - axis).cumsum()] / mass.sum()
        assert stats.kstest(np.interp(draws[:, axis], t, below), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("case", CASES)
def test_round_trips_through_the_latent_space_and_through_files(device, case, tmp_path):
    model, x, context = model_of(case, device)
    if case == "different members":  # inside them all
        x = np.clip(x, -0.9, 2.9)
    z = model.to_latent(x, context)
    assert np.abs(model.from_latent(z, context) - x).max() < 1e-3
    for trace in model.trace(z, context) if z.ndim == 3 else [model.trace(z, context)]:
        assert len(trace) >= 3 and np.abs(trace[-1] - x).max() < 1e-3
    model.save(tmp_path / "model.tsnn")
    loaded = tl.load(tmp_path / "model.tsnn", device=device, trust_code=case == "every part")
    for twin in (loaded, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(twin.log_prob(x, context), model.log_prob(x, context))
        assert twin._repr_html_() == model._repr_html_()


def test_nesting_and_depth_compile_nothing():
    kernels = {MODELS[case]().kernel("logProb", False) for case in list(MODELS)[:4]}
    assert kernels == {plain(Stack(Stack(Coupling(*USUAL), 8), 8)).kernel("logProb", False)}


def test_an_untrained_flow_is_its_prior(device):
    x = banana(100)
    flow = plain(Stack(Coupling(*USUAL), 2), device=device)
    assert np.allclose(flow.log_prob(x), stats.norm.logpdf(x).sum(axis=1), atol=1e-4)
    cube = plain(Coupling(*USUAL), flows.Uniform(), device=device)
    assert np.allclose(cube.log_prob([[0.2, 0.9], [0.2, 1.1]]), [0, -np.inf], atol=1e-5)


@pytest.mark.parametrize("df", [1, 2.5, 30, 1000])
def test_the_series_for_students_quantile_is_exact_to_float32(df):
    normal = np.linspace(0.01, 5.3, 200)
    series = np.polynomial.chebyshev.chebval(normal / 2.7 - 1, flows.StudentT(df).constants()[1:])
    assert np.allclose(np.sinh(normal * series), stats.t.isf(stats.norm.sf(normal), df), rtol=3e-6)


def test_an_autoregressive_layer_has_a_triangular_jacobian(device):
    flow = shaken(Flow(Autoregressive(*USUAL), dim=4, device=device))
    order, x = flow.layers.orders[0], banana(1, 4)
    changes = (flow.to_latent(x + 0.5 * np.eye(4)) - flow.to_latent(x))[np.ix_(order, order)]
    assert np.array_equal(changes != 0, np.triu(np.ones((4, 4), bool)))
    assert flow.trace(x).shape == (3, 1, 4)


def test_a_flow_takes_the_names_that_it_is_trained_on(device, tmp_path):
    frame = pd.DataFrame(banana(200), columns=["a", "b"])

    def trainer():
        flow = plain(Stack(Coupling(*USUAL), 2), device=device)
        saving = [train.Checkpoint(tmp_path / "checkpoint.tsnn")]
        return train.Trainer(flow, train.MaximumLikelihood(), train.Rows(frame), callbacks=saving)

    (first := trainer()).run(20)
    for flow in (first.model, tl.load(tmp_path / "checkpoint.tsnn", device=device)):
        assert np.array_equal(flow.log_prob(frame[["b", "a"]]), flow.log_prob(frame.to_numpy()))
    (second := trainer()).restore(tmp_path / "checkpoint.tsnn")
    assert np.array_equal(second.model.weights, first.model.weights)


def test_a_flow_for_data_learns_the_same_in_any_units(device):
    scores = []
    for offset, unit in ((0, 1), (1e9, 1e4)):
        x = offset + unit * banana(2000)
        flow = Flow.for_data(Stack(Coupling(*USUAL), 2), x=x, device=device)
        train.Trainer(flow, train.MaximumLikelihood(), train.Rows(x), batch_size=128).run(150)
        scores.append(flow.log_prob(x).mean() + 2 * np.log(unit))
    assert scores == pytest.approx([-np.log(np.pi * np.e)] * 2, abs=0.05)


def test_a_mixture_learns_its_shares_and_leaves_the_given_flows(device):
    rng = np.random.default_rng(0)
    x = 0.3 * rng.normal(size=(3000, 2)) + np.where(rng.random((3000, 1)) < 0.8, -2, 2)
    given = [plain(Affine(), p, context=1, device=device) for p in (None, flows.StudentT(99))]
    for flow, side in zip(given, (1, -1), strict=True):
        flow.weights = np.tile([0, 0, 0, side], 2)
    mixture, rows = Mixture(given), train.Rows(x, context=0)
    train.Trainer(mixture, train.MaximumLikelihood(), rows, optimizer=nn.Adam(0.03)).run(300)
    assert mixture.shares == pytest.approx([0.8, 0.2], abs=0.03)
    means = [flow.sample(500, 0, seed=0).mean() for flow in (*mixture.members, given[0])]
    assert means == pytest.approx([-2, 2, -1], abs=0.15)


@dataclass(frozen=True)
class Twice(flows.Bijection):
    inner: flows.Bijection

    def add_to(self, layers):
        Stack(self.inner, 2).add_to(layers)


def test_a_bijection_from_outside_saves_and_loads(device, tmp_path):
    flow = shaken(plain(Twice(Coupling(*USUAL)), device=device))
    flow.save(tmp_path / "flow.tsnn")
    loaded, x = tl.load(tmp_path / "flow.tsnn", device=device), banana(9)
    assert loaded.bijection == flow.bijection and flow.depth == 2
    assert np.array_equal(loaded.log_prob(x), flow.log_prob(x))


def test_the_recipes_density_is_a_flow_in_the_datas_units(device):
    x = 1e6 + 50 * banana(300)
    recipe = tl.SplineFlow(bins=10, encoding=nn.Identity(), steps=5, device=device)
    density = recipe.fit(x, progress=False).density
    assert isinstance(density, Flow) and np.array_equal(density.log_prob(x), recipe.log_prob(x))
    before = recipe.score(x)
    train.Trainer(density, train.MaximumLikelihood(), train.Rows(x), batch_size=128).run(60)
    assert recipe.score(x) > before + 0.1


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Chain(), "at least one"),
        (lambda: Stack("layer", 2), "Expected a bijection"),
        (lambda: Coupling(nn.MLP()), "A map must be"),
        (lambda: Coupling(Spline(), nn.MLP(bias=False)), "with biases"),
        (lambda: plain(Coupling([Spline()] * 3)), "3 maps for 2 columns"),
        (lambda: plain(Affine(), bounds=(0, 1), periodic=[1]), "spline for column 1"),
        (lambda: plain(flows.LinearMixing(), flows.Uniform()), "uniform prior"),
        (lambda: plain(Affine(), "normal"), "prior must be"),
        (lambda: plain(Stack(Stack(Stack(Affine(), 64), 64), 64)), "up to 4,096 layers"),
        (lambda: Flow(Affine(), dim=65), "dim must be"),
        (lambda: flows.StudentT(0.5), "from 1 to 1,000"),
        (lambda: Mixture([]), "number of members"),
        (lambda: Mixture([plain(Affine())], [-1]), "positive"),
        (lambda: Mixture([plain(Affine()), Flow(Affine(), dim=3)]), "numbers of columns"),
        (
            lambda: Mixture([plain(Spline(), bounds=(0, 1), periodic=p) for p in ([0], [])]),
            "periods",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_composition_is_refused(attempt, cause):
    with pytest.raises(tl.InputError, match=cause):
        attempt()


def changed(function, old, new):
    return tl.Slang(function.source.replace(old, new))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: flows.CustomBijection(TWIST, changed(UNTWIST, "0.3", "0.6")), "does not undo"),
        (lambda: flows.CustomBijection(changed(TWIST, "2 * p", "p"), UNTWIST), "log determinant"),
        (lambda: flows.CustomBijection(UNTWIST, UNTWIST), r"form float\[D \+ 1\]"),
        (lambda: Flow(flows.CustomBijection(TWIST, UNTWIST), dim=3), "maps 2 columns"),
        (lambda: flows.CustomPrior(changed(LOGISTIC, "return", "return 0.1"), LOGIT), "normalised"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_slang_that_would_give_wrong_densities_is_refused(attempt, cause):
    with pytest.raises(tl.InputError, match=cause):
        attempt()


@pytest.mark.parametrize("seed", range(5))
def test_whitening_removes_real_correlations_and_leaves_chance_alone(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(4000, 6))
    x[:, 5] = x[:, 1] + 1e-4 * x[:, 5]
    x = (x + rng.normal(size=6)) * 10.0 ** rng.integers(-5, 6, 6)
    whitening = flows.Whitening.of(x)
    z = (x - whitening.mean) @ np.transpose(whitening.matrix)
    assert np.allclose(z.T @ z / len(z), np.eye(6), atol=0.08)
    assert 7 <= np.count_nonzero(whitening.matrix) <= 8
    with pytest.raises(tl.InputError, match="lower triangular"):
        flows.Whitening((0, 0), ((1, 1), (0, 1)))


@pytest.mark.slow
def test_the_gradient_of_regression_matches_finite_differences(device):
    model, x, _ = model_of("stack", device)
    wanted = model.log_prob(x) + np.random.default_rng(0).normal(0, 2, len(x))
    key, *found = gradient_of(model, train.LogDensityRegression(), train.Rows(x, wanted))
    rows = batch_rows(key, 5, BATCH, len(x))

    def total(weights):
        gaps = wanted[rows] - reference.log_prob(model, weights, x[rows])
        return np.sum(gaps**2 - (gaps - np.clip(gaps, -2, 3)) ** 2) / 2

    assert_gradient(model, *found, total, tolerance(device, False))
