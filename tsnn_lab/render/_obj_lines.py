"""The lines of OBJ and MTL files."""

import math
import re
from collections.abc import Iterator, Sequence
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


def joined_lines(path: Path) -> list[str]:
    """A line that ends in a backslash is moved to the start of the next, so numbers are kept."""
    lines = [*map(str.strip, read_text(path).split("\n")), ""]
    for i in [i for i, line in enumerate(lines) if line.endswith("\\") and line[0] != "#"]:
        lines[i], lines[i + 1] = "", f"{lines[i][:-1]} {lines[i + 1]}".strip()
    return lines


def line_at(path: Path, lines: Sequence[str], index: int) -> Line:
    keyword, *rest = re.split(r"\s+|(?<=[^#])(?=#)", lines[index], maxsplit=1)
    return Line(path, int(index) + 1, keyword.lower(), "".join(rest))


def read_lines(path: Path) -> Iterator[Line]:
    lines = joined_lines(path)
    return (line_at(path, lines, index) for index, line in enumerate(lines) if line)
