"""A guided image, beside the directions that the guide has learnt at one of its pixels."""

import numpy as np
from matplotlib.colors import LogNorm

from tsnn_lab.base import InputError
from tsnn_lab.data import tone_map
from tsnn_lab.plot import parts
from tsnn_lab.recipes.guide._model import PathGuide
from tsnn_lab.render import Scene, exposure_of
from tsnn_lab.widgets.stage import Stage
from tsnn_lab.widgets.tiles import Tile, as_rgb, coloured
from tsnn_lab.widgets.views import Slider, Values, View

_PIXEL = "pixel across", "pixel down"
_FAINTEST, _DENSEST = 0.01, 10
"""The range of the colours, per steradian. Even draws have a density of 0.08."""
_LABELS = "azimuth, degrees", "elevation, degrees"


class GuideView(View[PathGuide]):
    data_argument = "scene"

    def __init__(self, model: PathGuide) -> None:
        super().__init__(controls=[Slider(_PIXEL[0], 0.5, 0, 1), Slider(_PIXEL[1], 0.8, 0, 1)])
        self._stage = None if model.fitted.data is None else Stage(model.fitted.data)
        self.controls += [] if self._stage is None else self._stage.controls
        self._exposure: float | None = None

    def training_data(self, values: Values, data: object) -> object:
        return data if self._stage is None else self._stage.scene(values)

    def tiles(self, model: PathGuide, values: Values, fine: bool) -> list[Tile]:
        if self._stage is None:
            return [Tile("guide", note="Its picture needs a scene.")]
        scene, (side, spp) = self._stage.scene(values), (160, 4) if fine else (96, 1)
        picture = np.nan_to_num(model.render(side, spp, scene=scene, seed=0))
        # It stays fixed, so that a brighter lamp gives a brighter picture.
        self._exposure = self._exposure or exposure_of(picture)
        shown, at = (
            as_rgb(tone_map(picture, self._exposure)),
            (values[_PIXEL[0]], values[_PIXEL[1]]),
        )
        column, row = (min(int(own * side), side - 1) for own in at)
        shown[row, max(column - 4, 0) : column + 5] = (255, 0, 255)
        shown[max(row - 4, 0) : row + 5, column] = (255, 0, 255)
        first = Tile(f"guided, {spp} spp", shown)
        try:
            density, share = model.directions(at, rows=64, scene=scene)
        except InputError:
            return [first, Tile("directions", note="No surface is at that pixel.")]
        heights = np.log(np.maximum(density, _FAINTEST) / _FAINTEST) / np.log(_DENSEST / _FAINTEST)
        limits = np.array([(-180.0, 180.0), (-90.0, 90.0)])
        return [
            first,
            Tile(f"directions, {share:.0%} of draws", coloured(heights), limits, _LABELS),
        ]


def draw_directions(
    guide: PathGuide, scene: Scene, at: tuple[float, float], fig: parts.AnyFigure | None
) -> parts.AnyFigure:
    density, share = guide.directions(at, scene=scene)
    picture = np.asarray(guide.render(160, 16, scene=scene, seed=0))
    fig = parts.figure(fig, (10.5, 3.5))
    grid = fig.add_gridspec(1, 2, width_ratios=(1, 2))
    ax = parts.add_panel(fig, grid[0])
    parts.image(tone_map(picture, exposure_of(picture)), title="guided, 16 spp", ax=ax)
    ax.plot(*np.multiply(at, len(picture)) - 0.5, "+", color="magenta", markersize=14, mew=2)
    ax, colours = parts.add_panel(fig, grid[1]), LogNorm(_FAINTEST, _DENSEST, clip=True)
    shown = ax.imshow(density, norm=colours, extent=(-180, 180, -90, 90))
    ax.set(xticks=range(-180, 181, 90), yticks=range(-90, 91, 45))
    fig.colorbar(shown, ax=ax, label="density per steradian")
    parts.label_axes(ax, *_LABELS)
    parts.set_title(ax, f"learnt directions at the cross, for {share:.0%} of its draws")
    return fig
