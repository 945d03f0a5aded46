"""How far apart two sets of samples are."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist, pdist

from tsnn_lab.base import (
    Data,
    Floats,
    Indices,
    InputError,
    Mask,
    Seed,
    check_flag,
    check_float,
    check_int,
    generator,
)
from tsnn_lab.data import as_pandas, as_table, is_frame, require_finite
from tsnn_lab.metrics._likelihood import Estimate

_BLOCK = 512
_MIN_DISTINCT = 12
_QUICK_ROWS = 100_000
"""How many rows the quick network trains on, over all its epochs."""
_WILD = 20.0
"""Values beyond this many robust spreads are drawn in, lest they alone set a column's scale."""


def ks(x: ArrayLike, y: ArrayLike) -> Floats:
    """For each column of samples (n, d) and (m, d), the largest gap between their empirical CDFs.

    Returns (d,) values from 0 to 1, in the order of x's columns.
    """
    a, b = _two_samples(x, y)
    return np.array([_largest_gap(np.sort(u), np.sort(v)) for u, v in zip(a.T, b.T, strict=True)])


def _largest_gap(a: Floats, b: Floats) -> float:
    points = np.concatenate([a, b])
    gaps = a.searchsorted(points, "right") / len(a) - b.searchsorted(points, "right") / len(b)
    return float(np.abs(gaps).max())


def sliced_wasserstein(
    x: ArrayLike,
    y: ArrayLike,
    *,
    projections: int = 128,
    p: float = 2,
    standardize: bool = False,
    seed: Seed = None,
) -> float:
    """The sliced p-Wasserstein distance between samples (n, d) and (m, d), in their units.

    It is the p-th root of the mean of W_p^p over random directions (Bonneel et al., 2015), and
    the exact Wasserstein distance if d is 1. `standardize` first scales each column by a robust
    spread of both samples together.
    """
    a, b = _two_samples(x, y)
    count = check_int("projections", projections, 1)
    power = check_float("p", p)
    if power < 1:
        raise InputError(f"p must be at least 1, got {p!r}.")
    rng = generator(seed)
    if check_flag("standardize", standardize):
        a, b = _standardized(a, b)
    directions = rng.normal(size=(count, a.shape[1])) if a.shape[1] > 1 else np.ones((1, 1))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)

    # Both quantile functions are constant between these levels, counted in units of 1 / nm.
    n, m = len(a), len(b)
    levels = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    masses, in_a, in_b = np.diff(levels) / (n * m), levels[:-1] // m, levels[:-1] // n
    distances = [
        _power_mean(np.abs(np.sort(a @ u)[in_a] - np.sort(b @ u)[in_b]), power, masses)
        for u in directions
    ]
    return _power_mean(np.array(distances), power, None)


def _power_mean(values: Floats, power: float, weights: Floats | None) -> float:
    size = values.max() or 1.0  # Keeps the powers from overflowing.
    return float(size * np.average((values / size) ** power, weights=weights) ** (1 / power))


def mmd(
    x: ArrayLike,
    y: ArrayLike,
    *,
    bandwidth: float | None = None,
    standardize: bool = True,
    max_rows: int | None = 5000,
    seed: Seed = None,
) -> float:
    """The unbiased estimate of the squared MMD between samples (n, d) and (m, d).

    It scatters around 0, on both sides, if they share a density (Gretton et al., 2012).

    Args:
        bandwidth: h in the kernel exp(-|a - b|^2 / 2h^2), after any standardising. The default is
            the median distance between distinct rows.
        standardize: Scale each column by a robust spread of both samples together.
        max_rows: A larger sample is cut to this many random rows, since the time is quadratic.
            None uses all.
    """
    a, b = _two_samples(x, y, min_rows=2)
    rng = generator(seed)
    if max_rows is not None:
        rows = check_int("max_rows", max_rows, 2)
        a, b = _subsample(a, rows, rng), _subsample(b, rows, rng)
    if check_flag("standardize", standardize):
        a, b = _standardized(a, b)
    width = _median_distance(a, b) if bandwidth is None else check_float("bandwidth", bandwidth)
    a, b = a / width, b / width
    return _mean_within(a) + _mean_within(b) - 2 * _kernel_sum(a, b) / (len(a) * len(b))


def _median_distance(a: Floats, b: Floats) -> float:
    """From evenly spaced rows, so that the result does not depend on a seed."""
    rows = [x[np.linspace(0, len(x) - 1, min(len(x), _BLOCK)).astype(int)] for x in (a, b)]
    distances = pdist(np.concatenate(rows))
    distances = distances[distances > 0]
    return float(np.median(distances)) if len(distances) else 1.0


def _kernel_sum(a: Floats, b: Floats) -> float:
    return sum(
        float(np.exp(-0.5 * cdist(a[i : i + _BLOCK], b[j : j + _BLOCK], "sqeuclidean")).sum())
        for i in range(0, len(a), _BLOCK)
        for j in range(0, len(b), _BLOCK)
    )


def _mean_within(a: Floats) -> float:
    """The mean of the kernel over pairs of different rows."""
    total = 0.0
    for i in range(0, len(a), _BLOCK):
        block = a[i : i + _BLOCK]
        total += _kernel_sum(block, block) - len(block) + 2 * _kernel_sum(block, a[i + _BLOCK :])
    return total / (len(a) * (len(a) - 1))


def c2st(
    x: ArrayLike,
    y: ArrayLike,
    *,
    max_rows: int | None = 10_000,
    quick: bool = False,
    seed: Seed = None,
) -> Estimate:
    """How often a classifier tells held-out rows of the reference (n, d) from those of (m, d).

    0.5 means that it cannot tell the samples apart, and 1 that it always can (Lopez-Paz and
    Oquab, 2017). The method is that of the benchmark of Lueckmann et al. (2021): both samples are
    z-scored by `x`, and scikit-learn's MLPClassifier (two layers of 10 d) is scored on 5 folds.

    Args:
        max_rows: Both samples are cut at random to the same size, at most this.
        quick: Use 3 folds and a vote of small classifiers, which takes seconds, not minutes.

    >>> import numpy as np, tsnn_lab as tl
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 2))
    >>> tl.metrics.c2st(x, y + 9, quick=True, seed=0).value
    1.0
    """
    from sklearn.exceptions import ConvergenceWarning

    a, b = _two_samples(x, y, min_rows=_MIN_DISTINCT)
    rng, rows = generator(seed), min(len(a), len(b))
    if max_rows is not None:
        rows = min(rows, check_int("max_rows", max_rows, _MIN_DISTINCT))
    a, b = _subsample(a, rows, rng), _subsample(b, rows, rng)
    labels = np.repeat([False, True], rows)
    groups = np.unique(np.concatenate([a, b]), axis=0, return_inverse=True)[1].ravel()
    folds = _deal(groups, labels, 3 if check_flag("quick", quick) else 5, rng)
    points = np.concatenate(_standardized(a, b))
    core = np.clip(points, -_WILD, _WILD)
    points = core + np.arcsinh(points - core)
    centre, spread = points[:rows].mean(axis=0), points[:rows].std(axis=0)
    points = (points - centre) / np.where(spread > 1e-9, spread, 1)
    if quick:  # Whitening brings out a difference across a thin ridge.
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
        points = points @ (axes / np.sqrt(np.abs(variances) + 1e-8)) @ axes.T
    points = points.astype(np.float32)

    correct = np.empty(2 * rows, bool)
    for held in (folds == fold for fold in np.unique(folds)):
        classifier = _classifier(int((~held).sum()), a.shape[1], quick, int(rng.integers(2**32)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            # scikit-learn turns an interrupt into this warning, and keeps a half-trained network.
            warnings.filterwarnings("error", "Training interrupted")
            try:
                classifier.fit(points[~held], labels[~held])
            except UserWarning as error:
                raise KeyboardInterrupt from error
        correct[held] = classifier.predict(points[held]) == labels[held]
    # In the error, the copies of a row count as one draw.
    residuals = np.bincount(groups, correct - correct.mean()) / len(correct)
    return Estimate(float(correct.mean()), math.sqrt(residuals @ residuals))


def _classifier(rows: int, columns: int, quick: bool, seed: int) -> Any:
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
    from sklearn.ensemble import VotingClassifier
    from sklearn.feature_selection import SelectFromModel
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline

    if not quick:
        return MLPClassifier((10 * columns,) * 2, max_iter=10_000, random_state=seed)
    epochs = min(math.ceil(_QUICK_ROWS / rows), 50)
    network = MLPClassifier((32, 32), alpha=0.4, learning_rate_init=0.01, random_state=seed)
    network.set_params(max_iter=epochs, n_iter_no_change=epochs)
    if columns > 4:  # A first network finds the columns that tell, so the second has less noise.
        telling = SelectFromModel(
            network, threshold="0.8*mean", importance_getter=lambda fit: fit.coefs_[0].T
        )
        network = make_pipeline(telling, network)
    voters = [("shapes", network)]
    if rows > 10 * columns:
        voters.append(("correlations", QuadraticDiscriminantAnalysis(reg_param=0.01)))
    if columns <= 4:
        voters.append(("fine structure", KNeighborsClassifier(min(16, rows // 3))))
    return VotingClassifier(voters, voting="soft", weights=[2, 1, 2][: len(voters)])


def _deal(groups: Indices, labels: Mask, folds: int, rng: np.random.Generator) -> Indices:
    """The fold of each row. Equal rows share a group, and each fold gets rows of both samples."""
    for name, members in (("x", groups[~labels]), ("y", groups[labels])):
        if (distinct := len(np.unique(members))) < _MIN_DISTINCT:
            raise InputError(
                f"c2st needs at least {_MIN_DISTINCT} distinct rows of {name}, got {distinct}. For "
                "data with so few values, use ks or mmd."
            )
    share_of_y = np.bincount(groups, labels) / np.bincount(groups)
    order = np.lexsort((rng.random(len(share_of_y)), share_of_y > 0, share_of_y == 1))
    return (np.argsort(order) % folds)[groups]


def _two_samples(x: Data, y: Data, min_rows: int = 1) -> tuple[Floats, Floats]:
    """Finite (n, d) and (m, d) arrays. If both have column names, y's are put in x's order."""
    x, y = as_pandas(x), as_pandas(y)
    first, second = as_table(x, "x"), as_table(y, "y")
    for name, table in (("x", first), ("y", second)):
        if len(table.values) < min_rows or not table.values.shape[1]:
            raise InputError(
                f"{name} must have at least {min_rows} row{'s' * (min_rows > 1)} and 1 column, "
                f"got the shape {table.values.shape}."
            )
        require_finite(table, name)
    a, b = first.values, second.values
    if first.names and second.names and is_frame(x) and is_frame(y) and x.ndim == y.ndim == 2:
        if set(first.names) != set(second.names):
            raise InputError(
                f"x and y must have the same columns, got {list(first.names)} and "
                f"{list(second.names)}."
            )
        b = b[:, [second.names.index(name) for name in first.names]]
    if a.shape[1] != b.shape[1]:
        raise InputError(
            f"x and y must have the same number of columns, got the shapes {a.shape} and {b.shape}."
        )
    return a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)


def _subsample(x: Floats, rows: int, rng: np.random.Generator) -> Floats:
    return x if len(x) <= rows else x[rng.choice(len(x), rows, replace=False)]


def _standardized(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Both samples, centred and scaled by the median and spread of their pooled columns.

    The spread is the interquartile range, scaled to be the standard deviation of a normal
    density. Where most values tie it is the median distance of the others from them.
    """
    centre, spread = np.empty((2, x.shape[1]))
    for i in range(x.shape[1]):
        column = np.concatenate([x[:, i], y[:, i]])
        low, centre[i], high = np.quantile(column, [0.25, 0.5, 0.75])
        spread[i] = (high - low) / 1.349
        if spread[i] == 0:
            distances = np.abs(column[column != centre[i]] - centre[i])
            spread[i] = np.median(distances) if len(distances) else 1
    return (x - centre) / spread, (y - centre) / spread
