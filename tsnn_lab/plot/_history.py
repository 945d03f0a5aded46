"""The curves of a training run."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter

from tsnn_lab.base import Floats, InputError
from tsnn_lab.plot import parts
from tsnn_lab.train import History


def history(history_or_model: object, *, ax: Axes | None = None) -> Axes:
    """Draw the training loss, raw and smoothed, the validation loss, and the step that was kept.

    The limits pass over spikes and the steep first steps. A positive loss that spans decades gets
    a logarithmic axis.
    """
    record = getattr(history_or_model, "history", history_or_model)
    if not isinstance(record, History):
        kind = type(history_or_model).__name__
        raise InputError(f"Expected a History or a fitted model, got a {kind}.")
    steps, loss = _finite(np.arange(1, len(record.loss) + 1), record.loss)
    checks, validation = _finite(record.validation_steps, record.validation_loss)
    if not len(loss):
        raise InputError(
            "The history has no finite loss to draw. Fit the model first; a saved model keeps its "
            "history only with training_state=True."
        )
    typical = median_filter(loss, 5, mode="mirror")
    log = min(loss.min(), validation.min(initial=1)) > 0 and typical.max() > 50 * typical.min()
    spikes = abs(loss - typical) > 2 * np.ptp(typical)
    smooth = _running_mean(np.where(spikes, typical, loss))

    ax = parts.panel(ax)
    ax.plot(steps, loss, color=parts.BLUE, alpha=0.18, linewidth=0.6)
    (line,) = ax.plot(steps, smooth, color=parts.BLUE, lw=1.8, marker="o" * (len(loss) == 1))
    entries: list[tuple[Artist, str]] = [(line, "training")]
    if len(validation):
        marker = "o" * (len(validation) <= 40)
        (line,) = ax.plot(checks, validation, color=parts.ORANGE, lw=1.6, marker=marker, ms=3)
        entries.append((line, "validation"))
    if record.best_step > 0:
        line = ax.axvline(record.best_step, color=parts.GREY, linestyle="dashed", linewidth=1)
        entries.append((line, f"best step ({record.best_step:,})"))
    if log:
        ax.set_yscale("log")
    ax.set_ylim(*_limits(loss, smooth, validation, log))
    ax.locator_params("x", integer=True)
    parts.label_axes(ax, "step", "loss")
    parts.legend(ax, entries, frameon=True, edgecolor="none")
    return ax


def _finite(steps: ArrayLike, values: Floats) -> tuple[Floats, Floats]:
    finite = np.isfinite(values)
    return np.asarray(steps, np.float64)[finite], np.asarray(values, np.float64)[finite]


def _running_mean(values: Floats) -> Floats:
    """Centred, so it does not lag, and narrow at the start, where the loss falls fastest."""
    index = np.arange(len(values))
    reach = np.minimum(index // 4, len(values) // 60)
    first, end = index - reach, np.minimum(index + reach + 1, len(values))
    # Summed from the end, so that a huge first loss does not swamp the small late ones.
    after = np.append(np.cumsum(values[::-1])[::-1], 0)
    return np.asarray((after[first] - after[end]) / (end - first))


def _limits(loss: Floats, smooth: Floats, validation: Floats, log: bool) -> Floats:
    if log:
        loss, smooth, validation = np.log(loss), np.log(smooth), np.log(validation)
    low = min(smooth.min(), np.quantile(loss, 0.02), validation.min(initial=np.inf))
    high = np.quantile(smooth, 1 if log else 0.98)
    if len(validation):
        high = max(high, np.quantile(validation, 0.9, method="lower"))
    span = high - low or max(abs(high), 1.0)
    limits = np.array([low - 0.05 * span, high + (0.05 if log else 0.25) * span])
    return np.exp(limits) if log else limits
