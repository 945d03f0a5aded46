"""The commands for tables of any kind."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mixed_table import shop
from test_cli import cli  # noqa: F401

import tsnn_lab as tl

FORMULA = '=HYPERLINK("x")'


@pytest.fixture
def run(cli):  # noqa: F811
    shop(300).assign(currency=FORMULA).to_csv("t.csv", index=False)
    cli("fit-table t.csv -o m.tsnn --steps 20 --kinds stars=category refund=omit")
    return cli


def read(printed):
    return pd.read_csv(io.StringIO(printed.out))


def test_a_fit_reports_and_draws_itself(run):
    printed = run("fit-table t.csv --steps 20 --report --plot p.png")
    assert "60 test rows" in printed.out and "240 rows" in printed.err
    assert Path("p.png").stat().st_size > 1000


def test_samples_are_conditioned_and_text_stays_text(run):
    line = "sample m.tsnn -n 40 --seed 0 --given stars=4 member=False day=2021-01-01 --log-prob"
    draws = read(run(line))
    assert len(draws) == 40 and (draws.stars == 4).all() and draws.points.isna().all()
    assert (draws.currency == f"'{FORMULA}").all() and "refund" not in draws
    rows, given = draws.drop(columns="log_prob"), ["stars", "member", "day"]
    assert np.allclose(tl.load("m.tsnn").log_prob(rows, given=given), draws.log_prob)
    run(f"{line} -o d.parquet")
    assert (pd.read_parquet("d.parquet").currency == FORMULA).all()


def test_impute_and_predict_answer_for_each_row(run):
    source, filled = pd.read_csv("t.csv"), read(run("impute m.tsnn t.csv --method median"))
    assert filled.points.dtype == int and filled.price.equals(source.price)
    chances = read(run("predict m.tsnn t.csv stars"))
    assert list(chances) == list("12345") and np.allclose(chances.sum(axis=1), np.ones(300))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit-table t.csv", "would be lost"),
        ("fit-table t.csv -o n.tsnn --kinds stars", "an equals sign"),
        ("sample m.tsnn --given region=west", "never saw"),
        ("sample m.tsnn -o d.npy", ".csv or .parquet"),
        ("impute m.tsnn t.csv -o t.csv --force", "overwrite the input"),
        ("predict m.tsnn t.csv prize", "Did you mean 'price'"),
    ],
)
def test_mistakes_are_named(run, line, cause):
    printed = run(line, status=1)
    assert cause in printed.err and not printed.out
