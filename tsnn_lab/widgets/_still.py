"""A picture that needs no widgets: an output of the cell, or else a matplotlib figure."""

import base64
import sys
from typing import Any

import numpy as np
from PIL.Image import Image

from tsnn_lab.widgets._canvas import encode


def notebook_shell() -> Any:
    """IPython's, if it is a notebook's kernel. Otherwise None."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return shell if getattr(shell, "kernel", None) is not None else None


class CellPicture:
    """One output, replaced in place. A saved notebook keeps the last picture."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._handle: Any = None

    def show(self, frame: Image, fine: bool = True) -> None:
        from IPython.display import display

        kind = "png" if fine else "jpeg"
        encoded = base64.b64encode(encode(frame, kind)).decode()
        bundle = {f"image/{kind}": encoded, "text/plain": self._text}
        if self._handle is None:
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)


class FigurePicture:
    """One figure of pyplot's, which `plt.show` and `plt.savefig` then find."""

    def __init__(self) -> None:
        self._image: Any = None

    def show(self, frame: Image, fine: bool = True) -> None:
        import matplotlib.pyplot as plt

        if self._image is None:
            figure = plt.figure(figsize=(frame.width / 100, frame.height / 100), dpi=100)
            axes = figure.add_axes((0, 0, 1, 1))
            axes.set_axis_off()
            self._image = axes.imshow(np.asarray(frame))
        else:
            self._image.set_data(np.asarray(frame))
