"""Puts an export's files into a folder: all of them or none, and never over anyone else's.

Each export has a manifest that lists its files with their digests. A file is replaced or removed
only if it is as this export's earlier manifest says, and no other export in the folder lists it.
"""

import contextlib
import glob
import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from tsnn_lab.base import FileKind, InputError, check_output

_MANIFEST_SUFFIX = ".tsnn.json"


def write_export(
    folder: Path, name: str, files: Mapping[str, bytes], description: Mapping[str, object]
) -> None:
    """Write `files`, by their relative paths, and a manifest that starts with `description`."""
    digests = {path: _digest(data) for path, data in files.items()}
    manifest = json.dumps({**description, "files": digests}, indent=2) + "\n"
    try:
        changes = _changes(folder, name, files, digests)
        changes[name + _MANIFEST_SUFFIX] = manifest.encode()
        for path in changes:  # the manifest vouches for each, but one may be read-only
            check_output(folder / path, FileKind("export"), overwrite=True)
        _apply(folder, changes)
    except OSError as error:
        raise InputError(f"Cannot export to {folder}: {error.strerror}.") from error


def exports_in(folder: Path) -> list[str]:
    """The names of the exports that the folder holds."""
    manifests = glob.glob("*" + _MANIFEST_SUFFIX, root_dir=folder)  # unlike Path's, it never raises
    return sorted(manifest.removesuffix(_MANIFEST_SUFFIX) for manifest in manifests)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digest_of(file: Path) -> str | None:
    return _digest(file.read_bytes()) if file.is_file() else None


def _listed(manifest: Path) -> dict[str, str] | None:
    """The digests in a manifest, or None if it is not one."""
    try:
        listed = dict(json.loads(manifest.read_bytes())["files"].items())
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    # Windows' rules find the ways out of a folder on every system.
    paths = map(PureWindowsPath, listed)
    return None if any(path.anchor or ".." in path.parts for path in paths) else listed


def _changes(
    folder: Path, name: str, files: Mapping[str, bytes], digests: Mapping[str, str]
) -> dict[str, bytes | None]:
    """The files to write, and with None those to remove."""
    manifest = folder / (name + _MANIFEST_SUFFIX)
    earlier = _listed(manifest) if os.path.lexists(manifest) else {}
    if earlier is None:
        raise _in_the_way(manifest)
    others = {
        path: other
        for other in exports_in(folder)
        if other != name
        for path in _listed(folder / (other + _MANIFEST_SUFFIX)) or ()
    }
    changes: dict[str, bytes | None] = {}
    for path in sorted({*files, *earlier}):
        found = _digest_of(folder / path)
        if found == digests.get(path):
            continue
        untouched = found is not None and found == earlier.get(path)
        if not os.path.lexists(folder / path) or (untouched and path not in others):
            changes[path] = files.get(path)
        elif path in files and path in others:
            raise InputError(
                f"The export {others[path]!r} in {folder} uses another version of {path}. Export "
                "to another folder."
            )
        elif path in files:
            raise _in_the_way(folder / path)
    return changes


def _in_the_way(file: Path) -> InputError:
    return InputError(
        f"{file} is in the way: it is not from an export, or has been changed since. Move it, or "
        "choose another folder or name."
    )


def _apply(folder: Path, changes: Mapping[str, bytes | None]) -> None:
    """Write everything aside, and then move it into place. A failure undoes each step."""
    with contextlib.ExitStack() as made:
        _make_folders(folder, made)
        with (
            tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as staging,
            contextlib.ExitStack() as moved,
        ):
            for i, (path, data) in enumerate(changes.items()):
                if data is not None:
                    _make_folders((folder / path).parent, made)
                    Path(staging, f"new{i}").write_bytes(data)
            for i, (path, data) in enumerate(changes.items()):
                if os.path.lexists(folder / path):
                    _move(folder / path, Path(staging, f"old{i}"), moved)
                if data is not None:
                    _move(Path(staging, f"new{i}"), folder / path, moved)
            moved.pop_all()
        made.pop_all()


def _make_folders(folder: Path, undo: contextlib.ExitStack) -> None:
    for path in (*reversed(folder.parents), folder):
        if not path.is_dir():
            if os.path.lexists(path):
                raise InputError(f"Cannot export: {path} is not a folder.")
            path.mkdir()
            undo.callback(path.rmdir)


def _move(source: Path, target: Path, undo: contextlib.ExitStack) -> None:
    def move_back() -> None:
        if not os.path.lexists(source):
            os.replace(target, source)

    undo.callback(move_back)  # first, so that no interrupt can come between the two
    os.replace(source, target)
