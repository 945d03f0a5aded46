"""Compiles kernels in child processes, where a timeout or an interrupt can stop them."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tsnn_lab.base import (
    DeviceError,
    Record,
    ShaderError,
    environment_int,
    immediate,
    shader_path,
    status,
)
from tsnn_lab.runtime import _cache
from tsnn_lab.runtime._arguments import layout_from_reflection
from tsnn_lab.runtime._children import cause_of_end, ends_by, python_child, was_interrupted
from tsnn_lab.runtime._device import Device, KernelSpec, Modules, count_kernel

USER_FILE = "your Slang"
"""What errors call the user's source. In a kernel, its module's name follows."""
COMPILING = "Compiling ... (once for each new shape of model or function)"
_SYSTEM_HEADER = '#include "tsnn/backends/cpu_system.h"'
_SECONDS = 600
_USER_CODE_SECONDS = 180
_JOB_PACKAGE = Path(__file__).with_name("_job")
_RUN_JOB = (
    "import sys; sys.path.append(sys.argv[1]); from _job._main import main; main(sys.argv[2])"
)


@dataclass(frozen=True)
class Toolchain:
    """What turns Slang's output into a binary."""

    target: str
    """Slang's name for the language to emit."""
    identity: str
    """The compiler's version and the hardware that it compiles for."""
    options: Record
    """Fields of the job: see the package _job."""
    script: Path | None = None
    """A file whose `compile_code(job, code)` makes the binary. With None, Slang's output is
    kept."""

    @property
    def fields(self) -> Record:
        paths = [os.path.abspath(entry) for entry in sys.path]
        return {**self.options, "script": str(self.script or ""), "python_path": paths}

    def with_options(self, *flags: str, **options: object) -> "Toolchain":
        flags = (*self.options.get("compile_flags", ()), *flags)
        return replace(self, options={**self.options, "compile_flags": flags, **options})


@dataclass(frozen=True)
class Job:
    label: str
    key: str
    fields: Record


@functools.cache
def slang_library() -> tuple[str, str]:
    """The path and version of the compiler in slangpy's wheel.

    slangpy itself is not imported: that takes seconds where PyTorch is installed.
    """
    found = importlib.util.find_spec("slangpy")
    if found is not None and found.origin is not None:
        for path in sorted(Path(found.origin).parent.glob("*slang-compiler*")):
            if path.suffix not in (".lib", ".pdb", ".a"):
                return str(path), f"{importlib.metadata.version('slangpy')} {path.name}"
    raise DeviceError("The Slang compiler was not found. Install it: pip install slangpy")


def _slang_job(
    label: str, source: Path, modules: Modules, options: list[str], toolchain: Toolchain
) -> Job:
    """`source` is a file, or the file name of one of the modules."""
    shaders = shader_path()
    library, slang_version = slang_library()
    own = [source] if source.is_absolute() else []
    texts = [text for _, text in modules]
    if toolchain.target == "cpp":
        texts.append(_SYSTEM_HEADER)
    if toolchain.options.get("guarded"):
        texts += [f'#include "tsnn/backends/{name}"' for name in ("guards.h", "cpu_checks.h")]
    sources = _digests(toolchain, *_cache.files_reached(own, texts, shaders))
    key = _cache.digest(
        [sources, modules, options, slang_version, toolchain.identity, toolchain.options]
    )
    fields = {
        **toolchain.fields,
        "include": str(shaders),
        "slang": library,
        "slang_arguments": [str(source), "-I", str(shaders), "-I", ".", *options],
        "modules": modules,
    }
    return Job(label, key, fields)


def _digests(toolchain: Toolchain, *files: Path) -> list[str]:
    """The digests of the files, and of the code that runs a job."""
    runners = [*sorted(_JOB_PACKAGE.glob("*.py")), *filter(None, [toolchain.script])]
    return [_cache.digest(path.read_bytes()) for path in (*runners, *files)]


def kernel_job(spec: KernelSpec, toolchain: Toolchain) -> Job:
    guarded = bool(toolchain.script and (spec.modules or "checked" in toolchain.options))
    toolchain = toolchain.with_options(*spec.backend.compile_flags, guarded=guarded)
    # Without -g, Slang folds expressions onto the lines that use them.
    lines = ["standard", "-g1"] if guarded else ["none"]
    if "checked" in toolchain.options:
        lines = ["standard", "-g", "-DTSNN_CHECKED"]
    options = [
        *(f"-D{name}={value}" for name, value in spec.macros),
        *("-target", toolchain.target, "-entry", spec.entry, "-stage", "compute"),
        *("-line-directive-mode", *lines),
    ]
    source = shader_path() / spec.path
    job = _slang_job(kernel_label(spec), source, spec.modules, options, toolchain)
    job.fields["entry"] = spec.entry
    return job


def kernel_label(spec: KernelSpec) -> str:
    return f"The kernel {spec.entry} of {spec.path}"


def file_job(path: Path, toolchain: Toolchain) -> Job:
    """A job that compiles a file which is already in the toolchain's language, such as C++."""
    shaders = shader_path()
    sources = _digests(toolchain, *_cache.files_reached([path], [_SYSTEM_HEADER], shaders))
    key = _cache.digest([sources, toolchain.identity, toolchain.options])
    return Job(path.name, key, {**toolchain.fields, "file": str(path), "include": str(shaders)})


def read_signatures(module: str, functions: Sequence[str]) -> Record:
    """Check a module, and describe functions of its namespace `User` as _job/_slang.py does."""
    toolchain = Toolchain("hlsl", "", {"functions": list(functions)})
    options = ["-target", "hlsl", "-no-codegen"]
    modules = (("user_code", module),)
    job = _slang_job("Your Slang", Path("user_code.slang"), modules, options, toolchain)
    [(entry, _)] = build([job])
    return dict(json.loads(entry.binary.read_bytes()))


def build_kernels(
    device: Device, specs: Sequence[KernelSpec], toolchain: Toolchain
) -> list[_cache.Entry]:
    results = build([kernel_job(spec, toolchain) for spec in specs])
    for spec, (_, compiled) in zip(specs, results, strict=True):
        count_kernel("compiled" if compiled else "loaded", device, spec)
    return [entry for entry, _ in results]


def build(jobs: Sequence[Job]) -> list[tuple[_cache.Entry, bool]]:
    """Each job's cache entry, and whether it had to be compiled."""
    cached = {job.key: entry for job in jobs if (entry := _cache.find(job.key))}
    missing = [job for job in jobs if job.key not in cached]
    compiled = {}
    at_once = max(os.cpu_count() or 1, 4)
    for start in range(0, len(missing), at_once):
        batch = missing[start : start + at_once]
        began = time.monotonic()
        with immediate(), status(COMPILING), contextlib.ExitStack() as stack:
            running = [stack.enter_context(_started(job)) for job in batch]
            for job, (process, folder) in zip(batch, running, strict=True):
                compiled[job.key] = _collect(job, process, folder, began)
    return [(cached.get(job.key) or compiled[job.key], job.key in compiled) for job in jobs]


@contextlib.contextmanager
def _started(job: Job) -> Iterator[tuple["subprocess.Popen[bytes]", Path]]:
    with tempfile.TemporaryDirectory(prefix="tsnn-lab-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(job.fields), encoding="utf-8")
        for module, source in job.fields.get("modules", ()):
            (folder / f"{module}.slang").write_bytes(source.encode())
        arguments = ["-P", "-S", "-c", _RUN_JOB, str(_JOB_PACKAGE.parent), name]
        with python_child(arguments, folder / "log") as process:
            yield process, folder


def _collect(
    job: Job, process: "subprocess.Popen[bytes]", folder: Path, began: float
) -> _cache.Entry:
    is_users = bool(job.fields.get("modules"))
    default = _USER_CODE_SECONDS if is_users else _SECONDS
    seconds = environment_int("TSNN_LAB_COMPILE_SECONDS", 0, 10**6, default)
    if not ends_by(process, began + seconds):
        cure = (
            "Long unrolled loops and ?: in a differentiable function are the usual causes"
            if is_users
            else "Try a smaller model"
        )
        raise ShaderError(
            f"{job.label} had not compiled after {seconds} s, and the compiler was stopped. "
            f"{cure}. TSNN_LAB_COMPILE_SECONDS sets the limit."
        )
    if was_interrupted(process.returncode):
        raise ShaderError(f"{job.label} was compiling when an interrupt stopped it.")
    if process.returncode:
        output = errors_in((folder / "log").read_text(encoding="utf-8", errors="replace"))
        cause = output or f"The compiler {cause_of_end(process.returncode)}."
        raise ShaderError(f"{job.label} did not compile.\n{cause}")
    layout = layout_from_reflection(json.loads((folder / "reflection.json").read_bytes()))
    return _cache.store(job.key, (folder / "kernel").read_bytes(), layout)


def errors_in(output: str) -> str:
    """A compiler's output without Slang's warnings, and with the user's source named plainly."""
    messages = re.split(r"^(?=(?:warning|error|fatal error)\[)", output, flags=re.MULTILINE)
    errors = "".join(message for message in messages if not message.startswith("warning["))
    if "circularity during codegen" in errors:  # Slang reports it as a fault of its own
        errors = f"A function may be calling itself, which a kernel cannot do.\n{errors}"
    return re.sub(rf"({USER_FILE}) user_\w+", r"\1", errors).strip()[:6000]
