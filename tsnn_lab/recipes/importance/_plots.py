"""How well an importance sampler's proposal matches its target, and the weights that it leaves."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import NullFormatter

from tsnn_lab.base import Floats, InputError
from tsnn_lab.plot import parts
from tsnn_lab.plot.parts import BLUE, AnyFigure, add_panel, figure, label_axes, legend

_RATIO = "target / proposal"


def curves(
    target: Floats,
    proposal: Floats,
    ratio: Floats,
    limits: Floats,
    label: str,
    fig: AnyFigure | None,
) -> AnyFigure:
    """Values at the centres of equal steps between the limits."""
    fig = figure(fig, (9.0, 3.4))
    x = np.linspace(limits[0], limits[1], 2 * len(target) + 1)[1::2]
    left, right = add_panel(fig, 1, 2, 1), add_panel(fig, 1, 2, 2)
    [first] = left.plot(x, target, color=parts.ORANGE)
    [second] = left.plot(x, proposal, "--", color=BLUE)
    legend(left, [(first, "target"), (second, "proposal")])
    label_axes(left, label, "density")
    right.axhline(1, color=parts.GREY, linewidth=1)
    right.plot(x, ratio, color=BLUE)
    right.set_ylim(bottom=0)
    label_axes(right, label, _RATIO)
    return fig


def maps(
    target: Floats,
    proposal: Floats,
    ratio: Floats,
    limits: Floats,
    labels: Sequence[str],
    upside_down: bool,
    fig: AnyFigure | None,
) -> AnyFigure:
    """Images whose rows go up the second axis. The densities share a colour scale."""
    fig = figure(fig, (11.5, 3.4))
    peak = max(target.max(), proposal.max())
    by_height = np.sort(target.ravel())
    faint = by_height[np.searchsorted(by_height.cumsum(), 0.01 * by_height.sum())]
    heights = LogNorm(faint / 2, peak, clip=True) if peak > 300 * faint > 0 else Normalize(0, peak)
    panels = [
        ("target", np.maximum(target, 1e-300), heights, "viridis"),
        ("proposal", proposal, heights, "viridis"),
        (_RATIO, np.where(target > 0, ratio, np.nan), LogNorm(0.25, 4), "RdBu_r"),
    ]
    for i, (title, values, norm, colours) in enumerate(panels):
        ax = add_panel(fig, 1, 3, i + 1)
        cmap = colormaps[colours].with_extremes(bad="0.8")
        extent = (limits[0, 0], limits[0, 1], limits[1, 0], limits[1, 1])
        shown = ax.imshow(values, cmap, norm, origin="lower", extent=extent, aspect="auto")
        ax.set_title(title)
        label_axes(ax, labels[0], labels[1] * (not i))
        if upside_down:
            ax.invert_yaxis()
        if i == 1:
            fig.colorbar(shown, ax=ax, pad=0.02, label="density")
    bar = fig.colorbar(
        shown, ax=ax, pad=0.02, extend="both", ticks=[0.25, 0.5, 1, 2, 4], format="%g"
    )
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return fig


def weights_and_errors(
    weights: Floats, counts: Floats, errors: Mapping[str, Floats], fig: AnyFigure | None
) -> AnyFigure:
    """A histogram of weights whose mean is 1, and curves of relative error against `counts`."""
    if not weights.any():
        raise InputError("Every weight is zero, so there is nothing to draw.")
    fig = figure(fig, (9.0, 3.4))
    left, right = add_panel(fig, 1, 2, 1), add_panel(fig, 1, 2, 2)
    left.hist(weights, 80, range=(0, max(weights.max(), 2)), log=True, color=BLUE)
    label_axes(left, "weight / mean weight", f"points, of {len(weights):,}")
    lines = [
        right.loglog(counts, curve, "o-", color=colour, markersize=4)[0]
        for curve, colour in zip(errors.values(), parts.PALETTE, strict=False)
    ]
    legend(right, list(zip(lines, errors, strict=True)))
    label_axes(right, "evaluations", "relative error")
    return fig
