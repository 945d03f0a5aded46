"""Compiles ahead of first use."""

from tsnn_lab.recipes.flow._defaults import default_kernels
from tsnn_lab.runtime._device import KernelStats, kernel_stats
from tsnn_lab.runtime._selection import get_device


def precompile(device: str | None = None) -> KernelStats:
    """Compile the kernels that models with default settings use, and return `kernel_stats()`.

    On the CPU and on CUDA they go to the cache on disk, and later processes start at once.
    """
    get_device(device).kernels(*default_kernels())
    return kernel_stats()
