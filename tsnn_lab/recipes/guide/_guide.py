"""The model of a path guide: a field whose outputs are the context of a flow.

Its kernel side is shaders/tsnn/rendering/guide.slang.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from tsnn_lab.base import Arrays, Floats, Floats32, Record, check_float
from tsnn_lab.files import Export
from tsnn_lab.flows import Flow, SplineLayers, Uniform
from tsnn_lab.nn import Encoding, Field, Model, Network
from tsnn_lab.nn.internals import Layout
from tsnn_lab.render import SURFACE_INPUTS, box_arguments, surface_encoding
from tsnn_lab.runtime import Arguments, Device, KernelSpec, Work

CONTEXT, SHARE, OUTPUTS = 14, 14, 16
"""They equal the Slang `kGuideContext`, `kShareOutput` and `kGuideOutputs`."""
_LEAST_SHARE, _MOST_SHARE = 0.02, 0.92
_FLOW = "flow."


class Guide(Model):
    """Its weights are the flow's, and then the field's.

    Attributes:
        cube: The lowest corner and the side of the region that it resolves.
        unit: The radiance that an estimate of 1 stands for.
    """

    def __init__(self, field: Field, flow: Flow, cube: Floats, unit: float) -> None:
        self._field, self._flow, self.cube, self.unit = field, flow, cube, unit
        self.layout = Layout([*flow.layout.layers, *field.layout.layers], field.layout.tables)

    @classmethod
    def of(
        cls, encoding: Encoding, network: Network, layers: SplineLayers, cube: Floats, unit: float
    ) -> Self:
        """`encoding` is that of the position."""
        parts = surface_encoding(encoding), network
        field = Field(*parts, inputs=SURFACE_INPUTS, outputs=OUTPUTS, bounds=(0, 1))
        sphere = [(-np.pi, np.pi), (-1, 1)]
        flow = Flow(layers, Uniform(), dim=2, context=CONTEXT, bounds=sphere, periodic=0)
        return cls(field, flow, cube, unit)

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        return np.concatenate([self._flow.initial_weights(rng), self._field.initial_weights(rng)])

    def parts(self) -> tuple[Field, Flow]:
        """Copies, with the present weights."""
        count = self._flow.layout.count
        field = self._field.with_weights(self.weights[count:])
        flow = self._flow.with_weights(self.weights[:count])
        for part in (field, flow):
            part.device, part.precision = self.device, self.precision
        return field, flow

    def densities(self, inputs: Floats32, places: Floats) -> tuple[Floats, float]:
        """The density at these azimuths and heights, and the share, for one row of inputs."""
        field, flow = self.parts()
        [outputs] = np.asarray(field.predict(inputs), float)
        share = np.interp(np.tanh(outputs[SHARE] / 2), [-1, 1], [_LEAST_SHARE, _MOST_SHARE])
        return np.exp(flow.log_prob(places, outputs[:CONTEXT])), float(share)

    def kernel(self, path: str, entry: str, half: bool) -> KernelSpec:
        return self._field.kernel(
            entry, half, f"recipes/{path}.slang", **self._flow.compiled.macros
        )

    def tracer(self, half: bool) -> KernelSpec:
        return replace(self.kernel("guide_paths", "traceGuided", half), work=Work("trace"))

    def arguments(self, device: Device, weights: Arguments) -> Arguments:
        """Those of the Slang struct `Guide`."""
        grids = self._field.weight_arguments(device, weights, self.layout.networks.size)["grids"]
        flow = self._flow.arguments(device, weights)
        return {"flow": flow, "grids": grids, "offset": self._flow.layout.size}

    def tape(self, device: Device, samples: int, half: bool) -> Arguments:
        return self._flow.tape(device, samples, half)

    def config(self) -> dict[str, object]:
        layers = self._flow.config()
        return {
            "encoding": self._field.encoding.parts[0][1],  # type: ignore[union-attr]
            "network": self._field.network,
            **{name: layers[name] for name in ("layers", "bins", "hidden")},
        }

    def to_saved(self) -> tuple[Record, Arrays]:
        (field, arrays), (flow, more) = self._field.to_saved(), self._flow.to_saved()
        arrays |= {"cube": self.cube, **{_FLOW + name: array for name, array in more.items()}}
        return {"field": field, "flow": flow, "unit": self.unit}, arrays

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        own = {name.removeprefix(_FLOW): array for name, array in arrays.items()}
        field, flow = (
            Field.from_saved(record["field"], arrays),
            Flow.from_saved(record["flow"], own),
        )
        sizes = field.inputs, field.outputs, flow.dim, flow.context
        if sizes != (SURFACE_INPUTS, OUTPUTS, 2, CONTEXT) or flow.prior != Uniform():
            raise ValueError("its field and its flow are not those of a path guide.")
        cube = arrays["cube"].astype(np.float64).reshape(4)
        check_float("The side of the cube", cube[3])
        return cls(field, flow, cube, check_float("The unit", record["unit"]))

    def export(self) -> Export:
        (field, flow), networks = self.parts(), self.layout.networks
        own = flow.export()
        buffers = {
            **own.buffers,
            **field.export_buffers(),
            "weights": networks.pad(self.weights[: networks.count]),
            "constants": np.array(box_arguments(self.cube)["cube"], np.float32),
        }
        macros = {**own.macros, "EXPORT_FIELD_OFFSET": flow.layout.size}
        kernel = self.tracer(half=False)
        return replace(
            own, template="guide", kernel=kernel, buffers=buffers, labels={}, macros=macros
        )
