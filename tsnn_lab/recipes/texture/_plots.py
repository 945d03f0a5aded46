"""Decoded maps beside the originals."""

from collections.abc import Mapping

import numpy as np
from matplotlib.patches import Rectangle
from scipy.ndimage import uniform_filter

from tsnn_lab.base import AnyArray
from tsnn_lab.plot.parts import ORANGE, AnyFigure, figure, image, set_title

_CROP = 48
_LARGEST_SHOWN = 1024


def comparison(
    pictures: Mapping[str, AnyArray], error: AnyArray, label: str, fig: AnyFigure | None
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
