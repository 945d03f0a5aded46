"""Writes a trained model as Slang and buffers, for the user's own shader."""

from tsnn_lab.export._export import export_slang

__all__ = ["export_slang"]
