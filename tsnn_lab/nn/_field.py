"""`Field`, which answers queries in the data's units. See shaders/recipes/field.slang."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import (
    AnyArray,
    Arrays,
    Data,
    Floats,
    InputError,
    Record,
    Seed,
    check_size,
    seed_number,
)
from tsnn_lab.data import (
    Names,
    Table,
    check_aligned,
    query_table,
    real_array,
)
from tsnn_lab.files import Export, warn_unless_float32
from tsnn_lab.nn._encodings import Encoding
from tsnn_lab.nn._field_kernels import FieldKernels, Maps
from tsnn_lab.nn._field_rows import checked_pairs, output_columns, read_pairs, read_stream
from tsnn_lab.nn._losses import L2, Loss, check_loss, rescaling_of
from tsnn_lab.nn._mlp import MLP, Network
from tsnn_lab.nn._model import check_precision
from tsnn_lab.nn._part import from_json, to_json
from tsnn_lab.nn._scaling import ColumnScaling
from tsnn_lab.runtime import (
    NOTHING,
    Buffer,
    Device,
    DeviceArray,
    Launch,
    Output,
    Repeat,
    Stream,
    get_device,
    output_array,
    requested_kind,
    run_over_rows,
    takes_cuda_arrays,
    unused_accumulator,
)
from tsnn_lab.slang import Slang

Size = tuple[int, int]
"""(width, height)."""


class Field(FieldKernels):
    """A function made of an encoding and a network, which a `train.Trainer` can fit.

    Args:
        encoding: A part such as `HashGrid()`, or your `Slang`. It sees the bounds as 0 to 1.
        network: An `MLP` or an `Architecture`.
        inputs: The number of inputs, or their names, by which a data frame is then matched.
        outputs: Likewise. With None or one name, there is one output and results have no axis
            for it.
        bounds: The range of each input: a pair for each, one pair for all, or a dict of pairs
            by column. By default (0, 1), and (-1, 1) for a direction.
        output_scale: An output is `output_shift + output_scale * network`, for one number or one
            an output. Set them if the outputs are far from 1 in size.
        output_shift: See `output_scale`.
        seed: Fixes the initial weights.
        precision: "auto" and "half" use half operands where the device has them; "float32" never.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".

    >>> from tsnn_lab import nn
    >>> field = nn.Field(nn.HashGrid(12), nn.MLP(), inputs=2, outputs=3, bounds=(-1, 1))
    >>> field.predict([[0.0, 0.5]]).shape
    (1, 3)
    """

    image_size: Size | None = None
    """The (width, height) that `predict_image` gives by default."""
    corner_aligned = False
    """Whether an image's first and last pixels lie on the bounds, and not half a pixel within."""
    refuses_rows_outside = True
    """Whether training refuses rows outside a grid's bounds, which would count as on its edge."""
    notes: Record
    """Plain values and parts that are saved with the field, for a recipe's own use."""

    def __init__(
        self,
        encoding: Encoding | Slang,
        network: Network = MLP(),  # noqa: B008 (it is frozen)
        *,
        inputs: int | Sequence[str],
        outputs: int | Sequence[str] | None = None,
        bounds: object = None,
        output_scale: ArrayLike = 1.0,
        output_shift: ArrayLike = 0.0,
        seed: Seed = 0,
        precision: str | None = None,
        device: str | None = None,
    ) -> None:
        self.is_flat = outputs is None or isinstance(outputs, str)
        """Whether its one output has no axis."""
        self.input_names, self.output_names = _names("inputs", inputs), _names("outputs", outputs)
        self._assemble(
            encoding,
            network,
            len(self.input_names) if self.input_names else inputs,
            len(self.output_names) if self.output_names else 1 if outputs is None else outputs,
        )
        nothing = Table(np.empty((0, self.inputs)), self.input_names)
        self.input_scaling = ColumnScaling.of_inputs(nothing, bounds, self.plan.direction_columns)
        shift, scale = (
            _one_each(name, value, self.outputs)
            for name, value in (("output_shift", output_shift), ("output_scale", output_scale))
        )
        if not (scale > 0).all():
            raise InputError(f"output_scale must be above 0, got {output_scale!r}.")
        self.output_scaling = ColumnScaling(shift, scale)
        check_precision(precision)
        requested_kind(device)
        self.precision, self.device, self.notes = precision, device, {}
        weights = self.initial_weights(np.random.default_rng([seed_number(seed), 0]))
        weights.flags.writeable = False  # so that they need not be copied
        self.weights = weights

    @classmethod
    def for_data(
        cls,
        encoding: Encoding | Slang,
        network: Network,
        x: Data,
        y: Data,
        *,
        loss: Loss | Slang | None = L2(),  # noqa: B008
        bounds: object = None,
        **settings: Any,
    ) -> Self:
        """An untrained field with the columns of `x`, (n, inputs), and `y`, (n, outputs) or (n,).

        Bounds that are not given are those of `x`. Targets far from 1 in size are rescaled as far
        as `loss` allows, and not at all if that is None. `settings` are those of `Field`.
        """
        inputs, targets = read_pairs(x, y)
        columns, outputs = inputs.names or inputs.values.shape[1], output_columns(y, targets)
        field = cls(encoding, network, inputs=columns, outputs=outputs, **settings)
        field.input_scaling = ColumnScaling.of_inputs(inputs, bounds, field.plan.direction_columns)
        if loss is not None and not settings.keys() & {"output_scale", "output_shift"}:
            field.scale_outputs_for(targets.values, loss)
        return field

    def scale_outputs_for(self, targets: AnyArray, loss: Loss | Slang) -> None:
        """Choose the outputs' scale and shift from targets, (n, outputs), before any training."""
        allowed = rescaling_of(check_loss(loss))
        is_linear = isinstance(self._defined, MLP) and self._defined.output_activation == "identity"
        self.output_scaling = ColumnScaling.of_targets(targets, allowed if is_linear else "fixed")

    @property
    def bounds(self) -> list[tuple[float, float]]:
        """The lower and upper bound of each input."""
        low, unit = self.input_scaling.to_array()
        return list(zip(low.tolist(), (low + unit).tolist(), strict=True))

    # Queries

    @takes_cuda_arrays
    def predict(self, x: Data, *, out: Output | None = None) -> Output:
        """The outputs at `x`, (n, inputs). Their shape is (n, outputs), or (n,) for a lone one."""
        if type(x) is not DeviceArray or type(out) is not DeviceArray or x.ndim != 2:
            return self._predict(x, out)
        call, rows = (x.shape[1], out.shape[1:]), len(x)
        is_done = rows == len(out) and self._repeat(call, rows, x, out)
        return out if is_done else self._predict(x, out, call=call)

    @takes_cuda_arrays
    def predict_image(self, size: int | Size | None = None, *, out: Output | None = None) -> Output:
        """A field of 2 inputs over its bounds, as (height, width, outputs).

        `size` is (width, height), and by default that of the image that it was fitted to.
        """
        if self.inputs != 2:
            raise InputError(f"An image needs a field with 2 inputs, and this has {self.inputs}.")
        if size is None and self.image_size is None:
            raise InputError("This field was not fitted to an image, so give size=(width, height).")
        size = check_size(self.image_size if size is None else size)
        if type(out) is not DeviceArray:
            return self._predict(None, out, size)
        call = size, out.shape
        is_done = self._repeat(call, math.prod(size), out)
        return out if is_done else self._predict(None, out, size, call)

    def _repeat(self, call: Hashable, rows: int, *arrays: DeviceArray) -> bool:
        """Run the launch of an earlier call on device arrays of such shapes, if there was one.

        Binding a launch takes longer than a GPU needs for an image, so it is done only once.
        """
        repeat = self._derived.get(((call, self.precision), get_device(self.device)))
        return repeat is not None and bool(repeat.run(rows, *arrays))

    def _predict(
        self, x: Data, out: Output | None, size: Size | None = None, call: Hashable = None
    ) -> Output:
        """With a `size`, the inputs are its pixels. With a `call`, `_repeat` keeps the launch."""
        rows, points = self.read_inputs(x) if size is None else (math.prod(size), NOTHING)
        to_unit = self._input_maps(points) if size is None else self.pixel_maps(size)
        shape, scaling = (rows,) if size is None else size[::-1], self.output_scaling
        dtype = np.float32 if scaling.fits_float32 else np.float64
        array = output_array(out, (*shape, self.outputs), dtype)
        result = Stream(array, self.outputs, scaling.unscale)
        from_unit = scaling.unscaling_maps() if result.on_device else self.outputs
        device, launch = self._bind("predict", self.uses_half, to_unit, self.outputs, from_unit)
        launch.update(self.level_arguments(device, self.uses_half))
        launch.set("points.imageWidth", size[0] if size else 0)
        streams = {"points.rows": points, "given": NOTHING}
        run_over_rows(device, launch, rows, streams, {"result": result})
        if call is not None and 0 < rows <= device.launch_samples:
            names = ["points.rows"] * (size is None) + ["result"]
            self.derived((call, self.precision), lambda _: Repeat(device, launch, *names))
        return np.asarray(array)[..., 0] if out is None and self.is_flat else array

    @takes_cuda_arrays
    def input_gradient(
        self, x: Data, output_gradient: Data = None, *, out: Output | None = None
    ) -> Output:
        """Derivatives of the outputs with respect to `x`, in float32 unless precision is "half".

        Without `output_gradient` it is the Jacobian, (n, outputs, inputs), or (n, inputs) for a
        lone output. With it, it is the gradient of `sum(predict(x) * output_gradient)`,
        (n, inputs), in one launch.
        """
        (rows, points), outputs = self.read_inputs(x), self.outputs
        if output_gradient is not None:
            scaling = ColumnScaling.identity(outputs)
            count, weights = read_stream(output_gradient, "output_gradient", None, scaling)
            if count != rows:
                raise InputError(
                    f"output_gradient must have {rows:,} rows, as x has, but has {count:,}."
                )
            check_aligned({"x": x, "output_gradient": output_gradient})
            return self._gradient(rows, points, weights, out)
        units = [Stream(np.broadcast_to(row, (rows, outputs)), outputs) for row in np.eye(outputs)]
        if self.is_flat:
            return self._gradient(rows, points, units[0], out)
        if out is not None:
            raise InputError(
                "out= needs output_gradient=, because a Jacobian takes a launch for each output."
            )
        return np.stack([self._gradient(rows, points, unit, None) for unit in units], axis=1)

    def _gradient(self, rows: int, x: Stream, weights: Stream, out: Output | None) -> Output:
        # The kernel sums the outputs in the largest of their units, so that none overflows.
        largest = self.output_scaling.unit.max()
        shares, factors = self.output_scaling.unit / largest, largest / self.input_scaling.unit
        array = output_array(out, (rows, self.inputs), np.float64)
        result = Stream(array, self.inputs, lambda slopes: slopes * factors)
        from_unit = np.c_[factors, 0 * factors] if result.on_device else self.inputs
        maps = self._input_maps(x), np.c_[shares, 0 * shares], from_unit
        device, launch = self._bind("gradient", self.precision == "half", *maps)
        streams = {"points.rows": x, "given": weights}
        run_over_rows(device, launch, rows, streams, {"result": result})
        return array

    def _input_maps(self, x: Stream) -> Maps:
        return self.input_scaling.scaling_maps() if x.on_device else x.columns

    def _bind(
        self, entry: str, half: bool, to_unit: Maps, given_to_unit: Maps, from_unit: Maps
    ) -> tuple[Device, Launch]:
        device, weights = self.on_device(half)
        key = entry, half, self._lent is None
        if key not in self._queries:
            spec = self.kernel(entry, half)
            self._queries[key] = replace(spec, work=replace(spec.work, is_settled=key[2]))
        launch = device.kernels(self._queries[key])[0].bind({})
        buffers = dict(self.weight_arguments(device, weights))
        if launch.backend.uses_vectors:
            buffers["network"] = {
                **weights,
                "halves": self.derived("vectors", self._upload_for_vectors),
            }
        arguments = {
            "weights": buffers,
            "points": {"imageWidth": 0, "toUnit": self.maps(device, to_unit)},
            "givenToUnit": self.maps(device, given_to_unit),
            "resultFromUnit": self.maps(device, from_unit),
            "gradients": unused_accumulator(device),
        }
        return device, launch.update(arguments)

    def _upload_for_vectors(self, device: Device) -> Buffer:
        networks = self.layout.networks
        padded = networks.pad(self.weights[: networks.count])
        return device.upload_for_vectors(*networks.for_vectors(padded))

    def read_inputs(self, x: Data) -> tuple[int, Stream]:
        """The number of rows, and the checked rows, which the stream scales."""
        return read_stream(x, "x", self.input_names, self.input_scaling)

    def read_pairs(self, x: Data, y: Data) -> tuple[Table, Table]:
        """Inputs and targets on the host, which must have this field's columns."""
        inputs = query_table(x, "x", self.inputs, self.input_names)
        return checked_pairs(x, y, inputs, query_table(y, "y", self.outputs, self.output_names))

    def pixel_maps(self, size: Size) -> Floats:
        """The factors and shifts that take a pixel's column and row to [0, 1]."""
        if self.corner_aligned:
            return np.array([(1 / max(side - 1, 1), 0) for side in size])
        return np.array([(1 / side, 0.5 / side) for side in size])

    # Display and files

    def config(self) -> dict[str, object]:
        return {
            "encoding": self.encoding,
            "network": self.network,
            **self.notes,
            "bounds": self.bounds,
            "target_shift": self.output_scaling.origin.tolist(),
            "target_scale": self.output_scaling.unit.tolist(),
        }

    def summary(self) -> list[tuple[str, str]]:
        parts = {"encoding": self.encoding, "network": self.network, **self.notes}
        return [
            ("inputs", ", ".join(self.input_names or [str(self.inputs)])),
            ("outputs", ", ".join(self.output_names or [str(self.outputs)])),
            *((name, repr(part)) for name, part in parts.items() if part != ()),
        ]

    def __repr__(self) -> str:
        sizes = f"inputs={self.inputs}, outputs={None if self.is_flat else self.outputs}"
        return f"{type(self).__name__}({self.encoding!r}, {self.network!r}, {sizes})"

    def to_saved(self) -> tuple[Record, Arrays]:
        shape = ("inputs", "outputs", "encoding", "network")
        record = {
            "shape": {name: to_json(getattr(self, name)) for name in shape},
            "columns": {name: to_json(getattr(self, at)) for name, at in _SAVED_COLUMNS.items()},
            "notes": to_json(self.notes),
        }
        scalings = {"input_scaling": self.input_scaling, "target_scaling": self.output_scaling}
        return record, {name: scaling.to_array() for name, scaling in scalings.items()}

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        field = cls.__new__(cls)
        shape = {name: from_json(value) for name, value in record["shape"].items()}
        # Files of format version 1 have no notes, and keep the recipe's loss with the shape.
        notes = from_json(record["notes"]) if "notes" in record else {"loss": shape.pop("loss")}
        field._assemble(**shape)
        field.notes = dict(notes)
        for name, attribute in _SAVED_COLUMNS.items():
            setattr(field, attribute, from_json(record["columns"][name]))
        field.input_scaling = ColumnScaling(*arrays["input_scaling"].reshape(2, field.inputs))
        field.output_scaling = ColumnScaling(*arrays["target_scaling"].reshape(2, field.outputs))
        return field

    def export(self) -> Export:
        inputs, outputs = self.input_scaling, self.output_scaling
        warn_unless_float32(inputs.fits_float32 and outputs.fits_float32)
        origin, unit = np.hstack([inputs.to_array(), outputs.to_array()])
        with np.errstate(over="ignore"):
            head = origin.astype(np.float32)
            scaling = np.column_stack([head, origin - head, unit, 1 / unit]).astype(np.float32)
        return Export(
            "field",
            self.kernel("predict", half=False),
            {**self.export_buffers(), "scaling": scaling},
            {"inputs": self.input_names, "outputs": self.output_names},
        )


_SAVED_COLUMNS = {
    "inputs": "input_names",
    "outputs": "output_names",
    "flat_targets": "is_flat",
    "image_size": "image_size",
    "corner_aligned": "corner_aligned",
}


def _names(setting: str, given: int | Sequence[str] | None) -> Names:
    if not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        return None
    names = (given,) if isinstance(given, str) else tuple(given)
    if not (names and all(isinstance(n, str) for n in names) and len(set(names)) == len(names)):
        raise InputError(f"{setting} must be a number or a list of different names, got {given!r}.")
    return tuple(map(str, names))


def _one_each(setting: str, given: ArrayLike, count: int) -> Floats:
    values = real_array(given, setting).astype(np.float64)
    if values.shape not in ((), (count,)) or not np.isfinite(values).all():
        raise InputError(f"{setting} must be a finite number or {count} of them, got {given!r}.")
    return np.full(count, values)
