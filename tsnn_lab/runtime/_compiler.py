"""Compiles kernels in child processes, where a timeout or an interrupt can stop them."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tsnn_lab._errors import DeviceError, ShaderError
from tsnn_lab._resources import resource_folder
from tsnn_lab.runtime import _cache
from tsnn_lab.runtime._arguments import layout_from_reflection
from tsnn_lab.runtime._device import USER_CODE_FILE, Device, KernelSpec, count_kernel

TIMEOUT_SECONDS = 600
JOB_SCRIPT = Path(__file__).with_name("_compile_job.py")


@dataclass(frozen=True)
class Toolchain:
    """What turns Slang's output into a binary."""

    target: str
    """Slang's name for the language to emit."""
    identity: str
    """The compiler's version and the hardware that it compiles for."""
    options: dict[str, Any]
    """Fields of the job: see _compile_job.py."""


@dataclass(frozen=True)
class Job:
    label: str
    key: str
    fields: dict[str, Any]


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
    raise DeviceError("The Slang compiler was not found. Install it: pip install slangpy==0.43.1")


def kernel_job(spec: KernelSpec, toolchain: Toolchain) -> Job:
    shaders = resource_folder("shaders")
    library, slang_version = slang_library()
    source = shaders / spec.path
    options = [
        *(f"-D{name}={value}" for name, value in spec.macros),
        *("-target", toolchain.target, "-entry", spec.entry, "-stage", "compute"),
        *("-line-directive-mode", "none"),
    ]
    files = [path for path in sorted(shaders.rglob("*")) if path.is_file()]
    sources = [_cache.digest(path.read_bytes()) for path in (JOB_SCRIPT, source, *files)]
    sources.append(spec.user_code)
    key = _cache.digest([sources, options, slang_version, toolchain.identity, toolchain.options])
    fields = {
        **toolchain.options,
        "target": toolchain.target,
        "entry": spec.entry,
        "include": str(shaders),
        "slang": library,
        "slang_arguments": [str(source), "-I", str(shaders), "-I", ".", *options],
        "user_code": spec.user_code,
    }
    return Job(f"The kernel {spec.entry} of {spec.path}", key, fields)


def cxx_job(path: Path, toolchain: Toolchain) -> Job:
    sources = [_cache.digest(file.read_bytes()) for file in (JOB_SCRIPT, path)]
    key = _cache.digest([sources, toolchain.identity, toolchain.options])
    return Job(path.name, key, {**toolchain.options, "cxx_file": str(path), "include": "."})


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
        deadline = time.monotonic() + TIMEOUT_SECONDS
        with contextlib.ExitStack() as stack:
            running = [stack.enter_context(_started(job)) for job in batch]
            for job, (process, folder) in zip(batch, running, strict=True):
                compiled[job.key] = _collect(job, process, folder, deadline)
    return [(cached.get(job.key) or compiled[job.key], job.key in compiled) for job in jobs]


@contextlib.contextmanager
def _started(job: Job) -> Iterator[tuple["subprocess.Popen[bytes]", Path]]:
    with tempfile.TemporaryDirectory(prefix="tsnn-lab-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(job.fields), encoding="utf-8")
        (folder / USER_CODE_FILE).write_text(job.fields.get("user_code", ""), encoding="utf-8")
        with (folder / "log").open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", str(JOB_SCRIPT), name],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            yield process, folder
        finally:
            if process.poll() is None:
                _kill_with_children(process)


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _collect(
    job: Job, process: "subprocess.Popen[bytes]", folder: Path, deadline: float
) -> _cache.Entry:
    # Popen.wait would hold an interrupt back for a quarter of a second.
    while process.poll() is None:
        if time.monotonic() > deadline:
            raise ShaderError(
                f"{job.label} had not compiled after {TIMEOUT_SECONDS} s. Try a smaller model."
            )
        time.sleep(0.01)
    if process.returncode:
        output = (folder / "log").read_text(errors="replace").strip()[:6000]
        cause = output or f"The compiler ended with status {process.returncode}."
        raise ShaderError(f"{job.label} did not compile.\n{cause}")
    layout = layout_from_reflection(json.loads((folder / "reflection.json").read_bytes()))
    return _cache.store(job.key, (folder / "kernel").read_bytes(), layout)
