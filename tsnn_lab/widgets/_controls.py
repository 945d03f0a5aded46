"""A panel's controls, described without ipywidgets."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tsnn_lab.base._checks import suggestion
from tsnn_lab.base._errors import InputError

Values = Mapping[str, Any]
"""The value of each control, by its name."""


@dataclass(frozen=True)
class Slider:
    name: str
    default: float
    low: float
    high: float
    log: bool = False

    def checked(self, value: Any) -> float:
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not (is_number and self.low <= value <= self.high):
            raise InputError(
                f"{self.name!r} must be a number from {self.low:g} to {self.high:g}, got {value!r}."
            )
        return float(value)


@dataclass(frozen=True)
class Choice:
    name: str
    default: Any
    options: tuple[Any, ...]
    ordered: bool = False
    """Whether it suits a slider better than a menu."""

    def checked(self, value: Any) -> Any:
        if not isinstance(value, str | numbers.Real) or value not in self.options:
            hint = suggestion(value, [str(option) for option in self.options])
            raise InputError(
                f"{self.name!r} must be one of {list(self.options)}, got {value!r}.{hint}"
            )
        return self.options[self.options.index(value)]


Control = Slider | Choice
