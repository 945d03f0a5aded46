"""Draws a fit that the model itself may not have yet."""

from typing import Any

from PIL.Image import Image

from tsnn_lab.recipes._fitted import Fitted
from tsnn_lab.train._history import History
from tsnn_lab.widgets._canvas import paint
from tsnn_lab.widgets._controls import Values
from tsnn_lab.widgets._curve import curve_tile
from tsnn_lab.widgets._views import VIEWS
from tsnn_lab.widgets._views._view import View


def view_of(model: Any, fitted: Fitted[Any]) -> View:
    return VIEWS[model._saved_name](_stand_in(model, fitted), fitted)


def draw_frame(
    model: Any, view: View, fitted: Fitted[Any], history: History, values: Values, fine: bool
) -> Image:
    """It leaves its device memory in `fitted`, which must therefore not be the model's own."""
    tiles = view.tiles(_stand_in(model, fitted), values, fine)
    return paint(tiles, curve_tile(history, fitted.state.step, fitted.state.end))


def _stand_in(model: Any, fitted: Fitted[Any]) -> Any:
    """A model with the same settings that answers from `fitted`."""
    twin = object.__new__(type(model))
    vars(twin).update(vars(model), _fitted=fitted, _pause=None)
    return twin
