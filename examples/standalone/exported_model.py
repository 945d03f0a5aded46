"""Makes the buffers of an exported model with slangpy alone, as a renderer would."""

import json

import numpy as np
import slangpy

USAGE = slangpy.BufferUsage.shader_resource | slangpy.BufferUsage.unordered_access
VECTOR_MACROS = {"TSNN_BACKEND_COOPVEC": "1"}
"""Compile with these to use cooperative vectors."""


def load_buffers(device, manifest_path, vectors=False):
    """The model's buffers by name. With `vectors`, they include the half weights."""
    manifest = json.loads(manifest_path.read_text())

    def upload(file):
        data = np.fromfile(manifest_path.parent / file, np.uint8)
        return device.create_buffer(data=data, usage=USAGE)

    buffers = {name: upload(file) for name, file in manifest["buffers"].items()}
    if vectors:
        rows, buffers["halves"] = (upload(manifest["halves"]["file"]) for _ in range(2))
        convert_matrices(device, rows, buffers["halves"], manifest["halves"]["matrices"])
    return buffers


def convert_matrices(device, source, target, matrices):
    """Each matrix goes from whole rows to the driver's own layout, and keeps its place."""
    layouts, half = slangpy.CoopVecMatrixLayout, slangpy.DataType.float16
    encoder = device.create_command_encoder()
    for matrix in matrices:
        shape, offset = (matrix["rows"], matrix["columns"]), matrix["offset"]
        given = device.create_coop_vec_matrix_desc(*shape, layouts.row_major, half, offset)
        wanted = device.create_coop_vec_matrix_desc(
            *shape, layouts.inferencing_optimal, half, offset
        )
        if wanted.size > 2 * given.size:
            raise RuntimeError("The driver's layout does not fit. Use the portable form.")
        encoder.convert_coop_vec_matrix(target, wanted, source, given)
    device.submit_command_buffer(encoder.finish())
