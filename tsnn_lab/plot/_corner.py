"""Every column and every pair of columns, of one or two sets of samples."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from tsnn_lab.base import Data, Floats, InputError, check_int
from tsnn_lab.data import is_frame, query_table
from tsnn_lab.plot import _marks, parts
from tsnn_lab.plot._points import (
    Points,
    as_limits,
    as_points,
    as_texts,
    axis_names,
    column_indices,
    robust_limits,
)
from tsnn_lab.plot._view import Density, cell_centres

_COLOURS = (parts.BLUE, parts.ORANGE)
_FILLS = (0.16, 0.0)
_TRUTH: dict[str, Any] = {"color": parts.PALETTE[2], "linewidth": 1.2}


def corner(
    x: Data,
    reference: Data = None,
    *,
    context: Data = None,
    names: Iterable[str] | None = None,
    labels: Sequence[str] = ("model", "data"),
    weights: Data = None,
    reference_weights: Data = None,
    columns: Iterable[str | int] | int | None = None,
    max_columns: int = 8,
    limits: ArrayLike | Mapping[str, ArrayLike] | None = None,
    levels: Sequence[float] | float = (0.5, 0.9),
    reference_pairs: bool = True,
    truth: ArrayLike | None = None,
    fig: parts.AnyFigure | None = None,
) -> parts.AnyFigure:
    """Draw histograms on the diagonal, and credible contours over a light scatter below it.

    Args:
        x: an array, a DataFrame (its text columns are left out), or a model to sample.
        reference: the same, to compare with. A DataFrame is matched to `x` by name.
        context: one context of a conditional model.
        names: a label for every column of `x`.
        labels: what the legend calls `x` and `reference`.
        weights: of the rows of `x`, or the name of its column that holds them.
        reference_weights: likewise for `reference`.
        columns: the names or indices of the columns to show; by default the first `max_columns`.
        limits: (low, high) for each shown column, or a dict that gives them for some by name.
        levels: the share of the samples inside each contour.
        reference_pairs: False shows `reference` on the diagonal alone.
        truth: a point to mark, with a value for every column of `x`.

    >>> len(corner(np.random.default_rng(0).normal(size=(200, 2)), names=["mass", "spin"]).axes)
    3
    """
    shares = _marks.as_levels(levels)
    max_columns = check_int("max_columns", max_columns, 1)
    set_names = () if reference is None else as_texts(labels, "labels", 2)
    sets, support = _sets(x, reference, context, weights, reference_weights)
    dim = sets[0].dim
    titles = axis_names(names, dim, sets[0].names, sets[-1].names)
    # A column answers to its label, unless the data have a name of their own for it.
    keys = sets[0].names or titles
    shown = list(range(min(dim, max_columns))) if columns is None else column_indices(columns, keys)
    sets = [points.select(shown) for points in sets]
    box = _limits(limits, sets, None if support is None else support[shown], keys, shown)
    point = None if truth is None else query_table(truth, "truth", dim, None).values[0, shown]

    side = float(np.clip(1.6 * len(shown) + 1.4, 4.5, 12))
    fig = parts.figure(fig, (side, side if len(shown) > 1 else 3.4))
    grid = fig.add_gridspec(len(shown), len(shown))
    for row, column in np.transpose(np.tril_indices(len(shown))).tolist():
        ax = parts.add_panel(fig, grid[row, column])
        if row == column:
            _draw_column(ax, [points.select([row]) for points in sets], box[row])
        else:
            pairs = [points.select([column, row]) for points in sets[: 2 if reference_pairs else 1]]
            _draw_pair(ax, pairs, box[[column, row]], shares)
        if point is not None:
            ax.axvline(point[column], **_TRUTH)
        if point is not None and row != column:
            ax.axhline(point[row], **_TRUTH)
        bottom, left = row == len(shown) - 1, column == 0 and row > 0
        parts.label_axes(ax, titles[shown[column]] * bottom, titles[shown[row]] * left)
        _set_ticks(ax, bottom, left)
    fig.align_ylabels()

    entries: list[tuple[Artist, str]] = [
        (Patch(edgecolor=colour, facecolor=to_rgba(colour, fill), linewidth=1.4), name)
        for name, colour, fill in zip(set_names, _COLOURS, _FILLS, strict=False)
    ]
    if point is not None:
        entries.append((Line2D([], [], **_TRUTH), "truth"))
    if len(shown) > 1:
        entries += _marks.level_entries(shares, parts.GREY)
    note = f"{len(shown)} of {dim} columns shown" if len(shown) < dim else None
    if entries or note:
        parts.legend(fig, entries, title=note, loc="upper right", alignment="left")
    return fig


def _sets(
    x: Data, reference: Data, context: Data, weights: Data, reference_weights: Data
) -> tuple[list[Points], Floats | None]:
    """The samples to draw, and the support of `x` if it is a model."""
    if context is not None and not (_is_model(x) or _is_model(reference)):
        raise InputError("context applies only to a model, but samples were given.")
    if reference is None and reference_weights is not None:
        raise InputError("reference_weights belong to reference, which was not given.")
    sets: list[Points] = []
    for name, given, shares in (("x", x, weights), ("reference", reference, reference_weights)):
        match = sets[0].names if sets else None
        if _is_model(given):
            if shares is not None:
                raise InputError(f"{name} is a model, so it takes no weights.")
            sets.append(_model_points(Density(given, context), name, match))
        elif given is not None or not sets:
            sets.append(as_points(given, name, shares, match))
    if sets[-1].dim != sets[0].dim:
        raise InputError(f"x has {sets[0].dim} columns, but reference has {sets[-1].dim}.")
    return sets, Density(x).support if _is_model(x) else None


def _is_model(x: Data) -> bool:
    return not is_frame(x) and hasattr(x, "log_prob")


def _model_points(model: Density, name: str, match: tuple[str, ...] | None) -> Points:
    if model.draws is None:
        raise InputError(f"{name} has no sample method. Pass samples instead.")
    if match is not None and model.names is not None:
        return model.draws.select(column_indices(match, model.names, "x"))
    return Points(model.draws.values, model.draws.weights, model.names)


def _limits(
    limits: Data, sets: list[Points], support: Floats | None, keys: Sequence[str], shown: list[int]
) -> Floats:
    if limits is not None and not isinstance(limits, Mapping):
        return as_limits(limits, len(shown))
    box = robust_limits(sets, support)
    for column, pair in (limits or {}).items():
        (index,) = column_indices(column, keys, "limits")
        if index in shown:
            box[shown.index(index)] = as_limits(pair, 1)[0]
    return box


def _draw_column(ax: Axes, sets: list[Points], limits: Floats) -> None:
    edges = _marks.bin_edges(min(sets, key=lambda points: points.effective_size), limits, most=50)
    for points, colour, fill in zip(sets, _COLOURS, _FILLS, strict=False):
        shade = to_rgba(colour, fill)
        _marks.histogram(
            ax, points, edges, edgecolor=colour, facecolor=shade, fill=True, linewidth=1.3
        )
    ax.set(xlim=limits, yticks=[])
    ax.spines["left"].set_visible(False)


def _draw_pair(ax: Axes, sets: list[Points], limits: Floats, levels: Floats) -> None:
    centres = cell_centres(limits, _marks.CELLS)
    # Equal numbers of dots, so that neither set seems to have the longer tails.
    dots = min(1000, *(len(points.values) for points in sets))
    for points, colour, fill in zip(sets, _COLOURS, _FILLS, strict=False):
        _marks.scatter(
            ax, _marks.uncrowded(points.thinned(dots), limits, 48), colour, size=0.3, alpha=0.3
        )
        log_grid, heights = _marks.smoothed_regions(points, limits, levels)
        _marks.draw_regions(ax, centres, log_grid, heights, colour=colour, width=1.2, fill=fill)
    ax.set(xlim=limits[0], ylim=limits[1])


def _set_ticks(ax: Axes, bottom: bool, left: bool) -> None:
    ax.locator_params("x", nbins=4)
    ax.tick_params(labelsize="small", labelbottom=bottom, labelleft=left)
    if len(ax.get_yticks()):
        ax.locator_params("y", nbins=4)
    ax.xaxis.get_offset_text().set(visible=bottom, fontsize="small")
    ax.yaxis.get_offset_text().set(visible=left, fontsize="small")
