"""A posterior's corner plot, and the picture of its calibration."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.lines import Line2D
from scipy import stats

from tsnn_lab.base import Data, Floats, InputError
from tsnn_lab.data import query_table, require_finite
from tsnn_lab.plot import corner, parts
from tsnn_lab.recipes.posterior._network import Network
from tsnn_lab.widgets.tiles import bulk

if TYPE_CHECKING:
    from tsnn_lab.recipes.posterior._calibration import Calibration

_FAR_WIDER = 5
"""A prior that is this many times as wide as the posterior is not shown whole."""
_BINS, _MOST_HISTOGRAMS = 20, 11


def limits_of(network: Network, draws: Floats) -> Floats:
    """Around the prior and the posterior, or around the posterior alone if it is far narrower."""
    support = network.flows.support
    near, broad = bulk(draws, support), bulk(network.origin.prior_draws, support)
    both = np.c_[np.minimum(near, broad)[:, 0], np.maximum(near, broad)[:, 1]]
    close = np.clip(near + 0.25 * np.diff(near) * [-1, 1], both[:, :1], both[:, 1:])
    return np.where(np.diff(both) < _FAR_WIDER * np.diff(near), both, close)


def draw(
    network: Network,
    draws: Floats,
    truth: Data,
    fig: parts.AnyFigure | None,
    options: dict[str, Any],
) -> parts.AnyFigure:
    limits = limits_of(network, draws)
    if truth is not None:
        table = query_table(truth, "truth", network.dim, network.names)
        require_finite(table, "truth")
        if len(table.values) != 1:
            raise InputError(f"truth must be one row of parameters, not {len(table.values):,}.")
        truth, margin = table.values[0], 0.05 * np.ptp(limits, axis=1)
        limits[:, 0] = np.minimum(limits[:, 0], truth - margin)
        limits[:, 1] = np.maximum(limits[:, 1], truth + margin)
    defaults: dict[str, Any] = {
        "names": network.labels,
        "limits": dict(enumerate(limits)),
        "labels": ("posterior", "prior"),
        "reference_pairs": False,
    }
    return corner(draws, network.origin.prior_draws, truth=truth, fig=fig, **defaults | options)


def draw_calibration(report: "Calibration", fig: parts.AnyFigure | None) -> parts.AnyFigure:
    count, names = len(report.levels), report.names[:_MOST_HISTOGRAMS]
    rows, columns = parts.wrapped(1 + len(names))
    fig = parts.figure(fig, (2.7 * columns, 2.7 * rows))
    ax, levels = parts.add_panel(fig, rows, columns, 1), np.linspace(0, 1, 101)
    band = np.array(stats.binom.interval(0.99, count, levels[1:-1])) / count
    ax.fill_between(levels[1:-1], *band, color=parts.GREY, alpha=0.2, linewidth=0)
    ax.plot(levels, np.mean(report.levels < levels[:, None], axis=1), color=parts.BLUE)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    parts.label_axes(ax, "mass of the region", "share of truths inside")
    parts.set_title(ax, "expected coverage")
    chance = Line2D([], [], color=parts.GREY, alpha=0.2, linewidth=8)
    parts.legend(ax, [(chance, "99% by chance")], loc="lower right", fontsize="small")
    for i, name in enumerate(names):
        ax = parts.add_panel(fig, rows, columns, 2 + i)
        ax.axhspan(*stats.binom.interval(0.99, count, 1 / _BINS), color=parts.GREY, alpha=0.2, lw=0)
        ax.hist(report.ranks[:, i], _BINS, range=(0, 1), histtype="step", color=parts.BLUE, lw=1.4)
        ax.set(xlim=(0, 1))
        parts.label_axes(ax, "rank of the truth", "simulations" * ((1 + i) % columns == 0 or not i))
        parts.set_title(ax, name)
    return fig
