"""A conditional density at several contexts."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from tsnn_lab.base._checks import check_flag
from tsnn_lab.base._errors import InputError
from tsnn_lab.data._table import Names, is_frame, real_array
from tsnn_lab.plot import _style
from tsnn_lab.plot._density import Density, exponentiate, model_names
from tsnn_lab.plot._heatmap import paint
from tsnn_lab.plot._points import Floats, as_texts
from tsnn_lab.plot._view import View, make_view

_MOST_CONTEXTS = 24


def slices(
    model: Any,
    contexts: Any,
    *,
    labels: Sequence[str] | None = None,
    limits: Any = None,
    names: Any = None,
    resolution: int | None = None,
    log: bool | None = None,
    ax: Axes | None = None,
    fig: _style.AnyFigure | None = None,
) -> Axes | _style.AnyFigure:
    """Draw a 1-D density as curves on one Axes, or a 2-D one as heat maps in a Figure.

    Args:
        model: a conditional model, or a function `(x, context)` of log densities with `limits`.
        contexts: a list of contexts, or an array or DataFrame with one a row.
        labels: one for each context; by default, its values.
        limits: (low, high) for each axis; by default, the bulk of every slice.
        names: the labels of the axes.
        resolution: the points along each axis.
        log: whether the density's scale is logarithmic; by default, for sharply peaked heat maps.
        ax: for a 1-D density.
        fig: for a 2-D density.
    """
    listed = _listed(contexts)
    log = None if log is None else check_flag("log", log)
    densities = [Density(model, context) for context in listed]
    dim = densities[0].dim or (
        2 if limits is not None and real_array(limits, "limits").size == 4 else 1
    )
    if dim > 2:
        raise InputError(f"The model is {dim}-D. Use plot.corner(model, context=...) above 2-D.")
    if (fig if dim == 1 else ax) is not None:
        wanted = "ax=, not fig=" if dim == 1 else "fig=, not ax="
        raise InputError(f"The slices of a {dim}-D density take {wanted}.")
    if labels is None:
        labels = [_label(context, model_names(model, "context_columns")) for context in listed]
    labels = as_texts(labels, "labels", len(listed))
    if resolution is None:
        resolution = 1024 if dim == 1 else 200
    view = make_view(densities, dim, limits=limits, names=names, resolution=resolution)
    log_grids = np.stack([view.evaluate(density) for density in densities])
    if dim == 1:
        return _draw_curves(_style.panel(ax), view, log_grids, labels, _colours(listed), bool(log))
    return _draw_maps(fig, view, log_grids, labels, log)


def _listed(contexts: Any) -> list[Any]:
    if is_frame(contexts) and contexts.ndim == 2:
        named = list(contexts.columns) != list(range(contexts.shape[1]))
        contexts = contexts.to_dict("records") if named else contexts.to_numpy()
    single = isinstance(contexts, str | Mapping) or getattr(contexts, "ndim", 1) == 0
    if single or not isinstance(contexts, Iterable):
        raise InputError(f"contexts must be a list of contexts, got {contexts!r}.")
    listed = list(contexts)
    if not 1 <= len(listed) <= _MOST_CONTEXTS:
        raise InputError(f"contexts must hold 1 to {_MOST_CONTEXTS} contexts, got {len(listed):,}.")
    return listed


def _label(context: Any, names: Names) -> str:
    if isinstance(context, Mapping):
        names, values = tuple(map(str, context)), list(context.values())
    else:
        values = list(np.asarray(context, object).ravel())
    texts = [f"{float(v):.6g}" if isinstance(v, numbers.Real) else str(v) for v in values]
    if names is not None and len(names) == len(texts):
        return ", ".join(f"{name} = {text}" for name, text in zip(names, texts, strict=True))
    return texts[0] if isinstance(context, str) else f"context = {', '.join(texts)}"


def _colours(contexts: list[Any]) -> list[Any]:
    """A ramp for numbers, which have an order, and distinct hues for anything else."""
    ordered = all(isinstance(context, numbers.Real) for context in contexts)
    if not ordered and len(contexts) <= len(_style.PALETTE):
        return list(_style.PALETTE[: len(contexts)])
    ranks = np.argsort(np.argsort(contexts)) if ordered else np.arange(len(contexts))
    return list(colormaps["viridis"](0.88 * ranks / max(len(contexts) - 1, 1)))


def _draw_curves(
    ax: Axes, view: View, log_grids: Floats, labels: Sequence[str], colours: list[Any], log: bool
) -> Axes:
    curves, label = exponentiate(log_grids)
    (x,) = view.centres
    lines = []
    for values, colour in zip(curves, colours, strict=True):
        lines += ax.plot(x, values, color=colour, linewidth=2)
        ax.fill_between(x, values, color=colour, alpha=0.08, linewidth=0)
    ax.set_xlim(*view.limits[0])
    if log:
        ax.set(yscale="log", ylim=(1e-5 * curves.max(), 2 * curves.max()))
    else:
        ax.set_ylim(0, None, auto=None)
    _style.label_axes(ax, view.names[0], label)
    entries = list(zip(lines, labels, strict=True))
    _style.legend(ax, entries, fontsize="small", ncols=1 + len(lines) // 13)
    return ax


def _draw_maps(
    fig: Any, view: View, log_grids: Floats, labels: Sequence[str], log: bool | None
) -> _style.AnyFigure:
    rows, columns = _style.wrapped(len(labels))
    made = _style.figure(fig, (2.6 * columns + 1.5, 2.6 * rows + 0.6))
    grid = made.add_gridspec(rows, columns)
    axes: list[Axes] = []
    for index in range(len(labels)):
        first = axes[0] if axes else None
        axes.append(_style.add_panel(made, grid[index], sharex=first, sharey=first))
    paint(axes, view, log_grids, log)
    for index, (ax, label) in enumerate(zip(axes, labels, strict=True)):
        title = label if len(label) < 30 else label.replace(", ", "\n")
        ax.set_title(title, fontsize="medium", **_style.PLAIN)
        bottom, left = index + columns >= len(axes), index % columns == 0
        ax.tick_params(labelbottom=bottom, labelleft=left)
        _style.label_axes(ax, view.names[0] * bottom, view.names[1] * left)
    return made
