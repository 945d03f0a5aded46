"""Pictures of fitted functions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tsnn_lab.plot.parts import (
    BLUE,
    GREY,
    label_axes,
    legend,
    panel,
)


def surface(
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


def fit_curve(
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


def parity(targets: ArrayLike, predictions: ArrayLike, name: str, ax: Axes | None) -> Axes:
    """Predictions against targets, which a perfect fit puts on the diagonal."""
    axes = panel(ax, (4.8, 4.6))
    axes.scatter(targets, predictions, s=6, color=BLUE, alpha=0.5, linewidths=0)
    middle = float(np.median(np.asarray(targets)))
    axes.axline((middle, middle), slope=1, color=GREY, linewidth=1)
    label_axes(axes, f"{name}, target", f"{name}, predicted")
    return axes
