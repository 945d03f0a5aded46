"""A TableFlow's report."""

from typing import SupportsFloat

import numpy as np

from tsnn_lab import metrics
from tsnn_lab.base import Data, Floats, Frame, InputError, Mask, Report, TrainingWarning, warn
from tsnn_lab.recipes.table import _likeness, _queries
from tsnn_lab.recipes.table._columns import Categories, Numbers
from tsnn_lab.recipes.table._network import TableNetwork
from tsnn_lab.recipes.table._points import as_points, some_rows
from tsnn_lab.recipes.table._schema import MIN_TEST_ROWS

_MODEL, _INDEPENDENT, _REAL = "model", "independent columns", "real rows"
_LIKELIHOOD, _NEARER = "log-likelihood", "closer to training, %"
_MAX_ROWS, _MAX_DETECTED_ROWS = 20_000, 5000
_SEARCHED_CELLS = 15_000
"""Closest rows are found for as many rows as have this many cells, and at least 200."""

Figures = dict[str, dict[str, SupportsFloat]]


def evaluate(network: TableNetwork, test: Data, train: Frame, rng: np.random.Generator) -> Report:
    """`train` is None if the training rows are not at hand."""
    schema = network.schema
    frame = schema.matched(test, "test")
    if absent := [name for name in schema.names if name not in frame]:
        raise InputError(f"test lacks the columns {absent}.")
    if len(frame) < MIN_TEST_ROWS:
        raise InputError(
            f"A report needs at least {MIN_TEST_ROWS} rows, but test has {len(frame)}."
        )
    cells, unseen = schema.encode(frame)
    for fault in unseen:
        if not isinstance(fault.column, Categories):
            raise fault.error("test")
    models = {_MODEL: network, _INDEPENDENT: network.with_weights(np.zeros_like(network.weights))}
    log_probs = {name: _queries.log_probs(model, cells) for name, model in models.items()}
    figures: Figures = {_LIKELIHOOD: {n: metrics.log_likelihood(x) for n, x in log_probs.items()}}

    real = some_rows(as_points(schema.columns, frame), _MAX_ROWS, rng)
    drawn = _queries.completed(network, schema.unknown(len(real)).values, True, rng)
    others = {_MODEL: as_points(schema.columns, schema.decode(drawn))}
    others[_INDEPENDENT] = rng.permuted(others[_MODEL], axis=0)
    is_number = np.array([isinstance(column, Numbers) for column in schema.columns])
    seen = None if train is None else as_points(schema.columns, train)
    if seen is not None:
        others[_REAL] = some_rows(seen, len(real), rng)
    for name, rows in others.items():
        for figure, value in _likenesses(real, rows, is_number).items():
            figures.setdefault(figure, {})[name] = value
    if seen is not None:
        figures |= _closeness(others[_MODEL], real, seen, is_number, rng)

    shapes = _likeness.shape_errors(real, others[_MODEL], is_number)
    notes = _notes(
        len(real), f"{schema.names[shapes.argmax()]!r} ({shapes.max():.1%})", seen is not None
    )
    notes += [
        f"{fault.count:,} test cells of {fault.column.name!r} have a category that the fit never "
        f"saw, such as {fault.cell!r}. They count as missing."
        for fault in unseen
    ]
    warnings = _warnings(figures, log_probs[_MODEL] - log_probs[_INDEPENDENT], len(is_number))
    if warnings:
        warn(" ".join(warnings), TrainingWarning)
    return Report(f"TableFlow on {len(frame):,} test rows", figures, notes, warnings)


def _likenesses(real: Floats, other: Floats, is_number: Mask) -> dict[str, float]:
    found = {"column shapes, %": 100 * float(_likeness.shape_errors(real, other, is_number).mean())}
    if len(is_number) > 1:
        found["pair trends, %"] = 100 * _likeness.trend_error(real, other, is_number)
    return found | {"detection": _likeness.detection(real[:_MAX_DETECTED_ROWS], other, is_number)}


def _closeness(
    drawn: Floats, test: Floats, train: Floats, is_number: Mask, rng: np.random.Generator
) -> Figures:
    """Whether the draws lie closer to the training rows than rows that the fit never saw."""
    count, size = max(_SEARCHED_CELLS // len(is_number), 200), min(len(train), len(test))
    seen = some_rows(train, _MAX_ROWS, rng)

    def distances(rows: Floats, among: Floats) -> Floats:
        return _likeness.closest_distances(rows[:count], among, seen, is_number)

    lead = np.sign(distances(drawn, test[:size]) - distances(drawn, seen[:size]))
    # The chance in which real rows are on each side adds to that in the draws.
    error = 50 * float(lead.std()) * np.sqrt(1 / len(lead) + 1 / size)
    both = {_MODEL: drawn, _REAL: test}
    return {
        "distance to training": {n: float(np.median(distances(x, seen))) for n, x in both.items()},
        _NEARER: {_MODEL: metrics.Estimate(50 + 50 * float(lead.mean()), error)},
        "copies of training, %": {
            n: 100 * _likeness.copied_share(x, train) for n, x in both.items()
        },
    }


def _warnings(figures: Figures, gains: Floats, columns: int) -> list[str]:
    warnings, gain = [], metrics.log_likelihood(gains)
    if -gain.value > 2 * gain.error + 0.02 * columns:
        warnings.append(
            "Independent columns fit the test rows better than the model does. It is overfitting, "
            "or the test rows differ from the training rows."
        )
    nearer = figures.get(_NEARER, {}).get(_MODEL)
    if isinstance(nearer, metrics.Estimate) and nearer.value > 55 + 3 * nearer.error:
        warnings.append(
            "The draws lie closer to the training rows than to the test rows. The model may be "
            "copying, or the test rows differ from the training rows."
        )
    return warnings


def _notes(count: int, worst: str, has_training_rows: bool) -> list[str]:
    notes = [
        "Log-likelihood: nats a row, ± one standard error; higher is better.",
        f"Shapes, trends and detection compare {count:,} test rows with as many others; lower is "
        f"better. The column with the worst shape is {worst}.",
        "Detection is the AUC of boosted trees that try to tell the two apart; 0.5 is perfect.",
    ]
    if not has_training_rows:
        return [*notes, "Without the training rows (train=), copying is not checked."]
    return [
        *notes,
        f"A perfect model would match '{_REAL}', and half of its draws would be closer to a "
        "training row than to a test row. These figures are no guarantee of privacy.",
    ]
