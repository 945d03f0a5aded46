"""The classifier two-sample test."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tsnn_lab.base._checks import Seed, check_int, generator
from tsnn_lab.base._errors import InputError
from tsnn_lab.metrics._classifier import Labelled, classify
from tsnn_lab.metrics._estimate import Estimate
from tsnn_lab.metrics._samples import Floats, standardized, subsample, two_samples

_TRAIN, _VALIDATE, _TEST = range(3)
_DEAL = np.array([_TRAIN, _TEST, _TRAIN, _VALIDATE, _TRAIN, _TEST])
"""Distinct rows are dealt to the three parts in this order, over and over."""

_MIN_ROWS = 2 * len(_DEAL)
_TAIL = 4.0


def c2st(x: ArrayLike, y: ArrayLike, *, max_rows: int | None = 5000, seed: Seed = None) -> Estimate:
    """How often a classifier tells held-out rows of (n, d) from those of (m, d).

    0.5 means that it cannot tell the samples apart, and 1 that it always can (Lopez-Paz and
    Oquab, 2017). Both are cut at random to the same size, at most `max_rows`. A third of the rows
    is held out, and the copies of a repeated row all fall on one side of that split.
    """
    a, b = two_samples(x, y, min_rows=_MIN_ROWS)
    rng = generator(seed)
    rows = min(len(a), len(b))
    if max_rows is not None:
        rows = min(rows, check_int("max_rows", max_rows, _MIN_ROWS))
    a, b = subsample(a, rows, rng), subsample(b, rows, rng)
    labels = np.repeat([False, True], rows)
    groups = np.unique(np.concatenate([a, b]), axis=0, return_inverse=True)[1].ravel()
    parts = _split(groups, labels, rng)
    points = _tame_tails(np.concatenate(standardized(a, b)))
    train, validation, test = (
        Labelled(points[parts == part], labels[parts == part])
        for part in (_TRAIN, _VALIDATE, _TEST)
    )
    correct = classify(train, validation, test.points, rng) == test.labels
    return _accuracy(correct, test, groups[parts == _TEST])


def _split(
    groups: NDArray[np.intp], labels: NDArray[np.bool_], rng: np.random.Generator
) -> NDArray[np.intp]:
    """The part of each row. Equal rows share a group, and each part gets rows of both samples."""
    for name, members in (("x", groups[~labels]), ("y", groups[labels])):
        if (distinct := len(np.unique(members))) < _MIN_ROWS:
            raise InputError(
                f"c2st needs at least {_MIN_ROWS} distinct rows of {name}, got {distinct}. For "
                "data with so few values, use ks or mmd."
            )
    share_of_y = np.bincount(groups, labels) / np.bincount(groups)
    order = np.lexsort((rng.random(len(share_of_y)), share_of_y > 0, share_of_y == 1))
    parts = np.empty(len(order), np.intp)
    parts[order] = np.resize(_DEAL, len(order))
    return parts[groups]


def _tame_tails(points: Floats) -> Floats:
    """Unchanged near the centre and logarithmic beyond, so that outliers cannot rule the fit."""
    core = np.clip(points, -_TAIL, _TAIL)
    return core + np.arcsinh(points - core)


def _accuracy(correct: NDArray[np.bool_], test: Labelled, groups: NDArray[np.intp]) -> Estimate:
    """The mean of the two samples' accuracies. In its error, equal rows count as one draw."""
    value = (correct[test.labels].mean() + correct[~test.labels].mean()) / 2
    residuals = np.bincount(groups, test.weights * (correct - value))
    return Estimate(float(value), math.sqrt(residuals @ residuals))
