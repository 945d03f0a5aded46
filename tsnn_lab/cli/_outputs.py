"""Checks of output paths, made before any work; and the picture of a model."""

import argparse
import io
import os
import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from tsnn_lab.base import FileKind, InputError, check_output, save_file
from tsnn_lab.files import MODEL_FILE

MODEL_SUFFIX = ".tsnn"
PLOT = FileKind("plot")
PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


def check_file(
    path: Path | None,
    kind: FileKind,
    suffixes: Collection[str],
    inputs: Iterable[Path | None],
    force: bool,
) -> None:
    """Raise unless `path` can be written, and is none of `inputs` by any name or link."""
    if path is None:
        return
    for source in inputs:
        if source is not None and path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"Cannot write {path}: that would overwrite the input {source}.")
    if path.suffix.lower() not in suffixes and not path.is_dir():
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    check_output(path, kind, force)
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")
    _try_writing(folder, path)


def check_folder(folder: Path) -> None:
    """Raise unless files can be written in `folder`, once it has been made."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write in {folder}: {nearest} is not a folder.")
    _try_writing(nearest, folder)


def check_model_and_plot(options: argparse.Namespace, inputs: Collection[Path | None]) -> None:
    check_file(options.output, MODEL_FILE, [MODEL_SUFFIX], inputs, options.force)
    check_file(options.plot, PLOT, PLOT_SUFFIXES, inputs, options.force)


def _try_writing(folder: Path, label: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {label}: {error.strerror}.") from error


def save_plot(draw: Callable[[], object], path: Path, force: bool) -> None:
    import matplotlib
    import matplotlib.pyplot as plt

    matplotlib.use("agg")  # a window's toolkit could fail without a display
    draw()
    figure, encoded = plt.gcf(), io.BytesIO()
    figure.savefig(encoded, format=path.suffix[1:].lower(), dpi=150, bbox_inches="tight")
    plt.close(figure)
    save_file(path, [encoded.getvalue()], PLOT, force)
