"""A density of two variables, in colour."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from tsnn_lab.base._checks import check_flag
from tsnn_lab.plot import _credible, _style
from tsnn_lab.plot._density import Density, exponentiate
from tsnn_lab.plot._marks import scatter, uncrowded
from tsnn_lab.plot._points import Floats
from tsnn_lab.plot._view import View, make_view


def heatmap(
    density: Any,
    samples: Any = None,
    *,
    context: Any = None,
    limits: Any = None,
    names: Any = None,
    weights: Any = None,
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
    """
    source = Density(density, context)
    shares = _credible.as_levels(() if levels is None else levels)
    log = None if log is None else check_flag("log", log)
    view = make_view(
        [source],
        2,
        limits=limits,
        names=names,
        resolution=resolution,
        samples=samples,
        weights=weights,
    )
    log_grid = view.evaluate(source)

    ax = _style.panel(ax, (6.4, 4.8))
    paint([ax], view, log_grid[None], log)
    if view.samples is not None:
        dots = uncrowded(view.samples.thinned(1000), view.limits, 100)
        scatter(ax, dots, "white", size=0.35, alpha=0.6)
    if len(shares):
        heights = _credible.thresholds(source, log_grid, shares)
        _credible.draw_regions(ax, view.centres, log_grid, heights, colour="white", width=0.9)
        entries = _credible.level_entries(shares, "white")
        _style.legend(ax, entries, labelcolor="white", loc="upper right", fontsize="small")
    return ax


def paint(axes: Sequence[Axes], view: View, log_grids: Floats, log: bool | None) -> None:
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
    heights = _credible.grid_thresholds(log_grids, [0.2, 0.5, 0.9, 0.997])
    inner, median, outer, faint = np.exp(heights)
    top = max(float(np.quantile(grids, 0.9995)), inner)
    if log is None:
        log = top > 4 * median or top > 40 * outer  # the ratios are 2 and 10 for a normal
    return LogNorm(np.clip(faint, top * 1e-6, top / 10), top) if log else Normalize(0, top)
