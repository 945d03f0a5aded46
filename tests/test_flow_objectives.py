"""The objectives of flows reach known answers, and have the gradients that they claim."""

import runpy

import numpy as np
import pytest
from reference import flow as reference
from reference.random import batch_rows
from scipy import stats
from support import ROOT, tolerance
from test_flow_kernels import shaken
from test_flow_parts import BATCH, assert_gradient, gradient_of

import tsnn_lab as tl
from tsnn_lab import flows, nn, train

# A normal with the means (3, c) and the spreads (0.2, 2), times e^40.
TARGET = tl.Slang("""[Differentiable] float f(float2 x, float c)
    { let z = (x - float2(3, c)) / float2(0.2, 2); return 40 - 0.5 * dot(z, z); }""")
LOG_INTEGRAL = 40 + np.log(2 * np.pi * 0.4)
CONTEXTS = np.linspace(-2, 2, 50)


def log_target(x, c=0.0):
    return 40 - 0.5 * (((x[:, 0] - 3) / 0.2) ** 2 + ((x[:, 1] - np.ravel(c)) / 2) ** 2)


def affine(device, context=0):
    return flows.Flow(flows.Affine(), dim=2, context=context, device=device)


def fitted(flow, objective, batches, steps=2400, **options):
    trainer = train.Trainer(
        flow, objective, batches, optimizer=nn.Adam(0.03), batch_size=128, **options
    )
    return trainer.run(steps)


def assert_is_the_target(flow, context=None):
    draws = flow.sample(20_000, context, seed=0)
    assert (draws.mean(axis=0) - [3, context or 0]) / [0.2, 2] == pytest.approx([0, 0], abs=0.1)
    assert draws.std(axis=0) == pytest.approx([0.2, 2], rel=0.06)


def broad_rows(count, seed=0):
    proposal = stats.norm([2.5, 0], [1, 3])
    x = proposal.rvs((count, 2), np.random.default_rng(seed))
    return x, proposal.logpdf(x).sum(axis=1)


def test_reverse_kl_finds_the_target_and_its_integral(device):
    flow = affine(device, context=1)
    history = fitted(flow, train.ReverseKL(TARGET), train.Draws(context=CONTEXTS))
    assert_is_the_target(flow, 1.5)
    assert -history.loss[-200:].mean() == pytest.approx(LOG_INTEGRAL, abs=0.03)


@pytest.mark.parametrize("objective", [train.WeightedKL, train.ChiSquared])
def test_weighted_objectives_find_the_target_from_the_flows_draws(device, objective):
    fitted(flow := affine(device), objective(log_target), train.Draws())
    assert_is_the_target(flow)


def test_each_context_is_normalised_alone(device):
    objective = train.WeightedKL(lambda x, c: log_target(x, c) + 300 * c[:, 0])
    fitted(flow := affine(device, context=1), objective, train.Draws(context=CONTEXTS))
    assert_is_the_target(flow, -1.5)


def test_weighted_rows_train_from_a_table_and_from_a_ring(device):
    x, log_densities = broad_rows(20_000)
    rows = train.Rows(x, np.c_[log_target(x), log_densities])
    history = fitted(
        flow := affine(device), train.WeightedKL(), rows, callbacks=[train.Validation(rows)]
    )
    assert_is_the_target(flow)
    assert history.validation_loss.min() == pytest.approx(np.log(2 * np.pi * np.e * 0.4), abs=0.06)

    def refill(flow, rng=np.random.default_rng(0)):  # noqa: B008
        return flow.sample_and_log_prob(500, seed=rng)

    fitted(
        flow := affine(device),
        train.WeightedKL(log_target),
        train.Replay(4000, refill=refill, every=10),
    )
    assert_is_the_target(flow)


@pytest.mark.parametrize("objective", [train.WeightedKL, train.ChiSquared])
def test_the_weighted_gradient_matches_finite_differences(device, objective):
    flow = shaken(affine(device), 0.1)
    flow.precision = "float32"
    x = np.random.default_rng(0).normal(size=(200, 2))
    drawn, logs = stats.norm.logpdf(x).sum(axis=1), stats.norm.logpdf(x, 0.2, 0.9).sum(axis=1) + 500
    key, _, gradient = gradient_of(flow, objective(), train.Rows(x, np.c_[logs, drawn]))
    rows, weights = batch_rows(key, 5, BATCH, len(x)), np.exp(logs - drawn - 500)
    p = weights[rows] / weights.mean()

    def total(values):
        q = np.exp(reference.log_prob(flow, values, x[rows]) - drawn[rows])
        return np.sum(q + (p * p / q if objective is train.ChiSquared else -p * np.log(q)))

    assert_gradient(flow, total(flow.weights.astype(float)), gradient, total, 1e-3)


def test_a_loss_of_rows_sees_their_context_and_targets(device):
    loss = tl.Slang("""[Differentiable] float f(float2 x, float logQ, float c, float2 y)
        { return (logQ - y.x) * (logQ - y.x) * y.y + c * logQ * x.y; }""")
    flow, rng = shaken(affine(device, context=1)), np.random.default_rng(0)
    flow.precision = "float32"
    x, c, y = rng.normal(size=(99, 2)), rng.normal(size=(99, 1)), rng.random((99, 2))
    table = train.Rows(x, y, context=c)
    key, *found = gradient_of(flow, train.FlowLoss(loss), table)

    def terms(weights):
        q = reference.log_prob(flow, weights, x, c)
        return (q - y[:, 0]) ** 2 * y[:, 1] + c[:, 0] * q * x[:, 1]

    rows = batch_rows(key, 5, BATCH, len(x))
    assert_gradient(flow, *found, lambda w: terms(w)[rows].sum(), tolerance(device, False))
    history = fitted(flow, train.FlowLoss(loss), table, 20, callbacks=[train.Validation(table)])
    assert history.validation_loss.min() == pytest.approx(terms(flow.weights).mean(), rel=1e-3)


X = np.zeros((9, 2))


@pytest.mark.parametrize(
    ("objective", "batches", "cause"),
    [
        (train.MaximumLikelihood(), train.Draws(), "needs data"),
        (train.MaximumLikelihood(), train.Rows(X, X), "takes no y"),
        (train.MaximumLikelihood(), train.Rows(X[:, :1]), "2 columns"),
        (train.MaximumLikelihood(), train.Rows(X + np.nan), "NaN"),
        (train.MaximumLikelihood(), train.Rows(X, context=X), "takes none"),
        (train.ReverseKL(TARGET), train.Rows(X), "own draws"),
        (train.ReverseKL(log_target), train.Draws(), "needs the target's gradient"),
        (train.ReverseKL(TARGET), train.Draws(), r"form float f\(float x\[2\]\)"),
        (train.FlowLoss(log_target), train.Draws(), "Slang function"),
        (train.WeightedKL(), train.Draws(), "must be a function"),
        (train.WeightedKL(), train.Rows(X), r"shape \(9, 2\)"),
        (train.WeightedKL(lambda x: x), train.Draws(), "one real number"),
        (train.WeightedKL(lambda x: np.ma.sqrt(x[:, 0])), train.Draws(), "nan at the point"),
        (train.WeightedKL(lambda x: x[:, 0] - np.inf), train.Draws(), "zero at all"),
        (train.WeightedKL(), train.Rows(X, X - [np.inf, 0]), "zero at all"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_objective_refuses_what_it_cannot_train_on(objective, batches, cause):
    flow = affine("cpu")
    with pytest.raises(tl.InputError, match=cause):
        train.Trainer(flow, objective, batches).run(1)
    assert not flow.weights.any()


def test_the_variational_example_finds_the_funnel(device):
    path = ROOT / "examples" / "variational_inference.py"
    assert len(path.read_text().splitlines()) < 150
    found = runpy.run_path(str(path))["main"](device)
    assert found["spread of v"] == pytest.approx(3, rel=0.04)
    assert found["log evidence"] == pytest.approx(np.log(3 * 4 * np.pi**2), abs=0.01)
    assert found["effective share of the draws"] > 0.97
