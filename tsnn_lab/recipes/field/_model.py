"""The recipe `NeuralField`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tsnn_lab.base import (
    AnyArray,
    Data,
    Floats32,
    InputError,
    PathLike,
    Report,
    check_flag,
    check_float,
    check_int,
    seed_number,
)
from tsnn_lab.data import Table, check_aligned, held_back, resolve_bounds
from tsnn_lab.nn import L2, MLP, Encoding, Field, HashGrid, Identity, Loss, Network, Penalty
from tsnn_lab.nn.internals import (
    ColumnScaling,
    Size,
    axes,
    check_loss,
    check_no_far_rows,
    check_penalties,
    output_columns,
    read_pairs,
)
from tsnn_lab.recipes._recipe import Recipe, Task, call_with_options
from tsnn_lab.recipes.field import _minidxnn, _tcnn
from tsnn_lab.runtime import KernelSpec, Output, takes_cuda_arrays
from tsnn_lab.slang import Slang
from tsnn_lab.train import Rows, Validation
from tsnn_lab.train.field_objectives import (
    BOUNDS_MARGIN,
    HEADROOM,
    Pixels,
    Supervised,
    carry_over,
    is_checked,
)
from tsnn_lab.train.internals import Fit, Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tsnn_lab.widgets import View

_LEVELS = 12
_BASE_RESOLUTION = 4
_ROWS_PER_CELL = 8
_ONLINE_ROWS = 1 << 20
"""The number of rows that the defaults assume when batches arrive one at a time."""


@dataclass(frozen=True)
class Examples:
    """A shuffled copy of the rows, in the data's units."""

    x: AnyArray
    y: AnyArray
    held_back: int = 0
    """How many of the first rows are for validation."""

    @classmethod
    def of(cls, field: Field, x: Table, y: Table, validation: float, seed: int) -> "Examples":
        rng, held = np.random.default_rng([seed, 2]), np.zeros(len(x.values), bool)
        order = rng.permutation(len(held))
        if share := check_float("validation", validation, zero_allowed=True, below=1):
            scaled = field.input_scaling.scale(x.values), field.output_scaling.scale(y.values)
            held = held_back(np.hstack(scaled), share, False, rng)
            order = order[np.argsort(~held[order], kind="stable")]
        return cls(x.values[order], y.values[order], int(held.sum()))


class NeuralField(Recipe[Field]):
    """A function learned from examples: an encoding, a network, a loss and an optimiser.

    A setting left as None is chosen from the data; `config` shows what was used.

    Args:
        encoding: A part of `tsnn_lab.nn`, or your `Slang`. By default a hash grid for up to 3
            inputs.
        network: A `tsnn_lab.nn.MLP` or `Architecture`.
        loss: A part of `tsnn_lab.nn`, or your `Slang`. By default `L2`.
        penalties: Terms of the field's gradient to add to the loss, such as `nn.Smoothness()`.
        optimizer: A part of `tsnn_lab.nn`. By default `Adam` on a cosine schedule.
        bounds: The range of each input that the encoding covers: a pair for each, one pair for
            all, or a dict of pairs by column. Those not given follow the data.
        scale_targets: Whether to rescale targets that are far from 1 in size. The loss is then
            that of the rescaled ones.
        steps: The length of the training schedule.
        batch_size: The rows or pixels drawn for each step.
        lr: The peak learning rate.
        early_stopping: With `validation=`, whether to stop once it has become worse.
        seed: Fixes the initial weights and the batches.
        precision: "auto" and "half" use half operands where the device has them; "float32" never.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".

    >>> import numpy as np
    >>> import tsnn_lab as tl
    >>> x = np.random.default_rng(0).random((1000, 2))
    >>> model = tl.NeuralField(steps=100).fit(x, np.sin(6 * x).sum(axis=1), progress=False)
    >>> model.predict(x[:5]).shape
    (5,)
    """

    encoding: Encoding | Slang | None = None
    network: Network | None = None
    _: KW_ONLY
    loss: Loss | Slang | None = None
    penalties: Penalty | Slang | Sequence[Penalty | Slang] | None = None
    bounds: object = None
    scale_targets: bool = True
    early_stopping: bool | None = None

    version_1_kind = Field

    @property
    def field(self) -> Field:
        """The `nn.Field` beneath the recipe."""
        return self.fitted.model

    # Other tools' files

    @classmethod
    def from_tcnn(
        cls,
        config: Mapping[str, object] | PathLike,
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
        inputs, outputs = check_int("inputs", inputs, 1, 256), check_int("outputs", outputs, 1, 256)
        model = cls(**_tcnn.settings_from_config(config, inputs, finest_resolution) | settings)
        model.fitted = Fit(*model._untrained(Table(np.empty((0, inputs))), outputs))
        return model

    @classmethod
    def from_minidxnn(cls, path: PathLike, **settings: Any) -> Self:
        """The trained field in a MiniDXNN network file. It maps (u, v) to the file's outputs."""
        network, outputs, weights = _minidxnn.read(path)
        model = cls(Identity(), network, **{"bounds": (0, 1), "precision": "float32", **settings})
        field, plan = model._untrained(Table(np.empty((0, 2))), outputs)
        field.weights, field.corner_aligned = weights, True
        model.fitted = Fit(field, plan)
        return model

    def to_minidxnn(self, path: PathLike, *, outputs: int = 2, overwrite: bool = False) -> None:
        """Write a MiniDXNN network file, which needs 2 unencoded inputs and a sigmoid output.

        `outputs` is the number that the file's reader expects, up to 4. MiniDXNN's own expects 2.
        """
        field = self.field
        if field.inputs != 2 or field.encoding != Identity():
            raise InputError(
                f"A MiniDXNN file needs 2 inputs and encoding=Identity(); this field has "
                f"{field.inputs} and {field.encoding!r}."
            )
        if not isinstance(field.network, MLP):
            raise InputError("A MiniDXNN file needs a single MLP, and this field has several.")
        (matrix, biases), *rest = field.layer_weights()
        if field.image_size and not field.corner_aligned:
            # MiniDXNN's u is 0 and 1 at the first and last pixel, where ours is half a pixel in.
            half_pixel = 0.5 / np.array(field.image_size, np.float32)
            matrix, biases = matrix * (1 - 2 * half_pixel), biases + matrix @ half_pixel
        _minidxnn.write(path, field.network, [(matrix, biases), *rest], outputs, overwrite)

    # Training

    def fit(
        self,
        x: Data,
        y: Data,
        *,
        validation: float = 0.0,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Learn the targets `y`, (n, outputs) or (n,), from the inputs `x`, (n, inputs) or (n,).

        `validation` is a share of the rows to hold back, to choose the best weights by. `live`
        shows the picture and the training curve as they change.
        """
        self.pause_panel()
        inputs, targets = read_pairs(x, y)
        field, plan = self._untrained(
            inputs, output_columns(y, targets), targets, len(inputs.values)
        )
        examples = Examples.of(field, inputs, targets, validation, plan.seed)
        return self.start(field, plan, examples, progress=progress, live=live)

    def fit_image(self, image: Data, *, progress: bool = True, live: bool = False) -> Self:
        """Learn an image, an array or a file, from (u, v) at its pixels' centres, v downwards."""
        self.pause_panel()
        pixels = Pixels(image)
        targets = Table(pixels.image.reshape(-1, pixels.image.shape[2]))
        outputs = None if axes(image) == 2 else pixels.image.shape[2]
        rows, side = len(targets.values), max(pixels.size)
        field, plan = self._untrained(Table(np.empty((0, 2))), outputs, targets, rows, side)
        field.image_size = pixels.size
        return self.start(field, plan, pixels, progress=progress, live=live)

    def _fit_to(self, data: Data, options: dict[str, object]) -> None:
        if isinstance(data, tuple) and len(data) == 2:
            call_with_options(self.fit, data, options)
        else:
            call_with_options(self.fit_image, (data,), options)

    def _untrained(
        self,
        x: Table,
        outputs: int | Sequence[str] | None,
        y: Table | None = None,
        rows: int = _ONLINE_ROWS,
        image_side: int | None = None,
    ) -> tuple[Field, Plan]:
        inputs, seed = x.values.shape[1], seed_number(self.seed)
        field = Field(
            default_encoding(inputs, rows, image_side) if self.encoding is None else self.encoding,
            MLP() if self.network is None else self.network,
            inputs=x.names or inputs,
            outputs=outputs,
            seed=seed,
        )
        field.input_scaling = ColumnScaling.of_inputs(x, self.bounds, field.plan.direction_columns)
        field.notes = {
            "loss": L2() if self.loss is None else check_loss(self.loss),
            "penalties": check_penalties(self.penalties),
        }
        if y is not None and check_flag("scale_targets", self.scale_targets):
            field.scale_outputs_for(y.values, field.notes["loss"])
        batch_size = int(2 ** np.clip(round(math.log2(max(rows, 1) / 16)), 8, 14))
        steps = int(np.clip(20 * rows / batch_size, 1000 if field.layout.cells else 3000, 20_000))
        objective = Supervised(**field.notes)
        objective.check(field)
        plan = self.plan(steps, batch_size, objective.defaults(field)[1])
        return field, replace(plan, seed=seed)

    @classmethod
    def default_kernels(cls) -> list[KernelSpec]:
        """The kernels that fit and predict a grey or a colour image."""
        fields = [Field(default_encoding(2, 1, 512), inputs=2, outputs=n) for n in (1, 3)]
        return [f.kernel(entry, half=True) for f in fields for entry in ("train", "predict")]

    def task(self, fit: Fit[Field]) -> Task:
        objective, data = Supervised(**fit.model.notes), fit.data
        if isinstance(data, Pixels):
            return Task(objective, data)
        held = data.held_back
        checks = [Validation(data.x[:held], data.y[:held])] if held else []
        return Task(objective, Rows(data.x[held:], data.y[held:]), checks)

    def train(
        self,
        steps: int | None = None,
        data: Data = None,
        *,
        validation: float = 0.0,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Go on with an interrupted schedule for up to `steps`, or else run a new one of `steps`.

        `data` is `(x, y)` or an image, and a loaded model needs it.
        """
        self.pause_panel()
        if isinstance(data, tuple) and len(data) == 2:
            x, y = self.field.read_pairs(*data)
            data = Examples.of(self.field, x, y, validation, self.fitted.plan.seed)
            self.fitted = self._covering(self.fitted, x.values, headroom=0)
        elif data is not None:
            data = Pixels(data, "data, unless it is (x, y),")
            data.check_fits(self.field.inputs, self.field.outputs)
        return self.resume(steps, data, progress, live)

    @takes_cuda_arrays
    def train_step(self, x: Data, y: Data) -> float:
        """Take one step on exactly this batch, and return its loss before the step.

        The weights stay on the device, and `predict` sees them at once. An unfitted field takes its
        shape from the first batch. The learning rate is constant unless the optimiser names a
        schedule.
        """
        self.pause_panel()
        if self.is_fitted:
            fit = self.fitted
        else:
            inputs, targets = read_pairs(x, y)
            fit = Fit(*self._untrained(inputs, output_columns(y, targets), targets))
        check_aligned({"x": x, "y": y})
        points = fit.model.read_inputs(x)[1].array
        if is_checked(points, fit.steps_taken):
            fit = self._covering(fit, np.asarray(points), HEADROOM)
        trainer = fit.online or self.online(fit, Supervised(**fit.model.notes), None)
        loss = trainer.step(Rows(points, y))
        self.fitted = fit
        return loss

    def _covering(self, fit: Fit[Field], x: AnyArray, headroom: float) -> Fit[Field]:
        """`fit` if its bounds hold `x`, or else a wider one that is taught what it knew.

        Outside its bounds a grid is constant, and a periodic encoding repeats itself.
        """
        old, x = fit.model, x.reshape(-1, fit.model.inputs)
        bounds, columns = np.array(old.bounds), old.plan.grid_columns + old.plan.periodic_columns
        if not (columns and len(x)):
            return fit
        seen = bounds.copy()
        seen[columns] = [(x[:, i].min(), x[:, i].max()) for i in columns]
        grows = (seen - bounds) * (-1, 1) > BOUNDS_MARGIN * old.input_scaling.unit[:, None]
        if grows.any():
            table = Table(x, old.input_names)
            grows &= np.isinf(resolve_bounds(self.bounds, table))
            check_no_far_rows(table, grows.any(axis=1))
        if not grows.any():
            return fit
        wider = np.where(grows, seen, bounds)
        wider += grows * headroom * np.diff(wider) * (-1, 1)
        field = old.with_weights(old.weights)
        field.input_scaling = ColumnScaling(wider[:, 0], wider[:, 1] - wider[:, 0])
        points = np.random.default_rng(fit.plan.seed).uniform(
            bounds[:, 0], bounds[:, 1], (1 << 17, old.inputs)
        )
        carry_over(field, points, np.asarray(old.predict(points)), fit.steps_taken)
        return Fit(field, fit.plan, fit.data, fit.state.for_model(field))

    # Using the field

    def predict(self, x: Data, *, out: Output | None = None) -> Output:
        """The outputs at `x`, of shape (n, outputs), or (n,) if the targets were."""
        return self.fitted.model.predict(x, out=out)

    def predict_image(self, size: int | Size | None = None, *, out: Output | None = None) -> Output:
        """The field over its bounds, as (height, width, outputs). `size` is (width, height)."""
        return self.field.predict_image(size, out=out)

    def input_gradient(
        self, x: Data, output_gradient: Data = None, *, out: Output | None = None
    ) -> Output:
        """The Jacobian at `x`, (n, outputs, inputs), as `nn.Field.input_gradient` describes."""
        return self.field.input_gradient(x, output_gradient, out=out)

    def layer_weights(self) -> list[tuple[Floats32, Floats32]]:
        """Each layer's matrix, (outputs, inputs), and biases, which are zeros if it has none."""
        return self.field.layer_weights()

    def grid_weights(self) -> list[Floats32]:
        """Each grid level's table, (vertices, features). docs/fields.md gives their order."""
        return self.field.grid_weights()

    def evaluate(self, x: Data, y: Data = None) -> Report:
        """The errors against targets `y` at `x`, or against an image given alone."""
        from tsnn_lab.recipes.field._report import report

        field = self.field
        if y is None:
            pixels = Pixels(x, "x, without y,")
            pixels.check_fits(field.inputs, field.outputs)
            found, targets = field.predict_image(pixels.size), pixels.image
        else:
            inputs, table = field.read_pairs(x, y)
            found, targets = field.predict(inputs.values), table.values
        return report(field, np.asarray(found), targets)

    def plot(
        self, x: Data = None, y: Data = None, *, output: int | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """The image, a curve or a map; with over 2 inputs, predictions against targets.

        `x` and `y` default to some training rows, and `output` to the first. Returns the Axes.
        """
        from tsnn_lab.recipes.field._report import draw

        field, data = self.field, self.fitted.data
        if output is not None:
            output = check_int("output", output, 0, field.outputs - 1)
        if x is not None or y is not None:
            data = Examples.of(field, *field.read_pairs(x, y), 0, 0)
        return draw(field, (data.x, data.y) if isinstance(data, Examples) else None, output, ax)

    def view(self) -> "View[NeuralField]":
        from tsnn_lab.recipes.field._view import ImageView, SliceView

        return (ImageView if self.field.image_size or self.field.corner_aligned else SliceView)(
            self
        )


def default_encoding(inputs: int, rows: int, image_side: int | None) -> Encoding:
    """A grid as fine as the data can support. Other resolutions need no new kernel."""
    if inputs > 3:
        return Identity()
    finest = max(image_side or (rows / _ROWS_PER_CELL) ** (1 / max(inputs, 1)), _BASE_RESOLUTION)
    scale = round((finest / _BASE_RESOLUTION) ** (1 / (_LEVELS - 1)), 4)
    log2_size = int(np.clip(math.ceil(math.log2(rows)), 14, 21))
    return HashGrid(_LEVELS, base_resolution=_BASE_RESOLUTION, scale=scale, log2_size=log2_size)
