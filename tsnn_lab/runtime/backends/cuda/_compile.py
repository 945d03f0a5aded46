"""From CUDA to a binary. The compiling child runs it, apart from tsnn_lab."""

import os
import site
import sys
from typing import Any


def compile_code(job: dict[str, Any], code: str) -> bytes:
    site.main()  # The child starts without it. The bindings look there for NVRTC.
    sys.path += job["python_path"]
    from cuda.bindings import nvrtc

    def call(name: str, *arguments: Any) -> Any:
        status, *results = getattr(nvrtc, name)(*arguments)
        if status:
            sys.exit(f"{name} failed: {status!r}")
        return results[0] if results else None

    def output(kind: str) -> bytes:
        result = bytearray(call(f"nvrtcGet{kind}Size", program))
        call(f"nvrtcGet{kind}", program, result)
        return bytes(result)

    program = call("nvrtcCreateProgram", code.encode(), b"kernel.cu", 0, [], [])
    flags = [os.fsencode(flag) for flag in (*job["compile_flags"], f"-I{job['include']}")]
    if nvrtc.nvrtcCompileProgram(program, len(flags), flags)[0]:
        sys.exit(output("ProgramLog").decode(errors="replace"))
    return output(job["product"])
