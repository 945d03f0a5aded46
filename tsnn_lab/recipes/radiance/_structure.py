"""All of a radiance cache but its weights: a neural field, and the cube that it covers."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import check_choice, check_float
from tsnn_lab.base._errors import InputError
from tsnn_lab.files._export import Export
from tsnn_lab.files._model_file import Arrays
from tsnn_lab.nn._encodings import Composite, Encoding, Identity, SphericalHarmonics, TriangleWave
from tsnn_lab.nn._grids import HashGrid
from tsnn_lab.nn._losses import RelativeL2Luminance
from tsnn_lab.nn._mlp import MLP
from tsnn_lab.nn._optimizers import Adam, Optimizer
from tsnn_lab.nn._schedules import Cosine
from tsnn_lab.recipes.field._scaling import ColumnScaling
from tsnn_lab.recipes.field._structure import Columns, FieldShape, FieldStructure
from tsnn_lab.runtime._device import Arguments, Device, KernelSpec
from tsnn_lab.slang._function import Slang

INPUTS = 16
"""As `kCacheInputs`."""
_MARGIN = 0.02
_ENCODINGS: dict[str, Encoding] = {
    "hash": HashGrid(5, base_resolution=8, scale=2, log2_size=15),
    "frequency": TriangleWave(12),
}


def cache_shape(encoding: Any, network: Any, loss: Any) -> FieldShape:
    if encoding is None or isinstance(encoding, str):
        encoding = _ENCODINGS[check_choice("encoding", encoding or "hash", _ENCODINGS)]
    if not isinstance(encoding, Encoding | Slang):
        raise InputError(f'encoding must be "hash", "frequency" or a part of nn, got {encoding!r}.')
    rest = [(3, SphericalHarmonics(3)), (3, SphericalHarmonics(2)), (7, Identity())]
    depth = 5 if isinstance(encoding, TriangleWave) else 3
    return FieldShape(
        INPUTS,
        3,
        Composite([(3, encoding), *rest]),
        MLP((64,) * depth) if network is None else network,
        RelativeL2Luminance() if loss is None else loss,
    )


def default_training(on_cpu: bool, records: int | None) -> tuple[int, int, Optimizer]:
    """The steps, the batch size and the optimiser. Given records are seen about ten times."""
    optimizer = Adam(5e-3, betas=(0.9, 0.999), eps=1e-12, schedule=Cosine(final=0.1), ema=0.99)
    steps, batch_size = (2000, 4096) if on_cpu else (4000, 16384)
    if records is not None:
        batch_size = int(np.clip(records // 50, 256, batch_size))
        steps = int(np.clip(10 * records // batch_size, 300, steps))
    return steps, batch_size, optimizer


def cube_around(bounds: NDArray[np.float64]) -> NDArray[np.float64]:
    """The lowest corner and the side."""
    side = (1 + 2 * _MARGIN) * np.ptp(bounds, axis=1).max() or 1.0
    return np.append(bounds.mean(axis=1) - side / 2, side)


def box_arguments(cube: NDArray[np.float64]) -> Arguments:
    return {"cube": (*cube[:3].tolist(), 1 / float(cube[3]))}


class CacheStructure(FieldStructure):
    pixel_paths: Any = None
    """Device memory that `render` keeps between calls. A copy has its own."""

    def with_weights(self, weights: NDArray[Any]) -> Self:
        twin = super().with_weights(weights)
        twin.pixel_paths = None
        return twin

    def __init__(self, shape: FieldShape, cube: NDArray[np.float64], unit: float) -> None:
        """`unit` is the radiance over reflectance that an output of 1 stands for."""
        targets = ColumnScaling(np.zeros(3), np.full(3, check_float("The unit", unit)))
        super().__init__(shape, ColumnScaling.identity(INPUTS), targets, Columns())
        self.cube, self.unit = cube.reshape(4), unit
        check_float("The side of the cube", self.cube[3])
        if (shape.inputs, shape.outputs) != (INPUTS, 3) or not isinstance(
            shape.encoding, Composite
        ):
            raise ValueError("its field is not that of a radiance cache.")
        self._position_encoding = shape.encoding.parts[0][1]

    def kernel(self, entry: str, half: bool) -> KernelSpec:
        return self.shape.kernel(entry, half, "recipes/radiance.slang")

    def cache_arguments(self, device: Device, weights: Arguments) -> Arguments:
        """`Cache` of recipes/radiance.slang."""
        field = self.weight_arguments(device, weights)
        return {"weights": field, "box": box_arguments(self.cube), "unit": self.unit}

    def config(self) -> dict[str, Any]:
        return {
            "encoding": self._position_encoding,
            "network": self.shape.network,
            "loss": self.shape.loss,
            "bounds": [(low, low + float(self.cube[3])) for low in self.cube[:3].tolist()],
        }

    def summary(self) -> list[tuple[str, str]]:
        return [(name, repr(self.config()[name])) for name in ("encoding", "network", "loss")]

    def to_saved(self) -> tuple[dict[str, Any], Arrays]:
        record, arrays = super().to_saved()
        return record, {**arrays, "cube": self.cube}

    @classmethod
    def from_saved(cls, record: dict[str, Any], arrays: Arrays) -> "CacheStructure":
        field = FieldStructure.from_saved(record, arrays)
        return cls(field.shape, arrays["cube"].astype(np.float64), float(field.targets.unit[0]))

    def export(self) -> Export:
        constants = np.array([*box_arguments(self.cube)["cube"], self.unit], np.float32)
        buffers = {**self.export_buffers(), "constants": constants}
        return Export("radiance", self.kernel("query", half=False), buffers, {})
