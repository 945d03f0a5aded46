"""The lines of Wavefront's OBJ and MTL files."""

import codecs
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tsnn_lab.base._errors import InputError


class Line(NamedTuple):
    path: Path
    number: int
    keyword: str
    rest: str

    def error(self, fault: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {fault}.")

    def numbers(self, least: int) -> list[float]:
        """Some exporters write decimal commas."""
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
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("latin-1")
    begun = ""
    for number, line in enumerate(re.split(r"\r*\n|\r", text), 1):
        line = begun + line.strip()
        begun = line[:-1] + " " if line.endswith("\\") and not line.startswith("#") else ""
        if line and not begun and not line.startswith("#"):
            keyword, *rest = line.split(maxsplit=1)
            yield Line(path, number, keyword.lower(), "".join(rest))
