"""Surface points from the user's own renderer: `GivenRecords` of recipes/radiance_records.slang."""

from collections.abc import Mapping

import numpy as np

from tsnn_lab.base import Data, Floats, InputError, suggestion
from tsnn_lab.data import check_aligned, query_table, require_finite
from tsnn_lab.render import SURFACE_INPUTS, box_arguments
from tsnn_lab.runtime import (
    MAX_ROWS,
    NOTHING,
    Device,
    DeviceArray,
    KernelSpec,
    Launch,
    Output,
    Stream,
    device_rows,
    run_over_rows,
)

ENCODE_RECORDS = KernelSpec("recipes/radiance_paths.slang", "encodeRecords")
_FIELDS: dict[str, float | None] = {
    **dict.fromkeys(("position", "direction", "normal")),
    "diffuse": 1.0,
    "specular": 0.0,
    "roughness": 0.5,
    "radiance": None,
}
"""A record's fields in the kernel's order, with their defaults. None means required."""


class Records:
    def __init__(self, given: Mapping[str, Data]) -> None:
        for name in given.keys() - _FIELDS.keys():
            raise InputError(f"Records have no field {name!r}.{suggestion(name, _FIELDS)}")
        self._streams = {
            name: _stream(name, given.get(name, default)) for name, default in _FIELDS.items()
        }
        counts = {name: _rows(stream) for name, stream in self._streams.items()}
        check_aligned({name: value for name, value in given.items() if counts[name] > 1})
        self.rows = counts["position"]
        for name, count in counts.items():
            if count not in (1, self.rows):
                raise InputError(f"{name} must have 1 or {self.rows:,} rows, but has {count:,}.")

    @property
    def positions(self) -> Output:
        return self._streams["position"].array

    @property
    def bounds(self) -> Floats:
        axes = np.asarray(self.positions).reshape(-1, 3).T
        return np.array([(axis.min(), axis.max()) for axis in axes], float)

    def run(
        self, device: Device, launch: Launch, result: Stream, encoded: Stream = NOTHING
    ) -> None:
        shared = [_rows(stream) == 1 for stream in self._streams.values()]
        launch.set("records.varying", sum((not one) << bit for bit, one in enumerate(shared)))
        inputs = {
            name: Stream(stream.array, stream.columns, repeat=MAX_ROWS if one else 1)
            for (name, stream), one in zip(self._streams.items(), shared, strict=True)
        }
        outputs = {"result": result, "encoded": encoded}
        run_over_rows(device, launch, self.rows, inputs, outputs, prefix="records.")

    def encode(self, device: Device, cube: Floats, on_device: bool) -> tuple[Output, Output]:
        """The field's inputs and targets."""
        x, y = (
            DeviceArray(device, device.allocate(4 * self.rows * n), (self.rows, n))
            if on_device
            else np.empty((self.rows, n), np.float32)
            for n in (SURFACE_INPUTS, 3)
        )
        launch = device.kernels(ENCODE_RECORDS)[0].bind({"box": box_arguments(cube)})
        self.run(device, launch, Stream(y, 3), Stream(x, SURFACE_INPUTS))
        return x, y


def _rows(stream: Stream) -> int:
    return int(np.prod(stream.array.shape)) // stream.columns


def _stream(name: str, value: Data) -> Stream:
    if value is None:
        raise InputError(f"Records need {name}, of shape (n, 3).")
    columns = 1 if name == "roughness" else 3
    if isinstance(value, DeviceArray):
        device_rows(value, name, columns)
        return Stream(value, columns)
    table = query_table([value] * columns if np.isscalar(value) else value, name, columns, None)
    require_finite(table, name)
    if name in ("direction", "normal") and not (nonzero := table.values.any(axis=1)).all():
        raise InputError(f"Row {nonzero.argmin()} of {name} is zero, which is not a direction.")
    if name in ("diffuse", "specular", "roughness") and (np.abs(table.values - 0.5) > 0.5).any():
        raise InputError(f"{name} must be from 0 to 1.")
    return Stream(table.values, columns)
