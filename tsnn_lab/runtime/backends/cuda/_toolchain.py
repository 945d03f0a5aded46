"""Finds NVRTC, the compiler that builds CUDA kernels."""

import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tsnn_lab.base._errors import DeviceError
from tsnn_lab.runtime._compiler import Toolchain

_WINDOWS = sys.platform == "win32"
HOPPER = 90
"""The H100's architecture. Only its own target, sm_90a, has `wgmma`."""
_FLAGS = ["-std=c++17", "--use_fast_math", "-w"]
_SEPARATE_LOCALS = ["-Xnvvm=-Xllc", "-Xnvvm=-no-stack-coloring"]
"""NVRTC 12.9 and 13.0 take an array that an inlined function returned for dead while it is still in
use, and put another in its place. That silently corrupted the gradient of flows."""


def nvrtc_toolchain(architecture: int, driver_major: int) -> Toolchain:
    """The first NVRTC whose output this driver and GPU (such as 90 for sm_90) can run."""
    unusable = ""
    for libraries in _candidates():
        try:
            nvrtc = ctypes.CDLL(libraries[-1])
            major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
            nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
            nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
            supported = (ctypes.c_int * count.value)()
            nvrtc.nvrtcGetSupportedArchs(supported)
        except (OSError, AttributeError):
            continue
        version = f"NVRTC {major.value}.{minor.value}"
        best = max((known for known in supported if known <= architecture), default=None)
        if major.value > driver_major or best is None:
            unusable = f" {version} is installed, but is too new for this GPU or its driver."
            continue
        # For a GPU newer than the compiler, the driver finishes the job from PTX.
        product, prefix = ("CUBIN", "sm") if best == architecture else ("PTX", "compute")
        target = f"{prefix}_{best}" + "a" * (best == architecture == HOPPER)
        options = {
            "libraries": libraries,
            "compile_flags": [f"-arch={target}", *_FLAGS, *_SEPARATE_LOCALS],
            "product": product,
            "architecture": best,
        }
        return Toolchain("cuda", version, options)
    raise DeviceError(
        f"No usable NVRTC, NVIDIA's kernel compiler, was found.{unusable} "
        "Install it: pip install nvidia-cuda-nvrtc-cu12"
    )


def _candidates() -> Iterator[list[str]]:
    """Libraries to load in order, NVRTC last: from wheels, toolkits, then the system's search."""
    roots = [root for entry in sys.path for root in sorted(Path(entry).glob("nvidia/cu*"))]
    roots += [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    roots += [Path(sys.prefix), Path("/usr/local/cuda")]
    pattern = "nvrtc64_*_0.dll" if _WINDOWS else "libnvrtc.so.*"
    for root in roots:
        for folder in ("bin", "bin/x86_64", "bin/x64") if _WINDOWS else ("lib", "lib64"):
            for path in sorted((root / folder).absolute().glob(pattern))[:1]:
                # NVRTC opens its builtins by bare name, which works once they are loaded.
                builtins = sorted(path.parent.glob("*nvrtc-builtins[.6][s4]*"))[:1]
                yield [str(library) for library in (*builtins, path)]
    for major in (13, 12):
        yield [f"nvrtc64_{major}0_0.dll" if _WINDOWS else f"libnvrtc.so.{major}"]
