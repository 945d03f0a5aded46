"""Named columns, reports, plots and scikit-learn's habits, on real flows."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import banana

import tsnn_lab as tl

BILL = ["bill_length_mm", "bill_depth_mm"]


@pytest.fixture(scope="module")
def penguins():
    return tl.datasets.load("penguins")


@pytest.fixture(scope="module")
def by_species(penguins):
    flow = tl.SplineFlow(steps=400, layers=4)
    return flow.fit(penguins, columns=BILL, context="species", progress=False)


def test_every_source_gives_the_same_fit(tmp_path):
    frame = pd.DataFrame(banana(300).round(6), columns=["a", "b"])
    frame.to_csv(tmp_path / "x.csv", sep=";", decimal=",", encoding="utf-16")
    np.save(tmp_path / "x.npy", frame.to_numpy())
    np.savez(tmp_path / "x.npz", **frame)
    sources = [frame, frame.to_numpy(), dict(frame), *tmp_path.iterdir()]
    found = [tl.SplineFlow(steps=20).fit(x, progress=False).log_prob(frame) for x in sources]
    assert np.ptp(found, axis=0).max() < 1e-4


def test_text_columns_are_left_out_with_a_notice(penguins):
    with pytest.warns(tl.DataWarning, match="'species', 'island', 'sex'"):
        assert len(tl.SplineFlow(steps=0).fit(penguins).columns) == 4


def test_a_category_is_a_context(by_species, penguins):
    for species, group in penguins.groupby("species"):
        mean = by_species.sample(2000, species, seed=0).mean(axis=0)
        assert np.allclose(mean, group[BILL].mean(), rtol=0.03)
    with pytest.raises(tl.InputError, match="Did you mean 'Gentoo'"):
        by_species.sample(1, "Gento")
    with pytest.raises(tl.InputError, match="conditional"):
        by_species.sample(1)


def test_frames_are_matched_by_name_after_loading(by_species, penguins, tmp_path):
    by_species.save(tmp_path / "flow")
    loaded = tl.load(tmp_path / "flow")
    expected = by_species.log_prob(penguins[BILL].to_numpy(), penguins["species"].to_numpy())
    assert np.array_equal(loaded.log_prob(penguins.iloc[:, ::-1]), expected)
    assert (loaded.columns, loaded.context_columns) == (tuple(BILL), ("species",))
    assert loaded.plot(context="Gentoo").get_xlabel() == BILL[0]
    with pytest.raises(tl.InputError, match="lacks the columns"):
        loaded.log_prob(penguins.drop(columns=BILL[0]))


def test_a_conditional_flow_has_a_report_and_pictures(by_species, penguins):
    report = by_species.evaluate(penguins)
    assert f"KS, {BILL[0]}" in report and report["classifier accuracy"]["flow"].value < 0.65
    assert by_species.plot().get_ylabel() == BILL[1]
    assert len(tl.plot.slices(by_species, ["Adelie", "Gentoo"]).axes) >= 2
    assert len(tl.plot.warp(by_species, context="Adelie").axes) == 6


def test_the_report_tells_good_from_bad():
    def truth(x):
        return stats.norm.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1], x[:, 0] ** 2 / 2, 0.5)

    flow = tl.SplineFlow(steps=600, layers=4).fit(banana(5000), progress=False)
    test = banana(4000, seed=1)
    report = flow.evaluate(test, true_log_prob=truth)
    likelihood, kl = report["log-likelihood"], report["KL divergence"]
    gaussian = stats.multivariate_normal(test.mean(axis=0), np.cov(test.T)).logpdf(test).mean()
    kde = stats.gaussian_kde(banana(5000).T).logpdf(test.T).mean()
    assert likelihood["flow"].value == pytest.approx(flow.score(test)) and not report.warnings
    assert likelihood["Gaussian"].value == pytest.approx(gaussian, abs=0.02)
    assert likelihood["KDE"].value == pytest.approx(kde, abs=0.02)
    assert kl["flow"].value < 0.04 < 0.4 < kl["Gaussian"].value
    accuracy = {name: figure.value for name, figure in report["classifier accuracy"].items()}
    assert max(accuracy["flow"], accuracy["real data"]) < 0.55 < accuracy["Gaussian"]


def test_the_report_warns_of_overfitting():
    flow = tl.SplineFlow(steps=500, layers=4, optimizer=tl.nn.Adam(5e-3))
    flow.fit(banana(40), validation=0, progress=False)
    with pytest.warns(tl.TrainingWarning, match="overfitting"):
        assert "overfitting" in repr(flow.evaluate(banana(300, seed=1)))


def test_column_names_stay_text():
    names = ["<script>$\\oops{$", "_b & c"]
    flow = tl.SplineFlow(steps=200, layers=4)
    flow.fit(frame := pd.DataFrame(banana(2000), columns=names), progress=False)
    for html in (flow._repr_html_(), flow.evaluate(frame[:200])._repr_html_()):
        assert "<script>" not in html and "&lt;script&gt;" in html
    ax = flow.plot()
    ax.figure.canvas.draw()
    assert [ax.get_xlabel(), ax.get_ylabel()] == names


@pytest.mark.parametrize(("dims", "kind"), [(1, plt.Axes), (5, plt.Figure)])
def test_plot_suits_the_columns(dims, kind):
    assert isinstance(tl.SplineFlow(steps=0, layers=2).fit(banana(300, dims)).plot(), kind)


def test_scikit_learn_clones_and_searches():
    from sklearn.base import clone
    from sklearn.model_selection import GridSearchCV

    flow, x = tl.SplineFlow(layers=2, hidden=[64, 64], optimizer=tl.nn.AdamW()), banana(1500)
    assert clone(flow).get_params() == flow.get_params()
    search = GridSearchCV(flow, {"steps": [0, 150]}, cv=2).fit(x, progress=False)
    assert search.best_params_ == {"steps": 150}
    assert search.score(x) == pytest.approx(search.score_samples(x).mean())
