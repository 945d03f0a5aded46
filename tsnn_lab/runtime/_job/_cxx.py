"""From the C++ that Slang emits to a shared library."""

import collections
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
