"""The user's own Slang: reading it, calling it, and linking it into the kernels."""

from tsnn_lab.slang._call import run_rows
from tsnn_lab.slang._debug import debug
from tsnn_lab.slang._function import Slang, call_on_rows, probing_device, signature_as
from tsnn_lab.slang._linking import bijection_type, function_type, linked_kernel
from tsnn_lab.slang._magic import load_ipython_extension
from tsnn_lab.slang._signature import NetType, Signature

__all__ = [
    "NetType",
    "Signature",
    "Slang",
    "bijection_type",
    "call_on_rows",
    "debug",
    "function_type",
    "linked_kernel",
    "load_ipython_extension",
    "probing_device",
    "run_rows",
    "signature_as",
]
