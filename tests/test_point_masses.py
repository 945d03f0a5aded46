"""Which values count as point masses."""

import numpy as np
import pytest

from tsnn_lab.data import find_point_masses

COLUMNS = {
    "real": lambda rng, n: rng.normal(size=n),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "skewed": lambda rng, n: rng.lognormal(size=n).round(1),
    "ages": lambda rng, n: rng.integers(18, 90, n).astype(float),
    "counts": lambda rng, n: rng.poisson(9, n).astype(float),
    "falling counts": lambda rng, n: rng.geometric(0.2, n).astype(float),
}


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("rows", [50, 1000, 30_000])
def test_rounding_alone_makes_no_mass(kind, rows):
    for seed in range(5):
        assert not len(find_point_masses(COLUMNS[kind](np.random.default_rng(seed), rows)))


@pytest.mark.parametrize("kind", COLUMNS)
def test_zeros_and_a_rare_code_are_found_heaviest_first(kind):
    values = COLUMNS[kind](np.random.default_rng(0), 1000)
    values[:570], values[-10:] = 0, -999
    assert find_point_masses(values).tolist() == [0, -999]


def test_a_category_and_a_partly_rounded_column_have_none():
    rng = np.random.default_rng(0)
    assert not len(find_point_masses((rng.random(1000) < 0.02).astype(float)))
    mixed = 5 * rng.normal(size=5000)
    mixed[::2] = mixed[::2].round()
    assert not len(find_point_masses(mixed))


def test_one_heavy_row_is_no_mass_and_weightless_or_missing_cells_are_ignored():
    values, weights = np.random.default_rng(0).normal(size=1000), np.ones(1000)
    values[:100], values[100:200], values[200:300] = 3, 7, np.nan
    weights[:100], weights[-1] = 0, 500
    assert find_point_masses(values, weights).tolist() == [7]
    assert not len(find_point_masses(values[:0]))
