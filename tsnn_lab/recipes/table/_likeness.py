"""How alike two sets of mixed rows are. `is_number` says which columns are not categories."""

import itertools

import numpy as np

from tsnn_lab.base import Floats, Indices, Mask

_BINS = 10
_MAX_PAIRS = 1000
_MAX_TREE_CATEGORIES = 250


def _variation(first: Indices, second: Indices) -> float:
    """The total variation distance between two samples of codes."""
    codes = np.unique(np.r_[first, second], return_inverse=True)[1]
    parts = np.split(codes, [len(first)])
    a, b = (np.bincount(part, minlength=codes.max() + 1) / len(part) for part in parts)
    return float(np.abs(a - b).sum() / 2)


def _codes(real: Floats, other: Floats, is_number: bool) -> list[Indices]:
    """A category, or a tenth of the real column's range. A missing cell has the code 0."""
    present = real[~np.isnan(real)]
    edges = np.linspace(present.min(), present.max(), _BINS + 1)[1:-1] if len(present) else present
    codes = [np.searchsorted(edges, x) if is_number else np.nan_to_num(x) for x in (real, other)]
    return [
        np.where(np.isnan(x), 0, c + 1).astype(int)
        for x, c in zip((real, other), codes, strict=True)
    ]


def shape_errors(real: Floats, other: Floats, is_number: Mask) -> Floats:
    """For each column, the largest gap between the two distribution functions, or the total
    variation of its categories. A missing cell counts as a value of its own."""
    errors = []
    for a, b, numeric in zip(real.T, other.T, is_number, strict=True):
        if numeric:
            a, b = (np.sort(np.nan_to_num(x, nan=np.inf)) for x in (a, b))
            below = [np.searchsorted(x, np.r_[a, b], side="right") / len(x) for x in (a, b)]
            errors.append(np.abs(below[0] - below[1]).max())
        else:
            errors.append(_variation(*_codes(a, b, False)))
    return np.array(errors)


def _correlation(pair: Floats) -> float:
    pair = pair[~np.isnan(pair).any(axis=1)]
    if len(pair) < 2 or not (spans := np.ptp(pair, axis=0)).all():
        return 0.0
    return float(np.corrcoef(((pair - pair[0]) / spans).T)[0, 1])


def trend_error(real: Floats, other: Floats, is_number: Mask) -> float:
    """The mean over pairs of columns: half the gap between the correlations of two numbers, or
    else the total variation of the pair."""
    pairs = list(map(list, itertools.combinations(range(len(is_number)), 2)))
    codes = [_codes(a, b, n) for a, b, n in zip(real.T, other.T, is_number, strict=True)]
    errors = []
    for i, j in np.random.default_rng(0).permutation(pairs)[:_MAX_PAIRS]:
        if is_number[i] and is_number[j]:
            errors.append(abs(_correlation(real[:, [i, j]]) - _correlation(other[:, [i, j]])) / 2)
        else:
            errors.append(
                _variation(*(a << 16 | b for a, b in zip(codes[i], codes[j], strict=True)))
            )
    return float(np.mean(errors))


def detection(real: Floats, other: Floats, is_number: Mask) -> float:
    """The AUC of boosted trees that learn to tell half of the rows apart, on the other half."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.metrics import roc_auc_score

    count = min(len(real), len(other)) // 2 * 2
    x, y = np.vstack([real[:count], other[:count]]), np.repeat([0, 1], count)
    is_category = ~is_number & (np.nan_to_num(x).max(axis=0) < _MAX_TREE_CATEGORIES)
    x[:, np.isnan(x[::2]).all(axis=0)] = 0
    trees = HistGradientBoostingClassifier(
        max_iter=60, categorical_features=is_category, random_state=0
    )
    return float(roc_auc_score(y[1::2], trees.fit(x[::2], y[::2]).predict_proba(x[1::2])[:, 1]))


def closest_distances(rows: Floats, among: Floats, scale: Floats, is_number: Mask) -> Floats:
    """From each row to the closest of `among`, as the mean over the columns of a gap from 0 to 1.

    Two numbers are as far apart as the share of the rows of `scale` that lie between them. Two
    categories that differ, or a value and a missing cell, are 1 apart.
    """

    def placed(points: Floats) -> Floats:
        places = points.copy()
        for i in np.flatnonzero(is_number):
            known = np.sort(scale[~np.isnan(scale[:, i]), i])
            sides = (np.searchsorted(known, points[:, i], side) for side in ("left", "right"))
            places[:, i] = sum(sides) / max(2 * len(known), 1)
        return np.where(np.isnan(points), -1, places).T.astype(np.float32, order="C")

    own, others = placed(rows), placed(among)
    closest = [np.minimum(np.abs(others - row[:, None]), 1).sum(axis=0).min() for row in own.T]
    return np.array(closest, np.float64) / len(is_number)


def copied_share(rows: Floats, among: Floats) -> float:
    """The share of the rows that equal one of `among` in every cell."""
    import pandas

    keys = [pandas.util.hash_pandas_object(pandas.DataFrame(x), index=False) for x in (rows, among)]
    return float(keys[0].isin(keys[1]).mean())
