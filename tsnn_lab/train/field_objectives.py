"""The objectives of fields. Their kernels are shaders/recipes/field*.slang."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from tsnn_lab.base import AnyArray, Data, DeviceWarning, Floats32, InputError, warn
from tsnn_lab.data import Table, as_image
from tsnn_lab.nn import L2, MLP, Adam, Cosine, Field, Loss, Model, Optimizer, Penalty
from tsnn_lab.nn.internals import (
    ColumnScaling,
    check_loss,
    check_penalties,
    check_same_rows,
    loss_type,
    penalty_type,
    read_stream,
    rescaling_of,
)
from tsnn_lab.runtime import (
    NOTHING,
    Accumulator,
    Arguments,
    Buffer,
    DeviceArray,
    KernelSpec,
    Launch,
    Stream,
    buffer_on,
    rows_arguments,
    run_over_rows,
    unused_accumulator,
)
from tsnn_lab.slang import Slang
from tsnn_lab.train._batches import GIVEN, Batches, Draws, Encoded, Encoder, Feed, Given, Rows
from tsnn_lab.train._program import Measure, Objective, Program, Setup
from tsnn_lab.train._trainer import Trainer

MAX_JACOBIAN = 256
"""The most inputs times outputs for a loss of the gradient, since a thread holds them all."""
BOUNDS_MARGIN = 0.01
"""The share of a grid's range by which a row may lie outside it."""
HEADROOM = 0.125
"""Bounds that grow for a batch or a frame grow by this share more, so that they seldom have to."""
_DEVICE_CHECK_INTERVAL = 32
_FAST_WIDTH = 128
"""A GPU keeps the activations of layers up to this wide in registers."""
_SCALE_INTERVAL = 128
_CARRYING_STEPS = 500


class _FieldObjective(Objective):
    loss: Loss | Slang | None
    penalties: tuple[Penalty | Slang, ...]

    def defaults(self, model: Model) -> tuple[int, Optimizer]:
        network = getattr(model, "network", None)
        is_siren = isinstance(network, MLP) and network.activation == "sine"
        lr = 1e-2 if model.layout.cells else 1e-3 if is_siren else 5e-3
        return 2048, Adam(lr, betas=(0.9, 0.99), eps=1e-12, schedule=Cosine(), ema=0)

    def bind(self, setup: Setup) -> Program:
        self.check(field := setup.model_as(Field, self))
        return (_PenalizedProgram if self.penalties else FieldProgram)(setup, field, self)

    def check(self, field: Field) -> None:
        """Raises an error if it cannot train this field."""
        if self.loss is not None:
            loss_type(self.loss, field.outputs)
            if field.output_scaling.origin.any() and rescaling_of(self.loss) != "shifted":
                raise InputError(
                    f"The field shifts its outputs, which would change the meaning of "
                    f"{self.loss!r}. Make it with output_shift=0, or give Field.for_data this loss."
                )
        if not self.penalties:
            return
        if field.plan.is_stepped:
            problem = 'a grid with interpolation="nearest" has none. Use "linear" or "smoothstep"'
        elif not field.is_one_mlp:
            problem = "an Architecture has no second derivative. Use an MLP"
        elif (entries := field.inputs * field.outputs) > MAX_JACOBIAN:
            problem = f"inputs times outputs may then be up to {MAX_JACOBIAN}, and are {entries:,}"
        else:
            return
        raise InputError(f"This loss trains the field's gradient, but {problem}.")


class Supervised(_FieldObjective):
    """The mean loss of a field's outputs against the rows' targets, `y`.

    Args:
        loss: A part such as `nn.L2()`, or your `Slang`.
        penalties: Terms to add at the same rows, such as `nn.Eikonal(0.1)`. Each may also be a
            `Slang` function of the form that `FieldLoss` takes.

    >>> import numpy as np
    >>> from tsnn_lab import nn, train
    >>> x = np.random.default_rng(0).random((1000, 2))
    >>> field = nn.Field(nn.HashGrid(12), inputs=2)
    >>> rows = train.Rows(x, np.sin(6 * x).sum(axis=1))
    >>> train.Trainer(field, train.Supervised(nn.L2()), rows).run(100).status
    'finished'
    """

    def __init__(
        self,
        loss: Loss | Slang = L2(),  # noqa: B008 (it is frozen)
        penalties: Penalty | Slang | Sequence[Penalty | Slang] | None = None,
    ) -> None:
        self.loss, self.penalties = check_loss(loss), check_penalties(penalties)


class FieldLoss(_FieldObjective):
    """The mean of your own function of a field's outputs and of their gradient.

    Args:
        terms: What to add up for each row: parts such as `nn.Eikonal()`, and `Slang` functions
            `float f(float outputs[O], float gradient[O][I], float inputs[I], float targets[T])`.
            All four are in the data's units, and the last ones may be left out. `targets` is the
            row's `y`, of any length. Without it, the batches may be `Draws()`, which are uniform
            in the field's bounds.

    >>> import tsnn_lab as tl
    >>> from tsnn_lab import nn, train
    >>> decay = tl.Slang('''[Differentiable] float decay(float y, float slope, float x)
    ...     { return (slope + y) * (slope + y) + exp(-50 * x) * (y - 1) * (y - 1); }''')
    >>> field = nn.Field(nn.Identity(), nn.MLP((32,), "tanh"), inputs=1, bounds=(0, 2))
    >>> train.Trainer(field, train.FieldLoss(decay), train.Draws()).run(100).status
    'finished'
    """

    def __init__(self, *terms: Penalty | Slang) -> None:
        self.loss, self.penalties = None, check_penalties(terms)
        if not terms:
            raise InputError("FieldLoss needs a Slang function, or a part such as nn.Eikonal().")


class Pixels(Batches):
    """Batches of an image's pixels, for a field of 2 inputs whose bounds the image fills.

    Args:
        image: An array, (height, width, channels) or (height, width), or a file.
    """

    def __init__(self, image: Data, _name: str = "image") -> None:
        self.image = as_image(image, _name).copy()
        self.size = self.image.shape[1], self.image.shape[0]
        """(width, height)."""

    def check_fits(self, inputs: int, outputs: int) -> None:
        if (inputs, outputs) != (2, channels := self.image.shape[2]):
            raise InputError(
                f"An image of {channels} channels needs a field with 2 inputs and {channels} "
                f"outputs, and this one has {inputs} and {outputs}."
            )

    def open(self, setup: Setup, encode: Encoder) -> Feed:
        feed = Feed(setup)  # a pixel's place is its row number, so the table is never split
        feed.hold(encode(Rows(None, self.image.reshape(-1, self.image.shape[2]))))
        return feed


def is_checked(points: DeviceArray | AnyArray, step: int) -> bool:
    """Whether to check this batch's bounds. For one on a device, that takes a copy to the host."""
    return not isinstance(points, DeviceArray) or step % _DEVICE_CHECK_INTERVAL == 0


def check_covered(field: Field, scaled: Floats32) -> None:
    """A grid has the value of its edge outside its bounds, so rows there would spoil the edge."""
    if not ((columns := field.plan.grid_columns) and scaled.size and field.refuses_rows_outside):
        return
    if scaled.min() >= -BOUNDS_MARGIN and scaled.max() <= 1 + BOUNDS_MARGIN:
        return
    outside = np.abs(scaled[:, columns] - 0.5) > 0.5 + BOUNDS_MARGIN
    if outside.any():
        row, at = np.argwhere(outside)[0]
        column, count = columns[at], int(outside.any(axis=1).sum())
        value = field.input_scaling.unscale(scaled[row])[column]
        label, (low, high) = Table(scaled, field.input_names).label(column), field.bounds[column]
        raise InputError(
            f"{count:,} of the rows of x lie outside the grid's bounds. One has {value:.6g} in "
            f"{label}, whose bounds are ({low:.6g}, {high:.6g}). Give the field wider bounds, or "
            "leave those rows out."
        )


class FieldProgram(Program):
    """A supervised loss. A subclass that fills the kernel's table itself overrides `open`."""

    loss_scale = 16.0
    loss_noise = 0.05

    def __init__(self, setup: Setup, field: Field, objective: _FieldObjective) -> None:
        super().__init__(setup)
        self.field, self._objective, self._half = field, objective, setup.half
        self._macros: dict[str, object] = {}
        self._target_names, self._target_scaling = field.output_names, field.output_scaling
        self._choose_loss(setup)
        self.kernels = [self._kernel("train", setup.half)]
        self._size = setup.batches.size if isinstance(setup.batches, Pixels) else None
        self.open(setup)
        widest = max(layer.inputs for layer in field.layout.layers)
        if self.device.kind != "cpu" and widest > _FAST_WIDTH:
            warn(
                f"A layer with {widest} inputs does not fit in a GPU's registers, so it takes a "
                f"slower path than those with up to {_FAST_WIDTH}.",
                DeviceWarning,
            )

    def _choose_loss(self, setup: Setup) -> None:
        if self._objective.loss is not None:
            self._macros["FIELD_LOSS"] = loss_type(self._objective.loss, self.field.outputs)

    def _kernel(self, entry: str, half: bool) -> KernelSpec:
        return self.field.kernel(entry, half, "recipes/field.slang", **self._macros)

    def open(self, setup: Setup) -> None:
        if isinstance(setup.batches, Draws) and self._objective.loss is not None:
            raise InputError("Draws have no targets for a supervised loss. Use Rows(x, y).")
        if isinstance(setup.batches, Pixels):
            scaling = self._target_scaling
            setup.batches.check_fits(self.field.inputs, len(scaling.unit))
            self.feed = setup.batches.open(
                setup, lambda rows: {"targets": scaling.scale(np.asarray(rows.y))}
            )
        elif isinstance(setup.batches, Given):
            self.feed = _BatchFeed(setup, setup.batches, self)
        else:
            self.feed = setup.batches.open(setup, self._encode)

    def read(self, rows: Rows) -> tuple[int, dict[str, tuple[Stream, ColumnScaling]]]:
        """The number of rows, and each of the kernel's tables with its scaling."""
        field, scaling = self.field, self._target_scaling
        if rows.context is not None:
            raise InputError("A field takes no context. Make it more columns of x.")
        if (rows.y is None) != (not len(scaling.unit)):
            raise InputError(
                "This objective needs targets. Give the rows as Rows(x, y)."
                if rows.y is None
                else "The rows have targets, y, but no term of this objective reads them."
            )
        count, x = field.read_inputs(rows.x)
        tables = {"points.rows": (x, field.input_scaling)}
        if rows.y is not None:
            target_count, y = read_stream(rows.y, "y", self._target_names, scaling)
            check_same_rows(count, target_count)
            tables["targets"] = y, scaling
        return count, tables

    def _encode(self, rows: Rows) -> Encoded:
        arrays = {
            name: scaling.scale(np.asarray(stream.array).reshape(-1, stream.columns))
            for name, (stream, scaling) in self.read(rows)[1].items()
        }
        check_covered(self.field, arrays["points.rows"])
        return arrays

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        field, device, size = self.field, self.device, self._size
        nothing = device.placeholder(written=False)
        return {
            "weights": field.weight_arguments(device, weights),
            **field.level_arguments(device, self._half),
            "cellGradients": cell_gradients,
            "table": {"count": 1, "order": GIVEN, "thresholds": nothing},
            "points": {
                "rows": rows_arguments(nothing, 0),
                "imageWidth": size[0] if size else 0,
                "toUnit": field.maps(device, field.pixel_maps(size) if size else field.inputs),
            },
            "targets": rows_arguments(nothing, 0),
            "targetsToUnit": field.maps(device, len(self._target_scaling.unit)),
            "lossScale": self.loss_scale,
        }

    def _measure_arguments(self) -> Arguments:
        return {"resultFromUnit": self.field.maps(self.device, 1)}

    def measure(self, rows: Rows) -> Measure:
        field, device, losses = self.field, self.device, np.empty(len(rows))
        tables = {name: Stream(array, array.shape[1]) for name, array in self._encode(rows).items()}
        streams = {"points.rows": tables["points.rows"], "given": tables.get("targets", NOTHING)}
        [kernel] = device.kernels(self._kernel("measure", half=False))
        arguments = {
            "points": {"imageWidth": 0, "toUnit": field.maps(device, field.inputs)},
            "givenToUnit": field.maps(device, streams["given"].columns),
            "gradients": unused_accumulator(device),
            **self._measure_arguments(),
        }

        def mean_loss(values: Buffer) -> float:
            weights = field.weight_arguments(device, {"values": values})
            launch = kernel.bind({**arguments, "weights": weights})
            run_over_rows(device, launch, len(losses), streams, {"result": Stream(losses, 1)})
            return float(np.average(losses, weights=rows.weights))

        return mean_loss


class _BatchFeed(Feed):
    """The batch of `Trainer.step`. Arrays that are on the device are used where they are."""

    def __init__(self, setup: Setup, given: Given, program: FieldProgram) -> None:
        super().__init__(setup)
        self._given, self._program = given, program

    def prepare_chunk(self, step: int) -> float:
        program, device, rows = self._program, self.setup.device, self._given.rows
        field, (program.batch_size, tables) = program.field, program.read(rows)
        for name, (stream, scaling) in tables.items():
            is_points, array = name == "points.rows", stream.array
            if isinstance(array, DeviceArray):
                buffer = buffer_on(device, array, "x" if is_points else "y")
                maps = field.maps(device, scaling.scaling_maps())
                if is_points and field.refuses_rows_outside and is_checked(array, step):
                    check_covered(field, scaling.scale(array.numpy().reshape(-1, stream.columns)))
            else:
                scaled, maps = scaling.scale(array), field.maps(device, stream.columns)
                if is_points:
                    check_covered(field, scaled)
                buffer = self.write(name, scaled)
            self._changes[name] = rows_arguments(buffer, stream.columns)
            self._changes["points.toUnit" if is_points else "targetsToUnit"] = maps
        self.choose_among(program.batch_size, rows.weights, GIVEN)
        return math.inf


class _PenalizedProgram(FieldProgram):
    """A loss that reads the field's gradient.

    It may be in any units, so every so often one launch measures the size of its gradient, and
    `loss_scale` becomes the power of two that brings that close to 1.
    """

    def _choose_loss(self, setup: Setup) -> None:
        super()._choose_loss(setup)
        field, terms = self.field, self._objective.penalties
        types, counts = zip(
            *(penalty_type(term, field.inputs, field.outputs) for term in terms), strict=True
        )
        is_supervised = self._objective.loss is not None
        wanted = {*counts, field.outputs * is_supervised} - {0}
        if len(wanted) > 1:
            raise InputError(f"The terms of the loss differ in their targets: {sorted(wanted)}.")
        targets = max(wanted, default=0)
        if not is_supervised:
            self._target_names, self._target_scaling = None, ColumnScaling.identity(targets)
        self._draws = isinstance(setup.batches, Draws)
        if self._draws and targets:
            raise InputError("Draws have no targets, which this loss reads. Use Rows(x, y).")
        self._macros |= {
            "FIELD_PENALTIES": functools.reduce(lambda b, a: f"Penalties<{a}, {b}>", types[::-1]),
            "FIELD_TARGETS": targets,
            "FIELD_SUPERVISED": int(is_supervised),
        }
        inputs, outputs = field.input_scaling, field.output_scaling
        slopes = np.divide.outer(outputs.unit, inputs.unit).ravel()
        to_data = [
            outputs.unscaling_maps(),
            np.c_[slopes, 0 * slopes],
            inputs.unscaling_maps(),
            self._target_scaling.unscaling_maps(),
        ]
        weights = [1 if isinstance(term, Slang) else term.weight for term in terms]
        self._penalties = {
            "toData": self.device.upload(np.vstack(to_data).astype(np.float32)),
            "weights": self.device.upload(np.array(weights, np.float32)),
        }
        self._sizes = Accumulator(self.device, 1, self.batch_size)
        self._is_scaled = False

    def _kernel(self, entry: str, half: bool) -> KernelSpec:
        path = "recipes/field_penalties.slang"
        return self.field.kernel(f"{entry}Penalized", half, path, **self._macros)

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        own = {"drawsPoints": int(self._draws), "sizes": self._sizes.arguments}
        return {**super().arguments(weights, cell_gradients), **own, "penalties": self._penalties}

    def _measure_arguments(self) -> Arguments:
        return {"penalties": self._penalties}

    def prepare_chunk(self, step: int) -> float:
        return min(super().prepare_chunk(step), _SCALE_INTERVAL - step % _SCALE_INTERVAL)

    def prepare_step(self, step: int, launch: Launch) -> None:
        super().prepare_step(step, launch)
        if self._is_scaled and step % _SCALE_INTERVAL:
            return
        self._is_scaled = True
        launch.update({"lossScale": 0.0, "step.index": step, "step.lossSlot": 0})
        launch.run(self.batch_size)
        size = float(self._sizes.take()[0]) / self.batch_size
        if 1e-30 < size < 1e30:
            self.loss_scale = 2.0 ** -round(math.log2(size))
        launch.set("lossScale", self.loss_scale)


def carry_over(field: Field, x: AnyArray, y: AnyArray, steps_taken: int) -> None:
    """Teach a field whose bounds have grown what it had learnt in its `steps_taken` so far."""
    if steps_taken:
        steps = min(2 * steps_taken, _CARRYING_STEPS)
        Trainer(field, Supervised(**field.notes), Rows(x, y)).run(steps)
