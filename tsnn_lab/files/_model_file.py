"""The model file: a JSON header and raw arrays under one checksum. See docs/file-format.md."""

import contextlib
import json
import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tsnn_lab.base import Arrays, FileKind, InputError, PathLike, Record, as_path, save_file

MAGIC = b"TSNNLAB\n"
MODEL_FILE = FileKind("tsnn-lab model", MAGIC)
VERSION = 2
_PREAMBLE = struct.Struct("<8sIIQI")  # magic, version, header bytes, array bytes, CRC-32 of both
_MAX_HEADER_BYTES = 1 << 24
_DTYPES = ("|u1", "<u2", "<u4", "<i8", "<f2", "<f4", "<f8")


def encode_model(record: Record, arrays: Arrays, deflate_header: bool = False) -> bytes:
    stored = {name: np.asarray(a, a.dtype.newbyteorder("<")) for name, a in arrays.items()}
    index = [[name, array.dtype.str, array.shape] for name, array in stored.items()]
    header = json.dumps({"model": record, "arrays": index}, separators=(",", ":")).encode()
    header = zlib.compress(header, 9) if deflate_header else header
    payload = b"".join(array.tobytes() for array in stored.values())
    checksum = zlib.crc32(payload, zlib.crc32(header))
    return _PREAMBLE.pack(MAGIC, VERSION, len(header), len(payload), checksum) + header + payload


def write_model(
    path: PathLike, record: Record, arrays: Arrays, deflate: bool = False, overwrite: bool = False
) -> None:
    save_file(path, [encode_model(record, arrays, deflate)], MODEL_FILE, overwrite)


@contextlib.contextmanager
def reporting_damage(path: PathLike) -> Iterator[None]:
    """Around the use of a file's contents: whatever is wrong with them becomes an `InputError`."""
    try:
        yield
    except KeyError as error:
        raise InputError(
            f"{path} is damaged or from a newer tsnn-lab: {error} is missing or unknown."
        ) from error
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} cannot be loaded. {error}") from error


def is_model_file(path: Path) -> bool:
    """By its first bytes, whatever its name."""
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def read_model(path: PathLike) -> tuple[Record, Arrays]:
    """A model file's contents. No more than the preamble of any other file is read."""
    source = as_path(path)
    try:
        with source.open("rb") as file:
            preamble = file.read(_PREAMBLE.size)
            _check_preamble(preamble, source.stat().st_size, str(source))
            return decode_model(preamble + file.read(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error


def decode_model(data: bytes, source: str) -> tuple[Record, Arrays]:
    header_size, checksum = _check_preamble(data[: _PREAMBLE.size], len(data), source)
    body = memoryview(data)[_PREAMBLE.size :]
    if zlib.crc32(body) != checksum:
        raise InputError(f"{source} is damaged: its checksum does not match.")
    try:
        text = bytes(body[:header_size])
        if not text.startswith(b"{"):
            text = zlib.decompressobj().decompress(text, _MAX_HEADER_BYTES)
        header = json.loads(text)
        return dict(header["model"]), _split(header["arrays"], body[header_size:])
    except (ValueError, KeyError, TypeError, RecursionError, zlib.error) as error:
        raise InputError(f"{source} has a damaged header: {error}") from error


def _check_preamble(preamble: bytes, file_size: int, source: str) -> tuple[int, int]:
    if not preamble:
        raise InputError(f"{source} is empty, so it is not a tsnn-lab model file.")
    if not MAGIC.startswith(preamble[: len(MAGIC)]):
        raise InputError(f"{source} is not a tsnn-lab model file.")
    if len(preamble) < _PREAMBLE.size:
        raise InputError(f"{source} is truncated: it has only {file_size} bytes.")
    _, version, header_size, payload_size, checksum = _PREAMBLE.unpack(preamble)
    if version > VERSION:
        raise InputError(
            f"{source} has format version {version}, from a newer tsnn-lab; this one reads up to "
            f"version {VERSION}. Upgrade tsnn-lab."
        )
    if version < 1:
        raise InputError(f"{source} is damaged: it has no format version.")
    expected = _PREAMBLE.size + header_size + payload_size
    if expected != file_size:
        fault = "truncated" if expected > file_size else "damaged"
        raise InputError(
            f"{source} is {fault}: it claims {expected:,} bytes and has {file_size:,}."
        )
    return header_size, checksum


def _split(index: list[tuple[str, str, list[int]]], payload: memoryview) -> Arrays:
    arrays, start = {}, 0
    for name, dtype, shape in index:
        if dtype not in _DTYPES or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"the array {name!r} has an invalid type or shape.")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(payload) - start:
            raise ValueError(f"the array {name!r} claims {size:,} bytes, more than the file holds.")
        arrays[name] = np.frombuffer(payload[start : start + size], dtype).reshape(shape).copy()
        start += size
    return arrays
