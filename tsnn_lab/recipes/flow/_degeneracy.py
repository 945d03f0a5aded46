"""Finds traits of data that have no density, and would make a flow grow spikes."""

import numpy as np

from tsnn_lab.base import DataWarning, Floats, Indices, InputError, warn
from tsnn_lab.data import Table

_FEW_VALUES = 8
_ATOM_SHARE = 0.02


def require_varying(table: Table) -> None:
    for column in np.flatnonzero(table.values.min(axis=0) == table.values.max(axis=0)):
        raise InputError(
            f"The {table.label(int(column))} is constant ({table.values[0, column]:g}), so it has "
            "no density. Leave it out."
        )


def warn_if_dependent(sample: Table) -> None:
    """Warn of a column that is a copy of another, or a linear function of others."""
    values = sample.values
    centred = values - np.median(values, axis=0)
    scaled = centred / (
        np.quantile(np.abs(centred), 0.9, axis=0) + np.abs(centred).max(axis=0) * 1e-12 + 1e-300
    )
    bulk = scaled[np.abs(scaled).max(axis=1) < 100]
    enough = len(bulk) > values.shape[1] + 1
    varying = np.flatnonzero(enough and np.ptp(bulk, axis=0) > 0)
    if len(varying) > 1:
        spreads, axes = np.linalg.eigh(np.corrcoef(bulk[:, varying].T))
        involved = varying[np.abs(axes[:, spreads < 1e-11]).max(axis=1, initial=0) > 1e-3]
    else:
        involved = np.flatnonzero(
            (values[:, :, None] == values[:, None])[:100].all(axis=0).sum(axis=0) > 1
        )
    if len(involved):
        warn(
            f"The {' and '.join(sample.label(int(i)) for i in involved)} are copies or linear "
            "functions of each other, so the true density is infinite and the fit will be a thin "
            "sheet. Leave one out.",
            DataWarning,
        )


def rounding_steps(sample: Table, dequantize: bool) -> Floats:
    """The step that each column was rounded to, or zero. Warns where spreading is not enough.

    Cells that are NaN are passed over.
    """
    steps = np.zeros(sample.values.shape[1])
    for i, column in enumerate(sample.values.T):
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        steps[i] = _step(values, counts)
        top = int(counts.argmax())
        runner_up = np.delete(counts, top).max(initial=0)
        if steps[i] and len(values) <= _FEW_VALUES:
            done = f"was spread over steps of {steps[i]:g}" if dequantize else "will get spikes"
            warn(
                f"The {sample.label(i)} has only {len(values)} distinct values, and {done}. If it "
                "is a category, pass it as context= instead.",
                DataWarning,
            )
        elif counts[top] > max(_ATOM_SHARE * len(column), 3 * runner_up, 5):
            warn(
                f"{counts[top] / len(column):.0%} of the {sample.label(i)} is exactly "
                f"{values[top]:g}. It was not taken as a point mass, so the fit has a spike there. "
                "Consider fitting those rows separately.",
                DataWarning,
            )
    return steps * dequantize


def _step(values: Floats, counts: Indices) -> float:
    """The lattice that most values lie on, if many of them repeat."""
    repeated = counts > 1
    if len(values) < 2 or counts[repeated].sum() < 0.2 * counts.sum():
        return 0.0
    # Values that repeat mark the lattice even if a few others were recorded more finely.
    gaps = np.diff(values[repeated] if repeated.sum() > 3 else values)
    # Whole degrees Fahrenheit, written as Celsius to one decimal, have gaps of 0.5 and 0.6.
    # Hundredths of an inch, written as millimetres, have gaps of 0.2 and 0.3.
    usual = gaps[gaps < 1.6 * np.median(gaps)].mean()
    if len(gaps) > _FEW_VALUES and (even := np.abs(gaps / usual - 1) < 0.26).mean() > 0.75:
        return float(f"{gaps[even].mean():.4g}")
    for step in np.quantile(gaps, [0.25, 0], method="lower"):
        multiples = gaps / step
        if np.mean((np.abs(multiples - np.round(multiples)) < 0.02) & (multiples < 1e3)) > 0.8:
            return float(f"{step:.4g}")
    return 0.0
