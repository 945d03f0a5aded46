"""Colours, panels and text for a recipe's own pictures. They leave rcParams as they are."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import FontProperties
from matplotlib.gridspec import SubplotSpec
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from tsnn_lab.base import Data, InputError
from tsnn_lab.data import as_image

AnyFigure = Figure | SubFigure

# Okabe and Ito's colours, which stay distinct in every common kind of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = PALETTE[:2]
GREY = "#666666"
_SMALL = 8.5

PLAIN = {"parse_math": False, "usetex": False}
"""Text properties that show a user's `$`, `\\` and `_` as they are."""


def panel(ax: Axes | None, size: tuple[float, float] = (6.0, 4.0)) -> Axes:
    if ax is None:
        return add_panel(figure(None, size), 1, 1, 1)
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, got a {type(ax).__name__}.")
    return ax


def figure(fig: AnyFigure | None, size: tuple[float, float]) -> AnyFigure:
    if fig is None:
        return plt.figure(figsize=size, layout="constrained")
    if not isinstance(fig, Figure | SubFigure):
        raise InputError(f"fig must be a matplotlib Figure, got a {type(fig).__name__}.")
    if fig.axes:
        raise InputError("fig must be empty. Pass a new figure, or one of fig.subfigures(...).")
    return fig


def add_panel(fig: AnyFigure, *place: int | SubplotSpec, **options: Axes | None) -> Axes:
    ax: Axes = fig.add_subplot(*place, **options)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def wrapped(panels: int) -> tuple[int, int]:
    """Rows and columns: one row if it stays legible, else even rows of at most four."""
    rows = 1 if panels <= 5 else math.ceil(panels / 4)
    return rows, math.ceil(panels / rows)


def fit_label(text: str, width: float, font: FontProperties | float, lines: int = 4) -> str:
    """`text` wrapped to `width` points, in a font or a font size.

    What `lines` cannot hold is cut from the middle, since units and indices come at the end.

    >>> fit_label("Distance to the nearest railway station in km", 135, 10).splitlines()
    ['Distance to the nearest', 'railway station in km']
    """
    properties = font if isinstance(font, FontProperties) else FontProperties(size=font)

    def is_too_wide(line: str) -> bool:
        return bool(text_to_path.get_text_width_height_descent(line, properties, False)[0] > width)

    def longest(piece: Callable[[int], str]) -> int:
        return max(bisect.bisect(range(1, 200), False, key=lambda n: is_too_wide(piece(n))), 1)

    def wrap(rest: str, left: int) -> str:
        if len(rest) < 2 or (len(rest) < 200 and not is_too_wide(rest)):
            return rest
        if left == 1:
            return "…" + rest[-longest(lambda n: "…" + rest[-n:]) :]
        count = longest(lambda n: rest[:n])
        count = max(rest.rfind(" ", 0, count + 1), rest.rfind("_", 0, count)) + 1 or count
        return rest[:count].rstrip() + "\n" + wrap(rest[count:], left - 1)

    parts = text.split("\n")
    return "\n".join(wrap(part, max(lines // len(parts), 1)) for part in parts)


def _set_text(artist: Text, text: str, width: float, lines: int = 4) -> None:
    """As plain text that keeps within `width` points, in smaller letters if it is long."""
    if fit_label(text, width, artist.get_fontproperties(), lines) != text:
        artist.set_fontsize(min(float(artist.get_fontsize()), _SMALL))
    artist.set(text=fit_label(text, width, artist.get_fontproperties(), lines), **PLAIN)


def _room(owner: Axes | AnyFigure) -> tuple[float, float]:
    """Its width and height in points, with part of the gap to its neighbours."""
    width, height = (float(side) * 72 / owner.figure.dpi for side in owner.bbox.size)
    return width + min(0.15 * width, 14), height + min(0.15 * height, 14)


def label_axes(ax: Axes, x: str, y: str) -> None:
    width, height = _room(ax)
    _set_text(ax.xaxis.label, x, width)
    # The layout will take the room for a tall x label from the panel.
    _set_text(ax.yaxis.label, y, height * (0.85 if "\n" in ax.get_xlabel() else 1))


def set_title(ax: Axes, title: str, size: str | None = None) -> None:
    _set_text(ax.set_title("", {"fontsize": size} if size else None), str(title), _room(ax)[0])


def legend(
    owner: Axes | AnyFigure, entries: Sequence[tuple[Artist, str]], **options: Any
) -> Legend:
    """`options` are those of matplotlib's legend."""
    options = {"frameon": False, "loc": "best", **options}
    # The labels are set afterwards, because a legend may drop one that starts with "_".
    made: Legend = owner.legend([handle for handle, _ in entries], ["-"] * len(entries), **options)
    width = (0.7 if isinstance(owner, Axes) else 0.24) * _room(owner)[0]
    for text, (_, label) in zip(made.get_texts(), entries, strict=True):
        _set_text(text, label, width, 4 if len(entries) <= 6 else 1)
    made.get_title().set(**PLAIN)
    return made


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
