"""Light from all directions, held in an image."""

import numpy as np

from tsnn_lab.base import Data, Floats, Floats32, Indices
from tsnn_lab.data._image import as_image, luminance
from tsnn_lab.data._table import query_table, require_finite


class EnvironmentMap:
    """An equirectangular image or file, as a function of directions (n, 3).

    The top row is +y. The centre looks along -z, with +x to its right. A pixel is constant over
    its patch of the sphere. Calling the map gives the luminance, (n,).
    """

    def __init__(self, image: Data) -> None:
        self.image = as_image(image, "The environment map")
        self._luminance = luminance(self.image)

    def __call__(self, directions: Data) -> Floats:
        return self._luminance[self._pixels(directions)]

    def radiance(self, directions: Data) -> Floats32:
        """The image's channels, (n, channels)."""
        return self.image[self._pixels(directions)]

    def _pixels(self, directions: Data) -> tuple[Indices, Indices]:
        table = query_table(directions, "directions", 3, None)
        require_finite(table, "directions")
        x, y, z = table.values.T.astype(np.float64)
        height, width = self._luminance.shape
        rows = np.arctan2(np.hypot(x, z), y) / np.pi * height
        columns = (0.5 + np.arctan2(x, -z) / (2 * np.pi)) * width
        return np.minimum(rows.astype(np.intp), height - 1), columns.astype(np.intp) % width

    def __repr__(self) -> str:
        return f"EnvironmentMap({self.image.shape[1]}x{self.image.shape[0]})"
