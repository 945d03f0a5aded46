"""What a TableFlow takes each column for, and that its cells come back as they were."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mixed_table import shop
from scipy.stats import kstest, norm

import tsnn_lab as tl
from tsnn_lab.recipes.table._scores import ScoreMap

RNG, ROWS = np.random.default_rng(0), 400
WHOLE, REAL = pd.Series(RNG.integers(0, 150, ROWS)), pd.Series(RNG.normal(size=ROWS))
DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(WHOLE, "D")
SECONDS = DAYS + pd.to_timedelta(RNG.integers(4 * 3600, 86_400, ROWS), "s")
WORDS = pd.Series(RNG.choice(["a", "NA", "", "é=1"], ROWS))
MONTHS = pd.Series(pd.date_range("1960-01-31", periods=150, freq="ME")[WHOLE])

COLUMNS = {
    "float32 of two decimals": ("real", REAL.round(2).astype("f4")),
    "nullable quarters": ("real", (WHOLE / 4).astype("Float64")),
    "decimals": ("real", (WHOLE / 100).map(lambda x: decimal.Decimal(str(x)))),
    "bytes": ("whole", WHOLE.astype("u1")),
    "hundreds as floats": ("whole", WHOLE * 100.0),
    "a large offset": ("whole", WHOLE + 10**15),
    "objects": ("whole", WHOLE.astype(object)),
    "Arrow's integers": ("whole", WHOLE.astype("int32[pyarrow]")),
    "booleans": ("boolean", REAL > 0),
    "zeros and ones": ("boolean", WHOLE % 2),
    "text": ("category", WORDS),
    "Arrow's text": ("category", WORDS.astype(pd.ArrowDtype(pa.string()))),
    "mixed objects": ("category", WHOLE.map(lambda i: [1, "x", 2.5][i % 3])),
    "intervals": ("category", pd.cut(REAL, [-9, 0, 1, 9, 99])),
    "names of months": ("category", DAYS.dt.month_name()),
    "days": ("date", DAYS),
    "local days": ("date", DAYS.dt.tz_localize("Europe/Berlin")),
    "seconds": ("date", SECONDS.astype("M8[ns]")),
    "ends of months": ("date", MONTHS),
    "periods": ("date", MONTHS.dt.to_period("M")),
    "date objects": ("date", DAYS.dt.date),
    "Arrow's dates": ("date", DAYS.dt.date.astype("date32[pyarrow]")),
    "times of day": ("date", SECONDS.dt.time),
    "durations": ("date", SECONDS - DAYS),
    "ISO text": ("date", SECONDS.dt.strftime("%Y-%m-%dT%H:%M:%S")),
    "text with the day first": ("date", DAYS.dt.strftime("%d/%m/%Y")),
    "text of times": ("date", SECONDS.dt.strftime("%H:%M")),
    "one number": ("constant", pd.Series([0.1] * ROWS)),
    "one day": ("constant", pd.Series([datetime.date(2020, 2, 2)] * ROWS)),
    "nothing": ("constant", pd.Series([np.nan] * ROWS)),
}


def untrained(table, **options):
    return tl.TableFlow(steps=0).fit(table, **options)


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("case", COLUMNS)
def test_cells_come_back_from_a_saved_schema_as_they_were(case, holes):
    kind, cells = COLUMNS[case]
    frame = cells.mask(holes & (cells.index % 7 == 0)).to_frame("x")
    model = pickle.loads(pickle.dumps(untrained(frame)))
    assert model.config["kinds"] == {"x": kind}
    schema = model.fitted.model.schema
    back = schema.decode(schema.encode(frame, sees_missing=True)[0].values)
    assert back.dtypes.equals(frame.dtypes) and back.isna().equals(frame.isna())
    assert back.dropna().x.tolist() == frame.dropna().x.tolist()
    draws = model.sample(200, seed=0)
    assert draws.dtypes.equals(frame.dtypes) and np.isfinite(model.log_prob(draws)).all()
    for method in ("draw", "mean"):
        filled = model.impute(frame, method=method)
        assert filled.dtypes.equals(frame.dtypes) and filled.x.notna().all() == (case != "nothing")


def test_dates_that_read_two_ways_get_a_notice():
    with pytest.warns(tl.DataWarning, match="'01/02/2024' in the column 'x'.*read as %m/%d/%Y"):
        untrained({"x": ["01/02/2024", "01/03/2024"]})


def test_draws_keep_the_rounding():
    draws = untrained({name: cells for name, (_, cells) in COLUMNS.items()}).sample(500, seed=0)
    assert (
        not (draws["hundreds as floats"] % 100).any()
        and not (draws["nullable quarters"] % 0.25).any()
    )
    assert draws["ends of months"].dt.is_month_end.all() and not draws["local days"].dt.hour.any()


@given(st.lists(st.floats(-1e200, 1e200) | st.integers(-50, 50), min_size=2, max_size=60))
def test_any_numbers_have_finite_probabilities_and_draws_in_their_range(numbers):
    frame = pd.DataFrame({"x": np.array(numbers, float)})
    model = untrained(frame, kinds={"x": "real"} if len(set(numbers)) >= 20 else None)
    assert np.isfinite(model.log_prob(frame)).all()
    assert model.sample(50, seed=0).x.between(frame.x.min(), frame.x.max()).all()


@pytest.mark.parametrize(
    "x",
    [
        RNG.standard_cauchy(3000),
        np.r_[RNG.random(2999), 1e9],
        np.r_[RNG.normal(size=1500), RNG.normal(1e4, 1, 1500)],
    ],
    ids=["Cauchy", "an outlier", "a wide gap"],
)
def test_scores_are_normal_whatever_the_column(x):
    score_map = ScoreMap.of(np.sort(x), np.ones(len(x)), 0, np.empty(0))
    assert kstest(score_map.forward(x)[0], norm.cdf).statistic < 0.025
    draws = np.sort(score_map.inverse(RNG.normal(size=20_000), reflects=True))
    assert (np.diff(np.searchsorted(draws, np.sort(x))) < 150).all() and len(score_map.values) < 100


def test_units_change_only_the_density():
    plain, scaled = (untrained({"x": x}).score({"x": x}) for x in (REAL, 1e9 + 1e4 * REAL))
    assert plain == pytest.approx(scaled + np.log(1e4), abs=1e-4)


def test_identifiers_and_free_text_are_left_out_with_a_notice():
    frame = shop(300).assign(
        row=range(300),
        user_id=np.arange(300) ** 2,
        note=[f"Note {i}" for i in range(300)],
        tags=[[1]] * 300,
    )
    with pytest.warns(tl.DataWarning, match="'row' .ident.*'user_id'.*'note'.*'tags' .lists"):
        model = untrained(frame)
    assert model.columns == tuple(shop(1)) and model.impute(frame).note.equals(frame.note)
    with pytest.raises(tl.InputError, match="left out"):
        model.predict(frame, "note")
    kinds = {
        "row": "whole",
        "user_id": "real",
        "note": "category",
        "tags": "omit",
        "stars": "category",
    }
    model = tl.TableFlow(steps=0, kinds=kinds).fit(frame)
    assert model.config["kinds"].items() >= kinds.items() and (model.sample(9).user_id % 1).any()


def test_the_notice_names_the_cause():
    days = DAYS[:40].dt.strftime("%Y-%m-%d").mask(DAYS.index[:40] == 9, "2021-02-30")
    table = {"x": REAL[:40], "mass": REAL[:40].map("{:.3f} kg".format), "day": days}
    with pytest.warns(tl.DataWarning, match=r"'mass' \(numbers that.*kg'.*'day' \(dates that"):
        untrained(table)


def test_numbers_that_a_category_fixes_are_kept_to():
    frame = shop(2000)[["town", "size"]]
    frame["height"] = frame.town.str[5:].astype(int) ** 1.5
    draws = untrained(frame).sample(500, seed=0)
    assert np.array_equal(draws.height, draws.town.str[5:].astype(int) ** 1.5)


def test_a_sorted_table_of_categories_validates_on_all_of_them():
    data = untrained({"x": np.repeat(list("abcd"), 250)}).fitted.data
    assert np.bincount(data.validation.values[:, 0, 0].astype(int), minlength=4).min() > 10


def test_independent_columns_have_no_rules():
    frame = pd.DataFrame(RNG.zipf(1.7, (2000, 12)).clip(max=300)).astype(str)
    assert not untrained(frame).fitted.model.rules.rules


@pytest.mark.parametrize(
    ("table", "kinds", "cause"),
    [
        ({"x": REAL}, {"y": "real"}, "column 'y'"),
        ({"x": REAL}, {"x": "categroy"}, "Did you mean 'category'"),
        ({"x": REAL}, ["real"], "must be a dict"),
        ({"x": REAL}, {"x": "whole"}, "holds numbers such as"),
        ({"x": WORDS}, {"x": "date"}, "holds cells such as"),
        ({"x": WORDS}, {"x": "real"}, "in row 0.*no finite number"),
        ({"x": range(1001)}, {"x": "category"}, "1,001 different values.*limit is 1,000"),
        ({"x": [1, 2, np.inf]}, None, "inf in row 2"),
        ({"x": [1]}, None, "at least 2 rows"),
        ({"x": REAL}, {"x": "omit"}, "no column to model"),
        (np.eye(3, 5000), None, "up to 200 columns.*5,000"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), None, "more than one column named 'a'"),
        (np.zeros((3, 3, 3)), None, "rows and columns"),
        (None, None, "must be a table"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused(table, kinds, cause):
    with pytest.raises(tl.InputError, match=cause):
        untrained(table, kinds=kinds)


def test_a_file_gives_what_its_frame_does(tmp_path):
    frame = shop(300).drop(columns="size")
    frame.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    model = untrained(tmp_path / "t.csv")
    assert np.allclose(model.log_prob(tmp_path / "t.csv"), untrained(frame).log_prob(frame))
    draws = model.sample(50, seed=0)
    assert draws.dtypes[["stars", "points", "member"]].tolist() == ["int64", "Int64", "bool"]
    assert draws.day.str.fullmatch(r"202\d-\d\d-\d\d").all()
