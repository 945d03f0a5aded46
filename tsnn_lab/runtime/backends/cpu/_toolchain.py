"""Finds the C++ compiler that builds CPU kernels."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from tsnn_lab.base import DeviceError
from tsnn_lab.runtime import _cache
from tsnn_lab.runtime._compiler import Toolchain

_CURE = (
    "Install g++ or clang++ (Debian and Ubuntu: apt install g++; macOS: xcode-select --install; "
    "Windows: MinGW-w64), or set CXX to one."
)
# Not -ffast-math: it drops tests for NaN, reorders the range reductions of cpu_math.h, and when
# linking makes the whole process flush subnormals.
_COMPILE_FLAGS = [
    *("-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-w", "-fno-strict-aliasing"),
    *("-fno-math-errno", "-fno-trapping-math", "-fno-signed-zeros", "-ffp-contract=fast"),
]
# Ways to ask for this processor's instructions, best first. Arm compilers spell it -mcpu.
_NATIVE_FLAGS: tuple[list[str], ...] = (
    ["-march=native", "-mprefer-vector-width=512"],
    ["-mcpu=native"],
    ["-march=native"],
    [],
)


def cxx_toolchain() -> Toolchain:
    compiler = _find_compiler()
    for native in _NATIVE_FLAGS:
        # The predefined macros name the compiler's version and every instruction set in use.
        try:
            probe = subprocess.run(
                [*compiler, *native, "-x", "c++", "-dM", "-E", "-"],
                input=b"",
                capture_output=True,
                timeout=60,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise DeviceError(f"The C++ compiler does not run: {error}. {_CURE}") from error
        if probe.returncode == 0 and probe.stdout:
            options = {
                "compiler": compiler,
                "compile_flags": [*_COMPILE_FLAGS, *native],
                "link_flags": ["-shared", "-pthread"],
            }
            identity = _cache.digest(sorted(probe.stdout.decode().split("\n")))
            return Toolchain("cpp", identity, options, Path(__file__).with_name("_compile.py"))
    output = probe.stderr.decode(errors="replace").strip()[:300]
    raise DeviceError(f"{compiler[0]} does not work as a C++ compiler. {_CURE} {output}".strip())


def _find_compiler() -> list[str]:
    chosen = os.environ.get("CXX", "").strip()
    if chosen:
        name, *flags = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        if path := shutil.which(name):
            return [os.path.abspath(path), *flags]
        raise DeviceError(f"The C++ compiler that CXX names, {chosen!r}, was not found. {_CURE}")
    for name in ("g++", "clang++", "c++"):
        if path := shutil.which(name):
            return [os.path.abspath(path)]
    raise DeviceError(f"No C++ compiler was found. {_CURE}")
