"""Evidence and posteriors from a likelihood and a prior. The quick cases share their kernels."""

import os
import pickle
import shutil
import sqlite3
import sys

import numpy as np
import pytest
from scipy import special, stats
from support import ROOT, TESTS, start_python

import tsnn_lab as tl

sys.path.append(str(ROOT / "benchmarks"))
import evidence_problems as problems

PRIOR = {"slope": stats.norm(0, 3), "size": stats.lognorm(0.5)}
SQUARE = [stats.uniform(-5, 10)] * 2


def measured(x):
    """Of one point or of many."""
    return -0.5 * ((x[..., 0] - 1) / 0.1) ** 2 - 0.5 * ((np.log(x[..., 1]) - 0.3) / 0.2) ** 2


MEASURED = (
    stats.norm.logpdf(1, 0, np.hypot(3, 0.1))
    + stats.norm.logpdf(0.3, 0, np.hypot(0.5, 0.2))
    + np.log(2 * np.pi * 0.1 * 0.2)
)


def fit(likelihood, prior=PRIOR, settings=None, **options):
    sampler = tl.ImportanceSampler(**{"ess": 2000, "steps": 100, **(settings or {})})
    return sampler.fit(likelihood, prior=prior, **{"log": True, **options}, progress=False)


def assert_right(found, log_evidence, within=0.03):
    assert found.reliable
    assert abs(found.log_value - log_evidence) < min(4 * found.log_error, within)


@pytest.fixture(scope="module")
def sampler():
    return fit(measured)


def test_a_named_prior_gives_the_evidence_and_the_posterior(device):
    sampler = fit(measured, settings={"device": device})
    assert_right(sampler.evidence(), MEASURED)
    assert_right(sampler.integrate(20_000, seed=0), MEASURED)
    draws = sampler.evidence().to_frame()
    assert list(draws) == ["slope", "size"] and len(draws) >= 2000
    assert draws["slope"].mean() == pytest.approx(9 / 9.01, abs=0.01)
    assert np.log(draws["size"]).std() == pytest.approx((4 + 25) ** -0.5, rel=0.08)
    assert np.array_equal(sampler.log_prob(draws[["size", "slope"]]), sampler.log_prob(draws))
    assert sampler.plot().axes[0].get_xlabel() == "slope"


def test_draws_go_to_arviz(sampler):
    arviz = pytest.importorskip("arviz")
    summary = arviz.summary(sampler.evidence().to_arviz(), kind="stats")
    assert float(summary.loc["slope", "mean"]) == pytest.approx(1, abs=0.02)


def test_the_result_says_how_small_a_mode_could_be_missed():
    calls = []
    found = fit(lambda x: calls.append(len(x)) or measured(x)).evidence()
    assert found.unseen_share == 3 / calls[0] and "could have been missed" in repr(found)


def test_it_stops_at_the_wanted_error_and_counts_its_calls():
    used = []
    for error in (0.01, 0.003):
        calls = []

        def counted(x, calls=calls):
            calls.append(len(x))
            return measured(x)

        sampler = fit(counted, settings={"ess": None, "error": error})
        assert sampler.evidence().log_error <= error and sum(calls) == sampler.evals_used
        used.append(sum(calls))
    assert used[0] < min(used[1], 25_000)
    with pytest.warns(tl.TrainingWarning, match="ran out at an error"):
        assert fit(measured, settings={"error": 1e-6, "evals": 20_000}).evals_used <= 20_000


def test_a_far_wider_prior_with_two_unequal_modes(device):
    problem = problems.normals([0.9, 0.1], np.array([[-300, 5], [40, 200]]), [0.05, 0.3], 1e5)
    sampler = fit(*problem[:2], settings={"device": device})
    assert_right(sampler.evidence(), problem.log_evidence)
    assert (sampler.evidence().to_frame()["x0"] < 0).mean() == pytest.approx(0.9, abs=0.02)
    x, log_probs = sampler.sample_and_log_prob(5000, seed=0)
    assert np.allclose(sampler.log_prob(x), log_probs, atol=0.05)
    copy = pickle.loads(pickle.dumps(sampler))
    assert np.array_equal(copy.log_prob(x), sampler.log_prob(x))


def test_a_ridge_ten_thousand_times_as_long_as_it_is_wide():
    def ridge(x):
        along, across = x.sum(axis=1) / 2**0.5, (x[:, 0] - x[:, 1]) / 2**0.5
        return stats.norm.logpdf(along) + stats.norm.logpdf(across, scale=1e-4)

    found = fit(ridge, [stats.uniform(-50, 100)] * 2).evidence()
    assert_right(found, -2 * np.log(100))
    assert found.ess > 0.7 * found.n


def test_a_periodic_mode_is_not_cut_at_the_seam():
    def on_the_seam(x):
        return 400 * (np.cos(x) - 1).sum(axis=1)

    sampler = fit(on_the_seam, [stats.uniform(0, 2 * np.pi)] * 3, periodic=[0, 1, 2])
    assert_right(sampler.evidence(), 3 * np.log(special.i0e(400)))
    x = sampler.sample(4000, seed=0)
    assert sampler.config["members"] == 1 and x.min() >= 0 and x.max() <= 2 * np.pi
    assert np.allclose((x < np.pi).mean(axis=0), 0.5, atol=0.06)
    assert np.allclose(sampler.log_prob(x + 4 * np.pi), sampler.log_prob(x), atol=1e-2)
    sampler = pickle.loads(pickle.dumps(sampler.train(20, progress=False)))
    found = sampler.integrate(9000, target=on_the_seam, prior=[stats.uniform(0, 2 * np.pi)] * 3)
    assert found.log_value == pytest.approx(3 * np.log(special.i0e(400)), abs=0.05)


class Triangle:
    """Uniform where 0 < x0 < x1 < 1."""

    def rvs(self, size, random_state):
        return np.sort(random_state.random((size, 2)))

    def logpdf(self, x):
        return np.where((x[:, 0] > 0) & (x[:, 0] < x[:, 1]) & (x[:, 1] < 1), np.log(2), -np.inf)


def test_a_joint_prior_keeps_the_likelihood_from_points_that_it_excludes():
    assert_right(fit(lambda x: np.log(x[:, 1] - x[:, 0]), Triangle()).evidence(), np.log(1 / 3))
    prior = stats.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]])
    found = fit(lambda x: stats.norm.pdf(x, 1, 0.1).prod(axis=1), prior, log=False).evidence()
    assert_right(
        found, stats.multivariate_normal([0, 0], prior.cov + 0.01 * np.eye(2)).logpdf([1, 1])
    )


def test_a_likelihood_that_is_zero_in_most_of_the_prior():
    found = fit(lambda x: np.where((x**2).sum(axis=1) < 0.25, 0, -np.inf), SQUARE).evidence()
    assert_right(found, np.log(np.pi * 0.25 / 100))


@pytest.mark.parametrize("count", [3, 100])
def test_init_shows_a_needle(count):
    def with_needle(x):
        is_near = (np.abs(x - 3) < 0.005).all(axis=1)
        needle = np.where(is_near, stats.norm.logpdf(x, 3, 1e-3).sum(axis=1), -np.inf)
        return np.logaddexp(stats.norm.logpdf(x).sum(axis=1), needle)

    init = np.random.default_rng(0).normal(3, 2e-3, (count, 2))
    assert_right(fit(with_needle, SQUARE, init=init).evidence(), np.log(2 / 100))


def test_a_slang_likelihood_is_multiplied_by_the_prior():
    source = tl.Slang("float f(float x[2]) { return -50 * (x[0] * x[0] + x[1] * x[1]); }")
    assert_right(fit(source, SQUARE).evidence(), np.log(2 * np.pi * 0.01 / 100))


def test_a_likelihood_of_one_point_gives_the_same_result(sampler):
    found = fit(lambda x: float(measured(x)), vectorized=False).evidence()
    assert found.log_value == pytest.approx(sampler.evidence().log_value, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": [stats.poisson(3)]}, "continuous"),
        ({"prior": []}, "continuous"),
        ({"prior": [(0, 1), (0, 1)]}, "continuous"),
        ({"prior": [stats.gamma]}, "SciPy's continuous"),
        ({"prior": [stats.norm(), stats.multivariate_normal([0, 0])]}, "2 parameters"),
        ({"prior": [stats.norm()] * 65}, "64"),
        ({"prior": Triangle(), "bounds": (0, 0.5)}, "outside its bounds"),
        ({"bounds": (0, 1)}, "omit bounds"),
        ({"dim": 3}, "has 2 parameters"),
        ({"periodic": ["slope"]}, "two finite bounds"),
        ({"context": [1.0, 2.0]}, "prior= is not for"),
        ({"settings": {"error": -1}}, "error"),
        ({"likelihood": lambda x: -np.sum(x**2)}, "vectorized=False"),
        ({"likelihood": lambda x: np.where(x[:, 0] > 5, np.nan, 0)}, "nan at the point"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tl.InputError, match=message):
        fit(**{"likelihood": measured, **options})


def test_a_saved_sampler_keeps_its_evidence_and_asks_for_its_prior(sampler, tmp_path):
    sampler.save(tmp_path / "model")
    loaded = tl.load(tmp_path / "model")
    assert repr(loaded.evidence()) == repr(sampler.evidence())
    assert loaded.evidence().to_frame().equals(sampler.evidence().to_frame())
    with pytest.raises(tl.InputError, match="prior="):
        loaded.integrate(target=measured)
    loaded.train(20, measured, prior=PRIOR, progress=False)
    assert_right(loaded.evidence(), MEASURED)


def test_an_interrupt_keeps_the_last_level():
    calls = []

    def stopped(x):
        calls.append(len(x))
        if len(calls) == 4:
            raise KeyboardInterrupt
        return measured(x)

    with pytest.raises(KeyboardInterrupt, match="last level"):
        fit(stopped)
    assert_right(tl.last_model().train(progress=False).evidence(), MEASURED)


@pytest.mark.slow
def test_a_killed_fit_goes_on_without_repeating_evaluations(tmp_path):
    path, settings, calls = tmp_path / "run", {"device": "cpu"}, []
    whole = fit(measured, settings=settings, vectorized=False)
    code = f"""
        import os
        from test_evidence import fit, measured
        calls = []
        def dying(x):
            calls.append(1)
            return measured(x) if len(calls) <= 5000 else os._exit(9)
        fit(dying, settings={settings}, vectorized=False, checkpoint={str(path)!r})
    """
    killed = start_python(code)
    assert killed.communicate(timeout=500) and killed.returncode == 9
    options = {"settings": settings, "vectorized": False, "checkpoint": path}
    resumed = fit(lambda x: calls.append(1) or measured(x), **options)
    assert resumed.evidence().log_value == whole.evidence().log_value
    assert len(calls) <= whole.evals_used - 5000 + 1
    with pytest.raises(tl.InputError, match="another function"):
        fit(lambda x: measured(x) + 1, **options)


def test_a_second_run_with_a_checkpoint_evaluates_one_point(device, tmp_path):
    options, calls = {"settings": {"device": device}, "checkpoint": tmp_path / "run"}, []
    first = fit(measured, **options)
    second = fit(lambda x: calls.append(len(x)) or measured(x), **options)
    assert calls == [1] and second.evidence().log_value == first.evidence().log_value


def test_a_checkpoint_never_touches_another_file(tmp_path):
    (tmp_path / "notes").write_text("my notes\n" * 100)
    other = sqlite3.connect(tmp_path / "database")
    other.execute("CREATE TABLE mine (x)")
    other.close()
    for path in (tmp_path / "notes", tmp_path / "database"):
        before = path.read_bytes()
        with pytest.raises(tl.InputError, match="cannot be a sampler's checkpoint"):
            fit(measured, checkpoint=path)
        assert path.read_bytes() == before
    with pytest.raises(tl.InputError, match="cannot be a sampler's checkpoint"):
        fit(measured, checkpoint=tmp_path / "no folder" / "run")


def test_a_checkpoint_of_the_first_version_still_serves(tmp_path):
    path, calls = shutil.copy(TESTS / "fixtures" / "checkpoint-v1.sqlite", tmp_path), []
    with pytest.raises(tl.InputError, match="another function"):
        fit(lambda x: measured(x) + 1, checkpoint=path)
    found = fit(lambda x: calls.append(len(x)) or measured(x), checkpoint=path).evidence()
    assert calls[0] == 1 and found.log_value == pytest.approx(MEASURED, abs=0.03)


@pytest.mark.slow
def test_a_dask_worker_may_die(dask_executor, tmp_path):
    marker, there = tmp_path / "died", os.getpid()

    def fatal_once(x):
        if os.getpid() != there and not marker.exists():
            marker.touch()
            os._exit(1)
        return -50 * (x**2).sum(axis=1)

    found = fit(fatal_once, SQUARE, {"evals": 8000, "ess": 500}, executor=dask_executor).evidence()
    assert marker.exists()
    assert_right(found, np.log(2 * np.pi * 0.01 / 100))


@pytest.mark.slow
@pytest.mark.parametrize("name", problems.HIDDEN)
def test_the_default_evidence_has_every_mode(name, device):
    likelihood, prior, _ = problems.HIDDEN[name]
    bounds = [part.support() for part in prior]
    sampler = tl.ImportanceSampler(device=device).fit(likelihood, bounds, log=True, progress=False)
    for found in (sampler.evidence(), sampler.integrate(seed=0)):
        assert_right(found, 0, within=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_default_evidence_reaches_the_neck_of_a_funnel(device, seed):
    sampler = tl.ImportanceSampler(seed=seed, device=device).fit(
        problems.neal, dim=10, log=True, progress=False
    )
    found = sampler.integrate(expect={"square": lambda x: x[:, 0] ** 2}, seed=0)
    assert_right(found, 0, within=0.02)
    square = found.expectations["square"]
    assert abs(square.value - 9) < min(4 * square.error, 0.15)


def test_a_file_of_the_second_version_keeps_its_evidence():
    found = tl.load(TESTS / "fixtures" / "sampler-modes-v2.tsnn").evidence()
    assert found.log_value == pytest.approx(-2 * np.log(18), abs=0.1)
    assert list(found.to_frame()) == ["a", "b"] and len(found.to_frame()) >= 100
