"""Compresses many materials."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from pathlib import Path

from tsnn_lab.base import (
    Data,
    Frame,
    InputError,
    PathLike,
    TrainingWarning,
    as_path,
    check_output,
    make_folder,
    progress_bar,
    save_file,
    warn,
)
from tsnn_lab.data import checksum, is_image_file, read_material
from tsnn_lab.files import MODEL_FILE
from tsnn_lab.nn.internals import to_json
from tsnn_lab.recipes._catalogue import load
from tsnn_lab.recipes.texture._model import NeuralTexture

_COLUMNS = ["status", "path", "bytes", "psnr", "error"]
Sources = PathLike | Iterable[PathLike] | Mapping[str, Data]
_Job = tuple[Data, dict[str, object], int | None]
"""The arguments of `_compress`."""
Outcome = tuple[bytes, float] | str | None
"""A file and its PSNR, or what went wrong, or None if the file that exists is up to date."""


def compress_textures(
    sources: Sources,
    folder: PathLike,
    *,
    executor: Executor | None = None,
    progress: bool = True,
    overwrite: bool = False,
    **settings: object,
) -> Frame:
    """Compress each source to `folder/NAME.tsnn`, and return a DataFrame of what happened.

    A source is skipped if its file loads, and was made from the same pixels with these settings.
    A source that fails is reported, and does not stop the others.

    Args:
        sources: Paths of images or of folders of maps; a folder that holds such; or a dict of
            sources by name.
        folder: Where the files go.
        executor: A `concurrent.futures` executor. Its workers must be able to read the sources.
        progress: Whether to show a progress bar.
        overwrite: Whether to replace a file in the way that is not a model.
        settings: Those of `NeuralTexture`.
    """
    import pandas

    model, target = NeuralTexture().set_params(**settings), as_path(folder)
    named = _by_name(sources, target)
    make_folder(target)
    paths = {name: target / f"{name}.tsnn" for name in named}
    jobs = {name: (named[name], settings, _source_of(paths[name], model)) for name in named}
    for name, (*_, known) in jobs.items():
        if known is None:
            check_output(paths[name], MODEL_FILE, overwrite)
    rows: dict[str, dict[str, object]] = {}
    with progress_bar("Textures", 0, len(named), progress, "texture") as bar:
        for name, outcome in _outcomes(jobs, executor):
            rows[name] = _record(paths[name], outcome, overwrite)
            bar.update()
    if failed := [name for name in named if rows[name]["status"] == "failed"]:
        cause = rows[failed[0]]["error"]
        warn(f"{len(failed)} failed. The first, {failed[0]}: {cause}", TrainingWarning)
    return pandas.DataFrame([rows[name] for name in named], list(named), _COLUMNS)


def _is_source(path: Path, target: Path) -> bool:
    is_folder = path.is_dir() and not path.name.startswith(".")
    return is_image_file(path) or (is_folder and path.resolve() != target.resolve())


def _by_name(sources: Sources, target: Path) -> dict[str, object]:
    if isinstance(sources, str | os.PathLike):
        parent = as_path(sources)
        if not parent.is_dir():
            raise InputError(f"{parent} is not a folder. Pass a folder, or a list of sources.")
        sources = [path for path in sorted(parent.iterdir()) if _is_source(path, target)]
    if isinstance(sources, Mapping):
        pairs = [(str(name), source) for name, source in sources.items()]
    else:
        paths = [Path(os.path.abspath(as_path(source))) for source in sources]
        pairs = [(path.name if path.is_dir() else path.stem, path) for path in paths]
    seen = set()
    for name, _ in pairs:
        if name.casefold() in seen or Path(name).name != name:
            raise InputError(
                f"Each source needs a file name of its own, which {name!r} is not. Pass a dict of "
                "sources by name."
            )
        seen.add(name.casefold())
    return dict(pairs)


def _source_of(path: Path, model: NeuralTexture) -> int | None:
    """The checksum of what a file was made from, if it loads and has the model's settings."""

    def settings(texture: NeuralTexture) -> object:
        return to_json({**texture.get_params(), "device": None})

    try:
        saved = load(path)
    except InputError:
        return None
    same = isinstance(saved, NeuralTexture) and settings(saved) == settings(model)
    return saved.fitted.model.source if same else None


def _outcomes(jobs: dict[str, _Job], executor: Executor | None) -> Iterator[tuple[str, Outcome]]:
    if executor is None:
        yield from ((name, _compress(*job)) for name, job in jobs.items())
        return
    futures = {executor.submit(_compress, *job): name for name, job in jobs.items()}
    try:
        for future in as_completed(futures):
            error = future.exception()  # such as a worker that died
            yield futures[future], repr(error) if error else future.result()
    finally:
        for future in futures:
            if not future.done():
                future.cancel()


def _compress(source: Data, settings: dict[str, object], known: int | None) -> Outcome:
    try:
        maps = read_material(source)
        if checksum(maps) == known:
            return None
        model = NeuralTexture().set_params(**settings).fit(maps, progress=False)
    except Exception as error:
        return str(error) or repr(error)
    if model.history.status == "diverged":
        return "Training diverged. Lower the learning rate."
    return model._encode(training_state=False), model.psnr()


def _record(path: Path, outcome: Outcome, overwrite: bool) -> dict[str, object]:
    if outcome is None:
        return {"status": "skipped", "path": path, "bytes": path.stat().st_size}
    if isinstance(outcome, str):
        return {"status": "failed", "error": outcome}
    try:
        save_file(path, [outcome[0]], MODEL_FILE, overwrite)
    except InputError as error:
        return {"status": "failed", "error": str(error)}
    return {"status": "compressed", "path": path, "bytes": len(outcome[0]), "psnr": outcome[1]}
