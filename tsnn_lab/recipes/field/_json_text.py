"""JSON as people write it: with comments, trailing commas and any usual text encoding."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from tsnn_lab.base._errors import InputError
from tsnn_lab.base._files import as_path

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[]}}])")
_MAX_BYTES = 1 << 20


def read_object(source: Any, what: str) -> Mapping[str, Any]:
    """A JSON object from a mapping, from its text, or from the path of a file."""
    if isinstance(source, Mapping):
        return source
    is_text = isinstance(source, str) and "{" in source and not os.path.exists(source)
    text, name = (source, what) if is_text else (_read_text(source), str(source))
    # Blanks in their place keep the line numbers of errors right.
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda found: found[1] or re.sub(r"\S", " ", found[0]), text)
    try:
        parsed = json.loads(text.lstrip("\ufeff"), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from error
    if not isinstance(parsed, dict):
        raise InputError(f"{name} must hold a JSON object, but holds a {type(parsed).__name__}.")
    return parsed


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ValueError(f"the key {key!r} has two different values")
    return found


def _read_text(path: Any) -> str:
    source = as_path(path)
    try:
        with source.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    if len(data) > _MAX_BYTES:
        raise InputError(f"{source} is over 1 MB, too large for a configuration.")
    # Only a comment can hold other than ASCII, so a wrong guess of an 8-bit encoding is harmless.
    return data.decode(json.detect_encoding(data), errors="replace")
