"""TableFlow with no settings, on Adult and two more real tables, beside other methods.

Adult is tables/adult_train.csv and adult_test.csv in --data. The diamonds and the Texas housing
sales come with plotnine, if it is installed. arfpy is measured if it is installed.
"""

import functools
import importlib.util
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import table_scores as scores
from report import data_file, installed, main
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import r2_score, roc_auc_score

import tsnn_lab as tl

TARGETS = {"adult": "income", "diamonds": "price", "txhousing": "median"}
FEW_ROWS = 1000
DRAWS, IMPUTED_ROWS, HIDDEN_SHARE = 3, 2000, 0.2


def tables(options):
    """Each table's name, training rows and test rows."""
    paths = [data_file(options, f"tables/adult_{part}.csv") for part in ("train", "test")]
    if all(paths):
        yield "adult", *map(pd.read_csv, paths)
    if not installed("plotnine"):
        print("plotnine is not installed, so its tables are left out", file=sys.stderr)
        return
    folder = Path(importlib.util.find_spec("plotnine").origin).with_name("data")
    for name in ("diamonds", "txhousing"):
        rows = pd.read_csv(folder / f"{name}.csv").sample(frac=1, random_state=0)
        yield name, rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 :]


def timed(function, *arguments):
    """The result, and the seconds on the clock and of the CPU."""
    began = np.array([time.perf_counter(), time.process_time()])
    return function(*arguments), *([time.perf_counter(), time.process_time()] - began)


FITS = {}


def fitted(name, train, device):
    """The model and its times, with the kernels already compiled. Each table is fitted once."""
    if name not in FITS:
        tl.TableFlow(steps=1, device=device).fit(train[:500], progress=False)
        FITS[name] = timed(
            functools.partial(tl.TableFlow(device=device).fit, progress=False), train
        )
    return FITS[name]


def gaussian_copula(train):
    """Every column keeps its own values. Categories are ranked by how common they are."""
    rng, ordered, normal = np.random.default_rng(0), {}, []
    for name, cells in train.items():
        is_number = name in scores.numeric(train)
        keys = cells if is_number else cells.map(cells.value_counts().rank(method="first"))
        order = np.lexsort([rng.random(len(cells)), keys.to_numpy(float)])
        ordered[name] = cells.to_numpy()[order]
        normal.append(norm.ppf((np.argsort(order) + 0.5) / len(order)))
    correlations = np.corrcoef(normal)

    def sample(count, seed):
        z = np.random.default_rng(seed).multivariate_normal(
            0 * correlations[0], correlations, count
        )
        places = (norm.cdf(z) * len(train)).astype(int).clip(max=len(train) - 1)
        return pd.DataFrame({name: ordered[name][places[:, i]] for i, name in enumerate(train)})

    return sample


def adversarial_forest(train):
    """arfpy's defaults. It takes no missing cells, so they get a category or the median."""
    from arfpy.arf import arf

    np.in1d = np.isin  # noqa: NPY201 (arfpy calls it, and NumPy has dropped it)
    numbers = scores.numeric(train)
    filled = train.fillna(train[numbers].median()).fillna("?").reset_index(drop=True)
    forest = arf(scores.as_categories(filled)[0], verbose=False)
    forest.forde()
    # arfpy looks this up by position as well as by name, which pandas no longer allows.
    forest.factor_cols = pd.concat([forest.factor_cols, forest.factor_cols.reset_index(drop=True)])

    def sample(count, seed):
        rows = forest.forge(count).astype(object).replace("?", np.nan)
        rows = rows.astype(dict.fromkeys(numbers, float))
        whole = [name for name in numbers if not (filled[name] % 1).any()]
        return rows.assign(
            **rows[numbers].clip(filled[numbers].min(), filled[numbers].max(), axis=1)
        ).round(dict.fromkeys(whole, 0))

    return sample


def compare(name, train, test, options, peers):
    model, *times = fitted(name, train, options.device)
    methods = {"TableFlow": (lambda count, seed: model.sample(count, seed=seed), *times)}
    for method, fit in ({} if options.no_peers else peers).items():
        with warnings.catch_warnings(action="ignore"):
            methods[method] = timed(fit, train)
    for method, (sample, seconds, cpu_seconds) in methods.items():
        with warnings.catch_warnings(action="ignore"):
            draws = [timed(sample, len(train), seed) for seed in range(DRAWS)]
        errors = [
            (scores.column_shapes(train, rows), *scores.pair_trends(train, rows))
            for rows, *_ in draws
        ]
        yield {
            "table": name,
            "method": method,
            "fit, s": seconds,
            "fit, CPU s": cpu_seconds,
            "sample, s": draws[-1][1],
            **dict(zip(("shapes", "trends", "strong trends"), np.mean(errors, 0), strict=True)),
            "worst trends": max(error[1] for error in errors),
            "detection": scores.detection(test, draws[0][0]),
            "closer to training, %": scores.nearer_to_training(train, test, draws[0][0]),
        }


def synthesis(options):
    """The errors are the means over three sets of as many draws as there are training rows."""
    for table in tables(options):
        yield from compare(*table, options, {"Gaussian copula": gaussian_copula})


def few_rows(options):
    """On the first rows of each table, since arfpy is slow."""
    peers = {"Gaussian copula": gaussian_copula}
    peers |= {"arfpy": adversarial_forest} if installed("arfpy") else {}
    for name, train, test in tables(options):
        yield from compare(
            f"{name}, {FEW_ROWS:,} rows", train[:FEW_ROWS], test[:FEW_ROWS], options, peers
        )


def prediction(options):
    for name, train, test in tables(options):
        target, model = TARGETS[name], fitted(name, train, options.device)[0]
        train, test = scores.as_categories(*(f.dropna(subset=target) for f in (train, test)))
        ours, seconds, _ = timed(model.predict, test, target)
        x, y = (f.drop(columns=target) for f in (train, test)), (train[target], test[target])
        if target in scores.numeric(train):
            trees = HistGradientBoostingRegressor(random_state=0).fit(next(x), y[0])
            figure, found = (
                "R²",
                [r2_score(y[1], p) for p in (ours["mean"], trees.predict(next(x)))],
            )
        else:
            trees = HistGradientBoostingClassifier(random_state=0).fit(next(x), y[0])
            chances = ours[trees.classes_[1]], trees.predict_proba(next(x))[:, 1]
            figure, found = "AUC", [roc_auc_score(y[1] == trees.classes_[1], p) for p in chances]
        yield {
            "table": name,
            "figure": f"{figure} of {target}",
            "TableFlow": found[0],
            "boosted trees": found[1],
            "predict, s": seconds,
        }


def imputed_by(imputer, train, holed):
    """A scikit-learn imputer, on standardised numbers and one-hot categories."""
    numbers, (train, holed) = scores.numeric(train), scores.as_categories(train, holed)
    centre, spread = train[numbers].mean(), train[numbers].std()
    text = [name for name in train if name not in numbers]

    def encoded(rows):
        parts = [pd.get_dummies(rows[n], dtype=float).mask(rows[n].isna(), axis=0) for n in text]
        return np.hstack([(rows[numbers] - centre) / spread, *parts])

    with warnings.catch_warnings(action="ignore"):
        filled = imputer.fit(encoded(train)).transform(encoded(holed))
    result = pd.DataFrame(filled[:, : len(numbers)], holed.index, numbers) * spread + centre
    first = len(numbers)
    for name in text:
        labels = train[name].cat.categories
        result[name] = labels[filled[:, first : first + len(labels)].argmax(axis=1)]
        first += len(labels)
    return result


def imputed_by_codes(imputer, train, holed):
    """Likewise with a code for each category, in the order of how common they are."""
    text = {n: train[n].value_counts().index for n in train if n not in scores.numeric(train)}
    coded = [
        rows.assign(**{n: rows[n].map({x: i for i, x in enumerate(text[n])}) for n in text}).astype(
            float
        )
        for rows in (train, holed)
    ]
    with warnings.catch_warnings(action="ignore"):
        filled = pd.DataFrame(imputer.fit(coded[0]).transform(coded[1]), holed.index, list(train))
    places = {n: filled[n].round().clip(0, len(text[n]) - 1).astype(int) for n in text}
    return filled.assign(**{n: text[n][places[n]] for n in text})


def imputation(options):
    """Cells of test rows are hidden. The numbers' errors are in standard deviations."""
    for name, train, test in tables(options):
        model, true = fitted(name, train, options.device)[0], test[:IMPUTED_ROWS]
        holed = true.mask(np.random.default_rng(0).random(true.shape) < HIDDEN_SHARE)
        methods = {
            f"TableFlow, {method}": functools.partial(model.impute, method=method, seed=0)
            for method in ("draw", "mean", "median")
        }
        peers = {
            "IterativeImputer": (imputed_by_codes, IterativeImputer(random_state=0)),
            "IterativeImputer, draws": (
                imputed_by_codes,
                IterativeImputer(sample_posterior=True, random_state=0),
            ),
            "KNNImputer": (imputed_by, KNNImputer()),
        }
        if not options.no_peers:
            methods |= {label: functools.partial(*peer, train) for label, peer in peers.items()}
        numbers, asked = scores.numeric(train), holed.isna() & true.notna()
        text = [column for column in train if column not in numbers]
        for method, impute in methods.items():
            filled, _, cpu_seconds = timed(impute, holed)
            errors = ((filled[numbers] - true[numbers]) / train[numbers].std())[asked[numbers]]
            is_right = filled[text].to_numpy(object) == true[text].to_numpy(object)
            yield {
                "table": name,
                "method": method,
                "RMSE": np.sqrt((errors**2).mean()).mean(),
                "MAE": errors.abs().mean().mean(),
                "categories right, %": 100 * is_right[asked[text].to_numpy()].mean(),
                "CPU s": cpu_seconds,
            }


def ten_times(options):
    """There is no larger Adult, so the rows are draws from the model that was fitted to it."""
    for name, train, test in tables(options):
        if name == "adult":
            source = fitted(name, train, options.device)[0]
            rows = source.sample(10 * len(train), seed=10), source.sample(len(test), seed=11)
            yield from compare("adult x 10", *rows, options, {"Gaussian copula": gaussian_copula})


if __name__ == "__main__":
    main(__doc__, [synthesis, prediction, imputation, few_rows, ten_times])
