"""A scene as the path tracer and as the cache render it."""

from typing import Any

import numpy as np

from tsnn_lab.data._image import Pixels, tone_map
from tsnn_lab.recipes.field._queries import Queries
from tsnn_lab.recipes.radiance._exposure import exposure_of
from tsnn_lab.recipes.radiance._structure import INPUTS
from tsnn_lab.render._scene import Scene
from tsnn_lab.runtime._streams import Stream
from tsnn_lab.widgets._controls import Values
from tsnn_lab.widgets._tiles import Tile, as_rgb
from tsnn_lab.widgets._views._field import SHOWN_ROWS, parity_tile
from tsnn_lab.widgets._views._stage import Stage
from tsnn_lab.widgets._views._view import View

_MODES = {"first hit": "first_hit", "spread rule": "spread"}
_MODE = "paths end at"


def cache_view(model: Any) -> View:
    return (SceneView if isinstance(model.fitted.data, Scene) else RecordsView)(model)


class SceneView(View):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._stage = Stage(self.data)
        self._offer(_MODE, list(_MODES))
        self.controls += self._stage.controls
        self._exposure: float | None = None
        self._traced: tuple[Any, Pixels] | None = None

    def training_data(self, values: Values) -> Scene:
        return self._stage.scene(values)

    def tiles(self, model: Any, values: Values, fine: bool) -> list[Tile]:
        scene, side = self._stage.scene(values), 160 if fine else 96
        key = dict(scene.meshes), scene.camera, scene, side
        if self._traced is None or self._traced[0] != key:
            self._traced = key, scene.render(side, 1, seed=0, device=model.device)
        # It stays fixed, so that a brighter lamp gives a brighter picture.
        self._exposure = self._exposure or exposure_of(self._traced[1])
        cached = model.render(side, 1, mode=_MODES[values[_MODE]], scene=scene, seed=0)
        pictures = {"path traced, 1 spp": self._traced[1], f"cache, {values[_MODE]}, 1 spp": cached}
        return [
            Tile(title, as_rgb(tone_map(np.nan_to_num(picture), self._exposure)))
            for title, picture in pictures.items()
        ]


class RecordsView(View):
    """Without a scene there is nothing to render."""

    data_argument = "scene"

    def tiles(self, model: Any, values: Values, fine: bool) -> list[Tile]:
        if self.data is None:
            return [Tile("cache", note="Its picture needs a scene.")]
        x, y, half = (
            self.data.x[:SHOWN_ROWS],
            self.data.y[:SHOWN_ROWS],
            model.fitted.model.uses_half,
        )
        device, weights = model.fitted.model.on_device(half)
        queries = Queries(device, weights, self.structure, half)
        predicted = queries.predict(len(x), Stream(x, INPUTS), None).mean(axis=1)
        targets = self.structure.targets.unscale(y).mean(axis=1)
        return [parity_tile("radiance over reflectance", targets, predicted)]
