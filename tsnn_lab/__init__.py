"""Neural sampling and density estimation on fused Slang kernels.

The public API is what `__all__` lists here and in the modules that it names.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from tsnn_lab import flows, nn, train
from tsnn_lab.base import VERSION
from tsnn_lab.base._errors import (
    DataWarning,
    DeviceError,
    DeviceWarning,
    InputError,
    ShaderError,
    TrainingWarning,
)
from tsnn_lab.base._files import shader_path
from tsnn_lab.base._report import Report
from tsnn_lab.base._status import running_shell
from tsnn_lab.data._columns import read_table
from tsnn_lab.data._environment import EnvironmentMap
from tsnn_lab.data._image import read_image, tone_map, write_image
from tsnn_lab.recipes._catalogue import last_model, load, precompile
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.field._model import NeuralField
from tsnn_lab.recipes.flow._model import SplineFlow
from tsnn_lab.recipes.importance._integral import Integral
from tsnn_lab.recipes.importance._model import ImportanceSampler
from tsnn_lab.recipes.radiance._model import RadianceCache
from tsnn_lab.recipes.texture._batch import compress_textures
from tsnn_lab.recipes.texture._model import NeuralTexture
from tsnn_lab.render._parts import Camera, Material, Mesh
from tsnn_lab.render._scene import Scene
from tsnn_lab.runtime._array import DeviceArray, to_device
from tsnn_lab.runtime._device import KernelStats, kernel_stats
from tsnn_lab.runtime._selection import DeviceInfo, devices
from tsnn_lab.slang._debug import debug
from tsnn_lab.slang._function import Slang
from tsnn_lab.slang._magic import load_ipython_extension
from tsnn_lab.train._fit import Fit, Plan
from tsnn_lab.train._state import History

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
    "Material",
    "Mesh",
    "NeuralField",
    "NeuralTexture",
    "Plan",
    "RadianceCache",
    "Recipe",
    "Report",
    "Scene",
    "ShaderError",
    "Slang",
    "SplineFlow",
    "Task",
    "TrainingWarning",
    "compress_textures",
    "datasets",
    "debug",
    "devices",
    "flows",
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
