"""The lines of a text file, whatever its compression, encoding and line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from tsnn_lab.base._errors import InputError

Line = tuple[int, str]
"""A line's number, counted from 1, and its text with the line end."""

_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROLS = [chr(code) for code in range(32) if chr(code) not in "\t\n\v\f\r\x1a\x1b"]


class TextFile:
    """A file that has been checked to hold text. It can be read any number of times."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._encoding = next(filter(self._decodes, self._encodings()))
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is cut short or damaged: {error}.") from error
        except StopIteration:
            raise InputError(
                f"{path} holds binary data or damaged text. Expected a text table such as CSV, "
                "a .npy file or a .npz file."
            ) from None

    @contextmanager
    def lines(self) -> Iterator[Iterator[Line]]:
        with io.TextIOWrapper(self._open(), self._encoding) as text:
            # Joining files leaves byte-order marks inside; DOS programs end a file with Ctrl-Z.
            yield enumerate((line.strip("\ufeff\x1a") for line in text), 1)

    def _open(self) -> IO[bytes]:
        with self.path.open("rb") as file:
            start = file.read(8)
        opener = next((use for mark, use in _OPENERS.items() if start.startswith(mark)), open)
        stream: IO[bytes] = opener(self.path, "rb")
        return stream

    def _encodings(self) -> list[str]:
        with self._open() as file:
            start = file.read(1024)
        for mark, encoding in _MARKS.items():
            if start.startswith(mark):
                return [encoding]
        if start[1::2].count(0) > len(start) / 4:
            return ["utf-16-le"]
        if start[::2].count(0) > len(start) / 4:
            return ["utf-16-be"]
        return ["utf-8", "cp1252", "latin-1"]

    def _decodes(self, encoding: str) -> bool:
        try:
            with io.TextIOWrapper(self._open(), encoding) as text:
                while block := text.read(1 << 20):
                    if any(control in block for control in _CONTROLS):
                        return False
        except UnicodeError:
            return False
        return True
