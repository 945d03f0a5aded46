"""The model of a radiance cache: a field, and the cube of space that it covers."""

from typing import TYPE_CHECKING, Self

import numpy as np

from tsnn_lab.base import AnyArray, Arrays, Floats, InputError, Record, check_choice, check_float
from tsnn_lab.files import Export
from tsnn_lab.nn import (
    MLP,
    Composite,
    Encoding,
    Field,
    HashGrid,
    Network,
    RelativeL2Luminance,
    TriangleWave,
)
from tsnn_lab.nn.internals import ColumnScaling, check_loss, loss_type
from tsnn_lab.render import SURFACE_INPUTS, Scene, box_arguments, surface_encoding
from tsnn_lab.runtime import Arguments, Device, KernelSpec
from tsnn_lab.slang import Slang

if TYPE_CHECKING:
    from tsnn_lab.recipes.radiance._paths import PixelPaths

_ENCODINGS: dict[str, Encoding] = {
    "hash": HashGrid(5, base_resolution=8, scale=2, log2_size=15),
    "frequency": TriangleWave(12),
}


class CacheField(Field):
    """Predicts radiance divided by reflectance. `SceneBox` in Slang makes its inputs."""

    cube: Floats
    """The lowest corner and the side."""
    pixel_paths: "PixelPaths | None" = None
    """Device memory that `render` keeps between calls. A copy has its own."""
    covered: object = None
    """The tables of the last scene that was found to lie in the cube."""
    lit_by: Scene | None = None
    """A copy of the scene whose brightness `unit` was last chosen for."""
    refuses_rows_outside = False

    @classmethod
    def of(cls, encoding: object, network: Network | None, loss: object, seed: int = 0) -> Self:
        """From the recipe's settings. `encoding` is that of the position."""
        if encoding is None or isinstance(encoding, str):
            encoding = _ENCODINGS[check_choice("encoding", encoding or "hash", _ENCODINGS)]
        if not isinstance(encoding, Encoding | Slang):
            raise InputError(
                f'encoding must be "hash", "frequency" or a part of nn, got {encoding!r}.'
            )
        usual = MLP((64,) * (5 if isinstance(encoding, TriangleWave) else 3))
        parts = surface_encoding(encoding), usual if network is None else network
        field = cls(*parts, inputs=SURFACE_INPUTS, outputs=3, bounds=(0, 1), seed=seed)
        field.notes = {"loss": RelativeL2Luminance() if loss is None else check_loss(loss)}
        return field

    @property
    def unit(self) -> float:
        """The radiance over reflectance that an output of 1 stands for."""
        return float(self.output_scaling.unit[0])

    @unit.setter
    def unit(self, unit: float) -> None:
        self.output_scaling = ColumnScaling(np.zeros(3), np.full(3, check_float("The unit", unit)))

    @property
    def region(self) -> Floats:
        """The cube's lower and upper bound along each axis."""
        return np.column_stack([self.cube[:3], self.cube[:3] + self.cube[3]])

    def with_weights(self, weights: AnyArray) -> Self:
        twin = super().with_weights(weights)
        twin.pixel_paths = None
        return twin

    def cache_kernel(self, entry: str, half: bool) -> KernelSpec:
        return self.kernel(entry, half, "recipes/radiance.slang")

    def training_kernel(self, half: bool) -> KernelSpec:
        return self.kernel("train", half, FIELD_LOSS=loss_type(self.notes["loss"], 3))

    def cache_arguments(self, device: Device, weights: Arguments) -> Arguments:
        """The arguments for a `Cache` of recipes/radiance.slang."""
        field = self.weight_arguments(device, weights)
        return {"weights": field, "box": box_arguments(self.cube), "unit": self.unit}

    def config(self) -> dict[str, object]:
        assert isinstance(self.encoding, Composite)
        parts = {"encoding": self.encoding.parts[0][1], "network": self.network, **self.notes}
        return {**parts, "bounds": [(low, high) for low, high in self.region.tolist()]}

    def summary(self) -> list[tuple[str, str]]:
        return [(name, repr(self.config()[name])) for name in ("encoding", "network", "loss")]

    def to_saved(self) -> tuple[Record, Arrays]:
        record, arrays = super().to_saved()
        return record, {**arrays, "cube": self.cube}

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        field = super().from_saved(record, arrays)
        field.cube = arrays["cube"].astype(np.float64).reshape(4)
        check_float("The side of the cube", field.cube[3])
        check_float("The unit", field.unit)
        if (field.inputs, field.outputs, type(field.encoding)) != (SURFACE_INPUTS, 3, Composite):
            raise ValueError("its field is not that of a radiance cache.")
        return field

    def export(self) -> Export:
        constants = np.array([*box_arguments(self.cube)["cube"], self.unit], np.float32)
        buffers = {**self.export_buffers(), "constants": constants}
        return Export("radiance", self.cache_kernel("query", half=False), buffers, {})
