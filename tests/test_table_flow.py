"""What a TableFlow learns, and how its queries answer."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from mixed_table import shop
from scipy.stats import ks_2samp
from support import TESTS

import tsnn_lab as tl
from tsnn_lab.recipes.table import _network
from tsnn_lab.runtime import get_device

ROWS, TEST = shop(), shop(500, seed=1)


@pytest.fixture(scope="session")
def model(device):
    return tl.TableFlow(steps=600, batch_size=128, device=device).fit(ROWS, progress=False)


@pytest.fixture(scope="module")
def quick():
    return tl.TableFlow(steps=30).fit(ROWS, progress=False)


def test_draws_are_like_the_source(model):
    draws = model.sample(6000, seed=0)
    assert draws.dtypes.equals(ROWS.dtypes) and draws.equals(model.sample(6000, seed=0))
    assert not draws.equals(model.sample(6000))
    for name in ("size", "price", "points", "refund", "stars", "day"):
        assert draws[name].dropna().between(ROWS[name].min(), ROWS[name].max()).all()
        assert (
            ks_2samp(*(f[name].dropna().to_numpy().astype(float) for f in (draws, ROWS))).statistic
            < 0.05
        )
    assert draws.price.equals(draws.price.round(2)) and draws.day.equals(draws.day.dt.normalize())
    assert model.point_masses == {"refund": [0]}
    assert (draws.refund == 0).mean() == pytest.approx(0.6, abs=0.04)
    assert draws.points.isna().mean() == pytest.approx(ROWS.points.isna().mean(), abs=0.04)
    assert np.corrcoef(np.log(draws.price), draws["size"])[0, 1] > 0.95
    assert not draws["size"].isin(ROWS["size"]).any()


def test_draws_keep_the_rules(model):
    for given in ({}, {"region": "east"}, {"points": 200}, {"points": None}, {"town": "town 5"}):
        draws = model.sample(2000, given=given, seed=0)
        assert (draws.town.str[5:].astype(int) % 3 == draws.region.cat.codes).all()
        assert (draws.points.notna() == draws.member).all()


def test_given_is_conditioned_on_even_against_the_order_of_the_draws(model):
    draws = model.sample(2000, given={"price": 40, "day": "2021-03-04"}, seed=0)
    assert draws.dtypes.equals(ROWS.dtypes)
    assert (draws.price == 40).all() and (draws.day == "2021-03-04").all()
    assert draws["size"].mean() == pytest.approx(np.log(2) / 0.5 / 1.04, abs=0.15)
    assert (
        draws["size"].std() < 0.35 and draws.member.mean() > 0.6
    )  # 0.8 in truth, and 0.5 without the price


def test_probabilities_add_up_to_one_over_the_cells_that_are_present(model):
    grid = pd.MultiIndex.from_product([[False, True], range(100, 320)], names=["member", "points"])
    assert np.exp(model.log_prob(grid.to_frame())).sum() == pytest.approx(1, abs=2e-3)
    x = np.linspace(-6, 6, 2001)
    rows = pd.DataFrame({"size": x, "price": 30})
    assert np.exp(model.log_prob(rows, given="price")).sum() * 0.006 == pytest.approx(1, abs=0.01)
    holed = TEST.assign(price=np.nan, town=None)
    assert np.array_equal(
        model.log_prob(holed), model.log_prob(TEST.drop(columns=["price", "town"]))
    )
    assert np.isfinite(model.log_prob(TEST.assign(size=1e30, stars=9, price=-5))).all()


def test_predict_gives_probabilities_or_a_mean_and_quantiles(model):
    rows = TEST.set_axis(TEST.index * 2).drop(columns="points")
    chances = model.predict(rows, "member")
    assert chances.index.equals(rows.index) and np.allclose(chances.sum(axis=1), 1)
    by_size = [chances[True][side * rows["size"] > 0.7].mean() for side in (-1, 1)]
    assert by_size == pytest.approx([0.2, 0.8], abs=0.1)
    prices = model.predict(rows, "price")
    assert prices.equals(model.predict(rows.assign(price="ignored"), "price"))
    assert list(prices) == ["mean", "5%", "25%", "50%", "75%", "95%"]
    assert np.abs(prices["mean"] / (20 * np.exp(0.5 * rows["size"])) - 1).median() < 0.04
    assert rows.price.between(prices["5%"], prices["95%"]).mean() == pytest.approx(0.9, abs=0.06)
    refunds = model.predict(rows, "refund", quantiles=[0.3]).mean()
    assert refunds["30%"] == 0 and refunds["mean"] == pytest.approx(0.4, abs=0.08)
    assert (model.predict(rows, "day").dtypes.map(lambda dtype: dtype.kind) == "M").all()


@pytest.mark.parametrize("method", ["draw", "mean", "median"])
def test_impute_fills_the_holes_and_changes_nothing_else(model, method):
    rows = TEST.set_axis([7] * len(TEST))
    hidden = np.random.default_rng(0).random(rows.shape) < 0.2
    hidden[:, [4, 7]] = False  # pandas would change the types of these
    holed = rows.mask(hidden)
    before, filled = holed.copy(), model.impute(holed, method=method, seed=0)
    assert (
        holed.equals(before)
        and filled.dtypes.equals(holed.dtypes)
        and filled.notna().all(axis=None)
    )
    assert filled.mask(holed.isna().to_numpy()).equals(holed)
    guessed = (holed.price.isna() & holed["size"].notna()).to_numpy()
    assert np.abs(np.log(filled.price / rows.price)[guessed]).mean() < 0.2
    assert (filled.town.str[5:].astype(int) % 3 == filled.region.cat.codes).all()
    assert model.impute(rows[["size"]], method=method)[list(ROWS)].dtypes.equals(ROWS.dtypes)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"Town": "town 1"}, "column 'Town'.*Did you mean 'town'"),
        ({"region": "nroth"}, "'nroth' for 'region'.*never saw.*Did you mean 'north'"),
        ({"town": "town 1", "region": "north"}, "impossible.*town='town 1' with region='north'"),
        ({"member": False, "points": 200}, "impossible"),
        ({"price": 1e4}, "runs from"),
        ({"points": 200.5}, "whole numbers"),
        ({"stars": 6}, "only takes the values 1, 2, 3, 4, 5"),
        ({"size": None}, "never missing"),
        ({"size": "large"}, "finite number"),
        ({"day": 5}, "date or time"),
        ({"size": [1, 2]}, "one value"),
        (ROWS, "must be a dict"),
    ],
)
def test_an_impossible_given_is_refused(quick, given, cause):
    with pytest.raises(tl.InputError, match=cause):
        quick.sample(5, given=given)


def test_unseen_categories_and_unknown_columns_are_named(quick):
    odd = TEST.assign(town=TEST.town.mask(TEST.index == 3, "Oslo"))
    for query in (quick.log_prob, quick.impute, lambda rows: quick.predict(rows, "size")):
        with pytest.raises(tl.InputError, match=r"'Oslo' for 'town' in row 3.*unseen="):
            query(odd)
        with pytest.raises(tl.InputError, match=r"'prize'.*Did you mean 'price'"):
            query(TEST.rename(columns={"price": "prize"}))
    assert quick.log_prob(odd, unseen="missing")[3] == quick.log_prob(TEST.drop(columns="town"))[3]
    assert quick.impute(odd, unseen="missing").town[3] == "Oslo"


def test_frames_of_any_library_are_matched_by_name(quick):
    import polars
    import pyarrow

    expected, turned = quick.log_prob(TEST), TEST.iloc[:, ::-1]
    for table in (
        turned,
        polars.from_pandas(turned),
        pyarrow.table(turned),
        turned.to_dict("list"),
    ):
        assert np.array_equal(quick.log_prob(table), expected)
    for row in (TEST.iloc[0], TEST.iloc[0].to_dict()):
        assert quick.log_prob(row) == expected[:1]
    assert quick.sample(0).dtypes.equals(ROWS.dtypes) and quick.predict(TEST[:0], "size").empty


def test_rows_pass_through_small_buffers(model, device, monkeypatch):
    target, sizes = get_device(device), []
    allocate = target.allocate
    monkeypatch.setattr(target, "allocate", lambda n: sizes.append(n) or allocate(n))
    monkeypatch.setattr(_network, "_QUERY_SLOTS", 1)
    found = model.log_prob(pd.concat([TEST] * 10))
    assert np.array_equal(found[-500:], found[:500]) and max(sizes) < 1 << 21
    assert model.sample(2000, seed=0)["size"].nunique() > 1990


def test_the_report_sees_dependence_and_no_copying(model):
    report = model.evaluate(TEST)
    likelihood, detection = report["log-likelihood"], report["detection"]
    assert likelihood["model"].value > likelihood["independent columns"].value + 2
    assert detection["model"] < 0.65 < 0.85 < detection["independent columns"]
    assert report["closer to training, %"]["model"].value == pytest.approx(50, abs=8)
    assert report["copies of training, %"]["model"] == 0 and "privacy" in repr(report)


def test_the_report_warns_of_a_model_that_copies(quick, monkeypatch):
    seen = ROWS[:300]
    monkeypatch.setattr(type(quick.fitted.model.schema), "decode", lambda *_: seen)
    with pytest.warns(tl.TrainingWarning, match="may be copying"):
        report = quick.evaluate(TEST[:300], train=seen)
    assert report["copies of training, %"] == {"model": 100, "real rows": 0}
    assert report["distance to training"]["model"] == 0


def test_pictures_show_names_and_categories_as_text():
    odd = r"$\nosuch{$ <b>"
    rows = ROWS.rename(columns={"price": odd}).assign(currency=odd)
    model = tl.TableFlow(steps=0).fit(rows)
    assert "<b>" not in model._repr_html_().partition("<table>")[2]
    for figure, panels in (
        (model.plot(given={"member": True}), 9),
        (pickle.loads(pickle.dumps(model)).plot(columns=[odd, "currency"], pairs=True), 4),
    ):
        figure.savefig(io.BytesIO(), format="raw", dpi=20)
        assert len(figure.axes) == panels and all(ax.has_data() for ax in figure.axes)


def test_a_file_of_the_first_release_with_tables_gives_its_outputs(device):
    model = tl.load(TESTS / "fixtures" / "table-v2.tsnn", device=device)
    rows = shop(3, seed=2)
    assert model.log_prob(rows) == pytest.approx([-16.53805, -26.35347, -24.30374], rel=1e-4)
    draws = model.sample(500, seed=0)
    assert (
        draws.dtypes.astype(str)
        .drop(["town", "currency", "day"])
        .equals(rows.dtypes.astype(str).drop(["town", "currency", "day"]))
    )
    assert (draws.points.notna() == draws.member).all()
