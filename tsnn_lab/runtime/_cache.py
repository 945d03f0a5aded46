"""The kernel cache on disk.

An entry is `KEY.json`, which holds the arguments' layout and the digest of a binary, and that
binary, named by its digest. Files appear by renaming and are checked when read, so neither damage
nor a second writer can make a process run the wrong code. The verdicts of devices' trials are
entries too. Kernels that slangpy compiles are in its own database, a folder `KEY.driver`.
"""

import atexit
import contextlib
import functools
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from tsnn_lab.base import Record, write_atomically
from tsnn_lab.runtime._device import log

_DIGEST_LENGTH = 32
_IMPORT = re.compile(r'\b(?:import|__include)\s+(?:"([^"]+)"|([\w.\s]+?)\s*;)')
_INCLUDE = re.compile(r'#\s*include\s*\\?["<]([^"\\>]+)')
_DAMAGE = (OSError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Entry:
    binary: Path
    layout: Record


def cache_folder() -> Path:
    override = os.environ.get("TSNN_LAB_CACHE_DIR")
    if override:
        return Path(override).expanduser().absolute()
    folder = platformdirs.user_cache_path("tsnn-lab", appauthor=False)
    if folder.is_absolute():
        return folder
    # The XDG specification says to ignore a relative XDG_CACHE_HOME.
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "tsnn-lab"


def digest(content: object) -> str:
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:_DIGEST_LENGTH]


def files_reached(files: Iterable[Path], texts: Iterable[str], library: Path) -> list[Path]:
    """The files, and all that they and the texts import or include, directly or not.

    A key covers these and no others. Conditionals are not evaluated,
    so the list may hold more than a compiler reads, but never less.
    """
    waiting = [*files, *(path for text in texts for path in _named_in(text, [library]))]
    reached: dict[Path, None] = {}
    while waiting:
        path = waiting.pop().resolve()
        if path not in reached:
            reached[path] = None
            text = path.read_text(encoding="utf-8", errors="replace")
            waiting += _named_in(text, [path.parent, library])
    return list(reached)


def _named_in(text: str, folders: list[Path]) -> Iterator[Path]:
    names = _INCLUDE.findall(text)
    for quoted, dotted in _IMPORT.findall(text):
        stem = quoted.removesuffix(".slang") or "".join(dotted.split()).replace(".", "/")
        # Slang also tries a module's name with hyphens for its underscores.
        names += [f"{stem}.slang", f"{stem.replace('_', '-')}.slang"]
    return (folder / name for name in names for folder in folders if (folder / name).is_file())


def _read_record(path: Path) -> Entry:
    """Raises one of `_DAMAGE` unless the cache wrote this file under this name."""
    record = json.loads(path.read_bytes())
    if record["check"] != digest([path.stem, record["binary"], record["layout"]]):
        raise ValueError("the check does not match")
    return Entry(path.with_name(f"{record['binary']}.bin"), record["layout"])


def find(key: str) -> Entry | None:
    try:
        entry = _read_record(cache_folder() / f"{key}.json")
        if digest(entry.binary.read_bytes()) == entry.binary.stem:
            return entry
    except (FileNotFoundError, NotADirectoryError):
        return None
    except _DAMAGE:
        pass
    log.debug("kernel cache entry %s is damaged", key)
    return None


def database_folder(identity: object) -> Path | None:
    """Where slangpy may keep the kernels of one driver. None if the cache cannot be written."""
    folder = cache_folder() / f"{digest(identity)}.driver"
    with contextlib.suppress(OSError):
        folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True, mode=0o700)
    return folder if os.access(folder, os.W_OK) else None


def own_files() -> list[Path]:
    """The files that the cache wrote, told by their digests: the folder may hold a user's too."""
    named = {
        path
        for path in cache_folder().glob("[0-9a-f]" * _DIGEST_LENGTH + ".*")
        if path.is_file() and not path.is_symlink()
    }
    own = set()
    for path in named:
        with contextlib.suppress(*_DAMAGE):
            if path.suffix == ".json":
                own |= {path, _read_record(path).binary}
            elif path.suffix == ".bin" and digest(path.read_bytes()) == path.stem:
                own.add(path)
    databases = cache_folder().glob("[0-9a-f]" * _DIGEST_LENGTH + ".driver/**/*.mdb")
    return sorted([*own & named, *databases])


def store(key: str, binary: bytes, layout: Record) -> Entry:
    try:
        return _write(cache_folder(), key, binary, layout)
    except OSError as error:
        log.warning(
            "The kernel cache cannot be written, so kernels will compile again in the next "
            "process. Set TSNN_LAB_CACHE_DIR to a writable folder. (%s)",
            error,
        )
        return _write(_temporary_folder(), key, binary, layout)


def _write(folder: Path, key: str, binary: bytes, layout: Record) -> Entry:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    name = digest(binary)
    record = {"binary": name, "layout": layout, "check": digest([key, name, layout])}
    path = folder / f"{name}.bin"
    if not (path.is_file() and path.read_bytes() == binary):  # Windows cannot replace one in use
        write_atomically(path, [binary])
    write_atomically(folder / f"{key}.json", [json.dumps(record).encode()])
    return Entry(path, layout)


@functools.cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="tsnn-lab-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
