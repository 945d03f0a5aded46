"""Other libraries' tables, pandas' indexes, masks and samplers' output, wherever data go in."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from support import banana

import tsnn_lab as tl
from tsnn_lab.data._image import as_image

FRAME = pd.DataFrame(banana(300) * [1, 10], columns=["a", "b"])
SHUFFLED = FRAME.sample(frac=1, random_state=0)
WEIGHTS = pd.Series(np.linspace(1, 2, 300))
LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
}


def fit(x, **options):
    return tl.SplineFlow(steps=0, layers=4).fit(x, progress=False, **options)


@pytest.mark.parametrize("library", LIBRARIES)
def test_any_frame_is_matched_by_name(library):
    frame, swapped = LIBRARIES[library](FRAME), LIBRARIES[library](FRAME[["b", "a"]])
    flow = fit(frame)
    assert flow.columns == ("a", "b")
    assert np.array_equal(flow.log_prob(swapped), fit(FRAME).log_prob(FRAME))
    assert not tl.metrics.ks(frame, swapped).any()
    assert tl.plot.corner(swapped).axes[-1].get_xlabel() == "a"


def test_a_polars_frame_gives_its_context_and_weights():
    frame = pl.from_pandas(FRAME.assign(kind=["u", "v"] * 150, w=WEIGHTS))
    flow = fit(frame, context="kind", weights="w")
    assert (flow.columns, flow.context_columns) == (("a", "b"), ("kind",))
    expected = flow.log_prob(FRAME.to_numpy(), ["u", "v"] * 150)
    assert np.array_equal(flow.log_prob(frame), expected)
    assert np.array_equal(flow.log_prob(frame["b", "a"], frame["kind"]), expected)


def test_a_field_matches_a_polars_frame_by_name():
    field = tl.NeuralField(steps=0).fit(pl.from_pandas(FRAME), WEIGHTS, progress=False)
    assert np.array_equal(field.predict(pl.from_pandas(FRAME[["b", "a"]])), field.predict(FRAME))


@pytest.mark.parametrize(
    "call",
    [
        lambda: fit(SHUFFLED, weights=WEIGHTS),
        lambda: fit(SHUFFLED, context=WEIGHTS),
        lambda: fit(SHUFFLED, validation=WEIGHTS > 1.9),
        lambda: fit(FRAME.to_numpy(), context=SHUFFLED["a"], weights=WEIGHTS),
        lambda: fit({"a": SHUFFLED["a"], "b": FRAME["b"]}),
        lambda: fit(FRAME, context=WEIGHTS).log_prob(SHUFFLED, WEIGHTS),
        lambda: fit(FRAME).evaluate(SHUFFLED, weights=WEIGHTS),
        lambda: tl.NeuralField().fit(SHUFFLED, WEIGHTS),
        lambda: tl.train.Rows(SHUFFLED, weights=WEIGHTS),
        lambda: tl.metrics.log_likelihood(SHUFFLED["a"], weights=WEIGHTS),
        lambda: tl.metrics.kl_divergence(SHUFFLED["a"], FRAME["a"]),
        lambda: tl.metrics.psnr(SHUFFLED, FRAME),
        lambda: tl.plot.corner(SHUFFLED, weights=WEIGHTS),
    ],
)
def test_rows_with_different_indexes_are_not_paired(call):
    with pytest.raises(tl.InputError, match=r"indexes of .* differ"):
        call()


def test_rows_with_the_same_index_or_none_are_paired():
    weights = WEIGHTS.loc[SHUFFLED.index]
    expected = fit(SHUFFLED.to_numpy(), weights=weights.to_numpy()).log_prob(FRAME)
    for x in (SHUFFLED, pl.from_pandas(SHUFFLED)):
        assert np.array_equal(fit(x, weights=weights).log_prob(FRAME), expected)


def test_masked_means_missing():
    masked = np.ma.masked_greater(FRAME.to_numpy(), 15)
    for x in (masked, list(masked), {"a": masked[:, 0], "b": masked[:, 1]}):
        with pytest.raises(tl.InputError, match=f"{masked.mask.sum()} NaN"):
            fit(x)
    kinds = np.ma.masked_equal(["u", "v", "?"] * 100, "?")
    with pytest.warns(tl.DataWarning, match="Dropped 100 of 300"):
        fit(FRAME, context=kinds, missing="drop")
    assert np.array_equal(np.isnan(tl.to_device(masked).numpy()), masked.mask)
    assert as_image(np.ma.array(np.full((2, 2), 255, np.uint8)), "x").max() == 1
    with pytest.raises(tl.InputError):
        as_image(masked, "x")


def test_an_integrand_with_masked_values_is_not_integrated():
    sampler = tl.ImportanceSampler(steps=0)
    with pytest.raises(tl.InputError, match="nan at the point"):
        sampler.fit(lambda x: np.ma.sqrt(1 - (x**2).sum(axis=1)), [(0, 1)] * 2).integrate(1000)


@pytest.mark.parametrize("rows", [300, 6])
@pytest.mark.parametrize("rest", [1e-6, 0])
def test_one_weight_with_nearly_all_the_mass_is_refused(rows, rest):
    weights = np.r_[1, np.full(rows - 1, rest)]
    with pytest.raises(tl.InputError, match=rf"effective number of rows of 1\.0, out of {rows}"):
        fit(FRAME[:rows], weights=weights)
    assert tl.metrics.log_likelihood(FRAME["a"][:rows], weights=weights).error == np.inf


def write_chain(path, draws, warm_up=0):
    table = pd.DataFrame({"lp__": -(draws["a"] ** 2), "stepsize__": 0.4, "divergent__": 0, **draws})
    lines = table.to_csv(index=False).splitlines()
    lines.insert(1 + warm_up, "# Adaptation terminated\n# Step size = 0.4\n# 0.9, 1.1")
    path.write_text("\n".join(["# model = m", *lines, "# ", "#  Elapsed Time: 0.1 seconds\n"]))
    return path


def test_cmdstan_chains_are_fitted_together_without_the_samplers_columns(tmp_path):
    chains = [write_chain(tmp_path / f"out_{i}.csv", FRAME[i : i + 150]) for i in (0, 150)]
    with pytest.warns(tl.DataWarning, match=r"\['lp__', 'stepsize__', 'divergent__'\]"):
        flow = fit(chains)
    assert np.array_equal(flow.log_prob(chains), fit(FRAME).log_prob(FRAME))
    with pytest.warns(tl.DataWarning, match="warm-up draws above line 10[0-9] "):
        assert len(tl.read_table(write_chain(tmp_path / "all.csv", FRAME, warm_up=100))) == 200


def test_arviz_draws_are_a_table():
    values = banana(300, 3)
    theta = values[:, 1:].reshape(2, 150, 2).transpose(2, 0, 1)
    posterior = xr.Dataset(
        {
            "mu": (("chain", "draw"), values[:, 0].reshape(2, 150)),
            "theta": (("school", "chain", "draw"), theta),
        },
        {"school": ["x", "y"]},
    )
    tree = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": posterior + 1})
    for draws in (tree, SimpleNamespace(posterior=posterior), posterior):
        assert tl.plot.corner(draws).axes[-1].get_xlabel() == "theta[y]"
    flow = fit(tree)
    assert flow.columns == ("mu", "theta[x]", "theta[y]")
    assert np.array_equal(flow.log_prob(posterior), flow.log_prob(values))
