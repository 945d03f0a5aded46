"""Densities of one and two variables: as curves, colours or regions, at one context or several."""

import numbers
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from tsnn_lab.base import Data, Floats, InputError, check_flag
from tsnn_lab.data import Names, as_pandas, is_frame, real_array
from tsnn_lab.plot import _marks, parts
from tsnn_lab.plot._points import as_texts
from tsnn_lab.plot._view import Density, DensityLike, View, exponentiate, make_view, model_names

_MOST_CONTEXTS = 24


def curve(
    density: DensityLike,
    samples: Data = None,
    *,
    context: Data = None,
    limits: ArrayLike | None = None,
    names: Iterable[str] | None = None,
    weights: Data = None,
    resolution: int = 1024,
    ax: Axes | None = None,
) -> Axes:
    """Draw a 1-D density, over a histogram of `samples` if there are any.

    Args:
        density: a model, or a function from points (n, 1) to log densities.
        context: one context of a conditional density.
        limits: (low, high); by default, the bulk of the samples and of the model.
        names: the label of the x axis.
        weights: of the samples.
        resolution: how many points the curve has.

    >>> ax = curve(lambda x: -0.5 * x[:, 0] ** 2, limits=(-4, 4))
    """
    source = Density(density, context)
    view = make_view([source], 1, limits, names, resolution, samples, weights)
    values, label = exponentiate(view.evaluate(source))
    (x,) = view.centres

    ax = parts.panel(ax)
    (line,) = ax.plot(x, values, color=parts.BLUE, linewidth=2)
    if view.samples is None:
        ax.fill_between(x, values, color=parts.BLUE, alpha=0.12, linewidth=0)
    else:
        edges = _marks.bin_edges(view.samples, view.limits[0], most=120)
        bars = _marks.histogram(
            ax, view.samples, edges, color=parts.GREY, alpha=0.3, fill=True, lw=0
        )
        parts.legend(ax, [(line, "model"), (bars, "data")])
    ax.set_xlim(*view.limits[0])
    ax.set_ylim(0, None, auto=None)
    parts.label_axes(ax, view.names[0], label)
    return ax


def heatmap(
    density: DensityLike,
    samples: Data = None,
    *,
    context: Data = None,
    limits: ArrayLike | None = None,
    names: Iterable[str] | None = None,
    weights: Data = None,
    resolution: int = 300,
    log: bool | None = None,
    levels: Sequence[float] | float = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw a 2-D density with a colour bar, and up to 1,000 of `samples` over it.

    Args:
        density: a model, or a function from points (n, 2) to log densities.
        context: one context of a conditional density.
        limits: (low, high) for each axis; by default, the bulk of the samples and of the model.
        names: the labels of the axes.
        weights: of the samples.
        resolution: the cells along each side.
        log: whether the colours are logarithmic; by default, if the density is sharply peaked.
        levels: the probabilities of credible contours to add.

    >>> ax = heatmap(lambda x: -0.5 * (x**2).sum(axis=1), limits=(-4, 4))
    """
    source = Density(density, context)
    shares = _marks.as_levels(() if levels is None else levels)
    log = None if log is None else check_flag("log", log)
    view = make_view([source], 2, limits, names, resolution, samples, weights)
    log_grid = view.evaluate(source)

    ax = parts.panel(ax, (6.4, 4.8))
    _paint([ax], view, log_grid[None], log)
    if view.samples is not None:
        dots = _marks.uncrowded(view.samples.thinned(1000), view.limits, 100)
        _marks.scatter(ax, dots, "white", size=0.35, alpha=0.6)
    if len(shares):
        heights = _marks.thresholds(source, log_grid, shares)
        _marks.draw_regions(ax, view.centres, log_grid, heights, colour="white", width=0.9)
        entries = _marks.level_entries(shares, "white")
        parts.legend(ax, entries, labelcolor="white", loc="upper right", fontsize="small")
    return ax


def _paint(axes: Sequence[Axes], view: View, log_grids: Floats, log: bool | None) -> None:
    """One grid a panel, on one colour scale with one bar."""
    grids, label = exponentiate(log_grids)
    norm = _colour_scale(grids, log)
    (left, right), (bottom, top) = view.limits
    for ax, grid in zip(axes, grids, strict=True):
        image = ax.imshow(
            np.maximum(grid, np.finfo(np.float64).tiny),  # a logarithmic scale leaves 0 blank
            cmap="viridis",
            norm=norm,
            origin="lower",
            extent=(left, right, bottom, top),
            aspect="auto",
            interpolation="bilinear",
            interpolation_stage="rgba",
        )
        ax.grid(False)
        view.frame(ax)
    bar = ax.figure.colorbar(
        image,
        ax=axes[0] if len(axes) == 1 else list(axes),
        label=label,
        extend="max" if grids.max() > 1.05 * float(norm.vmax or 0) else "neither",
        aspect=28,
        pad=0.02,
    )
    bar.outline.set_visible(False)


def _colour_scale(grids: Floats, log: bool | None) -> Normalize:
    """Spend the colours on the densities at which the mass lies, not on a few bright cells."""
    with np.errstate(divide="ignore"):
        log_grids = np.log(grids)
    heights = _marks.grid_thresholds(log_grids, [0.2, 0.5, 0.9, 0.997])
    inner, median, outer, faint = np.exp(heights)
    top = max(float(np.quantile(grids, 0.9995)), inner)
    if log is None:
        log = top > 4 * median or top > 40 * outer  # the ratios are 2 and 10 for a normal
    return LogNorm(np.clip(faint, top * 1e-6, top / 10), top) if log else Normalize(0, top)


def contours(
    density: DensityLike,
    samples: Data = None,
    *,
    context: Data = None,
    levels: Sequence[float] | float = (0.5, 0.9, 0.99),
    limits: ArrayLike | None = None,
    names: Iterable[str] | None = None,
    weights: Data = None,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """Draw the smallest regions that hold given probabilities, with up to 2,000 of `samples`.

    A model's regions hold their share of the whole density, whatever the limits. A function cannot
    be sampled, so its regions hold their share of the mass within the limits.

    Args:
        density: a model, or a function from points (n, 2) to log densities.
        context: one context of a conditional density.
        levels: the probability inside each contour.
        limits: (low, high) for each axis; by default, the bulk of the samples and of the model.
        names: the labels of the axes.
        weights: of the samples.
        resolution: the cells along each side.

    >>> ax = contours(lambda x: -0.5 * (x**2).sum(axis=1), limits=(-4, 4), levels=(0.68, 0.95))
    """
    source = Density(density, context)
    shares = _marks.as_levels(levels)
    if not len(shares):
        raise InputError("levels must hold at least one probability.")
    view = make_view([source], 2, limits, names, resolution, samples, weights)
    log_grid = view.evaluate(source)
    heights = _marks.thresholds(source, log_grid, shares)

    ax = parts.panel(ax, (5.6, 4.8))
    _marks.draw_regions(ax, view.centres, log_grid, heights, colour=parts.BLUE, fill=0.13)
    entries = _marks.level_entries(shares, parts.BLUE)
    if view.samples is not None:
        entries.append(
            (_marks.scatter(ax, view.samples.thinned(2000), parts.ORANGE, alpha=0.6), "data")
        )
    view.frame(ax)
    parts.legend(ax, entries, fontsize="small", scatterpoints=3, frameon=True, edgecolor="none")
    return ax


def slices(
    model: DensityLike,
    contexts: Data,
    *,
    labels: Sequence[str] | None = None,
    limits: ArrayLike | None = None,
    names: Iterable[str] | None = None,
    resolution: int | None = None,
    log: bool | None = None,
    ax: Axes | None = None,
    fig: parts.AnyFigure | None = None,
) -> Axes | parts.AnyFigure:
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

    >>> ax = slices(lambda x, context: -((x[:, 0] - context) ** 2), [0, 2], limits=(-3, 5))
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
    labels = [label if len(label) < 30 else label.replace(", ", "\n") for label in labels]
    if resolution is None:
        resolution = 1024 if dim == 1 else 200
    view = make_view(densities, dim, limits, names, resolution)
    log_grids = np.stack([view.evaluate(density) for density in densities])
    if dim == 1:
        return _draw_curves(parts.panel(ax), view, log_grids, labels, _colours(listed), bool(log))
    return _draw_maps(fig, view, log_grids, labels, log)


def _listed(contexts: Data) -> list[Data]:
    if not isinstance(contexts, Mapping):
        contexts = as_pandas(contexts)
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


def _label(context: Data, names: Names) -> str:
    if isinstance(context, Mapping):
        names, values = tuple(map(str, context)), list(context.values())
    else:
        values = list(np.asarray(context, object).ravel())
    texts = [f"{float(v):.6g}" if isinstance(v, numbers.Real) else str(v) for v in values]
    if names is not None and len(names) == len(texts):
        return ", ".join(f"{name} = {text}" for name, text in zip(names, texts, strict=True))
    return texts[0] if isinstance(context, str) else f"context = {', '.join(texts)}"


def _colours(contexts: list[Data]) -> list[ColorType]:
    """A ramp for numbers, which have an order, and distinct hues for anything else."""
    ordered = all(isinstance(context, numbers.Real) for context in contexts)
    if not ordered and len(contexts) <= len(parts.PALETTE):
        return list(parts.PALETTE[: len(contexts)])
    ranks = np.argsort(np.argsort(np.array(contexts))) if ordered else np.arange(len(contexts))
    return list(colormaps["viridis"](0.88 * ranks / max(len(contexts) - 1, 1)))


def _draw_curves(
    ax: Axes,
    view: View,
    log_grids: Floats,
    labels: Sequence[str],
    colours: list[ColorType],
    log: bool,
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
    parts.label_axes(ax, view.names[0], label)
    entries = list(zip(lines, labels, strict=True))
    parts.legend(ax, entries, fontsize="small", ncols=1 + len(lines) // 13)
    return ax


def _draw_maps(
    fig: parts.AnyFigure | None,
    view: View,
    log_grids: Floats,
    labels: Sequence[str],
    log: bool | None,
) -> parts.AnyFigure:
    rows, columns = parts.wrapped(len(labels))
    made = parts.figure(fig, (2.6 * columns + 1.5, 2.6 * rows + 0.6))
    grid = made.add_gridspec(rows, columns)
    axes: list[Axes] = []
    for index in range(len(labels)):
        first = axes[0] if axes else None
        axes.append(parts.add_panel(made, grid[index], sharex=first, sharey=first))
    _paint(axes, view, log_grids, log)
    for index, (ax, label) in enumerate(zip(axes, labels, strict=True)):
        parts.set_title(ax, label, "medium")
        bottom, left = index + columns >= len(axes), index % columns == 0
        ax.tick_params(labelbottom=bottom, labelleft=left)
        parts.label_axes(ax, view.names[0] * bottom, view.names[1] * left)
    return made
