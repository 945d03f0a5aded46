"""A TableFlow's draws over the data: column by column, or pair by pair."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tsnn_lab.base import AnyArray, Data, Floats, InputError, Seed, check_flag
from tsnn_lab.data import as_list
from tsnn_lab.plot.parts import BLUE, ORANGE, PLAIN, add_panel, fit_label
from tsnn_lab.recipes.table._axes import Axis, pair_shares
from tsnn_lab.recipes.table._columns import Numbers
from tsnn_lab.recipes.table._model import TableFlow
from tsnn_lab.recipes.table._points import as_points
from tsnn_lab.recipes.table._queries import given_row

_DRAWS = 10_000
_PANELS, _PAIRED = 24, 5
"""How many columns are shown by default. Twice as many can be asked for."""
_SMALL = 8


def draw(
    model: TableFlow,
    data: Data,
    columns: Data,
    given: Mapping[Any, object] | None,
    pairs: bool,
    seed: Seed,
) -> Figure:
    network, most = model.fitted.model, _PAIRED if check_flag("pairs", pairs) else _PANELS
    schema, draws = network.schema, model.sample(_DRAWS, given=given, seed=seed)
    fixed = as_points(schema.columns, given_row(network, {} if given is None else given)[0])[0]
    held = [schema.index(name, "given") for name in ({} if given is None else given)]
    at = [i for i in range(len(fixed)) if i not in held][:most]
    at = at if columns is None else [schema.index(name, "columns") for name in as_list(columns)]
    if not 0 < len(at) <= 2 * most:
        raise InputError(f"This plot shows 1 to {2 * most} columns, got {len(at)}.")
    drawn, kept = as_points(schema.columns, draws), model.fitted.data
    frame = (kept and kept.frame) if data is None else schema.matched(data, "data")
    real = drawn[:0] if frame is None else as_points(schema.columns, frame)
    real = real[((real == fixed) | (np.isnan(real) & np.isnan(fixed)))[:, held].all(axis=1)]

    bins = int(np.clip(math.sqrt(len(real) or _DRAWS), 10, 24 if pairs else 40))
    axes = [Axis.of(schema.columns[i], np.r_[real[:_DRAWS, i], drawn[:, i]], bins) for i in at]
    fig = (_pairs if pairs else _shapes)(axes, real[:, at], drawn[:, at])
    keys = [Patch(color=ORANGE, alpha=0.45, label=f"data, {len(real):,} rows")] * bool(len(real))
    keys.append(Patch(color=BLUE, fill=False, linewidth=1.5, label="draws"))
    fig.legend(handles=keys, loc="outside upper center", ncols=2, frameon=False)
    return fig


def _shapes(axes: Sequence[Axis], real: Floats, drawn: Floats) -> Figure:
    rows = math.ceil(len(axes) / 4)
    across = math.ceil(len(axes) / rows)
    fig = plt.figure(figsize=(max(2.9 * across, 4.5), 2.2 * rows + 0.4), layout="constrained")
    for i, axis in enumerate(axes):
        ax = add_panel(fig, rows, across, i + 1)
        _shape(ax, axis, real[:, i], drawn[:, i], sideways=bool(axis.labels))
        title = fit_label(str(axis.column.name), 150, 10, lines=2)
        shares = [np.isnan(x[:, i]).mean() for x in (real, drawn) if len(x)]
        if any(shares):
            title += "\nmissing: " + ", drawn ".join(f"{share:.1%}" for share in shares)
        ax.set_title(title, fontdict=PLAIN, size=10)
    return fig


def _shape(ax: Axes, axis: Axis, real: Floats, drawn: Floats, sideways: bool = False) -> None:
    edges, shares = _edges(axis), [axis.shares(x) for x in (real, drawn)]
    if sideways:
        places = np.arange(axis.size) + 0.5
        ax.barh(places, shares[0], color=ORANGE, alpha=0.45)
        ax.barh(places, shares[1], fill=False, edgecolor=BLUE, linewidth=1.2)
        ax.invert_yaxis()
    else:
        ax.stairs(shares[0], edges, fill=True, color=ORANGE, alpha=0.45, linewidth=0)
        ax.stairs(shares[1], edges, color=BLUE, linewidth=1.2)
    _mark(ax, axis, "y" if sideways else "x")
    heights = ax.xaxis if sideways else ax.yaxis
    # One tall bin, such as that of a point mass, would flatten all the others.
    *_, second, first = np.sort(np.r_[0, shares[1]])
    if not sideways and not axis.labels and first > 8 * second > 0:
        ax.set_yscale("log")
        ax.minorticks_off()
    heights.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{100 * share:g}%"))


def _pairs(axes: Sequence[Axis], real: Floats, drawn: Floats) -> Figure:
    count = len(axes)
    fig = plt.figure(figsize=(1.8 * count + 1.2, 1.8 * count + 1.2), layout="constrained")
    for row, column in itertools.product(range(count), repeat=2):
        ax, across, up = (
            add_panel(fig, count, count, row * count + column + 1),
            axes[column],
            axes[row],
        )
        if row == column:
            _shape(ax, across, real[:, row], drawn[:, row])
            ax.set_yticks([])
        else:
            both = [pair_shares(across, up, x[:, [column, row]]) for x in (real, drawn)]
            is_data = row > column and bool(len(real))
            colours = LinearSegmentedColormap.from_list("", ["white", ORANGE if is_data else BLUE])
            scale = PowerNorm(0.5, 0, np.max(both) or 1)
            ax.pcolormesh(_edges(across), _edges(up), both[not is_data], cmap=colours, norm=scale)
            _mark(ax, across, "x")
            _mark(ax, up, "y")
        ax.set_xlim(*_edges(across)[[0, -1]])
        is_right = (
            row == 0 and column == count - 1 > 0
        )  # the first row's own panel has no such scale
        ax.tick_params(labelbottom=row == count - 1, labelleft=column == 0, labelright=is_right)
        if row == count - 1:
            ax.set_xlabel(fit_label(str(across.column.name), 110, 10, lines=2), fontdict=PLAIN)
        if column == 0:
            ax.set_ylabel(fit_label(str(up.column.name), 110, 10, lines=2), fontdict=PLAIN)
    return fig


def _edges(axis: Axis) -> AnyArray:
    """On the panel's own scale, on which a duration is in hours and a date in matplotlib's days."""
    if axis.labels or not isinstance(axis.column, Numbers):
        return np.arange(axis.size + 1)
    values = axis.column.units.to_values(axis.values)
    if values.dtype.kind == "M":
        return np.asarray(dates.date2num(values.dt.tz_localize(None)))  # type: ignore[no-untyped-call]
    return np.asarray(values.dt.total_seconds() / 3600 if values.dtype.kind == "m" else values)


def _mark(ax: Axes, axis: Axis, side: str) -> None:
    ticks = ax.xaxis if side == "x" else ax.yaxis
    ax.tick_params(labelsize=_SMALL)
    form = axis.column.units.form if isinstance(axis.column, Numbers) else "number"
    if axis.labels:
        labels = [fit_label(label, 80, _SMALL, lines=1) for label in axis.labels]
        ticks.set_ticks(np.arange(axis.size) + 0.5, labels, rotation=90 * (side == "x"), **PLAIN)
    elif form in ("duration", "time"):
        ticks.set_major_formatter(ticker.StrMethodFormatter("{x:g} h"))
    elif form in ("number", "decimal"):
        ticks.set_major_locator(ticker.MaxNLocator(4))
    else:
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        ticks.set_major_locator(locator)
        ticks.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
