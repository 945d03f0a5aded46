"""Paths from users, and writing files whole, without replacing what would be missed."""

import codecs
import contextlib
import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from tsnn_lab.base._errors import InputError

PathLike = str | os.PathLike[str]
_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "latin1",
]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, got a {type(path).__name__}.")
    return Path(path).expanduser()


@dataclass(frozen=True)
class FileKind:
    """What a writer writes. It replaces only its own earlier output of the same kind.

    A format that only tsnn-lab writes is known by its first bytes, `signature`. Any other file is
    known by a note of its digest, which an edit makes stale and `keep_source` removes.
    """

    name: str
    signature: bytes = b""


IMAGE, DECODED_MAP = FileKind("image"), FileKind("decoded map")
_NOTE = "user.tsnn-lab"
_LONGEST_NAME = 255


def as_utf8(content: bytes, path: Path) -> bytes:
    """The text of the file `path` in UTF-8, with a line feed at each line's end."""
    encoding: str | None = "ascii"
    if not content.isascii() or b"\0" in content:  # Others would only be scanned for nothing.
        import chardet

        found = chardet.detect(content, max_bytes=len(content), include_encodings=_ENCODINGS)
        encoding = found["encoding"]
    if encoding and encoding not in ("ascii", "utf-8"):
        content = content.decode(encoding, "replace").encode()
    if not encoding or b"\0" in content:
        raise InputError(f"{path} is not text: it holds binary data, or is damaged.")
    if b"\xef" in content:  # Joining files leaves byte-order marks inside.
        content = content.replace(codecs.BOM_UTF8, b"")
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def read_text(path: PathLike) -> str:
    """A user's text file, in UTF-8, UTF-16, UTF-32 or Latin-1."""
    file = as_path(path)
    try:
        return as_utf8(file.read_bytes(), file).decode(errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error


def resource_folder(name: str) -> Path:
    """`shaders`, `datasets` or `notebooks`: inside the package in a wheel, beside it in a clone."""
    package = Path(__file__).resolve().parents[1]
    bundled = package / "_bundled" / name
    return bundled if bundled.is_dir() else package.parent / name


def shader_path() -> Path:
    """The folder to add to a Slang include path, for `import tsnn.nn.network;` and the like."""
    return resource_folder("shaders")


def write_atomically(path: Path, parts: Iterable[bytes]) -> None:
    """Replace `path`, or leave it as it was. A link is followed, and permissions are kept."""
    with _staged(path, parts) as (partial, target):
        os.replace(partial, target)


def save_file(
    path: PathLike, parts: Iterable[bytes], kind: FileKind, overwrite: bool = False
) -> None:
    """Write a file at a user's path, whole or not at all, if `check_output` allows it."""
    save_files({as_path(path): parts}, kind, overwrite)


def save_files(
    files: Mapping[Path, Iterable[bytes]], kind: FileKind, overwrite: bool = False
) -> None:
    """`save_file` for a set. Every refusal comes before the first file is put in place."""
    with contextlib.ExitStack() as stack:
        moves = []
        for path, parts in files.items():
            with _naming(path):
                check_output(path, kind, overwrite=True)
                partial, target = stack.enter_context(_staged(path, parts))
                if overwrite or _is_replaceable(target, kind):
                    moves.append((path, partial, target))
                # A cell that writes a file and then fits it can be run again.
                elif _digest(target, kind) != _digest(partial, kind):
                    raise _not_ours(path, kind)
        for path, partial, target in moves:
            with _naming(path):
                os.replace(partial, target)
                if not kind.signature:
                    _write_note(target, _digest(target, kind))


def check_output(path: Path, kind: FileKind, overwrite: bool = False) -> None:
    """Raise unless `path` is free, empty, or our earlier output of this kind.

    `overwrite` gives up any other ordinary file, but not a read-only one.
    """
    with _naming(path):
        if len(path.name) > _LONGEST_NAME:
            raise InputError(f"Cannot write {path}: its name is too long.")
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.lstat()  # On Windows only this finds a character that a name may not have.
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give the path of a file.")
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {path}: it is not an ordinary file.")
        # Root has access to every file, so the mode is read as well.
        if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
            raise InputError(f"Cannot write {path}: it is read-only.")
        if not (overwrite or _is_replaceable(path, kind)):
            raise _not_ours(path, kind)


def keep_source(path: PathLike) -> None:
    """From now on no process replaces this file unasked, even if tsnn-lab wrote it."""
    source = as_path(path)
    if _read_note(source):
        _write_note(source, b"source")


def _not_ours(path: Path, kind: FileKind) -> InputError:
    if kind.signature:
        cause = f"is not a {kind.name}"
    elif _read_note(path) == b"source":
        cause = "has been used as a source"
    else:
        cause = f"could be an original: it is no {kind.name} as tsnn-lab wrote it"
    return InputError(
        f"Cannot write {path}: the file that is there {cause}. Write elsewhere, or replace it with "
        "overwrite=True."
    )


def _is_replaceable(path: Path, kind: FileKind) -> bool:
    if not path.exists() or not path.stat().st_size:
        return True
    if not kind.signature:
        return _read_note(path) == _digest(path, kind)
    with path.open("rb") as file:
        return file.read(len(kind.signature)) == kind.signature


def _digest(path: Path, kind: FileKind) -> bytes:
    with path.open("rb") as file:
        return f"{kind.name} {hashlib.file_digest(file, 'sha256').hexdigest()}".encode()


def _note_file(path: Path) -> Path:
    """Where the note lies if the file cannot carry it as an extended attribute."""
    name = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()
    return platformdirs.user_state_path("tsnn-lab", appauthor=False) / "outputs" / name


def _read_note(path: Path) -> bytes:
    with contextlib.suppress(AttributeError, OSError):  # only Linux has the call
        return os.getxattr(path, _NOTE)
    with contextlib.suppress(OSError):
        return _note_file(path).read_bytes()
    return b""


def _write_note(path: Path, note: bytes) -> None:
    try:
        os.setxattr(path, _NOTE, note)
    except (AttributeError, OSError):
        with contextlib.suppress(OSError):  # a file without a note is merely kept
            _note_file(path).parent.mkdir(parents=True, exist_ok=True)
            _note_file(path).write_bytes(note)


@contextlib.contextmanager
def _staged(path: Path, parts: Iterable[bytes]) -> Iterator[tuple[Path, Path]]:
    """A temporary file that holds `parts`, and the real path that it is to be moved to."""
    target = Path(os.path.realpath(path))
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, partial)
        yield partial, target
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror if os.path.isdir(path.parent) else "its folder does not exist"
        raise InputError(f"Cannot write {path}: {cause}.") from error


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
