"""Each metric against SciPy or a closed form."""

import dataclasses
import functools
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import integrate, stats
from scipy.spatial.distance import cdist, pdist

from tsnn_lab import InputError, metrics
from tsnn_lab.metrics import Estimate

c2st = functools.partial(metrics.c2st, quick=True)


def samples(columns):
    shapes = st.tuples(st.integers(2, 30), st.just(columns))
    return arrays(np.float64, shapes, elements=st.integers(-400, 400).map(lambda i: i / 8))


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def assert_covers(estimate, truth):
    assert abs(estimate.value - truth) < 4 * estimate.error, estimate


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        (Estimate(-1.23456, 0.0123), "-1.235 ± 0.012"),
        (Estimate(1234.5, 250.0), "1234 ± 250"),
        (Estimate(1.0, 0.0), "1 ± 0"),
        (Estimate(-math.inf, math.inf), "-inf ± inf"),
    ],
)
def test_estimate_shows_the_digits_that_its_error_supports(estimate, text):
    assert (str(estimate), repr(estimate)) == (text, f"Estimate({text})")
    assert float(estimate) == estimate.value
    with pytest.raises(dataclasses.FrozenInstanceError):
        estimate.value = 0


@given(samples(1))
def test_log_likelihood_is_the_mean_and_its_standard_error(x):
    expected = pytest.approx((x.mean(), stats.sem(x.ravel())), abs=1e-9)
    assert dataclasses.astuple(metrics.log_likelihood(x)) == expected
    assert dataclasses.astuple(metrics.log_likelihood(x, weights=np.full(len(x), 3))) == expected


def test_weighted_error_matches_the_scatter_of_repeats():
    estimates = [metrics.log_likelihood(x, weights=np.exp(x / 2)) for x in normal(0, 400, 500)]
    values, errors = np.transpose([dataclasses.astuple(e) for e in estimates])
    assert values.mean() == pytest.approx(0.5, abs=0.01)
    assert errors.mean() == pytest.approx(values.std(), rel=0.1)


def test_log_likelihood_at_the_extremes():
    assert metrics.log_likelihood([0, -np.inf]) == Estimate(-math.inf, math.inf)
    assert metrics.log_likelihood([1, 3, -np.inf], weights=[1, 1, 0]).value == 2
    assert metrics.log_likelihood([2.5]) == Estimate(2.5, math.inf)
    assert metrics.log_likelihood([0, -1e300]).error == pytest.approx(5e299)


def test_divergences_of_two_normals():
    p, q = stats.norm(0, 1), stats.norm(1, 2)
    at_p, at_q = p.rvs(20_000, random_state=0), q.rvs(10_000, random_state=1)
    kl = metrics.kl_divergence(p.logpdf(at_p), q.logpdf(at_p))
    assert_covers(kl, math.log(2) + 2 / 8 - 0.5)
    mixed = integrate.quad(lambda t: -(m := (p.pdf(t) + q.pdf(t)) / 2) * math.log(m), -20, 20)[0]
    js = metrics.js_divergence(p.logpdf(at_p), q.logpdf(at_p), p.logpdf(at_q), q.logpdf(at_q))
    assert_covers(js, mixed - (p.entropy() + q.entropy()) / 2)
    assert max(kl.error, js.error) < 0.01


def test_divergences_of_disjoint_densities():
    inside, outside = np.zeros(4), np.full(4, -np.inf)
    assert metrics.kl_divergence(inside, outside).value == math.inf
    js = metrics.js_divergence(inside, outside, outside, inside)
    assert js.value == pytest.approx(math.log(2))


def test_mmd_in_blocks_equals_the_definition():
    x, y = normal(0, 700, 3), normal(1, 1100, 3) + 0.3
    xx, yy, xy = (np.exp(-(d**2) / 8).mean() for d in (pdist(x), pdist(y), cdist(x, y)))
    assert metrics.mmd(x, y, bandwidth=2, standardize=False) == pytest.approx(xx + yy - 2 * xy)


def test_mmd_of_shifted_normals():
    value = metrics.mmd(normal(0, 2000), normal(1, 2000) + 1, bandwidth=1, standardize=False)
    assert value == pytest.approx(2 / math.sqrt(3) * (1 - math.exp(-1 / 6)), abs=0.03)


def test_mmd_defaults_to_the_median_distance():
    x, y = normal(0, 50, 2), normal(1, 60, 2)
    median = np.median(pdist(np.vstack([x, y])))
    expected = metrics.mmd(x, y, bandwidth=median, standardize=False)
    assert metrics.mmd(x, y, standardize=False) == pytest.approx(expected)


def test_an_outlier_does_not_hide_a_difference():
    x, y = normal(0, 500, 2), normal(1, 500, 2) + np.array([2, 0])
    clean = metrics.mmd(x, y)
    x[0, 0] = 1e12
    assert metrics.mmd(x, y) == pytest.approx(clean, rel=0.05)
    assert c2st(x, y, seed=0).value > 0.75


@given(samples(2), samples(2))
def test_distances_are_symmetric_and_standardising_removes_units(x, y):
    scale = np.array([1024, 1 / 64])
    for distance in (metrics.mmd, metrics.sliced_wasserstein):
        forward = distance(x, y, standardize=True, seed=0)
        backward = distance(y * scale + 7, x * scale + 7, standardize=True, seed=0)
        assert forward == pytest.approx(backward, abs=1e-7)


@given(samples(1), samples(1))
def test_wasserstein_in_one_dimension_matches_scipy(x, y):
    expected = stats.wasserstein_distance(x.ravel(), y.ravel())
    assert metrics.sliced_wasserstein(x, y, p=1) == pytest.approx(expected, abs=1e-9)


def test_sliced_wasserstein_of_a_shift():
    x = normal(0, 100, 4)
    shifted = np.tile(x, (3, 1)) + np.array([3, 0, 4, 0])
    value = metrics.sliced_wasserstein(x, shifted, projections=2000, seed=0)
    assert value == pytest.approx(5 / math.sqrt(4), rel=0.03)


@given(samples(3), samples(3))
def test_ks_matches_scipy(x, y):
    expected = stats.ks_2samp(x, y, method="asymp").statistic
    np.testing.assert_allclose(metrics.ks(x, y), expected, atol=1e-12)


def test_data_frames_are_matched_by_name():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [10, 20, 30]})
    assert metrics.ks(frame, frame[["b", "a"]]).tolist() == [0, 0]
    assert metrics.ks(frame, frame[["b", "a"]].to_numpy()).tolist() == [1, 1]
    assert metrics.ks(frame["a"], frame["b"]).tolist() == [1]


def test_c2st_reaches_the_best_accuracy_for_shifted_normals():
    assert_covers(c2st(normal(0, 2000), normal(1, 9000) + 1, seed=0), stats.norm.cdf(0.5))


@pytest.mark.parametrize("columns", [1, 10])
def test_c2st_is_a_half_for_one_density(columns):
    x, y = np.random.default_rng(0).standard_cauchy((2, 1500, columns))
    estimate = c2st(x, y, seed=0)
    assert_covers(estimate, 0.5)
    assert estimate.error == pytest.approx(0.5 / math.sqrt(3000), rel=0.05)


def test_c2st_gives_the_figure_of_the_published_method():
    from sklearn.model_selection import KFold, cross_val_score
    from sklearn.neural_network import MLPClassifier

    x, y = 5 + 3 * normal(0, 400, 1), 7 + 6 * normal(1, 400, 1)
    points, labels = (np.vstack([x, y]) - x.mean()) / x.std(), np.repeat([0, 1], 400)
    classifier = MLPClassifier((10, 10), max_iter=10_000, random_state=1)
    scores = cross_val_score(classifier, points, labels, cv=KFold(shuffle=True, random_state=1))
    assert metrics.c2st(x, y, seed=0).value == pytest.approx(scores.mean(), abs=0.02)


def test_c2st_sees_many_small_modes():
    points = np.random.default_rng(0).uniform(0, 8, (6000, 2))
    black = np.floor(points).sum(axis=1) % 2 == 0
    assert c2st(points[black], points[~black], seed=0).value > 0.88


def test_c2st_sees_wrong_correlations():
    covariance = 0.3 ** np.abs(np.subtract.outer(range(10), range(10)))
    x = normal(0, 3000, 10) @ np.linalg.cholesky(covariance).T
    assert c2st(x, normal(1, 3000, 10), seed=0).value > 0.64


def test_c2st_sees_dependence_without_correlation():
    x, y = normal(0, 2, 3000, 10)
    x[:, 2] = np.abs(x[:, 2]) * np.sign(x[:, 0] * x[:, 1])
    assert c2st(x, y, seed=0).value > 0.66


def test_c2st_does_not_recognise_repeated_rows():
    x, y = normal(0, 2, 300, 3)
    estimate = c2st(np.repeat(x, 10, axis=0), np.repeat(y, 10, axis=0), seed=0)
    assert_covers(estimate, 0.5)
    assert estimate.error == pytest.approx(0.5 / math.sqrt(600), rel=0.1)
    assert c2st(x, x, seed=0).value == pytest.approx(0.5)


def test_c2st_takes_few_rows_and_degenerate_columns():
    x = normal(0, 12, 1) * np.array([1, 1, 0])
    assert c2st(x, x + np.array([50, 50, 0]), seed=0).value == 1


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (metrics.mmd, {"max_rows": 100}),
        (c2st, {"max_rows": 100}),
        (metrics.sliced_wasserstein, {}),
    ],
)
def test_a_seed_repeats(metric, options):
    x, y = normal(0, 2, 300, 2)
    first, again, other = (metric(x, y, seed=seed, **options) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("metric", [metrics.mmd, metrics.sliced_wasserstein, metrics.ks, c2st])
def test_memory_stays_far_below_a_matrix_of_pairs(metric):
    x, y = normal(0, 2, 4000, 2)
    tracemalloc.start()
    try:
        metric(x, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4000**2 * 8 / 5


def test_psnr():
    black = np.zeros((4, 5, 3), np.uint8)
    assert metrics.psnr(black, black + 0.1) == pytest.approx(20)
    assert metrics.psnr(black, black + 51, peak=255) == pytest.approx(20 * math.log10(5))
    assert metrics.psnr(black, black) == math.inf


X = normal(0, 20, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.log_likelihood([]), r"shape \(rows,\).*got \(0,\)"),
        (lambda: metrics.log_likelihood(X), r"got \(20, 2\)"),
        (lambda: metrics.log_likelihood([0, np.nan]), "got nan in row 1"),
        (lambda: metrics.log_likelihood([0, 1], weights=[1]), "same length, got 2 and 1"),
        (lambda: metrics.log_likelihood([0, 1], weights=[1, -1]), "at least 0, got -1"),
        (lambda: metrics.log_likelihood([0, 1], weights=[0, 0]), "all are 0"),
        (lambda: metrics.kl_divergence([-np.inf], [0]), "log_p must be finite"),
        (lambda: metrics.js_divergence([0], [0], [0, 0], [0]), "log_q_at_q and log_p_at_q"),
        (lambda: metrics.ks(X, X[:, :1]), r"\(20, 2\) and \(20, 1\)"),
        (lambda: metrics.ks(X, [[0, np.inf]]), "y has 1 NaN or infinite"),
        (lambda: metrics.ks(["a"], [1]), "real numbers"),
        (lambda: metrics.ks(pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})), "same columns"),
        (lambda: metrics.mmd(X, X[:1]), "at least 2 rows"),
        (lambda: metrics.mmd(X, X, bandwidth=0), "bandwidth"),
        (lambda: metrics.sliced_wasserstein(X, X, p=0.5), "at least 1, got 0.5"),
        (lambda: metrics.sliced_wasserstein(X, X, projections=0), "projections"),
        (lambda: c2st(X, X[:5]), "at least 12 rows"),
        (lambda: c2st(X, X > 0), "distinct rows of y, got 4"),
        (lambda: metrics.psnr(X, X.T), r"\(20, 2\) and \(2, 20\)"),
        (lambda: metrics.psnr([0, np.nan], [0, 0]), r"got nan at \(1,\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
