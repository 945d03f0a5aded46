"""What a recipe shows while it trains."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.recipes._fitted import Fitted
from tsnn_lab.widgets._controls import Choice, Control, Values
from tsnn_lab.widgets._tiles import Tile

ACROSS, UP = "across", "up"


class View(ABC):
    """It serves one structure and its data, whatever the weights."""

    data_argument = "data"
    """What `explore` needs for a loaded model, as the user would write it."""

    def __init__(self, model: Any, fitted: Fitted[Any]) -> None:
        self.structure, self.data = fitted.structure, fitted.data
        self.controls: list[Control] = []

    @abstractmethod
    def tiles(self, model: Any, values: Values, fine: bool) -> list[Tile]:
        """One or two. A frame that will soon be replaced need not be `fine`."""

    def initial_weights(self, seed: int) -> NDArray[np.float32]:
        rng = np.random.default_rng([seed, 0])
        weights: NDArray[np.float32] = self.structure.shape.initial_weights(rng)
        return weights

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
