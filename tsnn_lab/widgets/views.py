"""What a recipe shows while it trains, and its controls. Nothing here needs ipywidgets."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

from tsnn_lab.base import InputError, suggestion
from tsnn_lab.train import Trainer
from tsnn_lab.train.internals import Fit
from tsnn_lab.widgets.tiles import Tile

Shown = TypeVar("Shown")
Values = Mapping[str, Any]
"""The value of each control, by its name."""
ACROSS, UP = "across", "up"


@dataclass(frozen=True)
class Slider:
    """A number from `low` to `high`."""

    name: str
    default: float
    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not (0 if self.log else -float("inf")) < self.low < self.high < float("inf"):
            raise InputError(f"{self!r} needs finite ends, low < high, and with log=True 0 < low.")
        self.checked(self.default)

    def checked(self, value: object) -> float:
        if isinstance(value, numbers.Real) and self.low <= float(value) <= self.high:
            return float(value)
        raise InputError(
            f"{self.name!r} must be a number from {self.low:g} to {self.high:g}, got {value!r}."
        )


@dataclass(frozen=True)
class Choice:
    """One of some words or numbers, in a menu or, if they are `ordered`, on a slider."""

    name: str
    default: object
    options: Sequence[object]
    ordered: bool = False

    def __post_init__(self) -> None:
        self.checked(self.default)

    def checked(self, value: object) -> object:
        options = list(self.options)
        if not isinstance(value, str | numbers.Real) or value not in options:
            hint = suggestion(value, [str(option) for option in options])
            raise InputError(f"{self.name!r} must be one of {options}, got {value!r}.{hint}")
        return options[options.index(value)]


Control = Slider | Choice


class View(Generic[Shown]):
    """A recipe's picture and its controls. `Recipe.view` returns one.

    Args:
        draw: Takes the recipe as it is now and the controls' values by name, and returns one
            `Tile` or two. A subclass may override `tiles` instead.
        controls: `Slider`s and `Choice`s. With `live=True` they keep their defaults.

    >>> from tsnn_lab.widgets import points
    >>> def draw(flow, values):
    ...     return points(flow.sample(values["draws"], seed=0))
    >>> View(draw, [Choice("draws", 1000, [100, 1000])]).defaults
    {'draws': 1000}
    """

    data_argument = "data"
    """What `explore` needs for a loaded model, as the user would write it."""

    def __init__(
        self,
        draw: Callable[[Shown, Values], Tile | Sequence[Tile]] | None = None,
        controls: Sequence[Control] = (),
    ) -> None:
        self._draw, self.controls = draw, list(controls)
        if not (draw is None or callable(draw)):
            raise InputError(f"draw must be a function, got a {type(draw).__name__}.")
        if not all(isinstance(control, Control) for control in self.controls):
            raise InputError(f"controls must be a list of Slider and Choice, got {controls!r}.")

    def tiles(self, model: Shown, values: Values, fine: bool) -> Tile | Sequence[Tile]:
        """One tile or two. `fine` is False for a frame that will soon be replaced."""
        return [] if self._draw is None else self._draw(model, values)

    def training_data(self, values: Values, data: object) -> object:
        """What to train on. It stays the same object until a control changes what is learnt."""
        return data

    @property
    def defaults(self) -> dict[str, object]:
        return {control.name: control.default for control in self.controls}

    def offer(
        self, name: str, options: Sequence[object], at: int = 0, ordered: bool = False
    ) -> None:
        """Add a `Choice`, if there is anything to choose."""
        if len(options) > 1:
            self.controls.append(Choice(name, options[at], tuple(options), ordered))

    def offer_columns(self, names: Sequence[str]) -> None:
        """Add the menus "across" and "up"."""
        if len(names) > 1:
            self.offer(ACROSS, names)
            self.offer(UP, names, 1)


class Explorable(Protocol):
    """All that the live display and the panel know of a `Recipe`."""

    @property
    def fitted(self) -> Fit[Any]: ...

    @fitted.setter
    def fitted(self, fit: Fit[Any]) -> None: ...

    def with_fit(self, fit: Fit[Any]) -> Self: ...

    def trainer(self, fit: Fit[Any]) -> Trainer: ...

    def next_stage(self, fit: Fit[Any]) -> Fit[Any] | None: ...

    def first_stage(self, model: Any) -> Any: ...

    def view(self) -> View[Any]: ...

    def pause_panel(self, successor: Callable[[], None] | None = None) -> None: ...


def chosen_columns(names: Sequence[str], values: Values) -> list[int]:
    """The numbers of the two chosen columns, or of one if both menus name it."""
    chosen = (names.index(values.get(axis, names[0])) for axis in (ACROSS, UP))
    return list(dict.fromkeys(chosen))


def column_names(names: Sequence[str] | None, count: int, word: str) -> list[str]:
    """The data's own names if they tell the columns apart, and otherwise `word` and a number."""
    distinct = names is not None and len(set(names)) == count
    return list(names or ()) if distinct else [f"{word}{i}" for i in range(count)]
