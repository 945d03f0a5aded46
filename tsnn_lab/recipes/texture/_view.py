"""One map and mip of a texture, as its saved bits would decode."""

import numpy as np

from tsnn_lab.data import Pixels
from tsnn_lab.recipes.texture._model import NeuralTexture
from tsnn_lab.recipes.texture._quality import comparable
from tsnn_lab.widgets import pictures
from tsnn_lab.widgets.tiles import SIDE, Tile
from tsnn_lab.widgets.views import Values, View


class TextureView(View[NeuralTexture]):
    data_argument = "original"

    def __init__(self, model: NeuralTexture) -> None:
        super().__init__()
        self.structure, self.data = model.fitted.model, model.fitted.data
        self._srgb = {part.name: part.srgb for part in self.structure.maps}
        self._sizes = self.structure.shape.mip_sizes
        names = list(self._srgb)
        self._first = max(names, key=self._srgb.__getitem__)
        self.offer("map", names, names.index(self._first))
        self.offer("mip", range(len(self._sizes)), ordered=True)
        self.controls += pictures.image_controls(self._sizes[0], self.data is not None)
        self._chain: tuple[str, list[Pixels]] | None = None

    def tiles(self, model: NeuralTexture, values: Values, fine: bool) -> list[Tile]:
        name, mip = values.get("map", self._first), values.get("mip", 0)
        window = pictures.window(self._sizes[mip], values, SIDE)
        channels, part = self.structure.channels, self.structure.parts[name]
        floor = min(float(channels.lowest[part].min()) / channels.peak(part), 0)

        def shown(pixels: Pixels) -> Pixels:
            return comparable(self.structure, pixels[window], name) - floor

        original = None if self.data is None else shown(self._original(name, mip))
        now = model.fitted.model
        # Corrections take too long to work out for each frame.
        decoder = now.decoder() if fine else now.uncorrected(channels, now.shape.pack(now.weights))
        decoded = np.asarray(decoder.decode(mip, part, None, now.uses_half))
        return pictures.comparison(original, shown(decoded), "decoded", values)

    def _original(self, name: str, mip: int) -> Pixels:
        pixels: Pixels = self.data[name]
        if not mip:
            return pixels
        if self._chain is None or self._chain[0] != name:
            self._chain = name, list(self.structure.chain(self.data, name))
        return self._chain[1][mip]
