"""What each recipe exports. The buffers are the fields of its struct in shaders/export/."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab._errors import DataWarning, InputError, warn
from tsnn_lab.recipes._recipe import Structure
from tsnn_lab.recipes.field._structure import FieldStructure
from tsnn_lab.runtime._device import KernelSpec

Weights = NDArray[np.float32]


@dataclass(frozen=True)
class Contents:
    template: str
    """The name of a file in shaders/export/."""
    kernel: KernelSpec
    """One of the model's own kernels, whose type names and constants the export shares."""
    buffers: Mapping[str, NDArray[Any]]
    labels: Mapping[str, Any]
    """What the elements of its arrays stand for, as JSON."""
    macros: Mapping[str, object] = field(default_factory=dict)


def contents_of(structure: Structure, weights: Weights) -> Contents:
    if type(structure) is FieldStructure:
        return _field(structure, weights)
    raise InputError("This kind of model cannot be exported.")


def _field_buffers(structure: FieldStructure, weights: Weights) -> dict[str, NDArray[Any]]:
    networks = structure.layout.networks
    return {
        "weights": networks.pad(weights[: networks.count]),
        "cells": weights[networks.count :],
        "levels": structure.shape.level_table(),
    }


def _field(structure: FieldStructure, weights: Weights) -> Contents:
    inputs, targets, columns = structure.inputs, structure.targets, structure.columns
    _warn_unless(inputs.fits_float32 and targets.fits_float32)
    origin, unit = np.hstack([inputs.to_array(), targets.to_array()])
    with np.errstate(over="ignore"):
        head = origin.astype(np.float32)
        scaling = np.column_stack([head, origin - head, unit, 1 / unit]).astype(np.float32)
    return Contents(
        "field",
        structure.shape.kernel("predict", half=False),
        {**_field_buffers(structure, weights), "scaling": scaling},
        {"inputs": columns.inputs, "outputs": columns.outputs},
    )


def _warn_unless(fits_float32: bool) -> None:
    if not fits_float32:
        warn(
            "The data's offset or unit is too large for a shader's float32, so the export will be "
            "less precise than the model. Centre and scale the data before fitting.",
            DataWarning,
        )
