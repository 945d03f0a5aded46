"""All of a fitted flow but its weights."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.io._model_file import Arrays
from tsnn_lab.io._table import Names
from tsnn_lab.recipes._recipe import Structure
from tsnn_lab.recipes.flow._marginals import Marginals
from tsnn_lab.recipes.flow._shape import FlowShape
from tsnn_lab.runtime._device import Arguments, Buffer, Device


class FlowStructure(Structure):
    def __init__(
        self,
        shape: FlowShape,
        order: NDArray[np.uint32],
        marginals: Marginals,
        names: Names,
        validation: float,
    ) -> None:
        self.shape = shape
        self.order = order
        self.marginals = marginals
        self.names = names
        self.validation = validation
        self.layout = shape.layout()
        self.log_constant = marginals.log_slope - shape.dims * math.log(2 * math.pi) / 2
        """The part of every log density that does not depend on the point."""
        self._uploaded: dict[tuple[Device, bool], tuple[Buffer, Buffer]] = {}

    def density_arguments(self, device: Device, weights: Arguments, scaled: bool) -> Arguments:
        """`Density` of recipes/flow.slang, for points that are scaled already or for raw ones."""
        if (device, scaled) not in self._uploaded:
            marginals = device.upload(self.marginals.for_kernel(scaled))
            self._uploaded[device, scaled] = device.upload(self.order), marginals
        order, marginals = self._uploaded[device, scaled]
        shape = self.shape
        flow = {"weights": weights, "order": order, "dims": shape.dims, "layers": shape.layers}
        return {"flow": flow, "marginals": marginals}

    def config(self) -> dict[str, Any]:
        return {"layers": self.shape.layers, "bins": self.shape.bins, "hidden": self.shape.hidden}

    def summary(self) -> list[tuple[str, str]]:
        shape = self.shape
        return [
            ("columns", ", ".join(self.names) if self.names else str(shape.dims)),
            ("layers", f"{shape.layers} couplings of {shape.bins} bins, hidden {shape.hidden}"),
        ]

    def to_saved(self) -> tuple[dict[str, Any], Arrays]:
        record = {"shape": asdict(self.shape), "names": self.names, "validation": self.validation}
        return record, {"order": self.order, "marginals": self.marginals.to_array()}

    @classmethod
    def from_saved(cls, record: dict[str, Any], arrays: Arrays) -> "FlowStructure":
        shape = FlowShape(**record["shape"])
        order = arrays["order"].astype(np.uint32).reshape(shape.layers, shape.dims)
        if (np.sort(order) != np.arange(shape.dims)).any():
            raise ValueError("a layer's order is not a permutation of the columns.")
        marginals = Marginals(*arrays["marginals"].reshape(4, shape.dims))
        return cls(shape, order, marginals, record["names"] and tuple(record["names"]), record["validation"])
