"""Values that have a probability of their own."""

import numpy as np
import pandas as pd
import pytest
from reference import flow as reference
from reference.network import slope
from scipy import stats
from support import banana, relative_error
from test_flow_data import fit, metropolis_chain, normal
from test_flow_kernels import EVERY_BOUND, PLAIN, shaken

import tsnn_lab as tl

MASSES = [(0, 1.0), (1, -2.0), (2, 0.3), (2, -999.0), (3, 12.0), (4, 0.0)]


def fit_with_notice(x, **options):
    with pytest.warns(tl.DataWarning, match="point mass"):
        return fit(x, **options)


def shaken_with_masses(device, dims=5, **settings):
    x, rng = banana(600, dims), np.random.default_rng(4)
    for column, value in MASSES:
        x[rng.random(len(x)) < 0.2, column % dims] = value
    settings = {**PLAIN, "layers": 3, "device": device, "precision": "float32", **settings}
    flow = fit_with_notice(x, steps=0, settings=settings)
    shaken(flow.density)
    return flow, x


@pytest.mark.parametrize("prior", ["normal", "uniform"])
def test_values_and_gradients_match_float64(device, prior):
    flow, x = shaken_with_masses(device, prior=prior, **EVERY_BOUND)
    model = flow.density
    assert sorted(map(tuple, model.marginals.masses[:, :2])) == sorted(MASSES)
    is_mass = model.marginals.on_masses(model.marginals.scale(x))
    # The reference takes a point on a bound to be outside.
    inside = (x[:, 1] > -2) & (x[:, 3] < 12)
    assert np.isfinite(flow.log_prob(x)).all()

    def expected(x):
        return reference.log_prob(model, model.weights, x)

    assert relative_error(flow.log_prob(x[inside]), expected(x[inside])) < 1e-4
    on_device = flow.log_prob(tl.to_device(x, device))
    assert relative_error(on_device, flow.log_prob(x)) < 1e-4
    back = flow.from_latent(flow.to_latent(x))
    assert np.array_equal(back[is_mass], x[is_mass]) and np.abs(back - x).mean() < 1e-4
    draws, log_probs = flow.sample_and_log_prob(500, seed=0)
    assert np.array_equal(log_probs, flow.log_prob(draws)) and (draws[:, 2] == -999).any()

    slopes = np.stack([slope(expected, x[inside], way) for way in np.eye(5)], axis=1)
    found, smooth = flow.grad_log_prob(x[inside]), ~is_mass[inside]
    assert not found[~smooth].any()
    assert np.quantile(np.abs(found - slopes)[smooth], 0.99) < 2e-3


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"bounds": (0, None)}], ids=str)
def test_rain_is_dry_as_often_as_it_was_and_the_whole_adds_up_to_one(device, settings):
    rain = tl.datasets.load("seattle_weather")[["precipitation_mm"]]
    with pytest.warns(tl.DataWarning, match=r"57% of the column 'precipitation_mm' is exactly 0"):
        flow = fit(rain, steps=600, settings={**settings, "device": device, "members": 3})
    dry = (rain == 0).to_numpy().mean()
    assert flow.config["point_masses"] == {"precipitation_mm": {0: pytest.approx(dry)}}
    assert "precipitation_mm = 0 (57.4%)" in flow._repr_html_()
    assert (flow.sample(50_000, seed=0) == 0).mean() == pytest.approx(dry, abs=0.02)
    data = flow.fitted.data.validation
    assert flow.density.marginals.on_masses(data.values).mean() == pytest.approx(dry, abs=0.2)
    t = np.linspace(-8, 12, 40_000)
    wet = (np.exp(flow.log_prob(np.sinh(t))) * np.cosh(t)).sum() * (t[1] - t[0])
    assert wet + np.exp(flow.log_prob([0.0])[0]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("value", "share"), [(0.1, 0.57), (-999, 0.01), (1e30, 0.05)])
def test_the_other_values_fit_as_well_as_without_the_mass(value, share):
    x, test = banana(6000), banana(3000, seed=1)
    hit = np.random.default_rng(1).random(len(x)) < share
    clean = fit(x[~hit], steps=500).score(test)
    x[hit, 1] = value
    flow = fit_with_notice(x, steps=500)
    assert flow.score(test) - np.log(1 - share) > clean - 0.08
    assert (flow.sample(100_000, seed=0)[:, 1] == value).mean() == pytest.approx(
        hit.mean(), rel=0.15
    )


def test_a_mass_depends_on_the_other_columns_and_survives_saving(tmp_path):
    cause, rng = normal(5000), np.random.default_rng(1)
    amount = np.exp(normal(5000, seed=2)) * (rng.random(5000) < stats.norm.cdf(cause))
    fit_with_notice(pd.DataFrame({"cause": cause, "amount": amount}), steps=600).save(
        tmp_path / "m"
    )
    flow = tl.load(tmp_path / "m")
    cause, amount = flow.sample(50_000, seed=0).T
    assert (amount[cause < -1] == 0).mean() > 0.85 and (amount[cause > 1] == 0).mean() < 0.15
    assert "cannot be compared" in repr(flow.evaluate(np.column_stack([cause, amount])[:200]))


def test_masses_can_be_turned_off():
    x = np.r_[np.zeros(200), normal(200)]
    with pytest.warns(tl.DataWarning, match="has a spike there"):
        assert not fit(x, steps=0, settings={"point_masses": False}).config["point_masses"]


@pytest.mark.parametrize("dims", [1, 2])
def test_a_chain_that_stuck_has_no_mass(dims):
    chain = metropolis_chain(1500)[:, :dims]
    chain[700:725] = chain[700]
    assert not fit(chain, steps=0).config["point_masses"]


def test_draws_of_a_mass_have_no_gradient_to_train_on():
    flow = fit_with_notice(np.r_[np.zeros(200), normal(200)], steps=0).density
    target = tl.Slang("[Differentiable] float f(float x) { return -x * x; }")
    with pytest.raises(tl.InputError, match="point_masses=False"):
        tl.train.Trainer(flow, tl.train.ReverseKL(target), tl.train.Draws()).run(1)
