"""Chooses the values that a flow takes as point masses, and says which they are."""

from dataclasses import replace

import numpy as np

from tsnn_lab.base import AnyArray, DataWarning, Floats, Mask, warn
from tsnn_lab.data import Samples, Table, find_point_masses
from tsnn_lab.flows.internals import MARGINAL_ROWS, Support

_COPIED_SHARE = 0.1
"""If more of the rows are copies, as in a Markov chain, one more copied row is no mass."""
_LEAST_OTHERS = 5
_NAMED = 6


def find(samples: Samples, support: Support) -> Floats:
    """A row for each point mass: its column, its value and its share of the weight."""
    chosen = np.random.default_rng(0).choice(len(samples), min(len(samples), MARGINAL_ROWS), False)
    some = samples.take(np.sort(chosen))
    rows, found = _wrapped(some.x.values, support), []
    for i, column in enumerate(rows.T):
        values = find_point_masses(column, some.weights)
        others = ~np.isin(column, values)
        if not len(values) or len(np.unique(column[others])) < _LEAST_OTHERS:
            continue
        if _copied_share(rows[others]) > _COPIED_SHARE:
            values = values[[not _is_one_row(rows, column == value) for value in values]]
        shares = [np.average(column == value, weights=some.weights) for value in values]
        # The map of the column is fitted to the other values, so they must have some weight.
        if sum(shares) < 1 - _LEAST_OTHERS / MARGINAL_ROWS:
            found += [(i, value, share) for value, share in zip(values, shares, strict=True)]
    if found:
        _announce(samples.x, found)
    return np.array(found).reshape(-1, 3)


def without(table: Table, masses: Floats, support: Support) -> Table:
    """The table with NaN in place of the point masses."""
    values, wrapped = table.values.astype(np.float64), _wrapped(table.values, support)
    for column, value, _ in masses:
        values[wrapped[:, int(column)] == value, int(column)] = np.nan
    return replace(table, values=values)


def _wrapped(rows: AnyArray, support: Support) -> Floats:
    rows = rows.astype(np.float64)
    for i in np.flatnonzero(support.periodic):
        period = support.upper[i] - support.lower[i]
        rows[:, i] -= period * np.floor((rows[:, i] - support.lower[i]) / period)
    return rows


def _copied_share(rows: Floats) -> float:
    """The share of the rows that repeat another, beyond what rounding brings about by chance.

    One column shows that only by its order: a chain's copies are next to each other.
    """
    rng = np.random.default_rng(0)
    if rows.shape[1] > 1:
        by_chance = rng.permuted(rows, axis=0)
        return (len(np.unique(by_chance, axis=0)) - len(np.unique(rows, axis=0))) / len(rows)
    steps = np.diff(rows[:, 0])
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    by_chance = np.diff(rng.permutation(rows[:, 0]))
    return 0.0 if is_sorted else float(np.mean(steps == 0) - np.mean(by_chance == 0))


def _is_one_row(rows: Floats, chosen: Mask) -> bool:
    if rows.shape[1] == 1:
        return bool((np.diff(np.flatnonzero(chosen)) == 1).all())
    return not np.ptp(rows[chosen], axis=0).any()


def _announce(table: Table, masses: list[tuple[int, float, float]]) -> None:
    heaviest = sorted(masses, key=lambda mass: -mass[2])[:_NAMED]
    named = []
    for column, value, share in heaviest:
        percent = f"{share:.0%}" if 0.1 <= share < 0.99 else f"{share:.1%}"
        named.append(f"{percent} of the {table.label(column)} is exactly {value:g}")
    more = f", and there are {len(masses) - _NAMED} more" * (len(masses) > _NAMED)
    warn(
        f"{'; '.join(named)}{more}. Such a value is taken as a point mass: draws return it "
        'exactly, and log_prob counts its probability. config["point_masses"] lists them all.',
        DataWarning,
    )
