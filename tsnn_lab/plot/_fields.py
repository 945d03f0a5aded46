"""Pictures of images and of fitted functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._image import as_image
from tsnn_lab.plot._style import BLUE, GREY, PLAIN, label_axes, legend, panel


def image(pixels: Any, *, title: str | None = None, ax: Any = None) -> Axes:
    """A grey, RGB or RGBA image, with values clipped to 0-1."""
    values = np.clip(as_image(pixels, "The image"), 0, 1)
    height, width, channels = values.shape
    if channels not in (1, 3, 4):
        raise InputError(f"An image to show must have 1, 3 or 4 channels, got {channels}.")
    axes = panel(ax, (5.0, float(np.clip(5 * height / width, 2, 8))))
    axes.imshow(values[..., 0] if channels == 1 else values, cmap="gray", vmin=0, vmax=1)
    axes.set_axis_off()
    if title is not None:
        axes.set_title(title, **PLAIN)
    return axes


def surface(
    values: ArrayLike,
    bounds: Sequence[tuple[float, float]],
    names: Sequence[str],
    label: str,
    ax: Any,
) -> Axes:
    """A function of two inputs. The rows of `values` go up the second."""
    axes = panel(ax, (6.0, 4.6))
    shown = axes.imshow(
        values, origin="lower", extent=(*bounds[0], *bounds[1]), aspect="auto", cmap="viridis"
    )
    axes.figure.colorbar(shown, ax=axes, aspect=28, pad=0.02).set_label(label, **PLAIN)
    label_axes(axes, *names)
    return axes


def fit_curve(
    line: ArrayLike,
    values: ArrayLike,
    x: ArrayLike | None,
    y: ArrayLike | None,
    names: Sequence[str],
    ax: Any,
) -> Axes:
    """A function of one input, over the points that it was fitted to."""
    axes = panel(ax)
    [curve] = axes.plot(line, values, color=BLUE, zorder=3)
    if x is not None and y is not None:
        points = axes.scatter(x, y, s=6, color=GREY, alpha=0.4, linewidths=0)
        legend(axes, [(curve, "model"), (points, "data")])
    label_axes(axes, *names)
    return axes


def parity(targets: ArrayLike, predictions: ArrayLike, name: str, ax: Any) -> Axes:
    """Predictions against targets, which a perfect fit puts on the diagonal."""
    axes = panel(ax, (4.8, 4.6))
    axes.scatter(targets, predictions, s=6, color=BLUE, alpha=0.5, linewidths=0)
    middle = float(np.median(np.asarray(targets)))
    axes.axline((middle, middle), slope=1, color=GREY, linewidth=1)
    label_axes(axes, f"{name}, target", f"{name}, predicted")
    return axes
