"""The model container, and the writer of exported shaders."""

from tsnn_lab.files._export import Export, warn_unless_float32, write_slang
from tsnn_lab.files._model_file import (
    MODEL_FILE,
    decode_model,
    encode_model,
    is_model_file,
    read_model,
    reporting_damage,
    write_model,
)

__all__ = [
    "MODEL_FILE",
    "Export",
    "decode_model",
    "encode_model",
    "is_model_file",
    "read_model",
    "reporting_damage",
    "warn_unless_float32",
    "write_model",
    "write_slang",
]
