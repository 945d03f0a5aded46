"""The training curve as a tile."""

import numpy as np

from tsnn_lab.train._state import History
from tsnn_lab.widgets._tiles import BLUE, ORANGE, Floats, Mark, Tile

_POINTS = 128
_LOG_SPAN = 100
"""A positive loss that falls by this factor gets a logarithmic axis."""


def curve_tile(history: History, step: int, end: int) -> Tile:
    """At `step` of a schedule that runs to `end`."""
    title = f"step {step:,}" + f" of {end:,}" * (end > step)
    title += f", {history.status}" * (history.status in ("stopped early", "diverged"))
    # A model that was saved without its history has a record of only its latest steps.
    first = step - history.steps
    training = _averaged(history.loss) + np.array([first, 0])
    if not len(training):
        return Tile(title, note="The training curve will be here.")
    validation = np.column_stack([history.validation_steps, history.validation_loss])
    validation = validation[np.isfinite(validation[:, 1])]
    curves = [("training", BLUE, training), ("validation", ORANGE, validation)]
    labels = [f"{name} {points[-1, 1]:.4g}" if len(points) else "" for name, _, points in curves]
    # Validation begins before the first step, where the loss dwarfs all that follows.
    values = np.concatenate([training[:, 1], validation[1:, 1]])
    log = bool(values.min() > 0 and values.max() > _LOG_SPAN * values.min())
    if log:
        values = np.log10(values)
        for _, _, points in curves:
            points[:, 1] = np.log10(np.maximum(points[:, 1], 1e-300))
    low, high = values.min(), values.max() if log else np.quantile(values, 0.97)
    span = high - low or max(abs(high), 1.0)
    # The axis grows in jumps, so that the start of a long schedule is not a sliver.
    last = min(max(end, step), first + 2 ** history.steps.bit_length())
    limits = np.array([(first, last), (low - 0.05 * span, high + 0.25 * span)])
    marks = [
        Mark(points, colour, 1.5 * (len(points) > 1), label=label)
        for (_, colour, points), label in zip(curves, labels, strict=True)
        if len(points)
    ]
    return Tile(title, limits=limits, labels=("step", "loss"), marks=marks, log_y=log)


def _averaged(loss: Floats) -> Floats:
    """(step, mean loss) over equal runs of steps, without those that were skipped."""
    steps = np.flatnonzero(np.isfinite(loss))
    runs = steps * _POINTS // max(len(loss), 1)
    counts = np.bincount(runs)
    sums = np.column_stack([np.bincount(runs, steps + 1), np.bincount(runs, loss[steps])])
    return np.asarray(sums[counts > 0] / counts[counts > 0, None], np.float64)
