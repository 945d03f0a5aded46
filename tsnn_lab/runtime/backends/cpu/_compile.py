"""From C++ to a shared library. The compiling child runs it, apart from tsnn_lab."""

import collections
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

_ENTRY = """
TSNN_EXPORTED void tsnn_run(uint32_t firstGroup, uint32_t endGroup, uint32_t slice, uint32_t thread,
                            void* arguments) {
    tsnn::workerIndex = slice;
    tsnn::threadIndex = thread;
    ComputeVaryingInput range = {{firstGroup, 0, 0}, {endGroup, 1, 1}};
    %s(&range, arguments, nullptr);
}
"""
_PRELUDES_HEADERS = r'^#include (<|"TargetConditionals).*'
_SYSTEM = '#include "tsnn/backends/cpu_system.h"\n'


def compile_code(job: dict[str, Any], code: str) -> bytes:
    folders = [job["include"]]
    if "entry" in job:
        code = _with_entry(code if "checked" in job else with_cheaper_batches(code), job["entry"])
        code = _edit(_PRELUDES_HEADERS, "", code if "checked" in job else _inlined(code))
    else:
        folders.append(os.path.dirname(job["file"]))
    Path("kernel.cpp").write_text(_SYSTEM + code, encoding="utf-8")
    flags = [*job["compile_flags"], "-fstack-usage", *(f"-I{folder}" for folder in folders)]
    _run([job["zig"], "clang", *flags, "-c", "kernel.cpp", "-o", "kernel.o"])
    _run([job["zig"], *job["link"]])
    # No function calls itself, so the sum of the frames is a bound.
    frames = re.findall(rb"\t(\d+)\t", Path("kernel.su").read_bytes())
    reflection = json.loads(Path("reflection.json").read_bytes())
    Path("reflection.json").write_text(json.dumps({**reflection, "stack": sum(map(int, frames))}))
    return Path("kernel.so").read_bytes()


def _edit(pattern: str, replacement: str, code: str) -> str:
    code, count = re.subn(pattern, replacement, code, flags=re.MULTILINE)
    if not count:
        sys.exit(f"Nothing in the emitted C++ matches {pattern}. Has slangpy's version changed?")
    return code


def _with_entry(code: str, entry: str) -> str:
    """Slang's entry points made private, so that they are compiled once, inside `tsnn_run`."""
    exported = rf"^(?:SLANG_PRELUDE_EXPORT\s+)?void (_?{entry}(?:_Thread|_Group)?\()"
    return _edit(exported, r"static void \1", code) + _ENTRY % entry


def _inlined(code: str) -> str:
    """Inlining all of a kernel into one function is what lets its loops over lanes become SIMD."""
    return _edit(r"^static (?=[^=;\n]*\)\n\{)", "static __attribute__((always_inline)) ", code)


def with_cheaper_batches(code: str) -> str:
    """Batches aligned to cache lines, and without the copy that Slang makes to pass a result on."""
    if re.search(r"\bBatch_\d+\b", code):
        code = _edit(r"^struct (Batch_\d+)$", r"struct alignas(64) \1", code)
    uses = collections.Counter(re.findall(r"\b_S\d+\b", code))
    if not uses and "Tile_" in code:
        sys.exit("The emitted C++ has no temporary named _S1. Has slangpy's version changed?")

    def as_reference(found: re.Match[str]) -> str:
        return f"{found[1]}& {found[4]}" if uses[found[3]] == 2 else found[0]

    return re.sub(r"(((?:Tile|Batch)_\d+) (_S\d+) = .*;\s+\2) (\w+ = \3;)", as_reference, code)


def _run(command: list[str]) -> None:
    """The compiler must end if this process is told to. On Windows, python_child sees to that."""

    def end(number: int, _: object) -> None:
        compiler.kill()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    compiler = subprocess.Popen(command, start_new_session=True)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end)
    if compiler.wait():
        sys.exit(f"{command[1]} ended with status {compiler.returncode}.")
