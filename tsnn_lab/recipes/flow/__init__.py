"""Internal: SplineFlow."""

from tsnn_lab.recipes.flow._model import SplineFlow

__all__ = ["SplineFlow"]
