"""Internal: ImportanceSampler."""

from tsnn_lab.recipes.importance._integral import Integral
from tsnn_lab.recipes.importance._model import ImportanceSampler

__all__ = ["ImportanceSampler", "Integral"]
