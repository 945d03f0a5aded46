"""NeuralField."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import check_flag, check_int, check_size
from tsnn_lab.base._errors import DeviceWarning, InputError, warn
from tsnn_lab.base._files import PathLike
from tsnn_lab.base._report import Report
from tsnn_lab.data._image import as_image
from tsnn_lab.data._table import Table, check_aligned
from tsnn_lab.nn._encodings import Encoding, Identity
from tsnn_lab.nn._losses import L2, Loss
from tsnn_lab.nn._mlp import MLP, Network
from tsnn_lab.recipes._recipe import Recipe, Task, call_with_options
from tsnn_lab.recipes.field import _defaults, _inputs, _minidxnn, _scaling, _tcnn
from tsnn_lab.recipes.field._objective import BatchLoss, table_task
from tsnn_lab.recipes.field._queries import Queries
from tsnn_lab.recipes.field._scaling import ColumnScaling
from tsnn_lab.recipes.field._structure import (
    MAX_INPUTS,
    MAX_OUTPUTS,
    Columns,
    FieldShape,
    FieldStructure,
)
from tsnn_lab.runtime._array import DeviceArray
from tsnn_lab.runtime._device import Device
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.runtime._streams import Stream
from tsnn_lab.slang._function import Slang
from tsnn_lab.train._batches import Rows
from tsnn_lab.train._fit import Fit, Plan

_FAST_WIDTH = 128
"""A GPU keeps the activations of layers up to this wide in registers."""
_ONLINE_ROWS = 1 << 20
"""What defaults assume when batches arrive one at a time."""


class NeuralField(Recipe[FieldStructure]):
    """A function learned from examples: an encoding, a network, a loss and an optimiser.

    A setting left as None is chosen from the data; `config` shows what was used.

    Args:
        encoding: A part of `tsnn_lab.nn`, or your `Slang`. By default a hash grid for up to 3
            inputs.
        network: A `tsnn_lab.nn.MLP` or `Architecture`.
        loss: A part of `tsnn_lab.nn`, or your `Slang`. By default `L2`.
        optimizer: A part of `tsnn_lab.nn`. By default `Adam` on a cosine schedule.
        bounds: The range of each input that the encoding covers: a pair for each, one pair for
            all, or a dict of pairs by column.
        scale_targets: Whether to rescale targets that are far from 1 in size. The loss is then
            that of the rescaled ones.
        steps: The length of the training schedule.
        batch_size: The rows or pixels drawn for each step.
        lr: The peak learning rate.
        early_stopping: With `validation=`, whether to stop once it has become worse.
        seed: Fixes the initial weights and the batches.
        precision: "auto" and "half" use half operands where the device has them; "float32" never.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".
    """

    encoding: Encoding | Slang | None = None
    network: Network | None = None
    _: KW_ONLY
    loss: Loss | Slang | None = None
    bounds: Any = None
    scale_targets: bool = True
    early_stopping: bool | None = None

    version_1_kind = FieldStructure

    # Other tools' files

    @classmethod
    def from_tcnn(
        cls,
        config: Any,
        inputs: int,
        outputs: int,
        *,
        finest_resolution: float | None = None,
        **settings: Any,
    ) -> Self:
        """An untrained field from tiny-cuda-nn's configuration: a dict, JSON text or a file's path.

        It is ready for `train_step`, `predict` and `fit`. `settings` override the configuration.
        A grid without a `per_level_scale` grows to `finest_resolution`, as in instant-ngp.
        """
        x = Table(np.empty((0, check_int("inputs", inputs, 1, MAX_INPUTS))))
        y = np.empty((0, check_int("outputs", outputs, 1, MAX_OUTPUTS)))
        field = cls(**_tcnn.settings_from_config(config, inputs, finest_resolution) | settings)
        field.fitted = Fit(*field._prepare(x, y, Columns(), _ONLINE_ROWS))
        return field

    @classmethod
    def from_minidxnn(cls, path: PathLike, **settings: Any) -> Self:
        """The trained field in a MiniDXNN network file. It maps (u, v) to the file's outputs."""
        network, outputs, weights = _minidxnn.read(path)
        field = cls(Identity(), network, **{"bounds": (0, 1), "precision": "float32", **settings})
        x, y = Table(np.empty((0, 2))), np.empty((0, outputs))
        structure, plan = field._prepare(x, y, Columns(corner_aligned=True), _ONLINE_ROWS)
        field.fitted = Fit(structure.with_weights(weights), plan)
        return field

    def to_minidxnn(self, path: PathLike, *, outputs: int = 2, overwrite: bool = False) -> None:
        """Write a MiniDXNN network file, which needs 2 unencoded inputs and a sigmoid output.

        `outputs` is the number that the file's reader expects, up to 4. MiniDXNN's own expects 2.
        """
        structure = self.fitted.model
        shape, size = structure.shape, structure.columns.image_size
        if shape.inputs != 2 or shape.encoding != Identity():
            raise InputError(
                f"A MiniDXNN file needs 2 inputs and encoding=Identity(); this field has "
                f"{shape.inputs} and {shape.encoding!r}."
            )
        if not isinstance(shape.network, MLP):
            raise InputError("A MiniDXNN file needs a single MLP, and this field has several.")
        (matrix, biases), *rest = self.layer_weights()
        if size and not structure.columns.corner_aligned:
            # MiniDXNN's u is 0 and 1 at the first and last pixel, where ours is half a pixel in.
            half_pixel = 0.5 / np.array(size, np.float32)
            matrix, biases = matrix * (1 - 2 * half_pixel), biases + matrix @ half_pixel
        _minidxnn.write(path, shape.network, [(matrix, biases), *rest], outputs, overwrite)

    # Training

    def fit(
        self, x: Any, y: Any, *, validation: float = 0.0, progress: bool = True, live: bool = False
    ) -> Self:
        """Learn the targets `y`, (n, outputs) or (n,), from the inputs `x`, (n, inputs) or (n,).

        `validation` is a share of the rows to hold back, to choose the best weights by. `live`
        shows the picture and the training curve as they change.
        """
        self.pause_panel()
        inputs, targets = _inputs.read_pairs(x, y)
        columns = Columns(inputs.names, targets.names, flat_targets=np.ndim(y) == 1)
        structure, plan = self._prepare(inputs, targets.values, columns, len(targets.values))
        data = _inputs.table_data(structure, inputs, targets, validation, plan.seed)
        return self.start(structure, plan, data, progress=progress, live=live)

    def fit_image(self, image: Any, *, progress: bool = True, live: bool = False) -> Self:
        """Learn an image, an array or a file, from (u, v) at its pixels' centres, v downwards."""
        self.pause_panel()
        pixels = as_image(image, "image")
        height, width, channels = pixels.shape
        columns = Columns(flat_targets=np.ndim(image) == 2, image_size=(width, height))
        targets = pixels.reshape(-1, channels)
        structure, plan = self._prepare(Table(np.empty((0, 2))), targets, columns, len(targets))
        data = _inputs.image_data(structure, pixels)
        return self.start(structure, plan, data, progress=progress, live=live)

    def _fit_to(self, data: Any, options: dict[str, Any]) -> None:
        if isinstance(data, tuple) and len(data) == 2:
            call_with_options(self.fit, data, options)
        else:
            call_with_options(self.fit_image, (data,), options)

    def _prepare(
        self, x: Table, y: NDArray[Any], columns: Columns, rows: int
    ) -> tuple[FieldStructure, Plan]:
        inputs, side = x.values.shape[1], columns.image_size and max(columns.image_size)
        shape = FieldShape(
            inputs,
            y.shape[1],
            _defaults.default_encoding(inputs, rows, side or None)
            if self.encoding is None
            else self.encoding,
            MLP() if self.network is None else self.network,
            L2() if self.loss is None else self.loss,
        )
        plan = self.plan(*_defaults.default_training(rows, shape))
        rescale = check_flag("scale_targets", self.scale_targets)
        targets = _scaling.scale_targets(y, shape.target_freedom if rescale else "fixed")
        structure = FieldStructure(
            shape, _scaling.scale_inputs(x, self.bounds, shape.plan), targets, columns
        )
        structure.weights = shape.initial_weights(np.random.default_rng([plan.seed, 0]))
        return structure, plan

    def train(
        self,
        steps: int | None = None,
        data: Any = None,
        *,
        validation: float = 0.0,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Go on with an interrupted schedule for up to `steps`, or else run a new one of `steps`.

        `data` is `(x, y)` or an image, and a loaded model needs it.
        """
        self.pause_panel()
        fitted = self.fitted
        if isinstance(data, tuple) and len(data) == 2:
            pairs = _inputs.read_pairs(*data, fitted.model)
            data = _inputs.table_data(fitted.model, *pairs, validation, fitted.plan.seed)
        elif data is not None:
            data = _inputs.image_data(fitted.model, as_image(data, "data, unless it is (x, y),"))
        return self.resume(steps, data, progress, live)

    def train_step(self, x: Any, y: Any) -> float:
        """Take one step on exactly this batch, and return its loss before the step.

        The weights stay on the device, and `predict` sees them at once. An unfitted field takes its
        shape and any bounds not given from the first batch. The learning rate is constant unless
        the optimiser names a schedule.
        """
        self.pause_panel()
        fitted = self.fitted if self.is_fitted else self._untrained(x, y)
        structure = fitted.model
        rows, points = _inputs.read_stream(x, "x", structure.columns.inputs, structure.inputs)
        target_rows, values = _inputs.read_stream(
            y, "y", structure.columns.outputs, structure.targets
        )
        _inputs.check_same_rows(rows, target_rows)
        check_aligned({"x": x, "y": y})
        _inputs.warn_if_off_grid(structure, points.array)
        trainer = fitted.online
        if trainer is None:
            self._warn_if_slow(structure, get_device(self.device))
            trainer = self.online(fitted, BatchLoss(), None)
        self.fitted = fitted
        return trainer.step(Rows(range(rows), (points, values)))

    def _untrained(self, x: Any, y: Any) -> Fit[FieldStructure]:
        inputs, targets = _inputs.read_pairs(x, y)
        columns = Columns(inputs.names, targets.names, flat_targets=np.ndim(y) == 1)
        prepared = self._prepare(inputs, targets.values, columns, _ONLINE_ROWS)
        return Fit(*prepared)

    # Using the field

    def predict(self, x: Any, *, out: Any = None) -> Any:
        """The outputs at `x`, of shape (n, outputs), or (n,) if the targets were."""
        return self._repeatable(x, out, None, lambda q: q.predict(*self._points(x), out))

    def predict_image(self, size: Any = None, *, out: Any = None) -> Any:
        """The field over its bounds, as (height, width, outputs). `size` is (width, height)."""
        structure = self.fitted.model
        if structure.shape.inputs != 2:
            raise InputError(
                f"An image needs a field with 2 inputs, and this one has {structure.shape.inputs}."
            )
        size = structure.columns.image_size if size is None else size
        if size is None:
            raise InputError("This field was not fitted to an image, so give size=(width, height).")
        size = check_size(size)
        return self._repeatable(out, out, size, lambda q: q.predict_image(size, out))

    def _repeatable(self, x: Any, out: Any, size: Any, predict: Callable[[Queries], Any]) -> Any:
        """Binding a launch takes longer than a GPU needs for an image, so it is done only once."""
        on_device = isinstance(x, DeviceArray) and isinstance(out, DeviceArray)
        if not on_device or self.fitted.model.is_lent:
            return predict(self._queries())
        repeats, call = self.fitted.model.uploaded().repeats, (size, self.fitted.model.uses_half)
        if not repeats.run(x, out, call):
            queries = self._queries()
            predict(queries)
            repeats.keep(x, out, call, *queries.last_run)
        return out

    def input_gradient(self, x: Any, output_gradient: Any = None, *, out: Any = None) -> Any:
        """Derivatives of the outputs with respect to `x`, in float32 unless precision is "half".

        Without `output_gradient` it is the Jacobian, (n, outputs, inputs), or (n, inputs) if the
        targets were 1-D. With it, it is the gradient of `sum(predict(x) * output_gradient)`,
        (n, inputs), in one launch.
        """
        structure = self.fitted.model
        outputs = structure.shape.outputs
        queries, (rows, points) = self._queries(self.precision == "half"), self._points(x)
        if output_gradient is not None:
            check_aligned({"x": x, "output_gradient": output_gradient})
            count, weights = _inputs.read_stream(
                output_gradient, "output_gradient", None, ColumnScaling.identity(outputs)
            )
            if count != rows:
                raise InputError(
                    f"output_gradient must have {rows:,} rows, as x has, but has {count:,}."
                )
            return queries.gradient(rows, points, weights, out)
        units = [
            Stream(np.broadcast_to(unit, (rows, outputs)), outputs) for unit in np.eye(outputs)
        ]
        if structure.columns.flat_targets:
            return queries.gradient(rows, points, units[0], out)
        if out is not None:
            raise InputError(
                "out= needs output_gradient=, because a Jacobian takes a launch for each output."
            )
        return np.stack([queries.gradient(rows, points, unit, None) for unit in units], axis=1)

    def layer_weights(self) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
        """Each layer's matrix, (outputs, inputs), and biases, which are zeros if it has none."""
        fitted = self.fitted
        return [
            (matrix.copy(), biases.copy() if len(biases) else np.zeros(len(matrix), np.float32))
            for matrix, biases in fitted.model.layout.split(fitted.model.weights)
        ]

    def grid_weights(self) -> list[NDArray[np.float32]]:
        """Each grid level's table, (vertices, features). docs/fields.md gives their order."""
        fitted = self.fitted
        plan, cells = (
            fitted.model.shape.plan,
            fitted.model.weights[fitted.model.layout.networks.count :],
        )
        return [
            cells[2 * level.table.first :][: 2 * level.table.cells]
            .reshape(-1, features + features % 2)[:, :features]
            .copy()
            for level, features in zip(plan.levels, plan.level_features, strict=True)
        ]

    def evaluate(self, x: Any, y: Any = None) -> Report:
        """The errors against targets `y` at `x`, or against an image given alone."""
        from tsnn_lab.recipes.field._views import report

        structure = self.fitted.model
        if y is None:
            image = as_image(x, "x, without y,")
            size = _inputs.image_data(structure, image).image_size
            predicted, targets = self.predict_image(size), image.reshape(-1, image.shape[2])
        else:
            inputs, table = _inputs.read_pairs(x, y, structure)
            predicted, targets = self.predict(inputs.values), table.values
        return report(structure, predicted.reshape(targets.shape), targets)

    def plot(
        self, x: Any = None, y: Any = None, *, output: int | None = None, ax: Any = None
    ) -> Any:
        """The image, a curve or a map; with over 2 inputs, predictions against targets.

        `x` and `y` default to some training rows, and `output` to the first. Returns the Axes.
        """
        from tsnn_lab.recipes.field._views import draw

        fitted = self.fitted
        structure, data = fitted.model, fitted.data
        if output is not None:
            output = check_int("output", output, 0, structure.shape.outputs - 1)
        if x is not None or y is not None:
            data = _inputs.table_data(structure, *_inputs.read_pairs(x, y, structure), 0, 0)
        return draw(self, structure, data, output, ax)

    def _points(self, x: Any) -> tuple[int, Stream]:
        structure = self.fitted.model
        return _inputs.read_stream(x, "x", structure.columns.inputs, structure.inputs)

    def _queries(self, half: bool | None = None) -> Queries:
        half = self.fitted.model.uses_half if half is None else half
        return Queries(*self.fitted.model.on_device(half), self.fitted.model, half)

    def view(self) -> Any:
        from tsnn_lab.recipes.field._view import field_view

        return field_view(self)

    def task(self, fit: Fit[FieldStructure]) -> Task:
        self._warn_if_slow(fit.model, get_device(self.device))
        return Task(*table_task(fit.data))

    def _warn_if_slow(self, structure: FieldStructure, device: Device) -> None:
        widest = max(layer.inputs for layer in structure.layout.layers)
        if device.kind != "cpu" and widest > _FAST_WIDTH:
            warn(
                f"A layer with {widest} inputs does not fit in a GPU's registers, so it takes a "
                f"slower path than those with up to {_FAST_WIDTH}.",
                DeviceWarning,
            )
