"""Figures of how like a real DataFrame a synthetic one is. The first two are those of sdmetrics."""

import itertools

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from scipy.stats.contingency import association
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors


def numeric(frame):
    return list(frame.select_dtypes("number"))


def variation(real, drawn):
    a, b = (rows.value_counts(normalize=True) for rows in (real, drawn))
    return a.sub(b, fill_value=0).abs().sum() / 2


def column_shapes(real, drawn):
    """The mean error in percent: Kolmogorov-Smirnov for numbers, total variation for the rest."""
    errors = [
        ks_2samp(real[name].dropna(), drawn[name].dropna(), method="asymp").statistic
        if name in numeric(real)
        else variation(real[name], drawn[name])
        for name in real
    ]
    return 100 * np.mean(errors)


def binned(frame):
    """As in sdmetrics, each table's numbers go into ten bins of that table's own range."""
    bins = {
        name: np.digitize(frame[name], np.histogram_bin_edges(frame[name].dropna()))
        for name in numeric(frame)
    }
    return frame.assign(**bins).astype(object).fillna("missing").astype("category")


def pair_trends(real, drawn):
    """The mean error in percent over all pairs, as papers give it, and over the strongly related
    pairs alone, as sdmetrics 0.32 does by default."""
    numbers, coarse = numeric(real), (binned(real), binned(drawn))
    errors, strong = [], []
    for pair in map(list, itertools.combinations(real, 2)):
        if set(pair) <= set(numbers):
            a, b = (frame[pair].corr().iloc[0, 1] for frame in (real, drawn))
            errors.append(abs(a - b) / 2)
            strong.append(abs(a) > 0.5)
        else:
            errors.append(variation(*(frame[pair] for frame in coarse)))
            counts = coarse[0][pair].value_counts().unstack(fill_value=0)
            strong.append(association(counts.to_numpy()) > 0.3)
    return 100 * np.mean(errors), 100 * np.mean(np.array(errors)[strong])


def as_categories(*frames):
    """The frames with their text as categories, which they all share."""
    both = pd.concat(frames)
    text = [name for name in both if name not in numeric(both)]
    return [
        frame.astype({name: both[name].astype("category").dtype for name in text})
        for frame in frames
    ]


def detection(real, drawn):
    """The AUC of boosted trees that tell the two apart. 0.5 is perfect."""
    count = min(len(real), len(drawn), 10_000)
    x = pd.concat(as_categories(*(f.sample(count, random_state=0) for f in (real, drawn))))
    x = x.apply(lambda c: c.cat.codes if c.dtype == "category" and c.nunique() > 250 else c)
    y = np.repeat([0, 1], count)
    trees = HistGradientBoostingClassifier(random_state=0).fit(x[::2], y[::2])
    return roc_auc_score(y[1::2], trees.predict_proba(x[1::2])[:, 1])


def nearer_to_training(train, test, drawn):
    """The percentage of draws whose nearest real row is among as many training rows as there are
    test rows, and not among those. Copying raises it above 50."""
    count = min(len(test), 20_000)
    parts = [train.sample(count, random_state=0), test.head(count), drawn.head(4000)]
    both = pd.concat(parts)
    both = both.assign(**both[numeric(both)].rank(pct=True).fillna(-1))
    x = pd.get_dummies(both, dummy_na=True).to_numpy(np.float32)
    a, b = (
        NearestNeighbors(n_neighbors=1, algorithm="brute").fit(rows).kneighbors(x[2 * count :])[0]
        for rows in (x[:count], x[count : 2 * count])
    )
    return 100 * np.mean((a < b) + (a == b) / 2)
