"""Two columns of the data beside the same two of the draws, or one column of both."""

import numpy as np

from tsnn_lab.base import Floats
from tsnn_lab.recipes.table._axes import Axis, pair_shares
from tsnn_lab.recipes.table._columns import Numbers
from tsnn_lab.recipes.table._model import TableFlow
from tsnn_lab.recipes.table._points import as_points
from tsnn_lab.widgets import pictures
from tsnn_lab.widgets.tiles import BLUE, ORANGE, SIDE, Tile, coloured
from tsnn_lab.widgets.views import ACROSS, UP, Values, View, chosen_columns, column_names

_ROWS, _BINS = 8000, 32
_DRAWN_CELLS = 40_000
"""A frame that will soon be replaced draws about this many."""


class TableView(View[TableFlow]):
    def __init__(self, model: TableFlow) -> None:
        super().__init__()
        self._columns = columns = model.fitted.model.schema.columns
        self._names = column_names([str(c.name) for c in columns], len(columns), "x")
        data = model.fitted.data
        rows = model.sample(_ROWS, seed=1) if data is None else data.frame
        seen = as_points(columns, rows.sample(min(len(rows), _ROWS), random_state=0))
        self._real = None if data is None else seen
        bins = int(np.clip(len(seen) ** 0.5, 8, _BINS))
        self._axes = [Axis.of(column, x, bins) for column, x in zip(columns, seen.T, strict=True)]
        if len(columns) > 1:
            first, second = _most_related(self._axes, seen)
            self.offer(ACROSS, self._names, first)
            self.offer(UP, self._names, second)

    def tiles(self, model: TableFlow, values: Values, fine: bool) -> list[Tile]:
        at = chosen_columns(self._names, values)
        count = _ROWS if fine else min(_DRAWN_CELLS // len(self._columns), _ROWS)
        shown = {"draws": as_points([self._columns[i] for i in at], model.sample(count, seed=0))}
        shown = shown if self._real is None else {"data": self._real[:, at], **shown}
        axes = [self._axes[i] for i in at]
        limits, labels = zip(*(_scale(self._axes[i], self._names[i]) for i in at), strict=True)
        if len(at) == 1:
            marks = [
                pictures.curve(
                    axes[0].shares(x[:, 0]),
                    np.array(limits),
                    ORANGE if title == "data" else BLUE,
                    title,
                )
                for title, x in shown.items()
            ]
            return [pictures.curves_tile("shares", marks, np.array(limits), (labels[0], "share"))]
        grids = {title: pair_shares(axes[0], axes[1], x)[::-1] for title, x in shown.items()}
        top = next(iter(grids.values())).max() or 1
        # Whole pixels keep the edges between categories sharp.
        rows, columns = (np.arange(SIDE) * axis.size // SIDE for axis in axes[::-1])
        return [
            Tile(title, coloured(np.sqrt(grid / top))[rows][:, columns], np.array(limits), labels)
            for title, grid in grids.items()
        ]


def _scale(axis: Axis, name: str) -> tuple[tuple[float, float], str]:
    """A tile's ticks are numbers, so categories are counted, and dates are given in years."""
    if axis.labels or not isinstance(axis.column, Numbers):
        return (0.5, axis.size + 0.5), f"{name}: {', '.join(axis.labels)}"
    ends = axis.column.units.to_values(axis.values[[0, -1]])
    if ends.dtype.kind == "f":
        return (ends[0], ends[1]), name
    if ends.dtype.kind == "m":
        low, high = ends.dt.total_seconds() / 3600
        return (low, high), f"{name}, in hours"
    low, high = 1970 + ends.dt.tz_localize(None).to_numpy("M8[us]").astype(float) / 31_556_952e6
    return (low, max(high, np.nextafter(low, np.inf))), name


def _most_related(axes: list[Axis], points: Floats) -> tuple[int, int]:
    """Of the first columns, the two numbers that are most correlated, if any."""
    numbers = [i for i, axis in enumerate(axes) if not axis.labels and axis.size > 1][:20]
    if len(numbers) < 2:
        return 0, 1
    bins = np.array([axes[i].bins(points[:, i]) for i in numbers], float)
    bins -= bins.mean(axis=1, keepdims=True)
    bins /= np.maximum(np.linalg.norm(bins, axis=1, keepdims=True), 1e-9)
    first, second = np.triu_indices(len(numbers), 1)
    best = np.abs(bins @ bins.T)[first, second].argmax()
    return numbers[first[best]], numbers[second[best]]
