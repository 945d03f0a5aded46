"""The compiler of CPU kernels: the Clang and the linkers inside the wheel `ziglang`."""

import importlib.util
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from tsnn_lab.base import DeviceError
from tsnn_lab.runtime import _cache
from tsnn_lab.runtime._compiler import Toolchain

_CURE = "Install it again: pip install --force-reinstall ziglang"
# Not -ffast-math: it drops tests for NaN, and reorders the range reductions of cpu_math.h.
_COMPILE_FLAGS = [
    *("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", "-w", "-fno-strict-aliasing"),
    *("-fno-math-errno", "-fno-trapping-math", "-fno-signed-zeros", "-ffp-contract=fast"),
    # A kernel has no C++ runtime and reads no system header: see cpu_system.h.
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-stack-protector"),
    "-nostdinc",
]
_TRIPLES = {"linux": "linux-gnu", "darwin": "apple-macos13", "win32": "windows-gnu"}
_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


def native_toolchain() -> Toolchain:
    """For this machine. TSNN_LAB_PROCESSOR can name another processor than its own."""
    architecture = _ARCHITECTURES.get(platform.machine().lower())
    if architecture is None or sys.platform not in _TRIPLES:
        raise DeviceError(f"Kernels cannot be built for {sys.platform} on {platform.machine()}.")
    # Every Apple chip runs the M1's code, and the compiler may not know a newer one.
    usual = "apple-m1" if (sys.platform, architecture) == ("darwin", "aarch64") else "native"
    processor = os.environ.get("TSNN_LAB_PROCESSOR", "").strip() or usual
    return toolchain_for(sys.platform, architecture, processor, _system_libraries())


def toolchain_for(
    system: str, architecture: str, processor: str, libraries: list[str]
) -> Toolchain:
    """`system` is a value of `sys.platform`, and `libraries` are the files of its C library."""
    zig = zig_program()
    target = [f"--target={architecture}-{_TRIPLES[system]}"]
    if architecture == "x86_64":
        target += [f"-march={processor}", "-mprefer-vector-width=512"]
    else:
        target += [f"-mcpu={processor}", "-mno-outline-atomics"]
    headers = ["-isystem", str(zig.parent / "lib" / "include")]
    options = {
        "zig": str(zig),
        "compile_flags": [*_COMPILE_FLAGS, *headers, *target],
        "link": _link_arguments(system, architecture, libraries),
    }
    script = Path(__file__).with_name("_compile.py")
    return Toolchain("cpp", _identity(zig, target), options, script)


def zig_program() -> Path:
    found = importlib.util.find_spec("ziglang")
    if found is None or found.origin is None:
        raise DeviceError(f"The compiler of CPU kernels, ziglang, was not found. {_CURE}")
    return Path(found.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")


def _identity(zig: Path, target: list[str]) -> str:
    """The predefined macros name the compiler's version and every instruction set in use."""
    command = [str(zig), "clang", *target, "-nostdinc", "-x", "c++", "-dM", "-E", "-"]
    try:
        probe = subprocess.run(command, input=b"", capture_output=True, timeout=120, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DeviceError(f"The compiler, ziglang, does not run: {error}. {_CURE}") from error
    if probe.returncode:
        output = probe.stderr.decode(errors="replace").strip().partition("\n")[0]
        cure = "Check TSNN_LAB_PROCESSOR." if "TSNN_LAB_PROCESSOR" in os.environ else _CURE
        raise DeviceError(f"The compiler, ziglang, does not work: {output}. {cure}")
    return _cache.digest(sorted(probe.stdout.decode().split("\n")))


def _link_arguments(system: str, architecture: str, libraries: list[str]) -> list[str]:
    """They make kernel.so of kernel.o. `zig cc` would first spend a minute building a runtime."""
    if system == "win32":
        flags = ["-lldmingw", "-dll", "-noentry", "-noimplib", "-timestamp:0"]
        return ["lld-link", *flags, "-out:kernel.so", "kernel.o", *libraries]
    if system == "darwin":
        flags = ["-dynamic", "-lc", "-fno-compiler-rt", "-fno-ubsan-rt", "-OReleaseFast"]
        flags += ["--cache-dir", "cache", "--global-cache-dir", "cache"]
        target = ["-target", f"{architecture}-macos.13.0"]
        return ["build-lib", *flags, *target, "-femit-bin=kernel.so", "kernel.o"]
    return ["ld.lld", "-shared", "-z", "now", "-o", "kernel.so", "kernel.o", *libraries]


def _system_libraries() -> list[str]:
    if sys.platform == "win32":
        folder = Path(os.environ["SYSTEMROOT"], "System32")
        return [str(folder / f"{name}.dll") for name in ("ucrtbase", "kernel32", "ntdll")]
    if sys.platform == "darwin":  # The wheel has a description of its one library.
        return []
    # Without them a kernel would get the oldest version of each function, and a slow `memcpy`.
    loaded = os.fsdecode(Path("/proc/self/maps").read_bytes())
    return sorted(set(re.findall(r" (/.*/lib[cm]\.so\.6)$", loaded, re.MULTILINE)))
