"""Neural sampling and density estimation on fused Slang kernels.

The public API is what `__all__` lists here and in the modules that it names.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from tsnn_lab import flows, nn, train
from tsnn_lab.base import (
    VERSION,
    DataWarning,
    DeviceError,
    DeviceWarning,
    InputError,
    Report,
    ShaderError,
    TrainingWarning,
    running_shell,
    shader_path,
)
from tsnn_lab.data import EnvironmentMap, read_image, read_table, tone_map, write_image
from tsnn_lab.recipes import Recipe, Task, last_model, load, precompile
from tsnn_lab.recipes.field import NeuralField
from tsnn_lab.recipes.flow import SplineFlow
from tsnn_lab.recipes.guide import PathGuide
from tsnn_lab.recipes.importance import ImportanceSampler, Integral
from tsnn_lab.recipes.posterior import NeuralPosterior
from tsnn_lab.recipes.radiance import RadianceCache
from tsnn_lab.recipes.table import TableFlow
from tsnn_lab.recipes.texture import NeuralTexture, compress_textures
from tsnn_lab.render import Camera, Light, Material, Mesh, PBRMaterial, Scene
from tsnn_lab.runtime import (
    DeviceArray,
    DeviceInfo,
    KernelStats,
    devices,
    from_dlpack,
    kernel_stats,
    to_device,
)
from tsnn_lab.slang import Slang, debug, load_ipython_extension
from tsnn_lab.train import History
from tsnn_lab.train.internals import Fit, Plan

if TYPE_CHECKING:
    from tsnn_lab import datasets, metrics, plot, widgets

__version__ = VERSION

__all__ = [
    "Camera",
    "DataWarning",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "DeviceWarning",
    "EnvironmentMap",
    "Fit",
    "History",
    "ImportanceSampler",
    "InputError",
    "Integral",
    "KernelStats",
    "Light",
    "Material",
    "Mesh",
    "NeuralField",
    "NeuralPosterior",
    "NeuralTexture",
    "PBRMaterial",
    "PathGuide",
    "Plan",
    "RadianceCache",
    "Recipe",
    "Report",
    "Scene",
    "ShaderError",
    "Slang",
    "SplineFlow",
    "TableFlow",
    "Task",
    "TrainingWarning",
    "compress_textures",
    "datasets",
    "debug",
    "devices",
    "flows",
    "from_dlpack",
    "kernel_stats",
    "last_model",
    "load",
    "metrics",
    "nn",
    "plot",
    "precompile",
    "read_image",
    "read_table",
    "shader_path",
    "to_device",
    "tone_map",
    "train",
    "widgets",
    "write_image",
]

if running_shell() is not None:
    load_ipython_extension(running_shell())


def __getattr__(name: str) -> ModuleType:
    # The names not imported above are modules that pull in pandas, SciPy or matplotlib.
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
