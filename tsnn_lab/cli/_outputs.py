"""Checks of output paths, made before any work; and the picture of a model."""

import io
import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from tsnn_lab.base._errors import InputError
from tsnn_lab.base._files import save_file

MODEL_SUFFIX = ".tsnn"
PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


def check_file(path: Path | None, suffixes: Collection[str], inputs: Iterable[Path | None]) -> None:
    """Raise unless `path` can be written, and is none of `inputs` by any name or link."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the path of a file.")
    check_not_input(path, inputs)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")
    _try_writing(folder, path)


def check_not_input(path: Path, inputs: Iterable[Path | None]) -> None:
    for source in inputs:
        if source is not None and path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"Cannot write {path}: that would overwrite the input {source}.")


def check_folder(folder: Path) -> None:
    """Raise unless files can be written in `folder`, once it has been made."""
    nearest = nearest_existing(folder)
    if not nearest.is_dir():
        raise InputError(f"Cannot write in {folder}: {nearest} is not a folder.")
    _try_writing(nearest, folder)


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if place.exists())


def _try_writing(folder: Path, label: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {label}: {error.strerror}.") from error


def save_plot(model: Any, path: Path) -> None:
    import matplotlib
    import matplotlib.pyplot as plt

    matplotlib.use("agg")  # a window's toolkit could fail without a display
    figure, encoded = model.plot().figure, io.BytesIO()
    figure.savefig(encoded, format=path.suffix[1:].lower(), dpi=150, bbox_inches="tight")
    plt.close(figure)
    save_file(path, [encoded.getvalue()])
