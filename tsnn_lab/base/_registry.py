"""Classes by the names that model files give them."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from tsnn_lab.base._errors import InputError

T = TypeVar("T")


class Registry(Generic[T]):
    """A class from outside the package is named with its module, so it can hide none of ours."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._classes: dict[str, type[T]] = {}

    @staticmethod
    def name_of(cls: type[T]) -> str:
        is_ours = cls.__module__.startswith("tsnn_lab.")
        return cls.__name__ if is_ours else f"{cls.__module__}:{cls.__name__}"

    def add(self, cls: type[T]) -> None:
        """A class that is defined again, as by running its cell again, replaces the old one."""
        self._classes[self.name_of(cls)] = cls

    def __iter__(self) -> Iterator[type[T]]:
        return iter(self._classes.values())

    def find(self, name: str) -> type[T]:
        """The class of this name. An unknown name of ours raises KeyError.

        A module is never imported just because a file names it.
        """
        module, is_outside, short = name.partition(":")
        if name in self._classes or not is_outside:
            return self._classes[name]
        # A class often moves from the script or notebook that saved it into a module.
        namesakes = [cls for key, cls in self._classes.items() if key.partition(":")[2] == short]
        if len(namesakes) != 1:
            raise InputError(
                f"It needs the {self._kind} {short}, from {module}. Import or define that first."
            )
        return namesakes[0]
