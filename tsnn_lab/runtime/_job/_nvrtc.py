"""From the CUDA that Slang emits to a binary."""

import ctypes
import sys
from pathlib import Path
from typing import Any

from ._slang import c_strings


def run_nvrtc(job: dict[str, Any], code: bytes) -> None:
    nvrtc = [ctypes.CDLL(path) for path in job["libraries"]][-1]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), code, b"kernel.cu", 0, None, None)

    def output(kind: str) -> bytes:
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        result = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, result)
        return result.raw

    flags = [*job["compile_flags"], f"-I{job['include']}"]
    if nvrtc.nvrtcCompileProgram(program, len(flags), c_strings(flags)):
        sys.exit(output("ProgramLog").decode(errors="replace"))
    Path("kernel").write_bytes(output(job["product"]))
