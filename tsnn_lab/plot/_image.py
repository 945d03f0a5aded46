"""An image as it is."""

import numpy as np
from matplotlib.axes import Axes

from tsnn_lab.base._errors import InputError
from tsnn_lab.base._types import Data
from tsnn_lab.data._image import as_image
from tsnn_lab.plot.parts import (
    panel,
    set_title,
)


def image(pixels: Data, *, title: str | None = None, ax: Axes | None = None) -> Axes:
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
