"""The child process that compiles one kernel: Slang first, then the C++ compiler or NVRTC.

Run as `python _compile_job.py FOLDER`. It reads FOLDER/job.json and leaves FOLDER/kernel and
FOLDER/reflection.json. It imports only the standard library, to start quickly.
"""

import collections
import ctypes
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

# Inlining all of a kernel into one function is what lets its loops over lanes become SIMD.
CPU_ENTRY = """
extern "C" __attribute__((flatten, visibility("default")))
void tsnn_run(uint32_t firstGroup, uint32_t endGroup, uint32_t worker, void* arguments) {
    tsnn::workerIndex = worker;
    ComputeVaryingInput range = {{firstGroup, 0, 0}, {endGroup, 1, 1}};
    %s(&range, arguments, nullptr);
}
"""


def c_strings(strings: list[str]) -> Any:
    return (ctypes.c_char_p * len(strings))(*map(os.fsencode, strings))


def run_slang(library: str, arguments: list[str]) -> bytes:
    """The code that Slang emits for `slangc ARGUMENTS`."""
    slang = ctypes.CDLL(library)
    for name in ("spCreateSession", "spCreateCompileRequest", "spGetEntryPointCode"):
        getattr(slang, name).restype = ctypes.c_void_p
    session = ctypes.c_void_p(slang.spCreateSession(None))
    request = ctypes.c_void_p(slang.spCreateCompileRequest(session))
    # Messages are written as they come, because Slang may crash after an error.
    report = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)(
        lambda text, _: os.write(2, text)
    )
    slang.spSetDiagnosticCallback(request, report, None)
    arguments = [*arguments, "-reflection-json", "reflection.json", "-o", "emitted"]
    status = slang.spProcessCommandLineArguments(request, c_strings(arguments), len(arguments))
    if status >= 0:
        status = slang.spCompile(request)
    if status < 0:
        sys.exit(1)
    size = ctypes.c_size_t()
    return ctypes.string_at(slang.spGetEntryPointCode(request, 0, ctypes.byref(size)), size.value)


def with_cpu_entry(code: str, entry: str) -> str:
    """Slang's entry points made private, so that they are compiled once, inside `tsnn_run`."""
    exported = rf"^(?:SLANG_PRELUDE_EXPORT\s+)?void (_?{entry}(?:_Thread|_Group)?\()"
    return re.sub(exported, r"static void \1", code, flags=re.MULTILINE) + CPU_ENTRY % entry


def with_cheaper_batches(code: str) -> str:
    """Batches aligned to cache lines, and without the copy that Slang makes to pass a result on."""
    code = re.sub(r"^struct (Batch_\d+)$", r"struct alignas(64) \1", code, flags=re.MULTILINE)
    uses = collections.Counter(re.findall(r"\b_S\d+\b", code))

    def as_reference(found: re.Match[str]) -> str:
        return f"{found[1]}& {found[4]}" if uses[found[3]] == 2 else found[0]

    return re.sub(r"(((?:Tile|Batch)_\d+) (_S\d+) = .*;\s+\2) (\w+ = \3;)", as_reference, code)


def run_cxx(job: dict[str, Any], code: str) -> None:
    Path("kernel.cpp").write_text(code, encoding="utf-8")
    compiler = job["compiler"]
    commands = [
        [*compiler, *job["compile_flags"], "-I", job["include"], "-c", "kernel.cpp"],
        [*compiler, *job["link_flags"], "kernel.o", "-o", "kernel.so"],
    ]
    for command in commands:
        if subprocess.run(command, check=False).returncode:
            sys.exit(f"{command[0]} failed.")
    os.replace("kernel.so", "kernel")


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


def main() -> None:
    os.chdir(sys.argv[1])
    job = json.loads(Path("job.json").read_text(encoding="utf-8"))
    if "cxx_file" in job:
        Path("reflection.json").write_text("{}")
        run_cxx(job, Path(job["cxx_file"]).read_text(encoding="utf-8"))
        return
    code = run_slang(job["slang"], job["slang_arguments"])
    if job["target"] == "cpp":
        run_cxx(job, with_cpu_entry(with_cheaper_batches(code.decode()), job["entry"]))
    elif job["target"] == "cuda":
        run_nvrtc(job, code)
    else:
        Path("kernel").write_bytes(code)


if __name__ == "__main__":
    main()
