"""Paths from users, and writing a file so that readers see all of it or none."""

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tsnn_lab.base._errors import InputError

PathLike = str | os.PathLike[str]


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, got a {type(path).__name__}.")
    return Path(path).expanduser()


def write_atomically(path: Path, parts: Iterable[bytes]) -> None:
    """Replace `path`, or leave it as it was. A link is followed, and permissions are kept."""
    path = Path(os.path.realpath(path))
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            shutil.copymode(path, partial)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def save_file(path: PathLike, parts: Iterable[bytes]) -> None:
    """`write_atomically` for a user's path, with an error that names it."""
    target = as_path(path)
    try:
        write_atomically(target, parts)
    except OSError as error:
        cause = error.strerror if target.parent.is_dir() else "its folder does not exist"
        raise InputError(f"Cannot write {target}: {cause}.") from error


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
