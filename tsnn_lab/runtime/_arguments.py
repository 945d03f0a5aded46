"""Packs a kernel's `args` struct for the devices that are launched directly: the CPU and CUDA."""

import ctypes
import struct
from typing import Any

from tsnn_lab.base import Record
from tsnn_lab.runtime._backend import Backend
from tsnn_lab.runtime._device import Buffer, Launch

_SCALAR_CODES = {"float32": "f", "uint32": "I", "int32": "i"}
_BUFFER = "buffer"


def layout_from_reflection(reflection: Record) -> Record:
    """The size of `args`, and each leaf's offset, `struct` code and element size, by its path.

    "stack" bounds the bytes of a CPU kernel's local variables.
    """
    fields: dict[str, tuple[int, str, int]] = {}

    def visit(path: str, kind: Record, offset: int) -> None:
        if kind["kind"] == "struct":
            for field in kind["fields"]:
                start = offset + field.get("binding", {}).get("offset", 0)
                visit(f"{path}.{field['name']}".lstrip("."), field["type"], start)
        elif kind["kind"] == "resource":
            fields[path] = (offset, _BUFFER, _size_of(kind.get("resultType")))
        else:
            scalar = kind.get("elementType", kind)["scalarType"]
            fields[path] = (offset, _SCALAR_CODES[scalar] * kind.get("elementCount", 1), 0)

    size = 0
    for entry in reflection.get("entryPoints", []):
        for parameter in entry["parameters"]:
            if parameter["name"] == "args" and "size" in parameter.get("binding", {}):
                size = parameter["binding"]["size"]
                visit("", parameter["type"], 0)
    return {"size": size, "fields": fields, "stack": reflection.get("stack", 0)}


def _size_of(kind: Record | None) -> int:
    if kind is None:
        return 1  # a byte address buffer
    if kind["kind"] == "struct":
        return sum(_size_of(field["type"]) for field in kind["fields"])
    return 4 * int(kind.get("elementCount", 1))


class AddressedBuffer(Buffer):
    address: int


class PackedLaunch(Launch):
    def __init__(self, backend: Backend, layout: Record) -> None:
        super().__init__(backend)
        self._fields = layout["fields"]
        self._block = (ctypes.c_uint64 * (layout["size"] // 8 + 2))()
        self._buffers: dict[str, Buffer] = {}

    def set(self, name: str, value: Any) -> None:
        offset, code, element_size = self._fields[name]
        if code == _BUFFER:
            self._buffers[name] = value
            struct.pack_into("QQ", self._block, offset, value.address, value.nbytes // element_size)
        elif len(code) == 1:
            struct.pack_into(code, self._block, offset, value)
        else:
            struct.pack_into(code, self._block, offset, *value)

    def release(self, name: str) -> None:
        del self._buffers[name]

    def point_at(self, name: str, address: int, nbytes: int) -> None:
        """Set a buffer to memory that the caller keeps alive."""
        offset, _, element_size = self._fields[name]
        struct.pack_into("QQ", self._block, offset, address, nbytes // element_size)

    def run_on(self, stream: int, samples: int) -> None:
        """As `run`, but on another library's CUDA stream. The CPU has none."""
        self.run(samples)
