"""A scene as the path tracer and as the cache render it."""

import numpy as np

from tsnn_lab.data import Pixels, tone_map
from tsnn_lab.recipes.radiance._model import RadianceCache
from tsnn_lab.render import Scene, exposure_of
from tsnn_lab.widgets.pictures import SHOWN_ROWS, parity_tile
from tsnn_lab.widgets.stage import Stage
from tsnn_lab.widgets.tiles import Tile, as_rgb
from tsnn_lab.widgets.views import Values, View

_MODES = {"first hit": "first_hit", "spread rule": "spread"}
_MODE = "paths end at"


class SceneView(View[RadianceCache]):
    def __init__(self, model: RadianceCache) -> None:
        super().__init__()
        self._stage = Stage(model.fitted.data)
        self.offer(_MODE, list(_MODES))
        self.controls += self._stage.controls
        self._exposure: float | None = None
        self._traced: tuple[object, Pixels] | None = None

    def training_data(self, values: Values, data: object) -> Scene:
        return self._stage.scene(values)

    def tiles(self, model: RadianceCache, values: Values, fine: bool) -> list[Tile]:
        scene, side = self._stage.scene(values), 160 if fine else 96
        key = dict(scene.meshes), scene.camera, scene, side
        if self._traced is None or self._traced[0] != key:
            self._traced = key, np.asarray(scene.render(side, 1, seed=0, device=model.device))
        # It stays fixed, so that a brighter lamp gives a brighter picture.
        self._exposure = self._exposure or exposure_of(self._traced[1])
        cached = model.render(side, 1, mode=_MODES[values[_MODE]], scene=scene, seed=0)
        pictures = {"path traced, 1 spp": self._traced[1], f"cache, {values[_MODE]}, 1 spp": cached}
        return [
            Tile(title, as_rgb(tone_map(np.nan_to_num(picture), self._exposure)))
            for title, picture in pictures.items()
        ]


class RecordsView(View[RadianceCache]):
    """Without a scene there is nothing to render."""

    data_argument = "scene"

    def tiles(self, model: RadianceCache, values: Values, fine: bool) -> list[Tile]:
        if (data := model.fitted.data) is None:
            return [Tile("cache", note="Its picture needs a scene.")]
        x, y = data.x[:SHOWN_ROWS], data.y[:SHOWN_ROWS]
        targets, predicted = y.mean(axis=1), np.asarray(model.field.predict(x)).mean(axis=1)
        return [parity_tile("radiance over reflectance", targets, predicted)]
