"""Internal: RadianceCache."""

from tsnn_lab.recipes.radiance._model import RadianceCache

__all__ = ["RadianceCache"]
