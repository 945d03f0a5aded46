"""How a field's encoding and network become kernels, weights and kernel arguments."""

from dataclasses import replace

import numpy as np

from tsnn_lab.base import AnyArray, Arrays, Floats, Floats32, InputError, check_int
from tsnn_lab.nn._encodings import Encoding, EncodingPlan
from tsnn_lab.nn._layout import Layout
from tsnn_lab.nn._mlp import MLP, Network, activation_type
from tsnn_lab.nn._model import Model
from tsnn_lab.runtime import (
    Arguments,
    Buffer,
    Device,
    KernelSpec,
    Work,
)
from tsnn_lab.slang import Slang, linked_kernel

MAX_INPUTS = 256
MAX_OUTPUTS = 256
MAX_FEATURES = 512
_GRID_START = 1e-4
Maps = Floats | int
"""A scale and a shift for each column. A number stands for that many identities."""


class FieldKernels(Model):
    """The half of `Field` that knows its shape on a device, and nothing of the data's units."""

    def _assemble(
        self, encoding: Encoding | Slang, network: Network, inputs: object, outputs: object
    ) -> None:
        for name, part, kind, example in (
            ("encoding", encoding, Encoding | Slang, "HashGrid"),
            ("network", network, Network, "MLP"),
        ):
            if not isinstance(part, kind):
                raise InputError(
                    f"{name} must be a part such as tsnn_lab.nn.{example}(), got {part!r}."
                )
        self.encoding, self.network = encoding, network
        self.inputs = check_int("The number of inputs", inputs, 1, MAX_INPUTS)
        self.outputs = check_int("The number of outputs", outputs, 1, MAX_OUTPUTS)
        self.plan = EncodingPlan.of(encoding, self.inputs)
        features = check_int("The number of encoded features", self.plan.features, 1, MAX_FEATURES)
        layers = self._defined = network.defined(features, self.outputs)
        tables = [level.table for level in self.plan.levels]
        self.layout = Layout(layers.dense_layers(features, self.outputs), tables)
        self.is_one_mlp = isinstance(layers, MLP)
        self._macros = {
            "FIELD_INPUTS": self.inputs,
            "FIELD_FEATURES": features,
            "FIELD_OUTPUTS": self.outputs,
            "FIELD_ENCODING": self.plan.slang_type,
            "FIELD_LAYERS": layers.slang_type(features, self.outputs),
            "FIELD_OUTPUT_ACTIVATION": activation_type(
                layers.output_activation if isinstance(layers, MLP) else "identity"
            ),
            "FIELD_LOSS": "L2",
        }
        rows = [
            (first, np.float32(scale).view(np.uint32), resolution, mask, *rest, 0)
            for (first, *rest), scale, resolution, mask in self.plan.levels
        ]
        self._level_table = np.array(rows, np.uint32)
        self._constants: dict[tuple[Device, bytes], Buffer] = {}
        self._queries: dict[tuple[str, bool, bool], KernelSpec] = {}

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        dense = self._defined.initial_values(self.plan.features, self.outputs, rng)
        weights = rng.random(self.layout.count, np.float32)
        weights -= 0.5
        weights *= 2 * _GRID_START
        weights[: len(dense)] = dense
        self.network.initialize(self.layout.split(weights), rng)
        return weights

    def layer_weights(self) -> list[tuple[Floats32, Floats32]]:
        """Each layer's matrix, (outputs, inputs), and biases, which are zeros if it has none."""
        return [
            (matrix.copy(), biases.copy() if len(biases) else np.zeros(len(matrix), np.float32))
            for matrix, biases in self.layout.split(self.weights)
        ]

    def grid_weights(self) -> list[Floats32]:
        """Each grid level's table, (vertices, features). docs/fields.md gives their order."""
        cells = self.weights[self.layout.networks.count :].reshape(-1, 2)
        return [
            cells[table.first :][: table.cells].reshape(-1, n + n % 2)[:, :n].copy()
            for table, n in zip(self.layout.tables, self.plan.level_features, strict=True)
        ]

    def kernel(
        self, entry: str, half: bool, path: str = "recipes/field.slang", **macros: object
    ) -> KernelSpec:
        """An entry point of a file in shaders/, with the FIELD_* macros that give this shape."""
        spec = linked_kernel(path, entry, self._macros | macros, half)
        if entry not in ("train", "trainPenalized", "predict"):
            return spec
        # A back end that knows the widths may keep one weight gradient a layer in registers.
        layers = self.layout.layers if self.is_one_mlp and entry != "trainPenalized" else []
        work = Work(
            "query field" if entry == "predict" else "train field",
            widths=(*(layer.inputs for layer in layers), self.outputs) if layers else (),
            weights=self.layout.networks.size,
            level_shape=self._level_table.shape,
        )
        return replace(spec, work=work)

    def constant(self, device: Device, array: AnyArray) -> Buffer:
        """A small array that the kernels only read, uploaded once."""
        key = (device, array.tobytes())
        if key not in self._constants:
            self._constants[key] = device.upload(array)
        return self._constants[key]

    def maps(self, device: Device, maps: Maps) -> Arguments:
        """The arguments for a `ColumnMaps` of recipes/field.slang."""
        array = np.array([(1, 0)] * maps if isinstance(maps, int) else maps, np.float32)
        return {"maps": self.constant(device, array)}

    def weight_arguments(
        self, device: Device, weights: Arguments, dense: int | None = None
    ) -> Arguments:
        """The arguments for a `FieldWeights`. A float32 kernel needs no "halves" in `weights`.

        `dense` is the number of values before the grids', in a model that has more layers.
        """
        buffers = {"halves": weights["values"], **weights}
        cells = {**buffers, "offset": (dense or self.layout.networks.size) // 2}
        return {"network": buffers, "grids": {"cells": cells, "levels": self.levels(device)}}

    def levels(self, device: Device) -> Buffer:
        """The `levels` of the Slang struct `Grids`."""
        return self.constant(device, self._level_table)

    def level_arguments(self, device: Device, half: bool) -> Arguments:
        """What the kernels that train and predict take besides `weight_arguments`."""
        return {"weights.grids": device.backend(half).level_arguments(self._level_table)}

    def export_buffers(self) -> Arrays:
        """The buffers that `fieldWeights` of shaders/export/field_shape.slang takes."""
        networks = self.layout.networks
        return {
            "weights": networks.pad(self.weights[: networks.count]),
            "cells": self.weights[networks.count :],
            "levels": self._level_table,
        }
