"""The bytes behind a glTF or GLB file: its buffers, arrays and images. pygltflib reads the rest."""

import base64
import io
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
from PIL import Image

from tsnn_lab.base import AnyArray, Floats, InputError, read_text
from tsnn_lab.data import MAX_SIDE, as_image
from tsnn_lab.render._maps import Words, packed
from tsnn_lab.render._parts import MAX_TRIANGLES

_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COLUMNS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


def extension(item: Any, name: str) -> dict[str, Any]:
    """An object's entry for an extension, which is empty if it has none."""
    found = item.get("extensions") if isinstance(item, dict) else item.extensions
    return (found or {}).get(name) or {}


class GltfFile:
    def __init__(self, path: Path) -> None:
        from pygltflib import GLTF2

        self.path = path
        with path.open("rb") as stream:
            is_binary = stream.read(4) == b"glTF"
        if is_binary:
            content = path.read_bytes()
            version, length = np.frombuffer(content, "<u4", 2, 4)
            if version != 2:
                raise InputError(f"{path} is glTF {version}. Convert it to version 2.")
            if length > len(content):
                raise InputError(f"{path} is cut short: it should have {length:,} bytes.")
            self.document: Any = GLTF2.load_from_bytes(content)
        else:
            self.document = GLTF2.gltf_from_json(read_text(path))
        self.buffer, self.texels = cache(self._buffer), cache(self._texels)

    def _linked(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        if len(urlsplit(uri).scheme) > 1:
            raise InputError(f"{self.path} links to {uri[:80]}. Put that file beside it instead.")
        for name in (unquote(uri), uri):
            if (file := self.path.parent / name.replace("\\", "/")).is_file():
                return file.read_bytes()
        raise InputError(f"{self.path} needs the file {unquote(uri)!r}, which is not there.")

    def _buffer(self, index: int) -> memoryview:
        uri = self.document.buffers[index].uri
        return memoryview(self.document.binary_blob() if uri is None else self._linked(uri))

    def _view(self, index: int) -> memoryview:
        view = self.document.bufferViews[index]
        return self.buffer(view.buffer)[view.byteOffset or 0 :][: view.byteLength]

    def _rows(self, source: Any, kind: int, shape: tuple[int, int]) -> AnyArray:
        dtype = np.dtype(_TYPES[kind])
        stride = self.document.bufferViews[source.bufferView].byteStride
        strides = stride or dtype.itemsize * shape[1], dtype.itemsize
        return np.ndarray(
            shape, dtype, self._view(source.bufferView), source.byteOffset or 0, strides
        )

    def array(self, index: int) -> Floats:
        """An accessor's values, (count, columns)."""
        own = self.document.accessors[index]
        if own.count > 3 * MAX_TRIANGLES:
            raise InputError(f"{self.path} has over {MAX_TRIANGLES:,} triangles, the limit.")
        values = np.zeros((own.count, _COLUMNS[own.type]))
        if own.bufferView is not None:
            values[:] = self._rows(own, own.componentType, values.shape)
        if sparse := own.sparse:
            rows = self._rows(sparse.indices, sparse.indices.componentType, (sparse.count, 1))
            shape = sparse.count, values.shape[1]
            values[rows[:, 0]] = self._rows(sparse.values, own.componentType, shape)
        if own.normalized and own.componentType != 5126:
            values = np.maximum(values / np.iinfo(_TYPES[own.componentType]).max, -1)
        return values

    def _texels(self, index: int) -> Words:
        own = self.document.images[index]
        content = self._view(own.bufferView) if own.uri is None else self._linked(own.uri)
        name = f"The image {own.name or index!r} of {self.path}"
        try:
            image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP"))
        except (OSError, Image.DecompressionBombError):
            raise InputError(f"{name} is no PNG, JPEG or WebP that can be read.") from None
        if image.width * image.height > MAX_SIDE**2:
            raise InputError(f"{name} is larger than {MAX_SIDE}x{MAX_SIDE}.")
        image.getexif().clear()  # glTF has its viewers ignore an image's orientation
        return packed(as_image(image, name))
