"""Colours, panels and text. Everything is set on the artists, so rcParams stay the user's."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.legend import Legend

from tsnn_lab.base._errors import InputError

AnyFigure = Figure | SubFigure

# Okabe and Ito's colours, which stay distinct in every common kind of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = PALETTE[:2]
GREY = "#666666"

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties that show a user's `$`, `\\` and `_` as they are."""


def panel(ax: Any, size: tuple[float, float] = (6.0, 4.0)) -> Axes:
    if ax is None:
        return add_panel(figure(None, size), 1, 1, 1)
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, got a {type(ax).__name__}.")
    return ax


def figure(fig: Any, size: tuple[float, float]) -> AnyFigure:
    if fig is None:
        return plt.figure(figsize=size, layout="constrained")
    if not isinstance(fig, Figure | SubFigure):
        raise InputError(f"fig must be a matplotlib Figure, got a {type(fig).__name__}.")
    if fig.axes:
        raise InputError("fig must be empty. Pass a new figure, or one of fig.subfigures(...).")
    return fig


def add_panel(fig: AnyFigure, *place: Any, **options: Any) -> Axes:
    ax: Axes = fig.add_subplot(*place, **options)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def wrapped(panels: int) -> tuple[int, int]:
    """Rows and columns: one row if it stays legible, else even rows of at most four."""
    rows = 1 if panels <= 5 else math.ceil(panels / 4)
    return rows, math.ceil(panels / rows)


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)


def legend(
    owner: Axes | AnyFigure, entries: Sequence[tuple[Artist, str]], **options: Any
) -> Legend:
    defaults: dict[str, Any] = {"frameon": False, "loc": "best"}
    # The labels are set afterwards, because a legend may drop one that starts with "_".
    made: Legend = owner.legend(
        [handle for handle, _ in entries], ["-"] * len(entries), **defaults | options
    )
    for text, (_, label) in zip(made.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)
    made.get_title().set(**PLAIN)
    return made
