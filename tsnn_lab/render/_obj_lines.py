"""The lines of OBJ and MTL files."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tsnn_lab.base import InputError, read_text


class Line(NamedTuple):
    path: Path
    number: int
    keyword: str
    rest: str

    def error(self, fault: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {fault}.")

    def numbers(self, least: int) -> list[float]:
        """At least `least` numbers. Some exporters write decimal commas."""
        try:
            values = [float(word) for word in self.rest.partition("#")[0].replace(",", ".").split()]
        except ValueError:
            values = []
        if len(values) < least or not all(map(math.isfinite, values)):
            raise self.error(f"{self.keyword} needs {least} finite numbers, got {self.rest[:60]!r}")
        return values

    @property
    def name(self) -> str:
        return re.sub(r"\s+#\s.*", "", self.rest).strip()


def read_lines(path: Path) -> Iterator[Line]:
    begun = ""
    for number, line in enumerate([*read_text(path).split("\n"), ""], 1):
        line = begun + line.strip()
        begun = line[:-1] + " " if line.endswith("\\") and not line.startswith("#") else ""
        if line.strip() and not begun:
            keyword, *rest = line.split(maxsplit=1)
            yield Line(path, number, keyword.lower(), "".join(rest))
