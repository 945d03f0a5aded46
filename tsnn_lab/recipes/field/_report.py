"""A field's report and its natural picture."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tsnn_lab import metrics
from tsnn_lab.base import AnyArray, InputError, Report
from tsnn_lab.data import Names
from tsnn_lab.nn import Field
from tsnn_lab.plot.parts import BLUE, GREY, image, label_axes, legend, panel

_SHOWN_ROWS = 3000


def _labels(names: Names, count: int, word: str) -> list[str]:
    return list(names or (f"{word} {i}" for i in range(count)))


def report(field: Field, predicted: AnyArray, y: AnyArray) -> Report:
    """`predicted` and `y` are rows or images."""
    predicted, y = (a.reshape(-1, field.outputs).astype(np.float64) for a in (predicted, y))
    labels = _labels(field.output_names, y.shape[1], "output")
    parts = {"all": slice(None)} | (
        {label: slice(i, i + 1) for i, label in enumerate(labels)} if len(labels) > 1 else {}
    )
    peak = 1.0 if y.min() >= 0 and y.max() <= 1 else float(np.ptp(y)) or 1.0
    rows: dict[str, dict[str, float]] = {}
    for label, part in parts.items():
        errors = predicted[:, part] - y[:, part]
        square, variance = float(np.mean(errors**2)), float(y[:, part].var(axis=0).mean())
        figures = {
            "PSNR, dB": metrics.psnr(predicted[:, part], y[:, part], peak=peak),
            "RMS error": square**0.5,
            "mean absolute error": float(np.abs(errors).mean()),
            "largest error": float(np.abs(errors).max()),
            "mean error": float(errors.mean()),
            "R²": 1 - square / variance if variance else float("nan"),
        }
        for name, value in figures.items():
            rows.setdefault(name, {})[label] = value
    return Report(
        f"NeuralField on {len(y):,} rows", rows, [f"PSNR is against a peak of {peak:.4g}."]
    )


def draw(
    field: Field, rows: tuple[AnyArray, AnyArray] | None, output: int | None, ax: Axes | None
) -> Axes:
    inputs = _labels(field.input_names, field.inputs, "input")
    at = output or 0
    label = _labels(field.output_names, field.outputs, "output")[at]
    if field.image_size or field.corner_aligned:
        pixels = np.atleast_3d(field.predict_image(field.image_size or 512))
        # MiniDXNN's second output is unused.
        grey = output is not None or field.outputs not in (3, 4)
        return image(pixels[..., at] if grey else pixels[..., :3], ax=ax)
    if field.inputs == 2:
        values = np.atleast_3d(field.predict_image(400))[..., at]
        return _surface(values, field.bounds, names=inputs, label=label, ax=ax)
    x, y = (None, None) if rows is None else (rows[0][:_SHOWN_ROWS], rows[1][:_SHOWN_ROWS, at])
    if field.inputs == 1:
        line = np.linspace(*field.bounds[0], 1000)
        values = np.asarray(field.predict(line[:, None])).reshape(len(line), -1)[:, at]
        seen = None if x is None else x[:, 0]
        return _fit_curve(line, values, seen, y, names=(inputs[0], label), ax=ax)
    if x is None or y is None:
        raise InputError(
            "With over 2 inputs, plot compares predictions with targets. Pass x and y."
        )
    return _parity(y, np.asarray(field.predict(x)).reshape(len(x), -1)[:, at], name=label, ax=ax)


def _surface(
    values: ArrayLike,
    bounds: Sequence[tuple[float, float]],
    names: Sequence[str],
    label: str,
    ax: Axes | None,
) -> Axes:
    """A function of two inputs. The rows of `values` go up the second."""
    axes = panel(ax, (6.0, 4.6))
    shown = axes.imshow(
        values, origin="lower", extent=(*bounds[0], *bounds[1]), aspect="auto", cmap="viridis"
    )
    label_axes(axes.figure.colorbar(shown, ax=axes, aspect=28, pad=0.02).ax, "", label)
    label_axes(axes, *names)
    return axes


def _fit_curve(
    line: ArrayLike,
    values: ArrayLike,
    x: ArrayLike | None,
    y: ArrayLike | None,
    names: Sequence[str],
    ax: Axes | None,
) -> Axes:
    """A function of one input, over the points that it was fitted to."""
    axes = panel(ax)
    [curve] = axes.plot(line, values, color=BLUE, zorder=3)
    if x is not None and y is not None:
        points = axes.scatter(x, y, s=6, color=GREY, alpha=0.4, linewidths=0)
        legend(axes, [(curve, "model"), (points, "data")])
    label_axes(axes, *names)
    return axes


def _parity(targets: ArrayLike, predictions: ArrayLike, name: str, ax: Axes | None) -> Axes:
    """Predictions against targets, which a perfect fit puts on the diagonal."""
    axes = panel(ax, (4.8, 4.6))
    axes.scatter(targets, predictions, s=6, color=BLUE, alpha=0.5, linewidths=0)
    middle = float(np.median(np.asarray(targets)))
    axes.axline((middle, middle), slope=1, color=GREY, linewidth=1)
    label_axes(axes, f"{name}, target", f"{name}, predicted")
    return axes
