"""Importance weights, and the error that they leave."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import InputError
from tsnn_lab.plot._style import BLUE, PALETTE, add_panel, figure, label_axes, legend

Floats = NDArray[np.float64]


def weights_and_errors(
    weights: Floats, counts: Floats, errors: Mapping[str, Floats], fig: Any
) -> Any:
    """A histogram of weights whose mean is 1, and curves of relative error against `counts`."""
    if not weights.any():
        raise InputError("Every weight is zero, so there is nothing to draw.")
    fig = figure(fig, (9.0, 3.4))
    left, right = add_panel(fig, 1, 2, 1), add_panel(fig, 1, 2, 2)
    left.hist(weights, 80, range=(0, max(weights.max(), 2)), log=True, color=BLUE)
    label_axes(left, "weight / mean weight", f"points, of {len(weights):,}")
    lines = [
        right.loglog(counts, curve, "o-", color=colour, markersize=4)[0]
        for curve, colour in zip(errors.values(), PALETTE, strict=False)
    ]
    legend(right, list(zip(lines, errors, strict=True)))
    label_axes(right, "evaluations", "relative error")
    return fig
