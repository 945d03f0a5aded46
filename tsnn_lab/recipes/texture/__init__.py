"""Internal: NeuralTexture."""

from tsnn_lab.recipes.texture._batch import compress_textures
from tsnn_lab.recipes.texture._budget import BITS_PER_TEXEL
from tsnn_lab.recipes.texture._model import NeuralTexture

__all__ = ["BITS_PER_TEXEL", "NeuralTexture", "compress_textures"]
