"""The base of the parts in `tsnn_lab.nn`, and their form in a model file."""

import dataclasses
import inspect
from collections.abc import Iterable
from types import UnionType
from typing import Any, NoReturn, Self, TypeVar

import numpy as np

from tsnn_lab.base import InputError, Registry, suggestion
from tsnn_lab.slang import Slang

T = TypeVar("T")
_PARTS: Registry["Part"] = Registry("part")


class Part:
    """A frozen dataclass that checks its fields when it is made.

    Subclasses register themselves, so that model files can name them.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _PARTS.add(cls)

    def __new__(cls, *_: object, **fields: object) -> Self:
        reject_unknown(cls.__name__, fields, list(inspect.signature(cls.__init__).parameters)[1:])
        return super().__new__(cls)

    def _store(self, **checked: object) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def _checked(self, definition: T, kind: type | UnionType) -> T:
        """What a subclass's `definition` has returned. The built-in parts return None."""
        if definition is not None and not isinstance(definition, kind):
            raise InputError(
                f"{type(self).__name__}.definition returned a {type(definition).__name__}, which "
                "its docstring does not allow. Slang source must be wrapped in tsnn_lab.Slang."
            )
        return definition

    def _undefined(self) -> NoReturn:
        name = type(self).__name__
        raise InputError(f"{name} must have a method definition that returns its Slang.")


def reject_unknown(owner: str, given: Iterable[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(
                f"{owner} has no setting {name!r}.{suggestion(name, known)} "
                f"Its settings are: {', '.join(known) or 'none'}."
            )


def to_json(value: object) -> Any:
    """Settings as JSON values. A part becomes its name and its fields."""
    if isinstance(value, Part):
        assert dataclasses.is_dataclass(value)
        fields = {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"part": _PARTS.name_of(type(value)), "fields": fields}
    if isinstance(value, Slang):
        return {"slang": value.source, "name": value.name}
    if isinstance(value, np.ndarray | np.generic):
        return to_json(value.tolist())
    if isinstance(value, list | range):
        return [to_json(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [to_json(item) for item in value]}
    if isinstance(value, dict):
        return {"items": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise InputError(f"A setting of type {type(value).__name__} cannot be saved.")


def from_json(value: Any) -> Any:
    """The inverse of `to_json`. It makes only registered parts, which check their fields."""
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "tuple" in value:
        return tuple(from_json(value["tuple"]))
    if "slang" in value:
        return Slang(value["slang"], value["name"])
    if "items" in value:
        return dict(from_json(value["items"]))
    fields = {name: from_json(item) for name, item in value["fields"].items()}
    return _PARTS.find(value["part"])(**fields)


def holds_code(value: object) -> bool:
    """Whether any of these JSON values is the user's own Slang."""
    unseen = [value]
    while unseen:
        item = unseen.pop()
        if isinstance(item, dict) and "slang" in item:
            return True
        if isinstance(item, dict | list):
            unseen += item.values() if isinstance(item, dict) else item
    return False
