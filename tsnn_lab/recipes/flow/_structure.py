"""All of a fitted flow but its weights."""

from dataclasses import astuple, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.data._context import ContextColumns
from tsnn_lab.data._samples import Schema
from tsnn_lab.files._export import Export, warn_unless_float32
from tsnn_lab.files._model_file import Arrays
from tsnn_lab.nn._layout import round_up
from tsnn_lab.nn._model import Model
from tsnn_lab.nn._part import from_json, to_json
from tsnn_lab.recipes.flow._marginals import Domain, Marginals
from tsnn_lab.recipes.flow._shape import FlowShape
from tsnn_lab.recipes.flow._support import Support
from tsnn_lab.runtime._device import Arguments, Buffer, Device, KernelSpec

# `View` of flows/state.slang, in its place in a wire
_PLAIN, _COSINE, _SINE, _UNUSED = (view << 8 for view in range(4))


class FlowStructure(Model):
    def __init__(
        self,
        shape: FlowShape,
        order: NDArray[np.uint32],
        schema: Schema,
        marginals: Marginals,
        context_marginals: Marginals,
        validation_share: float,
    ) -> None:
        self.shape = shape
        self.order = order
        """For each layer, the coordinates that it keeps and then those that it transforms."""
        self.schema = schema
        self.marginals = marginals
        self.context_marginals = context_marginals
        self.validation_share = validation_share
        self.layout = shape.layout()
        self.support = Support(marginals.lower, marginals.upper, marginals.domain == Domain.CIRCLE)
        self.log_constant = marginals.log_constant
        self._uploaded: dict[tuple[Device, bool, bool], tuple[Buffer, Buffer]] = {}

    def wires(self) -> NDArray[np.uint32]:
        shape, table = self.shape, []
        for order in self.order.tolist():
            slots = list(range(shape.dims, shape.dims + shape.context))
            for i in order[: shape.kept]:
                slots += [i | _COSINE, i | _SINE] if self.support.periodic[i] else [i | _PLAIN]
            table += [i | int(self.marginals.domain[i]) << 8 for i in order]
            table += slots + [_UNUSED] * (shape.slots - len(slots))
        return np.array([*table, _UNUSED], np.uint32)  # a flow with no slots still reads one

    def model_arguments(
        self, device: Device, weights: Arguments, scaled: bool = True, context_scaled: bool = True
    ) -> Arguments:
        """`Density` of flows/density.slang, for values that the host has scaled or for raw ones."""
        key = (device, scaled, context_scaled)
        if key not in self._uploaded:
            maps = [
                self.marginals.for_kernel(scaled),
                self.context_marginals.for_kernel(context_scaled),
            ]
            self._uploaded[key] = device.upload(self.wires()), device.upload(np.concatenate(maps))
        wires, marginals = self._uploaded[key]
        shape = self.shape
        flow = {"wires": wires, "dims": shape.dims, "slots": shape.slots, "layers": shape.layers}
        return {
            "flow": {**flow, "weights": weights},
            "marginals": marginals,
            "dims": shape.dims,
            "contextDims": shape.context,
        }

    def kernel(self, entry: str, half: bool) -> KernelSpec:
        return self.shape.kernel(entry, half)

    def tape_arguments(self, device: Device, samples: int, half: bool) -> Arguments:
        stride = round_up(samples, device.backend(half).group_samples)
        return {"values": device.allocate(4 * stride * self.tape_length), "stride": stride}

    @property
    def tape_length(self) -> int:
        return self.shape.layers * self.shape.heads

    def config(self) -> dict[str, Any]:
        names = ("layers", "bins", "hidden", "coupling", "mixing", "encoding")
        labels = self.schema.names or range(self.shape.dims)
        steps = zip(labels, self.marginals.jitter.tolist(), strict=True)
        return {
            **{name: getattr(self.shape, name) for name in names},
            "prior": "uniform" if (self.marginals.domain != Domain.LINE).all() else "normal",
            "bounds": list(
                zip(self.support.lower.tolist(), self.support.upper.tolist(), strict=True)
            ),
            "periodic": np.flatnonzero(self.support.periodic).tolist(),
            "dequantized": {label: step for label, step in steps if step},
        }

    def summary(self) -> list[tuple[str, str]]:
        shape, schema = self.shape, self.schema
        rows = [("columns", ", ".join(schema.names) if schema.names else str(shape.dims))]
        if shape.context:
            names = schema.context.names
            rows.append(
                ("context", ", ".join(names) if names else str(len(schema.context.categories)))
            )
        if steps := self.config()["dequantized"]:
            rows.append(
                ("dequantised", ", ".join(f"{name} by {step:g}" for name, step in steps.items()))
            )
        if isinstance(shape.coupling, str):
            bins = "" if shape.coupling == "affine" else f" of {shape.bins} bins"
            kind = shape.coupling.replace("_", "-")
        else:
            bins, kind = "", shape.coupling.name
        return [*rows, ("layers", f"{shape.layers} {kind} couplings{bins}, hidden {shape.hidden}")]

    def to_saved(self) -> tuple[dict[str, Any], Arrays]:
        record = {
            "shape": {f.name: to_json(getattr(self.shape, f.name)) for f in fields(self.shape)},
            "names": to_json(self.schema.names),
            "context": to_json(astuple(self.schema.context)),
            "validation_share": self.validation_share,
        }
        maps = np.concatenate([self.marginals.to_array(), self.context_marginals.to_array()])
        return record, {"order": self.order, "marginals": maps}

    @classmethod
    def from_saved(cls, record: dict[str, Any], arrays: Arrays) -> "FlowStructure":
        shape = FlowShape(**{name: from_json(value) for name, value in record["shape"].items()})
        schema = Schema(
            shape.dims, from_json(record["names"]), ContextColumns(*from_json(record["context"]))
        )
        order = arrays["order"].astype(np.uint32).reshape(shape.layers, shape.dims)
        maps = arrays["marginals"].astype(np.float64).reshape(shape.dims + shape.context, -1)
        marginals, context_marginals = map(Marginals.from_array, np.split(maps, [shape.dims]))
        # Kernels index with these, so they must be right whatever the file says.
        if (
            (np.sort(order) != np.arange(shape.dims)).any()
            or not np.isin(marginals.domain, list(Domain)).all()
            or len(marginals.domain) != shape.dims
            or (marginals.domain == Domain.CIRCLE).sum() != shape.circles
            or schema.context.features != shape.context
        ):
            raise ValueError("its layers do not match its columns.")
        return cls(shape, order, schema, marginals, context_marginals, record["validation_share"])

    def initial_weights(self, rng: np.random.Generator) -> NDArray[np.float32]:
        return self.shape.initial_weights(self.layout, rng)

    def export(self) -> Export:
        return self.export_as("flow", [self.log_constant])

    def export_as(self, template: str, constants: list[float]) -> Export:
        shape, context = self.shape, self.schema.context
        maps = (self.marginals, self.context_marginals)
        warn_unless_float32(all(marginals.fits_float32() for marginals in maps))
        buffers = {
            "weights": self.layout.pad(self.weights),
            "wires": self.wires(),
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
        labels = {"columns": self.schema.names, "context": features}
        return Export(template, self.kernel("logProb", half=False), buffers, labels, macros)
