"""A density of two variables, as credible regions."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from tsnn_lab.base._errors import InputError
from tsnn_lab.plot import _credible, _style
from tsnn_lab.plot._density import Density
from tsnn_lab.plot._marks import scatter
from tsnn_lab.plot._view import make_view


def contours(
    density: Any,
    samples: Any = None,
    *,
    context: Any = None,
    levels: Sequence[float] | float = (0.5, 0.9, 0.99),
    limits: Any = None,
    names: Any = None,
    weights: Any = None,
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
    """
    source = Density(density, context)
    shares = _credible.as_levels(levels)
    if not len(shares):
        raise InputError("levels must hold at least one probability.")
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
    heights = _credible.thresholds(source, log_grid, shares)

    ax = _style.panel(ax, (5.6, 4.8))
    _credible.draw_regions(ax, view.centres, log_grid, heights, colour=_style.BLUE, fill=0.13)
    entries = _credible.level_entries(shares, _style.BLUE)
    if view.samples is not None:
        entries.append((scatter(ax, view.samples.thinned(2000), _style.ORANGE, alpha=0.6), "data"))
    view.frame(ax)
    _style.legend(ax, entries, fontsize="small", scatterpoints=3, frameon=True, edgecolor="none")
    return ax
