"""NVRTC, the compiler that builds CUDA kernels."""

from pathlib import Path

from tsnn_lab.base import DeviceError
from tsnn_lab.runtime._compiler import Toolchain

INSTALL = (
    "Install the extra: pip install 'tsnn-lab[cuda]', or 'tsnn-lab[cuda13]' beside other packages "
    "for CUDA 13."
)
HOPPER = 90
"""The H100's architecture. Only its own target, sm_90a, has `wgmma`."""
_FLAGS = ["-std=c++17", "--use_fast_math", "-w"]
_SEPARATE_LOCALS = ["-Xnvvm=-Xllc", "-Xnvvm=-no-stack-coloring"]
"""NVRTC 12.9 and 13.0 take an array that an inlined function returned for dead while it is still in
use, and put another in its place. That silently corrupted the gradient of flows."""


def nvrtc_toolchain(architecture: int, driver_major: int) -> Toolchain:
    """For a GPU, such as 90 for sm_90, and the newest CUDA that its driver runs."""
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
        _, supported = nvrtc.nvrtcGetSupportedArchs()
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f"NVRTC, NVIDIA's kernel compiler, was not found. {INSTALL}") from error
    version = f"NVRTC {major}.{minor}"
    best = max((known for known in supported if known <= architecture), default=None)
    if major > driver_major or best is None:
        raise DeviceError(f"{version} is too new for this GPU or its driver. {INSTALL}")
    # For a GPU newer than the compiler, the driver finishes the job from PTX.
    product, prefix = ("CUBIN", "sm") if best == architecture else ("PTX", "compute")
    target = f"{prefix}_{best}" + "a" * (best == architecture == HOPPER)
    options = {
        "compile_flags": [f"-arch={target}", *_FLAGS, *_SEPARATE_LOCALS],
        "product": product,
        "architecture": best,
    }
    return Toolchain("cuda", version, options, Path(__file__).with_name("_compile.py"))
