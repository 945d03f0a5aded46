"""How a flow bends its latent space into the data."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from tsnn_lab.base import Data, Floats, InputError, check_int
from tsnn_lab.plot import parts
from tsnn_lab.plot._marks import scatter
from tsnn_lab.plot._points import as_points, axis_names, column_indices, robust_limits
from tsnn_lab.plot._view import context_option, model_names, model_support, require_one_context

_NORMAL_REACH = 2.5
_POINTS_PER_LINE = 300
_DOTS = 2000


def warp(
    model: object,
    *,
    context: Data = None,
    columns: Iterable[str | int] = (0, 1),
    names: Iterable[str] | None = None,
    lines: int = 15,
    max_panels: int = 8,
    fig: parts.AnyFigure | None = None,
) -> parts.AnyFigure:
    """Draw a grid in the latent space, after the flow's layers, and in the data's units.

    Args:
        model: a flow of two or more columns. The dots behind the grid are its samples.
        context: one context of a conditional flow.
        columns: the names or indices of the two coordinates to show. The grid holds the other
            latent coordinates at their centres.
        names: a label for every column of the model.
        lines: how many run in each direction.
        max_panels: a flow with more stages shows evenly spaced ones, the first and last among them.
    """
    if not (hasattr(model, "trace") and hasattr(model, "latent_support")):
        raise InputError(f"model must be a fitted flow, got a {type(model).__name__}.")
    lines, max_panels = check_int("lines", lines, 2, 200), check_int("max_panels", max_panels, 2)
    latent = np.asarray(model.latent_support, np.float64)
    if len(latent) < 2:
        raise InputError("A grid needs two columns, but the model has one. Use plot.curve.")
    titles = axis_names(names, len(latent), model_names(model))
    pair = column_indices(columns, model_names(model) or titles)
    if len(pair) != 2:
        raise InputError(f"columns must name two columns, got {columns!r}.")
    z = np.concatenate([_latent_dots(latent), _latent_grid(latent, pair, lines)])
    stages = np.asarray(model.trace(z, **context_option(context)), np.float64)
    require_one_context(stages.ndim == 3)
    last, support = len(stages) - 1, model_support(model)

    shown = np.unique(np.rint(np.linspace(0, last, max_panels)).astype(int))
    rows, across = parts.wrapped(len(shown))
    fig = parts.figure(fig, (2.8 * across, 2.8 * rows))
    grid = fig.add_gridspec(rows, across)
    for place, stage in enumerate(shown):
        ax = parts.add_panel(fig, grid[place])
        bounds = support[pair] if stage == last and support is not None else None
        _draw_stage(ax, stages[stage][:, pair], lines, bounds)
        title = {0: "latent", last: "data"}.get(stage, f"after layer {stage} of {last - 1}")
        ax.set_title(title, fontsize="medium")
        parts.label_axes(ax, *(titles[i] if stage == last else f"z{i}" for i in pair))
    return fig


def _latent_box(latent: Floats) -> Floats:
    """The grid's extent. It keeps off a bound, which may map to infinity."""
    box = np.where(np.isfinite(latent), latent, [-_NORMAL_REACH, _NORMAL_REACH])
    return np.where(np.isfinite(latent), box + np.diff(box) * [0.002, -0.002], box)


def _latent_dots(latent: Floats) -> Floats:
    rng, shape = np.random.default_rng(0), (_DOTS, len(latent))
    low, high = _latent_box(latent).T
    bounded = np.isfinite(latent).all(axis=1)
    return np.where(bounded, rng.uniform(low, high, shape), rng.normal(size=shape))


def _latent_grid(latent: Floats, pair: list[int], lines: int) -> Floats:
    """The points of the lines along the first coordinate, then of those along the second."""
    low, high = _latent_box(latent).T
    z = np.tile((low + high) / 2, (2, lines, _POINTS_PER_LINE, 1))
    for family, (along, across) in enumerate((pair, pair[::-1])):
        z[family, :, :, along] = np.linspace(low[along], high[along], _POINTS_PER_LINE)
        z[family, :, :, across] = np.linspace(low[across], high[across], lines)[:, None]
    return z.reshape(-1, len(latent))


def _draw_stage(ax: Axes, points: Floats, lines: int, support: Floats | None) -> None:
    dots, grid = points[:_DOTS], np.where(np.isfinite(points[_DOTS:]), points[_DOTS:], np.nan)
    limits = robust_limits([as_points(dots, "the traced points")], support)
    scatter(ax, dots, parts.GREY, size=0.6, alpha=0.3)
    families = grid.reshape(2, lines, _POINTS_PER_LINE, 2)
    # A line that wraps around a periodic column is broken there, not drawn across the panel.
    jumps = (abs(np.diff(families, axis=2)) > 0.7 * np.diff(limits).ravel()).any(axis=-1)
    families[:, :, 1:][jumps] = np.nan
    for family, colour in zip(families, (parts.BLUE, parts.ORANGE), strict=True):
        ax.add_collection(LineCollection(list(family), colors=colour, linewidths=0.7, zorder=3))
    ax.set(xlim=limits[0], ylim=limits[1])
    ax.locator_params(nbins=5)
    ax.tick_params(labelsize="small")
