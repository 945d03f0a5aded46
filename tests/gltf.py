"""Writes small glTF files."""

import base64
import io
import json
import struct

import numpy as np
from PIL import Image

_TYPES = {"u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
_SHAPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class Gltf(dict):
    def __init__(self):
        super().__init__(asset={"version": "2.0"})
        self.content = b""

    def add(self, kind, **entries):
        self.setdefault(kind, []).append(entries)
        return len(self[kind]) - 1

    def view(self, content, **more):
        offset, self.content = len(self.content), self.content + content + bytes(-len(content) % 4)
        return self.add("bufferViews", buffer=0, byteOffset=offset, byteLength=len(content), **more)

    def array(self, values, dtype="f4", **more):
        rows = np.asarray(values, dtype).reshape(len(values), -1)
        shape = {"count": len(rows), "type": _SHAPES[rows.shape[1]], "componentType": _TYPES[dtype]}
        return self.add("accessors", bufferView=self.view(rows.tobytes()), **shape, **more)

    def texture(self, pixels, **sampler):
        Image.fromarray(np.asarray(pixels, np.uint8)).save(file := io.BytesIO(), "PNG")
        source = self.add("images", bufferView=self.view(file.getvalue()), mimeType="image/png")
        return {
            "index": self.add("textures", source=source, sampler=self.add("samplers", **sampler))
        }

    def square(self, material=None, **attributes):
        """From -1 to 1 in x and y, facing +z, with its image upright."""
        attributes["POSITION"] = self.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
        attributes["TEXCOORD_0"] = self.array([(0, 1), (1, 1), (1, 0), (0, 0)])
        part = {"attributes": attributes, "indices": self.array([0, 1, 2, 0, 2, 3], "u2")}
        if material is not None:
            part["material"] = self.add("materials", **material)
        return self.add("meshes", primitives=[part])

    def write(self, path):
        buffer = {"byteLength": len(self.content)}
        if path.suffix == ".gltf":
            buffer["uri"] = (
                "data:application/gltf-buffer;base64," + base64.b64encode(self.content).decode()
            )
            path.write_text(json.dumps({**self, "buffers": [buffer]}))
            return path
        text = json.dumps({**self, "buffers": [buffer]}).encode()
        text += b" " * (-len(text) % 4)
        chunks = [
            struct.pack("<I4s", len(c), k) + c for k, c in ((b"JSON", text), (b"BIN", self.content))
        ]
        path.write_bytes(
            struct.pack("<4sII", b"glTF", 2, 12 + sum(map(len, chunks))) + b"".join(chunks)
        )
        return path
