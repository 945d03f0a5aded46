"""Draws, log probabilities and predictions, from the cells that are known."""

from collections.abc import Mapping, Sequence

import numpy as np

from tsnn_lab.base import Floats, Floats32, Frame, InputError, draw_key
from tsnn_lab.data import row_chunks
from tsnn_lab.recipes.table._columns import UNKNOWN, Categories, Numbers
from tsnn_lab.recipes.table._network import DRAW, PREDICT, TableNetwork
from tsnn_lab.recipes.table._network import SCORE as SCORE_TASK
from tsnn_lab.recipes.table._schema import SYMBOL, Cells

_ATTEMPTS = 8
"""A row's early cells can leave a later one no symbol that keeps every rule. It is drawn again."""
_LEVELS = np.linspace(-4, 4, 257)
"""A number's distribution is summed over these standard normal values."""


def log_probs(network: TableNetwork, cells: Cells, given: Sequence[int] = ()) -> Floats:
    """Of the known cells outside the `given` columns."""
    asked = [i for i in network.order if i not in given]
    found = network.query(SCORE_TASK, cells.values, asked)[:, 0]
    return np.asarray(found + cells.log_factors[:, asked].sum(axis=1))


def completed(
    network: TableNetwork, known: Floats32, allows_missing: bool, rng: np.random.Generator
) -> Floats32:
    """The cells, with a draw for each that is unknown."""
    asked = [i for i in network.order if (known[:, i, SYMBOL] == UNKNOWN).any()]
    cells, rows = known.copy(), np.arange(len(known))
    can_keep_rules = network.rules.broken(known[..., SYMBOL]) < 0
    for _ in range(_ATTEMPTS):
        part = known[rows]
        drawn = network.query(
            DRAW, part, asked, allows_missing=allows_missing, follows_rules=True, key=draw_key(rng)
        ).reshape(len(rows), len(asked), 2)
        part[:, asked, :2] = np.where(drawn[..., :1] == UNKNOWN, part[:, asked, :2], drawn)
        cells[rows] = part
        rows = rows[(network.rules.broken(part[..., SYMBOL]) >= 0) & can_keep_rules[rows]]
        if not len(rows):
            break
    return cells


def given_row(network: TableNetwork, given: Mapping[object, object]) -> tuple[Frame, Floats32]:
    """The values of `given=` as a frame of one row, and as cells. None is a missing cell."""
    import pandas

    schema = network.schema
    places = [schema.index(name, "given") for name in given]
    for name, value in given.items():
        if pandas.api.types.is_list_like(value) and not isinstance(value, tuple):
            raise InputError(
                f"given needs one value for {name!r}, got {value!r}. To condition each row on its "
                "own values, pass a table of them to impute."
            )
    frame = pandas.DataFrame(
        {
            schema.names[i]: pandas.Series([value], dtype=object)
            for i, value in zip(places, given.values(), strict=True)
        },
        index=[0],
    )
    cells, unreadable = schema.encode(frame, sees_missing=True)
    for fault in unreadable:
        raise fault.error("given")
    symbols, values = cells.values[0, :, SYMBOL].astype(int), frame.iloc[0].to_dict()
    for i in places:
        column, value = schema.columns[i], values[schema.names[i]]
        if symbols[i] == UNKNOWN:
            raise InputError(f"given has {value!r} for {column.name!r}, which was never missing.")
        if isinstance(column, Numbers) and symbols[i] == column.other:
            number = column.units.to_numbers(frame[column.name])
            _check_possible(column, float(number[0]), value)
            frame[column.name] = column.units.to_cells(number)
        else:
            frame[column.name] = column.decode(symbols[i : i + 1], np.zeros(1))
    if (broken := network.rules.broken(symbols[None])[0]) >= 0:
        pair = (schema.names[i] for i in network.rules.rules[broken][:2])
        both = " with ".join(f"{name}={values[name]!r}" for name in pair)
        raise InputError(
            f"given is impossible: no training row has {both}, and draws keep to that."
        )
    return frame, cells.values


def _check_possible(column: Numbers, number: float, value: object) -> None:
    def shown(numbers: Sequence[float] | Floats) -> list[str]:
        return list(map(str, column.units.to_cells(np.array(numbers, np.float64))))

    start, (low, high) = f"given has {value!r} for {column.name!r}, which", column.limits
    if not column.tents:
        listed = ", ".join(shown(column.masses[:12])) + ", ..." * (len(column.masses) > 12)
        raise InputError(f"{start} only takes the values {listed}.")
    if not low <= number <= high:
        masses = f", or is {' or '.join(shown(column.masses))}" * bool(len(column.masses))
        raise InputError(f"{start} runs from {' to '.join(shown([low, high]))}{masses}.")
    if column.kind == "whole" and number % 1:
        raise InputError(f"{start} holds whole numbers.")


def probabilities(
    network: TableNetwork, known: Floats32, index: int, follows_rules: bool = False
) -> Floats:
    """Of each category of a column, (rows, categories)."""
    column = network.schema.columns[index]
    assert isinstance(column, Categories)
    found = network.query(PREDICT, known, [index], follows_rules=follows_rules)
    shares = found[:, : len(column.labels)].astype(np.float64)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def mean_and_quantiles(
    network: TableNetwork,
    known: Floats32,
    index: int,
    quantiles: Sequence[float],
    follows_rules: bool = False,
) -> Floats:
    """Of a column of numbers, (rows, 1 + quantiles)."""
    column = network.schema.columns[index]
    assert isinstance(column, Numbers)
    levels = _LEVELS[: len(_LEVELS) * bool(column.tents)]
    normal = np.exp(-(levels**2) / 2)
    result = np.empty((len(known), 1 + len(quantiles)))
    for rows in row_chunks(len(known), 4 * (column.symbols + len(levels))):
        found = network.query(
            PREDICT, known[rows], [index], follows_rules=follows_rules, levels=levels
        )
        shares, scores = np.split(found.astype(np.float64), [column.symbols], axis=1)
        masses = np.broadcast_to(column.masses, (len(found), column.other))
        values = np.hstack([masses, column.numbers_at(scores)])
        others = shares[:, [column.other]] * normal / (normal.sum() or 1)
        weights = np.hstack([shares[:, : column.other], others])
        weights /= weights.sum(axis=1, keepdims=True)
        result[rows, 0] = values[:, 0] + (weights * (values - values[:, :1])).sum(axis=1)
        order = np.argsort(values, axis=1, kind="stable")
        below = np.take_along_axis(weights, order, 1).cumsum(axis=1)[:, :-1]
        for i, level in enumerate(quantiles, 1):
            place = np.take_along_axis(order, (below < level).sum(axis=1, keepdims=True), 1)
            result[rows, i] = np.take_along_axis(values, place, 1)[:, 0]
    return result


def best_guesses(network: TableNetwork, known: Floats32, method: str) -> dict[int, Frame]:
    """For each column, a Series of its unknown cells: the likeliest category, or else the "mean"
    or the "median". A guess that is in a rule counts as known for the later ones."""
    known, guesses = known.copy(), {}
    in_rules = {i for rule in network.rules.rules for i in rule[:2]}
    for i in network.order:
        column, rows = network.schema.columns[i], np.flatnonzero(known[:, i, SYMBOL] == UNKNOWN)
        if not (len(rows) and column.missing):
            continue
        if isinstance(column, Numbers):
            x = mean_and_quantiles(network, known[rows], i, [0.5], True)[:, int(method == "median")]
            if not column.tents:
                x = column.masses[np.searchsorted((column.masses[1:] + column.masses[:-1]) / 2, x)]
            guesses[i] = column.units.to_cells(
                np.where(np.isin(x, column.masses), x, column.rounding(x))
            )
        else:
            symbols = probabilities(network, known[rows], i, True).argmax(axis=1)
            guesses[i] = column.decode(symbols, np.zeros(len(rows)))
        if i in in_rules and not column.tent_count:
            known[rows, i] = np.column_stack(column.encode(guesses[i])[:3])
    return guesses
