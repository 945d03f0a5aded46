"""A field's report and its natural picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab import metrics
from tsnn_lab.base._errors import InputError
from tsnn_lab.base._report import Report
from tsnn_lab.plot import _fields
from tsnn_lab.recipes.field._objective import FieldData
from tsnn_lab.recipes.field._structure import FieldStructure

_SHOWN_ROWS = 3000


def _labels(names: Any, count: int, word: str) -> list[str]:
    return list(names or (f"{word} {i}" for i in range(count)))


def report(structure: FieldStructure, predicted: NDArray[Any], y: NDArray[Any]) -> Report:
    """`predicted` and `y` are (rows, outputs)."""
    predicted, y = predicted.astype(np.float64), y.astype(np.float64)
    labels = _labels(structure.columns.outputs, y.shape[1], "output")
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
    model: Any, structure: FieldStructure, data: FieldData | None, output: int | None, ax: Any
) -> Any:
    shape, columns = structure.shape, structure.columns
    inputs, outputs = (
        _labels(columns.inputs, shape.inputs, "input"),
        _labels(columns.outputs, shape.outputs, "output"),
    )
    bounds = structure.config()["bounds"]
    if columns.image_size or columns.corner_aligned:
        image = np.atleast_3d(model.predict_image(columns.image_size or 512))
        # MiniDXNN's second output is unused.
        grey = output is not None or shape.outputs not in (3, 4)
        return _fields.image(image[..., output or 0] if grey else image[..., :3], ax=ax)
    at = output or 0
    if shape.inputs == 2:
        values = np.atleast_3d(model.predict_image(400))[..., at]
        return _fields.surface(values, bounds, names=inputs, label=outputs[at], ax=ax)
    x = y = None
    if data is not None and data.x is not None:
        x = structure.inputs.unscale(data.x[:_SHOWN_ROWS])
        y = structure.targets.unscale(data.y[:_SHOWN_ROWS])[:, at]
    if shape.inputs == 1:
        line = np.linspace(bounds[0][0], bounds[0][1], 1000)
        values = model.predict(line[:, None]).reshape(len(line), -1)[:, at]
        return _fields.fit_curve(
            line, values, None if x is None else x[:, 0], y, names=(inputs[0], outputs[at]), ax=ax
        )
    if x is None or y is None:
        raise InputError(
            "With over 2 inputs, plot compares predictions with targets. Pass x and y."
        )
    return _fields.parity(y, model.predict(x).reshape(len(x), -1)[:, at], name=outputs[at], ax=ax)
