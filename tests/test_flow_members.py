"""Fits of several members, which then teach one flow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import flow as reference
from reference.network import indices_in_every_layer, partials, slope
from reference.random import batch_rows
from scipy import stats
from support import banana, program_of, relative_error, skip_repeat, step_gradient, tolerance
from test_flow_data import metropolis_chain, normal
from test_flow_kernels import shaken
from test_interrupts_of_fits import default_handler, press_during  # noqa: F401

import tsnn_lab as tl
from tsnn_lab.data import validation_folds
from tsnn_lab.recipes.flow._gaussians import Gaussians
from tsnn_lab.train.flow_program import LIKELIHOOD_SCALE

X = banana(1500)


def make(device="cpu", **settings):
    return tl.SplineFlow(**{"members": 3, "steps": 40, "layers": 2, "device": device, **settings})


@pytest.fixture(scope="module")
def whole():
    return make().fit(X, progress=False)


@pytest.mark.parametrize("half", [False, True])
def test_each_member_gets_the_gradient_of_its_own_rows(device, half):
    skip_repeat(device, half)
    flow = make(device, batch_size=77, precision="half" if half else "float32")
    fit = flow.prepare(X, validation=0.3).fitted
    mixture, rows, program = shaken(fit.model), fit.data.training, program_of(flow)
    loss, gradient = step_gradient(program, mixture.weights, step=5)
    picks = batch_rows(program.key, 5, 2 * program.batch_size, len(X)).reshape(2, 3, -1)[..., :77]
    gradient /= LIKELIHOOD_SCALE
    limit, losses = tolerance(device, half), []
    for k, (member, found) in enumerate(
        zip(mixture.members, np.split(gradient[:-3], 3), strict=True)
    ):
        chosen = np.where(rows.folds[picks[0, k]] == k, picks[1, k], picks[0, k])
        x, counted = member.marginals.unscale(rows.values[chosen]), rows.folds[chosen] != k
        exact = member.weights.astype(np.float64)

        def total(weights, member=member, x=x[counted]):
            return -reference.log_prob(member, weights, x).sum()

        at = indices_in_every_layer(member.layout, np.random.default_rng(2), each=4)
        assert (
            not counted.all() and relative_error(found[at], partials(total, exact, at)) < 3 * limit
        )
        losses.append(-reference.log_prob(member, exact, x).mean())
    assert loss / program.batch_size + program.loss_offset == pytest.approx(np.mean(losses), limit)
    assert not gradient[-3:].any()


def test_the_final_flow_beats_its_members_and_its_queries_agree(device):
    flow, test = make(device, steps=400, layers=4).fit(X, progress=False), banana(3000, seed=1)
    members = flow.density.ensemble.members
    assert flow.config["members"] == 3 and flow.history.status == "finished"
    assert flow.score(test) > np.mean([member.log_prob(test).mean() for member in members])
    x, z = test[:200], flow.to_latent(test[:200])
    jacobians = np.stack(
        [flow.to_latent(x + h) - flow.to_latent(x - h) for h in 1e-3 * np.eye(2)], 1
    )
    by_latent = stats.norm.logpdf(z).sum(axis=1) + np.linalg.slogdet(jacobians / 2e-3)[1]
    assert np.median(np.abs(by_latent - flow.log_prob(x))) < 2e-3
    assert np.allclose(flow.trace(z)[-1], x, atol=1e-3)

    def exact(x):
        return reference.log_prob(flow.density, flow.density.weights, x)

    slopes = np.stack([slope(exact, x, way) for way in np.eye(2)], axis=1)
    assert np.median(np.abs(flow.grad_log_prob(x) - slopes)) < 1e-3
    assert flow.log_prob_std([[4.0, -3.0]])[0] > 3 * np.median(flow.log_prob_std(test)) > 0


@pytest.mark.slow
def test_a_short_table_of_clusters_is_not_lost_to_a_gaussian_mixture():
    def clusters(rows, seed):
        rng = np.random.default_rng(seed)
        return 3 * rng.choice([-1, 1], (rows, 1)) + rng.normal(size=(rows, 2)) @ [[1, -1], [0, 0.3]]

    from sklearn.mixture import GaussianMixture

    x, test = clusters(60, 0), clusters(3000, 1)
    rival = GaussianMixture(2, random_state=0).fit(x).score(test)
    assert tl.SplineFlow().fit(x, progress=False).score(test) > rival - 0.15


def test_gaussian_mixtures_are_conditioned_on_the_context():
    context = normal(4000, 1)
    rows = np.hstack([context, 2 * np.abs(context) + 0.3 * normal(4000, 1, seed=1)])
    mixture = Gaussians.fitted(rows, 1, 2, "full", 1e-6)
    draws = mixture.sample(np.full((20_000, 1), -1.5), np.random.default_rng(0))
    grid = np.linspace(-3, 9, 1201)
    density = np.exp(mixture.log_prob(np.column_stack([np.full(len(grid), -1.5), grid]))) / 100
    assert density.sum() == pytest.approx(1, abs=1e-3)
    assert draws.mean() == pytest.approx(density @ grid, abs=0.02) == pytest.approx(3, abs=0.1)


@pytest.mark.slow
def test_weights_bounds_and_a_context_reach_the_final_flow():
    context = normal(900, seed=1)
    x = np.exp(context + 0.3 * (noise := normal(900)))
    flow = make(steps=200, bounds=(0, None))
    flow.fit(x, context=context, weights=np.exp(noise - 0.5), progress=False)
    logs = np.log(flow.sample(4000, [-1, 1], seed=0))
    assert np.allclose(logs.mean(axis=1).ravel(), [-0.7, 1.3], atol=0.12)
    assert flow.log_prob_std([-1.0], 0)[0] == 0


@given(st.integers(2, 400), st.floats(0.01, 0.5), st.integers(1, 12), st.integers(0, 99))
def test_folds_are_apart_and_keep_copies_together(rows, share, count, seed):
    rng = np.random.default_rng(seed)
    x = rng.permutation(metropolis_chain(rows)).astype(np.float32)
    folds = validation_folds(x, share, False, count, rng)
    assert len(np.unique(np.c_[x, folds], axis=0)) == len(np.unique(x, axis=0))
    assert folds.min() >= -1 and folds.max() < count
    assert not any((folds == fold).all() for fold in range(count))


def test_every_row_trains_unless_it_was_named_for_validation(whole):
    data = whole.fitted.data
    assert len(data.training.values) == len(X)
    assert np.bincount(data.validation.folds).tolist() == [150] * 3
    data = make().fit(X, validation=np.arange(len(X)) < 100, progress=False).fitted.data
    assert (len(data.training.values), len(data.validation.values)) == (1400, 100)


@pytest.mark.parametrize("step", [15, 39, 60])
def test_an_interrupt_in_either_stage_resumes_exactly_from_a_file(
    whole, monkeypatch, tmp_path, step
):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="last_model"):
        press_during(patch, "_has_diverged", when=lambda run: run.step >= step and run.active)
        make().fit(X, progress=False)
    stopped = tl.last_model()
    assert stopped.history.status == "interrupted" and stopped.history.steps < whole.history.steps
    assert np.allclose(stopped.from_latent(stopped.to_latent(X)), X, atol=1e-3)
    stopped.save(tmp_path / "m", training_state=True)
    loaded = tl.load(tmp_path / "m", device="cpu").train(data=X, progress=False)
    assert np.array_equal(loaded.log_prob(X), whole.log_prob(X))
    assert np.array_equal(loaded.log_prob_std(X), whole.log_prob_std(X))


def test_train_counts_its_steps_across_the_stages(whole):
    flow = make().prepare(X).train(50, progress=False)
    assert flow.history.steps == 50
    assert np.array_equal(flow.train(progress=False).log_prob(X), whole.log_prob(X))
    assert flow.train(7, progress=False).history.steps == whole.history.steps + 7


def test_a_panel_runs_both_stages_and_resets(whole):
    flow = make()
    panel = flow.explore(X)
    for _ in range(2):
        panel.start()
        assert panel.wait(300) and panel.status == "finished"
        assert np.array_equal(flow.log_prob(X), whole.log_prob(X))
        panel.reset()


def test_members_are_checked():
    with pytest.raises(tl.InputError, match="members"):
        make(members=65).fit(X)
    with pytest.raises(tl.InputError, match="one member"):
        tl.SplineFlow(steps=0).fit(X).log_prob_std(X)
