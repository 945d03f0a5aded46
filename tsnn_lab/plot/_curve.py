"""A density of one variable."""

from typing import Any

from matplotlib.axes import Axes

from tsnn_lab.plot import _style
from tsnn_lab.plot._density import Density, exponentiate
from tsnn_lab.plot._marks import bin_edges, histogram
from tsnn_lab.plot._view import make_view


def curve(
    density: Any,
    samples: Any = None,
    *,
    context: Any = None,
    limits: Any = None,
    names: Any = None,
    weights: Any = None,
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
    """
    source = Density(density, context)
    view = make_view(
        [source],
        1,
        limits=limits,
        names=names,
        resolution=resolution,
        samples=samples,
        weights=weights,
    )
    values, label = exponentiate(view.evaluate(source))
    (x,) = view.centres

    ax = _style.panel(ax)
    (line,) = ax.plot(x, values, color=_style.BLUE, linewidth=2)
    if view.samples is None:
        ax.fill_between(x, values, color=_style.BLUE, alpha=0.12, linewidth=0)
    else:
        edges = bin_edges(view.samples, view.limits[0], most=120)
        bars = histogram(ax, view.samples, edges, color=_style.GREY, alpha=0.3, fill=True, lw=0)
        _style.legend(ax, [(line, "model"), (bars, "data")])
    ax.set_xlim(*view.limits[0])
    ax.set_ylim(0, None, auto=None)
    _style.label_axes(ax, view.names[0], label)
    return ax
