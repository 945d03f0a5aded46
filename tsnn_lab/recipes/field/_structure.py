"""All of a neural field but its weights."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import check_int
from tsnn_lab.base._errors import InputError
from tsnn_lab.data._table import Names
from tsnn_lab.files._export import Export, warn_unless_float32
from tsnn_lab.files._model_file import Arrays
from tsnn_lab.nn import _custom
from tsnn_lab.nn._encodings import Encoding, EncodingPlan
from tsnn_lab.nn._layout import Layout
from tsnn_lab.nn._losses import Loss
from tsnn_lab.nn._mlp import MLP, Network, activation_type
from tsnn_lab.nn._model import Model
from tsnn_lab.nn._part import from_json, to_json
from tsnn_lab.recipes.field._scaling import ColumnScaling
from tsnn_lab.runtime._backend import Work
from tsnn_lab.runtime._device import Arguments, Buffer, Device, KernelSpec
from tsnn_lab.slang._function import Slang
from tsnn_lab.slang._linking import linked_kernel

MAX_INPUTS = 256
MAX_OUTPUTS = 256
MAX_FEATURES = 512
_GRID_START = 1e-4


class FieldShape:
    """The parts of a field, for a number of inputs and outputs."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        encoding: Encoding | Slang,
        network: Network,
        loss: Loss | Slang,
    ) -> None:
        for name, part, kind, example in (
            ("encoding", encoding, Encoding | Slang, "HashGrid"),
            ("network", network, Network, "MLP"),
            ("loss", loss, Loss | Slang, "L2"),
        ):
            if not isinstance(part, kind):
                raise InputError(
                    f"{name} must be a part such as tsnn_lab.nn.{example}(), got {part!r}."
                )
        self.inputs = check_int("The number of inputs", inputs, 1, MAX_INPUTS)
        self.outputs = check_int("The number of outputs", outputs, 1, MAX_OUTPUTS)
        self.encoding, self.network, self.loss = encoding, network, loss
        self.plan = EncodingPlan.of(encoding, self.inputs)
        features = check_int("The number of encoded features", self.plan.features, 1, MAX_FEATURES)
        tables = [level.table for level in self.plan.levels]
        self.layout = Layout(network._layers(features, self.outputs), tables)
        self._loss_type = (
            _custom.loss_type(loss, self.outputs) if isinstance(loss, Slang) else loss._slang_type
        )
        last = network.output_activation if isinstance(network, MLP) else "identity"
        self._macros = {
            "FIELD_INPUTS": self.inputs,
            "FIELD_FEATURES": features,
            "FIELD_OUTPUTS": self.outputs,
            "FIELD_ENCODING": self.plan.slang_type,
            "FIELD_LAYERS": network._slang_type(features, self.outputs),
            "FIELD_OUTPUT_ACTIVATION": activation_type(last),
        }

    @property
    def target_freedom(self) -> Literal["shifted", "scaled", "fixed"]:
        """What may be done to the targets without changing what the model means."""
        is_linear = isinstance(self.network, MLP) and self.network.output_activation == "identity"
        return self.loss._targets if is_linear and isinstance(self.loss, Loss) else "fixed"

    def kernel(self, entry: str, half: bool, path: str = "recipes/field.slang") -> KernelSpec:
        loss = self._loss_type if entry in ("train", "measure") else "L2"
        spec = linked_kernel(path, entry, {**self._macros, "FIELD_LOSS": loss}, half)
        if entry not in ("train", "predict"):
            return spec
        layers = self.layout.layers if isinstance(self.network, MLP) else []
        work = Work(
            "train field" if entry == "train" else "query field",
            widths=(*(layer.inputs for layer in layers), self.outputs) if layers else (),
            weights=self.layout.networks.size,
            level_shape=self.level_table.shape,
        )
        return replace(spec, work=work)

    def held_arguments(self, device: Device, half: bool) -> Arguments:
        """What "train" and "predict" take besides `FieldStructure.weight_arguments`."""
        return {"weights.grids": device.backend(half).level_arguments(self.level_table)}

    def initial_weights(self, rng: np.random.Generator) -> NDArray[np.float32]:
        dense = self.network._initial_values(self.plan.features, self.outputs, rng)
        weights = rng.random(self.layout.count, np.float32)
        weights -= 0.5
        weights *= 2 * _GRID_START
        weights[: len(dense)] = dense
        return weights

    @functools.cached_property
    def level_table(self) -> NDArray[np.uint32]:
        """`Grids.levels`."""
        rows = [
            (first, np.float32(scale).view(np.uint32), resolution, mask, *rest, 0)
            for (first, *rest), scale, resolution, mask in self.plan.levels
        ]
        return np.array(rows, np.uint32)


@dataclass(frozen=True)
class Columns:
    """How the data that a field was fitted to looked."""

    inputs: Names = None
    outputs: Names = None
    flat_targets: bool = False
    """Whether the targets had no axis of columns."""
    image_size: tuple[int, int] | None = None
    corner_aligned: bool = False
    """Whether an image's first and last pixels are at 0 and 1, as in MiniDXNN."""


class FieldStructure(Model):
    def __init__(
        self, shape: FieldShape, inputs: ColumnScaling, targets: ColumnScaling, columns: Columns
    ) -> None:
        self.shape = shape
        self.inputs = inputs
        self.targets = targets
        self.columns = columns
        self.layout = shape.layout
        self._uploaded: dict[tuple[Device, bytes], Buffer] = {}

    def constant(self, device: Device, array: NDArray[Any]) -> Buffer:
        """A small array that the kernels only read, uploaded once."""
        key = (device, array.tobytes())
        if key not in self._uploaded:
            self._uploaded[key] = device.upload(array)
        return self._uploaded[key]

    def maps(self, device: Device, maps: NDArray[np.float64] | int) -> Arguments:
        """`ColumnMaps`. A number stands for that many identities."""
        array = np.tile([1.0, 0.0], (maps, 1)) if isinstance(maps, int) else maps
        return {"maps": self.constant(device, array.astype(np.float32))}

    def pixel_maps(self, size: tuple[int, int]) -> NDArray[np.float64]:
        """From a pixel's column and row to [0, 1]."""
        if self.columns.corner_aligned:
            return np.array([(1 / max(side - 1, 1), 0) for side in size])
        return np.array([(1 / side, 0.5 / side) for side in size])

    def weight_arguments(self, device: Device, weights: Arguments) -> Arguments:
        """`FieldWeights`. A float32 kernel never reads the halves, so they may be absent."""
        buffers = {"halves": weights["values"], **weights}
        levels = self.constant(device, self.shape.level_table)
        cells = {**buffers, "offset": self.layout.networks.size // 2}
        return {"network": buffers, "grids": {"cells": cells, "levels": levels}}

    def config(self) -> dict[str, Any]:
        shape, inputs = self.shape, self.inputs
        bounds = list(
            zip(inputs.origin.tolist(), (inputs.origin + inputs.unit).tolist(), strict=True)
        )
        return {
            "encoding": shape.encoding,
            "network": shape.network,
            "loss": shape.loss,
            "bounds": bounds,
            "target_shift": self.targets.origin.tolist(),
            "target_scale": self.targets.unit.tolist(),
        }

    def summary(self) -> list[tuple[str, str]]:
        shape, columns = self.shape, self.columns
        return [
            ("inputs", ", ".join(columns.inputs) if columns.inputs else str(shape.inputs)),
            ("outputs", ", ".join(columns.outputs) if columns.outputs else str(shape.outputs)),
            *((name, repr(getattr(shape, name))) for name in ("encoding", "network", "loss")),
        ]

    def to_saved(self) -> tuple[dict[str, Any], Arrays]:
        names = ("inputs", "outputs", "encoding", "network", "loss")
        record = {
            "shape": {name: to_json(getattr(self.shape, name)) for name in names},
            "columns": {name: to_json(value) for name, value in vars(self.columns).items()},
        }
        return record, {
            "input_scaling": self.inputs.to_array(),
            "target_scaling": self.targets.to_array(),
        }

    @classmethod
    def from_saved(cls, record: dict[str, Any], arrays: Arrays) -> "FieldStructure":
        shape = FieldShape(**{name: from_json(value) for name, value in record["shape"].items()})
        return cls(
            shape,
            ColumnScaling(*arrays["input_scaling"].reshape(2, shape.inputs)),
            ColumnScaling(*arrays["target_scaling"].reshape(2, shape.outputs)),
            Columns(**{name: from_json(value) for name, value in record["columns"].items()}),
        )

    def initial_weights(self, rng: np.random.Generator) -> NDArray[np.float32]:
        return self.shape.initial_weights(rng)

    def export_buffers(self) -> Arrays:
        networks, weights = self.layout.networks, self.weights
        return {
            "weights": networks.pad(weights[: networks.count]),
            "cells": weights[networks.count :],
            "levels": self.shape.level_table,
        }

    def export(self) -> Export:
        inputs, targets, columns = self.inputs, self.targets, self.columns
        warn_unless_float32(inputs.fits_float32 and targets.fits_float32)
        origin, unit = np.hstack([inputs.to_array(), targets.to_array()])
        with np.errstate(over="ignore"):
            head = origin.astype(np.float32)
            scaling = np.column_stack([head, origin - head, unit, 1 / unit]).astype(np.float32)
        return Export(
            "field",
            self.shape.kernel("predict", half=False),
            {**self.export_buffers(), "scaling": scaling},
            {"inputs": columns.inputs, "outputs": columns.outputs},
        )
