"""Pictures of images, of their errors, and of fitted functions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import uniform_filter

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._image import as_image
from tsnn_lab.plot._style import (
    BLUE,
    GREY,
    ORANGE,
    AnyFigure,
    figure,
    label_axes,
    legend,
    panel,
    set_title,
)

_CROP = 48
_LARGEST_SHOWN = 1024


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
        set_title(axes, title)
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
    label_axes(axes.figure.colorbar(shown, ax=axes, aspect=28, pad=0.02).ax, "", label)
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


def comparison(
    pictures: Mapping[str, NDArray[Any]], error: NDArray[Any], label: str, fig: AnyFigure | None
) -> AnyFigure:
    """The pictures and a map of `error`. The crop is where the error is greatest."""
    (height, width), count = error.shape, len(pictures) + 1
    shape = float(np.clip(height / width, 0.25, 2))
    fig = figure(fig, (3.2 * count + 0.8, 3.2 * (1 + shape) + 0.4))
    axes = fig.subplots(2, count, height_ratios=[shape, 1])
    side = min(_CROP, height, width)
    worst = np.unravel_index(uniform_filter(error, side).argmax(), error.shape)
    top, left = (
        int(np.clip(at - side // 2, 0, n - side)) for at, n in zip(worst, error.shape, strict=True)
    )
    step = -(-max(height, width) // _LARGEST_SHOWN)
    views = np.s_[::step, ::step], np.s_[top : top + side, left : left + side]
    highest = float(np.quantile(error[views[1]], 0.99)) or 1.0
    for row, view in zip(axes, views, strict=True):
        for ax, picture in zip(row, pictures.values(), strict=False):
            image(picture[view], ax=ax)
        shown = row[-1].imshow(error[view], cmap="magma", vmin=0, vmax=highest)
        row[-1].set_axis_off()
    for ax, title in zip(axes[0], [*pictures, label], strict=True):
        set_title(ax, title)
        corner = (left / step - 0.5, top / step - 0.5)
        ax.add_patch(Rectangle(corner, side / step, side / step, fill=False, color=ORANGE))
    fig.colorbar(shown, ax=axes[:, -1], extend="max", aspect=35)
    return fig
