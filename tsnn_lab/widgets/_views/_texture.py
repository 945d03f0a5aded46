"""One map and mip of a texture, as its saved bits would decode."""

from typing import Any

from tsnn_lab.data._image import Pixels
from tsnn_lab.recipes.texture._mips import mip_chain
from tsnn_lab.recipes.texture._quality import comparable
from tsnn_lab.widgets._controls import Values
from tsnn_lab.widgets._tiles import SIDE, Tile
from tsnn_lab.widgets._views import _images
from tsnn_lab.widgets._views._view import View


class TextureView(View):
    data_argument = "original"

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._srgb = {part.name: part.srgb for part in self.structure.maps}
        self._sizes = self.structure.shape.mip_sizes
        names = list(self._srgb)
        self._first = max(names, key=self._srgb.__getitem__)
        self._offer("map", names, names.index(self._first))
        self._offer("mip", range(len(self._sizes)), ordered=True)
        self.controls += _images.image_controls(self._sizes[0], self.data is not None)
        self._chain: tuple[str, list[Pixels]] | None = None

    def tiles(self, model: Any, values: Values, fine: bool) -> list[Tile]:
        name, mip = values.get("map", self._first), values.get("mip", 0)
        window = _images.window(self._sizes[mip], values, SIDE)
        channels, part = self.structure.channels, self.structure.parts[name]
        floor = min(float(channels.lowest[part].min()) / channels.peak(part), 0)

        def shown(pixels: Pixels) -> Pixels:
            return comparable(self.structure, pixels[window], name) - floor

        original = None if self.data is None else shown(self._original(name, mip))
        return _images.comparison(original, shown(model.decode(mip, name)), "decoded", values)

    def _original(self, name: str, mip: int) -> Pixels:
        pixels: Pixels = self.data[name]
        if not mip:
            return pixels
        if self._chain is None or self._chain[0] != name:
            self._chain = name, list(mip_chain(pixels, self._sizes, self._srgb[name]))
        return self._chain[1][mip]
