"""Posteriors from a simulator that has no likelihood."""

from tsnn_lab.recipes.posterior._model import NeuralPosterior

__all__ = ["NeuralPosterior"]
