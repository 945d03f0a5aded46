"""What a recipe shows while it trains."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image

from tsnn_lab.widgets._canvas import paint
from tsnn_lab.widgets._controls import Choice, Control, Values
from tsnn_lab.widgets._curve import curve_tile
from tsnn_lab.widgets._tiles import Tile

ACROSS, UP = "across", "up"


class View:
    """It serves one structure and its data, whatever the weights."""

    data_argument = "data"
    """What `explore` needs for a loaded model, as the user would write it."""

    def __init__(self, model: Any) -> None:
        self.structure, self.data = model.fitted.model, model.fitted.data
        self.controls: list[Control] = []

    def tiles(self, model: Any, values: Values, fine: bool) -> list[Tile]:
        """One or two. A frame that will soon be replaced need not be `fine`."""
        return [Tile(type(model).__name__, note="It has no picture.")]

    def frame(self, model: Any, values: Values, fine: bool) -> Image:
        state = model.fitted.state
        curve = curve_tile(state.history, state.step, state.end)
        return paint(self.tiles(model, values, fine), curve)

    def training_data(self, values: Values) -> Any:
        """The same object, until a control changes what there is to learn."""
        return self.data

    @property
    def defaults(self) -> dict[str, Any]:
        return {control.name: control.default for control in self.controls}

    def _offer(self, name: str, options: Sequence[Any], at: int = 0, ordered: bool = False) -> None:
        """Add a control, if there is anything to choose."""
        if len(options) > 1:
            self.controls.append(Choice(name, options[at], tuple(options), ordered))

    def _offer_columns(self, names: Sequence[str]) -> None:
        if len(names) > 1:
            self._offer(ACROSS, names)
            self._offer(UP, names, 1)


def chosen_columns(names: Sequence[str], values: Values) -> list[int]:
    """Two, or one if it was chosen twice or there is no other."""
    chosen = (names.index(values.get(axis, names[0])) for axis in (ACROSS, UP))
    return list(dict.fromkeys(chosen))


def column_names(names: Sequence[str] | None, count: int, word: str) -> list[str]:
    """The data's own, if they tell the columns apart."""
    distinct = names is not None and len(set(names)) == count
    return list(names or ()) if distinct else [f"{word}{i}" for i in range(count)]
