"""Neural path guiding."""

from tsnn_lab.recipes.guide._model import PathGuide

__all__ = ["PathGuide"]
