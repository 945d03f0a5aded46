"""TableFlow: a density over the rows of any table."""

from tsnn_lab.recipes.table._model import TableFlow

__all__ = ["TableFlow"]
