"""The errors and warnings that the package raises."""

import os
import sys
import warnings
from pathlib import Path
from types import FrameType


class InputError(ValueError):
    """Data, a setting or a file cannot be used as given."""


class DeviceError(RuntimeError):
    """A device, or a tool that it needs, is missing or has failed."""


class ShaderError(RuntimeError):
    """A kernel did not compile, or your own Slang had a fault when it ran."""


class DataWarning(UserWarning):
    """The data were used, but not quite as given, or have a trait that can mislead the fit."""


class DeviceWarning(UserWarning):
    """Work runs on a slower device or path than the machine could offer."""


class TrainingWarning(UserWarning):
    """Training diverged, skipped steps or was interrupted."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's code that called into the package."""
    package = f"{Path(__file__).parents[1]}{os.sep}"
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
