"""The kernel cache on disk.

An entry is `KEY.json`, which holds the arguments' layout and the digest of a binary, and that
binary, named by its digest. Files appear by renaming and are checked when read, so neither damage
nor a second writer can make a process run the wrong code.
"""

import atexit
import functools
import hashlib
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from tsnn_lab._files import write_atomically
from tsnn_lab.runtime._device import log


@dataclass(frozen=True)
class Entry:
    binary: Path
    layout: dict[str, Any]


def cache_folder() -> Path:
    override = os.environ.get("TSNN_LAB_CACHE_DIR")
    if override:
        return Path(override).expanduser().absolute()
    folder = platformdirs.user_cache_path("tsnn-lab", appauthor=False)
    if folder.is_absolute():
        return folder
    # The XDG specification says to ignore a relative XDG_CACHE_HOME.
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "tsnn-lab"


def digest(content: Any) -> str:
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:32]


def find(key: str) -> Entry | None:
    folder = cache_folder()
    try:
        record = json.loads((folder / f"{key}.json").read_bytes())
        if record["check"] == digest([key, record["binary"], record["layout"]]):
            binary = folder / f"{record['binary']}.bin"
            if digest(binary.read_bytes()) == record["binary"]:
                return Entry(binary, record["layout"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError):
        pass
    log.debug("kernel cache entry %s is damaged", key)
    return None


def store(key: str, binary: bytes, layout: dict[str, Any]) -> Entry:
    try:
        return _write(cache_folder(), key, binary, layout)
    except OSError as error:
        log.warning(
            "The kernel cache cannot be written, so kernels will compile again in the next "
            "process. Set TSNN_LAB_CACHE_DIR to a writable folder. (%s)",
            error,
        )
        return _write(_temporary_folder(), key, binary, layout)


def _write(folder: Path, key: str, binary: bytes, layout: dict[str, Any]) -> Entry:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    name = digest(binary)
    record = {"binary": name, "layout": layout, "check": digest([key, name, layout])}
    write_atomically(folder / f"{name}.bin", [binary])
    write_atomically(folder / f"{key}.json", [json.dumps(record).encode()])
    return Entry(folder / f"{name}.bin", layout)


@functools.cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="tsnn-lab-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
