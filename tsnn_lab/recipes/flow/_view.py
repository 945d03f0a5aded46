"""A flow's data beside its density, or beside its latent grid after a layer."""

import numpy as np

from tsnn_lab.base import Floats
from tsnn_lab.data import Encoded
from tsnn_lab.recipes.flow._model import SplineFlow
from tsnn_lab.widgets import pictures
from tsnn_lab.widgets.tiles import BLUE, GREY, ORANGE, Mark, Tile, bulk, centres, points
from tsnn_lab.widgets.views import Slider, Values, View, chosen_columns, column_names

_LAYER, _DENSITY = "layer", "density"
_NEAR_SHARE, _LEAST_NEAR = 0.05, 40
"""The share of the rows, and the least number, that are shown as near a numeric context."""
_DOTS = 4000
_GRID_LINES, _LINE_POINTS = 13, 120
_NORMAL_REACH = 2.5


class FlowView(View[SplineFlow]):
    def __init__(self, model: SplineFlow) -> None:
        super().__init__()
        self._flow, self.data = model.density, model.fitted.data
        self._rows = None if self.data is None else self.data.shown
        self._names = column_names(self._flow.schema.names, self._flow.dim, "x")
        context = self._flow.schema.context
        self.data_argument += ", context=..." * bool(context.features and not context.names)
        self._offer_context()
        self.offer_columns(self._names)
        self.offer(_LAYER, [*range(self._flow.depth + 1), _DENSITY], -1, ordered=True)
        self._limits = None if self._rows is None else bulk(self._rows.x.values, model.support)

    def _offer_context(self) -> None:
        columns, maps = self._flow.schema.context, self._flow.context_marginals
        if self._rows is None:  # the maps make each column roughly standard normal
            normal = np.linspace(-2.5, 2.5, 3)[:, None]
            seen = maps.centre + maps.width * np.sinh((normal - maps.bias) / maps.gain)
        else:
            seen = self._rows.context.values
        names = column_names(columns.names, len(columns.categories), "context ")
        self._given = [f"given {name}" for name in names]
        first = 0
        for name, options in zip(self._given, columns.categories, strict=True):
            block = seen[:, first : first + len(options or [0])]
            first += block.shape[1]
            if options:
                self.offer(name, options, int(block.sum(axis=0).argmax()))
            else:
                low, middle, high = np.quantile(block, [0, 0.5, 1]).tolist()
                self.controls.append(Slider(name, middle, low, high if high > low else low + 1))

    def _features(self, values: Values) -> Floats:
        features: list[float] = []
        categories = self._flow.schema.context.categories
        for name, options in zip(self._given, categories, strict=True):
            value = values.get(name, options and options[0])
            features += [option == value for option in options] if options else [value]
        return np.array([features], np.float64)

    def _near(self, features: Floats) -> Floats | None:
        """The training rows whose contexts are most like this one."""
        if self._rows is None or not features.size:
            return None if self._rows is None else self._rows.x.values
        contexts, x = self._rows.context.values, self._rows.x.values
        indicators = np.array(self._flow.schema.context.indicators)
        same = (contexts == features)[:, indicators].all(axis=1)
        spread = contexts.std(axis=0)
        distances = (((contexts - features) / np.where(spread, spread, 1))[same] ** 2).sum(axis=1)
        if not len(distances):
            return None
        count = min(max(int(_NEAR_SHARE * len(x)), _LEAST_NEAR), len(distances))
        return np.asarray(x[same][distances <= np.sort(distances)[count - 1]])

    def tiles(self, model: SplineFlow, values: Values, fine: bool) -> list[Tile]:
        features, at = self._features(values), chosen_columns(self._names, values)
        context = Encoded(features) if features.size else None
        names, rows = [self._names[i] for i in at], self._near(features)

        def draws(count: int) -> Floats:
            return np.asarray(model.sample(count, context, seed=0)).reshape(count, -1)

        box = bulk(draws(_DOTS), model.support) if self._limits is None else self._limits
        limits, title = box[at], "data" + ", near this context" * bool(features.size)
        if rows is None:
            rows, title = draws(_DOTS), "the model's samples"
        dots = [points(rows[:_DOTS, at], limits, title, names)] if len(at) == 2 else []
        if values[_LAYER] != _DENSITY:
            stage = _stage(model, context, values[_LAYER], at)
            return [*dots, stage]
        if len(at) < len(self._names):
            density = pictures.of_draws(draws(24_000 if fine else 6000)[:, at], limits, 64)
        else:
            cells = 400 if len(at) == 1 else 128 if fine else 64
            logs = model.score_samples(centres(limits, cells)[:, np.argsort(at)], context)
            density = np.nan_to_num(np.exp(np.minimum(logs, 690))).reshape((cells,) * len(at))
        if len(at) == 2:
            return [*dots, Tile("density", pictures.heat(density, density), limits, names)]
        seen = pictures.of_draws(rows[:, at], limits, int(np.clip(len(rows) ** 0.5, 24, 100)))
        marks = [
            pictures.curve(seen, limits, ORANGE, title),
            pictures.curve(density, limits, BLUE, "model"),
        ]
        return [pictures.curves_tile("density", marks, limits, (names[0], "density"))]


def _stage(model: SplineFlow, context: Encoded | None, layers: int, at: list[int]) -> Tile:
    """Latent points and a latent grid, after some layers."""

    def moved(z: Floats) -> Floats:
        return np.asarray(model.density.from_latent(z, context, layers=layers))[:, at]

    normal, rng = ~np.isfinite(model.latent_support[:, 0]), np.random.default_rng(0)
    shape = (_DOTS * (1 if len(at) == 2 else 5), len(normal))
    dots = moved(np.where(normal, rng.normal(size=shape), rng.random(shape)))
    limits, names = bulk(dots), [f"z{i}" for i in at]
    title = f"after layer {layers}" if layers else "latent"
    if len(at) == 1:
        marks = [pictures.curve(pictures.of_draws(dots, limits, 80), limits, BLUE)]
        return pictures.curves_tile(title, marks, limits, (names[0], "density"))
    # The grid keeps off a bound, which may map to infinity.
    box = np.where(normal[:, None], [-_NORMAL_REACH, _NORMAL_REACH], [0.002, 0.998])
    marks = [Mark(dots, GREY, opacity=0.15)]
    for (along, across), colour in ((at, BLUE), (at[::-1], ORANGE)):
        z = np.tile(box.mean(axis=1), (_GRID_LINES, _LINE_POINTS, 1))
        z[..., along] = np.linspace(box[along, 0], box[along, 1], _LINE_POINTS)
        z[..., across] = np.linspace(box[across, 0], box[across, 1], _GRID_LINES)[:, None]
        lines = moved(z.reshape(-1, len(box))).reshape(_GRID_LINES, _LINE_POINTS, 2)
        wraps = (np.abs(np.diff(lines, axis=1)) > 0.7 * np.ptp(limits, axis=1)).any(axis=2)
        lines[:, 1:][wraps] = np.nan
        marks.append(Mark(lines, colour, 1, 0.85))
    return Tile(title, None, limits, names, marks)
