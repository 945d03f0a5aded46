"""Internal: the recipes. Their classes are exported by `tsnn_lab`."""

from tsnn_lab.recipes._catalogue import last_model, load, precompile
from tsnn_lab.recipes._recipe import Recipe, Task

__all__ = ["Recipe", "Task", "last_model", "load", "precompile"]
