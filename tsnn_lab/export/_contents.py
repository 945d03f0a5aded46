"""What each recipe exports. The buffers are the fields of its struct in shaders/export/."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._errors import DataWarning, warn
from tsnn_lab.recipes._fitted import Structure
from tsnn_lab.recipes.field._structure import FieldStructure
from tsnn_lab.recipes.flow._structure import FlowStructure
from tsnn_lab.recipes.importance._structure import SamplerStructure
from tsnn_lab.recipes.radiance._structure import CacheStructure, box_arguments
from tsnn_lab.recipes.texture._structure import TextureStructure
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
    return _BUILDERS[type(structure)](structure, weights)


def _field_buffers(structure: FieldStructure, weights: Weights) -> dict[str, NDArray[Any]]:
    networks = structure.layout.networks
    return {
        "weights": networks.pad(weights[: networks.count]),
        "cells": weights[networks.count :],
        "levels": structure.shape.level_table,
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


def _cache(structure: CacheStructure, weights: Weights) -> Contents:
    constants = np.array([*box_arguments(structure.cube)["cube"], structure.unit], np.float32)
    buffers = {**_field_buffers(structure, weights), "constants": constants}
    return Contents("radiance", structure.kernel("query", half=False), buffers, {})


def _flow(structure: FlowStructure, weights: Weights) -> Contents:
    return _density("flow", structure, weights, [structure.log_constant])


def _sampler(structure: SamplerStructure, weights: Weights) -> Contents:
    return _density("sampler", structure, weights, [structure.log_constant, structure.defensive])


def _density(
    template: str, structure: FlowStructure, weights: Weights, constants: list[float]
) -> Contents:
    shape, context = structure.shape, structure.schema.context
    maps = (structure.marginals, structure.context_marginals)
    _warn_unless(all(marginals.fits_float32() for marginals in maps))
    buffers = {
        "weights": structure.layout.pad(weights),
        "wires": structure.wires(),
        "marginals": np.concatenate([marginals.for_kernel(scaled=False) for marginals in maps]),
        "constants": np.array(constants, np.float32),
    }
    features = [
        context.label(i) if value is None else {context.label(i): value}
        for i, values in enumerate(context.categories)
        for value in values or [None]
    ]
    macros = {
        "EXPORT_DIMS": shape.dims,
        "EXPORT_CONTEXT": shape.context,
        "EXPORT_SLOTS": shape.slots,
        "EXPORT_LAYERS": shape.layers,
    }
    labels = {"columns": structure.schema.names, "context": features}
    return Contents(template, structure.kernel("logProb", half=False), buffers, labels, macros)


def _texture(structure: TextureStructure, weights: Weights) -> Contents:
    shape, stored = structure.shape, structure.weights_to_saved(weights)
    packed = stored["features"]
    buffers = {
        "weights": shape.layout.networks.pad(stored["network"]),
        "grids": np.array(shape.grids, np.uint32),
        "features": np.pad(packed, (0, -len(packed) % 4 + 4)),  # whole words, and a spare one
        "channels": np.column_stack(structure.channels),
    }
    maps = [
        {**part._asdict(), "first": structure.parts[part.name].start} for part in structure.maps
    ]
    macros = {
        "EXPORT_WIDTH": shape.width,
        "EXPORT_HEIGHT": shape.height,
        "EXPORT_MIPS": len(shape.mip_sizes),
        "EXPORT_WRAPS": str(shape.wrap).lower(),
    }
    return Contents("texture", shape.kernel("filter", half=False), buffers, {"maps": maps}, macros)


_BUILDERS: dict[type[Structure], Callable[[Any, Weights], Contents]] = {
    FieldStructure: _field,
    CacheStructure: _cache,
    FlowStructure: _flow,
    SamplerStructure: _sampler,
    TextureStructure: _texture,
}


def _warn_unless(fits_float32: bool) -> None:
    if not fits_float32:
        warn(
            "The data's offset or unit is too large for a shader's float32, so the export will be "
            "less precise than the model. Centre and scale the data before fitting.",
            DataWarning,
        )
