"""NeuralPosterior, on simulators whose posteriors are known."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from reference import posterior as reference
from reference.network import indices_in_every_layer, partials
from reference.random import batch_rows
from scipy import stats
from support import TESTS, program_of, relative_error, skip_repeat, step_gradient, tolerance

import tsnn_lab as tl
from tsnn_lab.train.flow_program import LIKELIHOOD_SCALE

NORMAL = [stats.norm(), stats.norm()]
BOX = {"mass": stats.uniform(0, 1), "$spin<b>": stats.uniform(-2, 4)}


def noisy(theta, rng):
    return rng.normal(theta, 0.5)


def exact(x, sd=0.5):
    """The posterior of `noisy` under `NORMAL`."""
    return stats.norm(np.asarray(x) / (1 + sd**2), sd / np.hypot(1, sd))


def make(device="cpu", **settings):
    small = {"simulations": 2000, "members": 2, "layers": 2, "steps": 300}
    return tl.NeuralPosterior(device=device, **small | settings)


def pairs(rows, seed=0):
    theta = (rng := np.random.default_rng(seed)).normal(size=(rows, 2))
    return theta, noisy(theta, rng)


def shaken_posterior(device, half=False):
    """Its data take two blocks of inputs."""
    theta, x = pairs(600)
    x = np.c_[x, np.random.default_rng(1).normal(size=(600, 40))]
    model = make(device, steps=0, batch_size=77, precision="half" if half else "float32")
    network = model.fit(theta, x, progress=False).fitted.model
    network.weights = network.weights + np.random.default_rng(2).normal(
        0, 0.03, network.layout.count
    )
    return model


@pytest.fixture(scope="module")
def fitted():
    return make().fit(noisy, prior=NORMAL, progress=False)


@pytest.mark.software_gpu
@pytest.mark.parametrize("half", [False, True])
def test_densities_and_gradients_match_float64(device, half):
    skip_repeat(device, half)
    model = shaken_posterior(device, half)
    network, data, program = model.fitted.model, model.fitted.data, program_of(model)
    theta, x, weights = data.pairs.theta.values, data.pairs.x.values, network.weights.astype(float)
    each = [reference.log_prob(network, weights, theta, x, k) for k in range(2)]
    expected = np.logaddexp(*each) - np.log(2)
    assert relative_error(model.log_prob(theta, x), expected) < tolerance(device, half)

    gradient = step_gradient(program, network.weights, step=5)[1] / LIKELIHOOD_SCALE
    picks = batch_rows(program.key, 5, 2 * program.batch_size, len(x)).reshape(2, 2, -1)[..., :77]
    chosen = np.where(data.folds[picks[0]] == [[0], [1]], picks[1], picks[0])
    rows = [own[data.folds[own] != k] for k, own in enumerate(chosen)]

    def total(values):
        parts = (reference.log_prob(network, values, theta[r], x[r], k) for k, r in enumerate(rows))
        return -sum(part.sum() for part in parts)

    at = np.array(indices_in_every_layer(network.layout, np.random.default_rng(2), each=2))
    for part in (at[at < network.flows.layout.count], at[at >= network.flows.layout.count]):
        found = partials(total, weights, part)
        assert relative_error(gradient[part], found) < 3 * tolerance(device, half)


def test_the_posterior_is_right_for_any_observation(device):
    model = make(device).fit(*pairs(2000), prior=NORMAL, progress=False)
    observed = np.array([[1.0, -0.5], [-1.5, 0.3]])
    draws = model.sample(5000, observed, seed=0)
    for own, x in zip(draws, observed, strict=True):
        assert own.mean(axis=0) == pytest.approx(exact(x).mean(), abs=0.12)
        assert own.std(axis=0) == pytest.approx(exact(x).std(), rel=0.15)
        assert abs(np.mean(model.log_prob(own, x) - exact(x).logpdf(own).sum(axis=1))) < 0.08
    assert model.summaries(observed).shape == (2, 2, model.config["features"])


def test_rounds_close_in_on_the_observation_and_keep_its_posterior(device):
    def sharp(theta, rng):
        return rng.normal(theta, 0.02)

    model = make(device, rounds=3, simulations=3000, steps=400)
    model.fit(sharp, prior=NORMAL, observed=[1.2, -0.4], progress=False)
    theta, _ = model.pairs
    assert len(theta) == 3000 and theta[2000:].std(axis=0).max() < 0.2 < theta[:1000].std()
    draws = model.sample(5000, seed=0)
    assert draws.mean(axis=0) == pytest.approx([1.2, -0.4], abs=0.008)
    assert draws.std(axis=0) == pytest.approx([0.02, 0.02], rel=0.2)
    with pytest.raises(tl.InputError, match="only for its own observation"):
        model.sample(10, [0, 0])


def test_failed_simulations_are_counted_and_bias_nothing():
    def fragile(theta, rng):
        fails = (theta[:, :1] > 0) & (rng.random((len(theta), 1)) < 0.8)
        return np.where(fails, np.nan, noisy(theta, rng))

    with pytest.warns(tl.DataWarning, match="of the 4,000 simulations"):
        model = make(simulations=4000, steps=600).fit(fragile, prior=NORMAL, progress=False)
    assert f"{np.isnan(model.pairs[1][:, 0]).sum():,} failed" in model._repr_html_()
    assert np.mean(model.sample(9000, [0, 0], seed=0)[:, 0] > 0) == pytest.approx(1 / 6, abs=0.06)


@pytest.mark.parametrize("far", [9, 1e6, -1e300])
def test_a_far_observation_is_reported_and_its_draws_stay_in_the_prior(far):
    model = make(steps=50).fit(noisy, prior=BOX, progress=False)
    with pytest.warns(tl.DataWarning, match="unlike all the simulations"):
        draws = model.sample(2000, [far, 0], seed=0)
    assert ((draws >= [0, -2]) & (draws <= [1, 2])).all()
    assert model.log_prob([[1.1, 0]], [0.5, 0]) == -np.inf


def test_data_off_the_simulators_curve_are_reported_and_its_own_are_not():
    def ring(theta, rng):
        return rng.normal(np.c_[np.cos(3 * theta[:, 0]), np.sin(3 * theta[:, 0])], 0.02)

    model, rng = make(steps=5).fit(ring, prior=NORMAL, progress=False), np.random.default_rng(0)
    assert model.sample(1, ring(rng.normal(size=(500, 2)), rng)).shape == (500, 1, 2)
    with pytest.warns(tl.DataWarning, match="unlike"):
        model.sample(1, [0, 0])


class Ordered:
    """Uniform where 0 < first < second < 1."""

    def rvs(self, size, random_state):
        return np.sort(random_state.random((size, 2)), axis=1)

    def logpdf(self, theta):
        return np.where((np.diff(theta, prepend=0, append=1) > 0).all(axis=1), np.log(2), -np.inf)


def test_draws_keep_out_of_the_holes_in_a_joint_prior():
    model = make(steps=50).fit(noisy, prior=Ordered(), observed=[0.5, 0.5], progress=False)
    assert np.isfinite(Ordered().logpdf(np.r_[model.sample(3000, seed=0), model.pairs[0]])).all()
    grid = np.stack(np.meshgrid(*[np.linspace(-0.5, 1.5, 301) + o for o in (0, 1 / 300)]), -1)
    assert np.exp(model.log_prob(grid.reshape(-1, 2))).sum() / 150**2 == pytest.approx(1, abs=0.03)
    copy = pickle.loads(pickle.dumps(model))
    with pytest.raises(tl.InputError, match="as prior="):
        copy.sample(5)
    assert np.array_equal(copy.sample(50, seed=1, prior=Ordered()), model.sample(50, seed=1))


@pytest.mark.slow
def test_a_thousand_numbers_are_summed_up():
    design = np.random.default_rng(0).normal(size=(2, 1000))

    def series(theta, rng):
        return rng.normal(theta @ design, 5)

    model = tl.NeuralPosterior(members=4, layers=2).fit(series, prior=NORMAL, progress=False)
    theta = np.random.default_rng(1).normal(size=(500, 2))
    report = model.evaluate(theta, series(theta, np.random.default_rng(2)))
    best = -2 * stats.norm(0, (1 + 1000 / 25) ** -0.5).entropy()
    assert float(report["log density at the truth"]["all"]) > best - 0.5 and not report.warnings


def test_calibration_passes_a_right_posterior_and_fails_a_wrong_one(fitted):
    theta, x = pairs(800, seed=1)
    report = fitted.evaluate(theta, x)
    assert not report.warnings and report.ranks.shape == (800, 2)
    assert float(report["coverage of 90%"]["all"]) == pytest.approx(0.9, abs=0.04)
    assert report["parameter θ0"]["width over prior's"] == pytest.approx(0.447, abs=0.05)
    assert len(report.plot().axes) == 3 and len(fitted.evaluate().levels) == 100
    wrong = fitted.evaluate(theta, theta + 2 * (x - theta))
    assert "too narrow" in wrong.warnings[0]


def test_names_match_columns_and_stay_text():
    theta = pd.DataFrame({name: own.rvs(500, random_state=len(name)) for name, own in BOX.items()})
    x = pd.DataFrame(noisy(theta.to_numpy(), np.random.default_rng(0)), columns=["a", "b"])
    model = make(steps=20).fit(theta.iloc[:, ::-1], x, prior=BOX, progress=False)
    expected = model.log_prob(theta.to_numpy(), [0.4, 1])
    assert np.array_equal(model.log_prob(theta.iloc[:, ::-1], {"b": 1, "a": 0.4}), expected)
    assert "<b>" not in model._repr_html_().partition("<table>")[2]
    assert "held back" in model.plot().get_suptitle()
    figure = model.plot([0.4, 1], truth=[0.3, 0.9])
    assert figure.axes[-1].get_xlabel() == "$spin<b>"


def test_an_executor_gets_its_own_noise_for_each_task():
    def one(theta, rng):
        return noisy(theta, rng)

    found = []
    for workers in (1, 3):
        with ThreadPoolExecutor(workers) as executor:
            model = make(steps=0, simulations=300)
            found.append(model.fit(one, prior=NORMAL, vectorized=False, executor=executor).pairs)
    assert np.array_equal(*found) and len(np.unique(found[0][1] - found[0][0])) == 600

    def copied(theta):
        return noisy(theta, np.random.default_rng(0))

    with ThreadPoolExecutor(2) as executor, pytest.raises(tl.InputError, match="named rng"):
        make().fit(copied, prior=NORMAL, executor=executor)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_fit_that_is_cut_short_keeps_its_simulations_and_its_last_round(error):
    calls = []

    def failing(theta, rng):
        if len(calls) == 700:
            raise error
        calls.append(theta)
        return noisy(theta, rng)

    model = make(steps=20, rounds=4)
    with pytest.raises(error):
        model.fit(failing, prior=NORMAL, observed=[0, 0], vectorized=False, progress=False)
    assert not model.is_fitted and np.array_equal(tl.last_model().pairs[0], calls)
    assert tl.last_model().sample(5).shape == (5, 2)


def test_parameters_that_the_prior_did_not_give_are_reported():
    theta, x = pairs(1000)
    with pytest.warns(tl.DataWarning, match="not distributed as the prior"):
        make(steps=0).fit(theta / 2, x, prior=NORMAL)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((noisy,), {}, "pass prior="),
        ((pairs(50)[0],), {}, "fit\\(theta, x\\)"),
        ((pairs(50)[0], pairs(40)[1]), {}, "50 rows, but x has 40"),
        ((pairs(50)[0], np.zeros((50, 1001))), {}, "1,?000"),
        ((pairs(50)[0], np.full((50, 2), np.nan)), {}, "only 0 of 50"),
        (pairs(50), {"prior": BOX}, "outside its bounds"),
        (pairs(50), {"prior": [stats.norm()] * 3}, "3 columns"),
        ((np.ones((50, 1)), pairs(50)[1]), {}, "constant"),
        ((lambda theta: theta[0],), {"prior": NORMAL}, "vectorized=False"),
        ((noisy,), {"prior": NORMAL, "observed": [0, np.nan]}, "must be complete"),
        ((noisy,), {"prior": NORMAL, "observed": [0, 1, 2]}, "2 columns"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(tl.InputError, match=message):
        make().fit(*arguments, **options, progress=False)


def test_a_file_of_the_first_release_with_posteriors_gives_its_outputs(device):
    model = tl.load(TESTS / "fixtures" / "posterior-v2.tsnn", device=device)
    assert model.log_prob([[0.5, 0.2], [0.1, 1.0]]) == pytest.approx([-1.10052, -0.25858], rel=1e-4)
    assert model.columns == tuple(BOX) and model.config["rounds"] == 2
