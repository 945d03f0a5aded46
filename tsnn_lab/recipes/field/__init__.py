"""Internal: NeuralField."""

from tsnn_lab.recipes.field._model import NeuralField

__all__ = ["NeuralField"]
