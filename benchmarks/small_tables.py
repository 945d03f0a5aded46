"""Real tables cut down to a few rows, and the classic densities that a flow should match there."""

import itertools
import warnings

import numpy as np
import pandas as pd
from report import data_file
from scipy import stats
from sklearn import datasets
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold

import tsnn_lab as tl

SIZES = (50, 200, 1000)
_TEST_ROWS = 2000
_SHARED = {
    "htru2": slice(0, 8),
    "earthquakes_23k": slice(1, 3),
    "eight_schools": slice(0, 10),
    "adult_train": [0, 2, 4],
}


def tables(options):
    yield "iris", datasets.load_iris().data
    yield "wine", datasets.load_wine().data
    yield "breast cancer", datasets.load_breast_cancer().data
    yield "diabetes", np.delete(datasets.load_diabetes(scaled=False).data, 1, axis=1)
    yield "penguins", tl.datasets.load("penguins").iloc[:, :4]
    yield "seattle_weather", tl.datasets.load("seattle_weather").iloc[:, 3:6]
    yield from ((name, tl.datasets.load(name)) for name in ("earthquakes", "zipcodes"))
    for name, columns in _SHARED.items():
        if path := data_file(options, f"tables/{name}.csv"):
            yield name, pd.read_csv(path).iloc[:, columns]


def splits(table, seed=0):
    """Training and test rows for each size. A short table gives two thirds of its rows at most.

    Each value is spread over its column's rounding step, so that no method gains by spikes.
    """
    rng = np.random.default_rng(seed)
    x = rng.permutation(np.unique(np.asarray(table, float), axis=0))
    steps = [np.quantile(np.diff(np.unique(column)), 0.25) for column in x.T]
    x += steps * rng.uniform(-0.5, 0.5, x.shape)
    for rows in sorted({min(size, len(x) * 2 // 3) for size in SIZES}):
        yield x[:rows], x[rows:][:_TEST_ROWS]


def classic_log_probs(rows, test):
    """By method, the test rows' log densities. Five folds choose the KDE's bandwidth, and the
    mixture's size, kind of covariance and ridge."""
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    rows, test = (rows - centre) / spread, (test - centre) / spread

    def kde(factor):
        return lambda a, b: stats.gaussian_kde(a.T, factor).logpdf(b.T)

    def mixture(size, kind, ridge):
        model = GaussianMixture(size, covariance_type=kind, reg_covar=ridge, random_state=0)
        return lambda a, b: model.fit(a).score_samples(b)

    def tuned(candidates):
        folds = list(KFold(5).split(rows))
        best = max(candidates, key=lambda f: sum(f(rows[a], rows[b]).sum() for a, b in folds))
        return best(rows, test)

    sizes = [size for size in (1, 2, 3, 5, 8, 16, 32) if size <= len(rows) / 10]
    mixtures = itertools.product(sizes, ("full", "diag"), (1e-4, 1e-2, 1e-1))
    with warnings.catch_warnings(action="ignore"):
        found = {
            "Gaussian": stats.multivariate_normal(cov=np.cov(rows.T)).logpdf(test),
            "KDE": tuned(map(kde, np.geomspace(0.03, 1.5, 12))),
            "mixture": tuned(itertools.starmap(mixture, mixtures)),
        }
    return {name: logs - np.log(spread).sum() for name, logs in found.items()}
