"""TableFlow: a density over the rows of any table."""

from tsnn_lab.recipes.table._kinds import KINDS
from tsnn_lab.recipes.table._model import TableFlow
from tsnn_lab.recipes.table._schema import MIN_TEST_ROWS, with_own_types

__all__ = ["KINDS", "MIN_TEST_ROWS", "TableFlow", "with_own_types"]
