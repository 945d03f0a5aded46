"""SplineFlow on data as people bring it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import banana

import tsnn_lab as tl
from tsnn_lab.train import _batches


def fit(x, *, steps=200, settings=None, **options):
    flow = tl.SplineFlow(**{"steps": steps, "layers": 4, **(settings or {})})
    return flow.fit(x, progress=False, **options)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def loss_against_normal(flow, dims):
    """The KL divergence from a standard normal, in nats."""
    x = normal(4000, dims, seed=9)
    return stats.norm.logpdf(x).sum(axis=1).mean() - flow.score(x)


def test_a_fit_learns_a_curved_density(device):
    test = banana(4000, seed=1)
    truth = stats.norm.logpdf(test[:, 0]) + stats.norm.logpdf(test[:, 1], test[:, 0] ** 2 / 2, 0.5)
    flow = fit(banana(5000), steps=600, settings={"device": device})
    assert flow.score(test) == pytest.approx(truth.mean(), abs=0.04)


def test_one_column_with_and_without_a_context(device):
    context, settings = normal(3000, seed=1), {"device": device}
    x = 2 * context + 0.5 * normal(3000)
    assert fit(x, settings=settings).sample(4000, seed=0).std() == pytest.approx(x.std(), rel=0.08)
    draws = fit(x, steps=500, settings=settings, context=context).sample(2000, [-1, 1], seed=0)
    assert draws.shape == (2, 2000, 1)
    assert np.allclose(draws.mean(axis=1).ravel(), [-2, 2], atol=0.15)
    assert np.allclose(draws.std(axis=1), 0.5, atol=0.1)


@pytest.mark.parametrize("members", [1, pytest.param(None, marks=pytest.mark.slow)])
def test_twenty_rows_do_not_overfit(members):
    """The rows are normal, so a Gaussian fitted to them is as good as a fit can hope to be."""
    test, gaps = normal(4000, 2, seed=9), []
    for seed in range(5 if members else 3):
        x = normal(20, 2, seed=seed)
        gaussian = stats.multivariate_normal(x.mean(axis=0), np.cov(x.T)).logpdf(test).mean()
        gaps.append(gaussian - tl.SplineFlow(members=members).fit(x, progress=False).score(test))
    assert np.mean(gaps) < 0.15 and max(gaps) < 0.5


def test_sixty_four_columns(device):
    flow = fit(normal(2000, 64), steps=30, settings={"layers": 2, "device": device})
    assert loss_against_normal(flow, 64) < 1 and flow.sample(3).shape == (3, 64)


@pytest.mark.parametrize(
    ("data", "settings", "limit"),
    [((9, 65), {}, "64"), ((9, 2), {"hidden": (300,)}, "256"), ((9, 2), {"bins": 99}, "64")],
)
def test_a_size_past_a_limit_is_refused_before_compiling(data, settings, limit):
    before = tl.kernel_stats()
    with pytest.raises(tl.InputError, match=limit):
        fit(normal(*data), settings=settings)
    assert tl.kernel_stats() == before


@pytest.mark.parametrize(("scale", "shift"), [(1e4, 0), (1, 1e9), (0.01, 0), (1e-30, 0)])
def test_units_do_not_change_the_fit(scale, shift):
    x, test = banana(2000), banana(500, seed=1)
    found = fit(x * scale + shift).score(test * scale + shift) + 2 * np.log(scale)
    # Other rounding sends training down another path, as another seed would.
    assert found == pytest.approx(fit(x).score(test), abs=0.04)


def test_one_wild_value_leaves_the_bulk_alone():
    x, test = (np.random.default_rng(seed).uniform(0, 10, (2000, 2)) for seed in (0, 1))
    clean = fit(x).score(test)
    x[7, 0] = 1e9
    flow = fit(x)
    assert (
        flow.score(test) == pytest.approx(clean, abs=0.03) and np.isfinite(flow.log_prob(x)).all()
    )


def test_cauchy_samples():
    x, test = (np.random.default_rng(seed).standard_cauchy((4000, 2)) for seed in (0, 1))
    flow = fit(x, steps=400)
    assert flow.score(test) == pytest.approx(stats.cauchy.logpdf(test).sum(axis=1).mean(), abs=0.1)
    assert np.isfinite(flow.sample(10_000, seed=0)).all()


def test_constant_and_duplicated_columns_are_named():
    x = normal(300)
    with pytest.raises(tl.InputError, match="'b' is constant"):
        fit(pd.DataFrame({"a": x, "b": 2.0}))
    with pytest.warns(tl.DataWarning, match="'a' and column 'b' are copies"):
        flow = fit(pd.DataFrame({"a": x, "b": x}))
    assert np.isfinite(flow.log_prob(normal(50, 2))).all()


def test_missing_cells_are_counted_or_dropped():
    x = banana(300)
    x[[4, 9], 1] = np.nan, np.inf
    with pytest.raises(tl.InputError, match=r"2 NaN or infinite cells.*row 4"):
        fit(x)
    with pytest.warns(tl.DataWarning, match="Dropped 2 of 300"):
        flow = fit(x, missing="drop")
    kept = np.delete(x, [4, 9], axis=0)
    assert np.array_equal(flow.log_prob(kept), fit(kept).log_prob(kept))


def test_a_rounded_column_gets_no_spikes():
    flow = fit(pd.DataFrame({"age": np.round(5 * normal(4000))}), steps=500)
    assert flow.config["dequantized"] == {"age": 1}
    assert (
        np.abs(flow.log_prob(np.arange(-4, 4)) - flow.log_prob(np.arange(-4, 4) + 0.5)).max() < 0.2
    )


def test_bounds_hold(device):
    x = np.random.default_rng(0).beta(0.6, 2, (2000, 2))
    flow = fit(x, settings={"bounds": (0, 1), "device": device})
    samples = flow.sample(50_000, seed=0)
    assert samples.min() >= 0 and samples.max() <= 1
    assert (flow.log_prob([[-1e-12, 0.5], [0.5, 1 + 1e-12]]) == -np.inf).all()
    assert np.isfinite(flow.log_prob([[0, 0.5], [1, 1], [0, 0]])).all()
    with pytest.raises(tl.InputError, match="outside its bounds"):
        fit(x + 0.5, settings={"bounds": (0, 1)})


def test_a_periodic_column_joins_at_its_bounds(device):
    angle = np.degrees(np.random.default_rng(0).vonmises(0, 3, 20_000)) % 360
    settings = {"bounds": {"angle": (0, 360)}, "periodic": "angle", "device": device}
    flow = fit(pd.DataFrame({"angle": angle}), steps=500, settings=settings)
    at = np.array([0.001, 359.999, 720, 30, -30])
    expected = stats.vonmises.logpdf(np.radians(at), 3) + np.log(np.pi / 180)
    assert np.ptp(flow.log_prob(at[:3])) < 1e-3 and np.allclose(
        flow.log_prob(at), expected, atol=0.2
    )


def test_weights_count_by_their_ratios(device):
    x, settings = 2 * normal(6000), {"device": device}
    weights = stats.norm.pdf(x, 1) / stats.norm.pdf(x, 0, 2)
    flow = fit(x, settings=settings, weights=weights)
    samples = flow.sample(10_000, seed=0)
    assert (samples.mean(), samples.std()) == pytest.approx((1, 1), abs=0.08)
    scaled = fit(x, settings=settings, weights=1e6 * weights)
    assert np.abs(scaled.log_prob(samples) - flow.log_prob(samples)).mean() < 0.01
    for bad, cause in ((-weights, "negative"), (0 * weights, "all zero"), (weights[:5], "each")):
        with pytest.raises(tl.InputError, match=cause):
            fit(x, weights=bad)


def metropolis_chain(rows):
    rng, chain = np.random.default_rng(0), np.zeros((rows, 2))
    for i in range(1, rows):
        proposal = chain[i - 1] + 1.5 * rng.normal(size=2)
        accepted = 2 * np.log(rng.random()) < chain[i - 1] @ chain[i - 1] - proposal @ proposal
        chain[i] = proposal if accepted else chain[i - 1]
    return chain


@pytest.mark.parametrize("shuffled", [False, True])
def test_copies_in_a_chain_never_straddle_the_split(shuffled):
    chain = metropolis_chain(4000)
    data = fit(
        np.random.default_rng(0).permutation(chain) if shuffled else chain, steps=0
    ).fitted.data
    training, held = ({*map(tuple, rows.values)} for rows in (data.training, data.validation))
    assert not training & held and 200 < len(data.validation.values) < 700


@pytest.mark.parametrize(
    ("validation", "held"),
    [
        (0, 0),
        (0.25, 100),
        (np.arange(400) < 30, 30),
        ([1, 5, 7], 3),
        (np.arange(400) // 80, 80),
        (banana(55, seed=1), 55),
    ],
    ids=["none", "share", "mask", "rows", "groups", "data"],
)
def test_validation_takes_a_share_rows_groups_or_data(validation, held):
    flow = fit(banana(400), steps=20, validation=validation)
    assert len(flow.fitted.data.validation.values) == held
    assert bool(len(flow.history.validation_loss)) == bool(held)


def test_ten_thousand_contexts_take_one_call(device):
    context = normal(10_000, 1, seed=1)
    flow = fit(3 * context + normal(10_000, 1), settings={"device": device}, context=context)
    samples, log_probs = flow.sample_and_log_prob(context=context, seed=0)
    assert samples.shape == (10_000, 1) and np.corrcoef(samples.T, context.T)[0, 1] > 0.9
    assert np.allclose(flow.log_prob(samples, context), log_probs, atol=1e-3)
    assert flow.sample(5, context[0]).shape == (5, 1)


def test_draws_repeat_only_with_a_seed():
    flow = fit(banana(300), steps=0)
    assert np.array_equal(flow.sample(9, seed=1), flow.sample(9, seed=np.random.default_rng(1)))
    assert not np.array_equal(flow.sample(9), flow.sample(9))


def test_a_table_too_large_for_the_device_is_visited_in_parts(monkeypatch):
    monkeypatch.setattr(_batches, "WINDOW_BYTES", 4000)
    x = np.sort(normal(4000))
    assert loss_against_normal(fit(x, weights=np.ones(len(x))), 1) < 0.02


def test_a_table_in_order_of_region_is_not_taken_for_a_chain():
    places = tl.datasets.load("zipcodes")
    flow = fit(places, steps=400)
    assert flow.history.best_step > 300
    assert flow.history.validation_loss.min() == pytest.approx(-flow.score(places), abs=0.1)


def test_a_column_rounded_before_a_change_of_units_is_dequantised():
    celsius = ((np.round(60 + 10 * normal(2000)) - 32) / 1.8).round(1)
    assert fit(celsius, steps=0).config["dequantized"][0] == pytest.approx(1 / 1.8, rel=0.01)


def test_learned_mixing_trains(device):
    x = normal(5000, 8)
    x[:, 4:] = 0.3 * x[:, 4:] + np.sin(2 * x[:, :4])
    flow = fit(x, steps=300, settings={"device": device, "mixing": "linear"})
    assert flow.history.skipped_steps == 0 and flow.score(x) > -8.5
