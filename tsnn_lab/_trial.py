"""A device's trial: a training step and a query of a small field, compared with float64.

It runs in a child process that runtime/_verdicts.py starts.
"""

import json
import sys
from pathlib import Path

import numpy as np

from tsnn_lab import nn, train
from tsnn_lab.base import DeviceError, Floats, Record, ShaderError
from tsnn_lab.runtime import open_untried

_ROWS, _WIDTH, _VERTICES = 300, 16, 9
_LIMITS = {"float32": 1e-3, "half": 5e-2}


def reference(weights: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The field's outputs, and the gradient of their mean squared error."""
    first, second, table = np.split(weights, [2 * _WIDTH, 3 * _WIDTH])
    first, table = first.reshape(_WIDTH, 2), table.reshape(-1, 2)
    position = x * (_VERTICES - 2) + 0.5
    shares = np.maximum(1 - np.abs(position - np.arange(len(table))), 0)
    features = shares @ table
    hidden = np.tanh(features @ first.T)
    outputs = hidden @ second[:, None]
    d_outputs = 2 * (outputs - y) / len(x)
    d_sums = d_outputs * second * (1 - hidden**2)
    parts = (d_sums.T @ features, d_outputs.T @ hidden, shares.T @ d_sums @ first)
    return outputs, np.concatenate([part.ravel() for part in parts])


def largest_error(kind: str, precision: str) -> float:
    """It is relative, and NaN if the device gave any."""
    rng = np.random.default_rng(0)
    x, y = rng.random((2, _ROWS, 1), np.float32).astype(np.float64)
    grid = nn.DenseGrid(1, base_resolution=_VERTICES - 1)
    network = nn.MLP((_WIDTH,), "tanh", bias=False)
    field = nn.Field(grid, network, inputs=1, bounds=(0, 1), device=kind, precision=precision)
    field.weights = rng.normal(0, 0.5, len(field.weights))
    before = field.weights.astype(np.float64)
    outputs, gradient = reference(before, x, y)
    predicted = np.asarray(field.predict(x)).reshape(outputs.shape)
    train.Trainer(field, train.Supervised(nn.L2()), optimizer=nn.SGD(1.0)).step(train.Rows(x, y))
    pairs = ((predicted, outputs), (before - field.weights, gradient))
    return float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]))


def verdict(kind: str, keeps_kernels: bool) -> Record:
    """The fields of a `Verdict`."""
    try:
        has_half = open_untried(kind, keeps_kernels).half_backend.half
        errors = {name: largest_error(kind, name) for name in ["float32", *["half"] * has_half]}
    except (DeviceError, ShaderError, MemoryError) as error:
        return {"failure": f"failed. {error}", "is_lasting": False}
    for precision, found in errors.items():
        if not found < _LIMITS[precision]:
            cure = " TSNN_LAB_PORTABLE=1 leaves its matrix units unused." * (precision == "half")
            return {"failure": f"gave wrong numbers, with a relative error of {found:.2g}.{cure}"}
    return {"error": max(errors.values())}


def main() -> None:
    kind, keeps_kernels, result = sys.argv[1:4]
    Path(result).write_text(json.dumps(verdict(kind, keeps_kernels == "1")))
