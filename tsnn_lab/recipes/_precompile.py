"""Compiles ahead of first use."""

from tsnn_lab.nn._optimizers import Adam
from tsnn_lab.recipes.field import _model as field_defaults
from tsnn_lab.recipes.flow import _defaults as flow_defaults
from tsnn_lab.recipes.importance import _setup as sampler_defaults
from tsnn_lab.runtime._device import KernelSpec, KernelStats, kernel_stats
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.train._stepper import optimizer_kernel


def default_kernels() -> list[KernelSpec]:
    optimize = [optimizer_kernel(Adam(), True, entry) for entry in ("optimize", "publish")]
    return [
        *optimize,
        *flow_defaults.default_kernels(),
        *field_defaults.default_kernels(),
        *sampler_defaults.default_kernels(),
    ]


def precompile(device: str | None = None) -> KernelStats:
    """Compile the kernels of default models: flows and samplers without a context, and fields
    of images.

    On the CPU and on CUDA they go to the cache on disk. Returns `kernel_stats()`.
    """
    get_device(device).kernels(*default_kernels())
    return kernel_stats()
