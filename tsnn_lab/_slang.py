"""The user's own Slang."""

import re
from dataclasses import dataclass, field
from typing import Self

from tsnn_lab._errors import InputError
from tsnn_lab._files import PathLike, as_path


@dataclass(frozen=True)
class Slang:
    """Slang source, and the name of the function in it that a model should call.

    It is compiled into the model's kernels, and runs with your privileges.
    """

    source: str = field(repr=False)
    name: str = "target"

    def __post_init__(self) -> None:
        if not isinstance(self.source, str):
            raise InputError(f"source must be text, got a {type(self.source).__name__}.")
        if not isinstance(self.name, str) or not re.fullmatch(r"[A-Za-z_]\w*", self.name, re.ASCII):
            raise InputError(f"name must be a Slang identifier, got {self.name!r}.")
        if not re.search(rf"\b{self.name}\b", self.source):
            raise InputError(f"The Slang source defines no {self.name!r}. Give its name as name=.")

    @classmethod
    def from_file(cls, path: PathLike, name: str = "target") -> Self:
        file = as_path(path)
        try:
            return cls(file.read_text(encoding="utf-8-sig", errors="replace"), name)
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from error

    @property
    def _module(self) -> str:
        """The source, with line numbers in errors that are the user's own."""
        return f'#line 1 "your Slang"\n{self.source}\n'
