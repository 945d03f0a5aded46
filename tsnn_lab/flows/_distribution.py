"""Densities, draws and gradients of a model: one launch for each chunk of rows."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import (
    CHUNK_VALUES,
    Data,
    DataWarning,
    Floats,
    Floats32,
    InputError,
    Seed,
    check_int,
    draw_key,
    generator,
    html_table,
    text_table,
    warn,
)
from tsnn_lab.data import (
    Schema,
    as_pandas,
    frame_names,
    is_frame,
    open_table,
    query_table,
    require_finite,
)
from tsnn_lab.files import Export, warn_unless_float32
from tsnn_lab.flows._layers import LayerTable
from tsnn_lab.flows._marginals import Marginals
from tsnn_lab.flows._one_row import OneRow
from tsnn_lab.flows._scipy_methods import SciPyMethods
from tsnn_lab.nn import Model
from tsnn_lab.nn.internals import round_up
from tsnn_lab.runtime import (
    MAX_ROWS,
    NOTHING,
    Arguments,
    Buffer,
    Device,
    DeviceArray,
    KernelSpec,
    Launch,
    Output,
    Stream,
    Work,
    device_rows,
    output_array,
    run_over_rows,
    takes_cuda_arrays,
    unused_accumulator,
)
from tsnn_lab.slang import linked_kernel

_FEW_ROWS = 1024
Pair = tuple[Output, Output]
"""Draws and their log densities."""


@dataclass
class Compiled:
    """What the kernels need of a distribution, apart from its weights."""

    table: LayerTable
    macros: dict[str, object]
    wires: NDArray[np.uint32]
    maps: list[tuple[Marginals, Marginals]]
    """For each flow, the fixed maps of its columns and of its context."""
    mixture: dict[str, int]
    """The integer fields of the Slang struct `Mixture`. It is empty for a single flow."""
    uploaded: dict[tuple[Device, bool, bool], tuple[Buffer, Buffer]]


class Distribution(Model, SciPyMethods):
    """A density over rows of `dim` numbers, perhaps given a context: a `Flow` or a `Mixture`.

    Rows are arrays, data frames or `DeviceArray`s. `context` is one context or one for each row,
    or is found among a data frame's columns. Results are float64, or go to `out`.
    """

    schema: Schema
    marginals: Marginals
    """The fixed map of each column. The host applies its centre and width, in float64."""
    context_marginals: Marginals
    log_constant: float
    """What the kernels leave out of a log density."""
    compiled: Compiled
    _source: tuple[Device, Arguments, bool] | None = None

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.schema.dims

    @property
    def point_size(self) -> int:
        return self.dim

    @property
    def context(self) -> int:
        """The number of context features."""
        return self.schema.context.features

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the columns, if they have any."""
        return self.schema.names

    @property
    def support(self) -> Floats:
        """The bounds as an array of shape (dim, 2), with infinities for open sides."""
        return np.stack([self.marginals.lower, self.marginals.upper], axis=1)

    @property
    def point_masses(self) -> dict[str | int, dict[float, float]]:
        """By column, the values that have a probability of their own, and their shares of the
        rows that `SplineFlow` found them in."""
        labels: Sequence[str | int] = self.columns or range(self.dim)
        found: dict[str | int, dict[float, float]] = {}
        for column, value, share in self.marginals.masses.tolist():
            found.setdefault(labels[int(column)], {})[value] = share
        return found

    @takes_cuda_arrays
    def log_prob(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        """The log density of each row, of shape (n,). Outside the bounds it is -inf."""
        if out is None and self._source is None and type(x) is np.ndarray and x.size == self.dim:
            one_row = self.derived(("one row", self.precision), lambda on: OneRow(self, on))
            if (found := one_row.log_prob(self, x, context)) is not None:
                return found
        rows, points, contexts = self.read_points(x, context)
        log_probs = self.log_prob_stream(out, (rows,))
        self.run("logProb", rows, points, source=points, context=contexts, logProbs=log_probs)
        return log_probs.array

    @takes_cuda_arrays
    def grad_log_prob(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        """The gradient of `log_prob` with respect to `x`, (n, dim). Outside the bounds it is 0."""
        rows, points, contexts = self.read_points(x, context)
        unit = 1.0 if points.on_device else self.marginals.width
        array = output_array(out, (rows, self.dim), np.float64)
        if isinstance(array, DeviceArray) and not points.on_device:
            raise InputError("To write gradients to a DeviceArray, pass x as one too.")
        chunk = min(rows, 4 * CHUNK_VALUES // self.compiled.table.tape_length)
        device, _, half = self.placed()
        more = {"tape": self.tape(device, chunk, half), "gradients": unused_accumulator(device)}
        result = Stream(array, self.dim, lambda slopes: slopes / unit)
        self.run(
            "gradient", rows, points, more, chunk, source=points, context=contexts, result=result
        )
        return array

    @takes_cuda_arrays
    def sample(
        self,
        n: int | None = None,
        context: Data = None,
        *,
        seed: Seed = None,
        out: Output | None = None,
    ) -> Output:
        """Draws of shape (n, dim), or (m, n, dim) for m contexts. `n=None` draws one for each."""
        return self._sample(n, context, seed, (out, None), with_log_probs=False)[0]

    @takes_cuda_arrays
    def sample_and_log_prob(
        self,
        n: int | None = None,
        context: Data = None,
        *,
        seed: Seed = None,
        out: Pair | None = None,
    ) -> Pair:
        """The draws of `sample`, and their log densities, (n,) or (m, n). `out` is a pair."""
        if out is not None and not (isinstance(out, tuple | list) and len(out) == 2):
            raise InputError("out must be a pair of arrays: (samples, log densities).")
        return self._sample(n, context, seed, out or (None, None), with_log_probs=True)

    def _sample(
        self, n: int | None, context: Data, seed: Seed, out: Sequence[object], with_log_probs: bool
    ) -> Pair:
        each = check_int("n", 1 if n is None else n, 0, MAX_ROWS)
        shape: tuple[int, ...] = (each,)
        contexts = NOTHING
        if context is not None or self.context:
            if isinstance(context, DeviceArray):
                count, single = self._device_contexts(context), context.shape == (self.context,)
            else:
                table, single = self.schema.context.encode(context)
                require_finite(table, "context")
                context, count = table.values, len(table.values)
            shape = (count,) if n is None else (each,) if single else (count, each)
            contexts = self.context_stream(context, each)
        rows = check_int("The number of samples", np.prod(shape, dtype=object), 0, MAX_ROWS)
        points = self.draw_stream(out[0], shape)
        log_probs = self.log_prob_stream(out[1], shape) if with_log_probs else NOTHING
        more = self.draw_arguments(draw_key(generator(seed)))
        self.run("draw", rows, points, more, context=contexts, result=points, logProbs=log_probs)
        if with_log_probs and self.point_masses and rows:  # a draw's own pass cannot score a mass
            drawn = points.array if points.on_device else np.reshape(points.array, (rows, self.dim))
            source = Stream(drawn, self.dim, self.marginals.scale)
            self.run("logProb", rows, source, source=source, context=contexts, logProbs=log_probs)
        return points.array, log_probs.array

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of dim {self.dim}, with {self.layout.count:,} weights>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(text_table(repr(self), self.summary()))

    def _repr_html_(self) -> str:
        return html_table(repr(self), self.summary())

    # For objectives and subclasses

    def kernel(self, entry: str, half: bool, path: str = "flow", **more: object) -> KernelSpec:
        """An entry point of a file in shaders/recipes/, for this model and with `more` macros."""
        spec = linked_kernel(f"recipes/{path}.slang", entry, self.compiled.macros | more, half)
        return replace(spec, work=Work("query flow")) if entry in ("logProb", "draw") else spec

    def _marginal_table(self, scaled: bool, context_scaled: bool) -> Floats32:
        units = (
            self.marginals if scaled else None,
            self.context_marginals if context_scaled else None,
        )
        return np.concatenate(
            [own.for_kernel(units[i]) for pair in self.compiled.maps for i, own in enumerate(pair)]
        )

    def _wires(self, scaled: bool) -> NDArray[np.uint32]:
        """The table of layers, and after it that of each flow's point masses."""
        compiled, wires = self.compiled, self.compiled.wires.copy()
        for (own, _), (_, prior_row) in zip(compiled.maps, compiled.table.spans, strict=True):
            if len(own.masses):
                wires[prior_row * compiled.table.row_words + 1] = len(wires)
                wires = np.r_[wires, own.mass_table(self.marginals if scaled else None, len(wires))]
        return wires

    def arguments(
        self, device: Device, weights: Arguments, scaled: bool = True, context_scaled: bool = True
    ) -> Arguments:
        """The kernel argument `model`. The flags say which inputs the host has scaled already."""
        compiled, key = self.compiled, (device, scaled, context_scaled)
        if key not in compiled.uploaded:
            maps = self._marginal_table(scaled, context_scaled)
            compiled.uploaded[key] = device.upload(self._wires(scaled)), device.upload(maps)
        flow = {
            "weights": weights,
            **dict(zip(("wires", "marginals"), compiled.uploaded[key], strict=True)),
            "dims": self.dim,
            "contextDims": self.context,
            "rowWords": compiled.table.row_words,
            "firstLayer": 0,
            "endLayer": compiled.table.spans[0][1],
            "firstMarginal": 0,
            "firstCount": compiled.table.first_count,
        }
        return {"first": flow, **compiled.mixture} if compiled.mixture else flow

    def tape(self, device: Device, samples: int, half: bool) -> Arguments:
        """A `FlowTape`: room for what one launch's forward pass leaves for its backward pass."""
        stride = round_up(samples, device.backend(half).group_samples)
        values = device.allocate(4 * stride * self.compiled.table.tape_length)
        return {"values": values, "stride": stride, "first": 0}

    def using(self, device: Device, weights: Arguments, half: bool) -> Self:
        """A copy whose queries read these buffers, such as those that a trainer is changing."""
        twin = copy.copy(self)
        twin._source = device, weights, half
        return twin

    def placed(self) -> tuple[Device, Arguments, bool]:
        """Where queries run, the weights there, and whether they may use half precision."""
        half = self.precision == "half"
        return self._source or (*self.on_device(half), half)

    def take_names(self, x: Data, context: Data) -> None:
        """A model without names takes those of the first frames that it is trained on. It would
        otherwise read a later frame by position, whatever its columns are."""

        def names_of(data: Data, count: int) -> tuple[str, ...] | None:
            frame = as_pandas(data)
            return frame_names(frame) if is_frame(frame) and frame.shape[1:] == (count,) else None

        schema, given = self.schema, self.schema.context
        given = replace(given, names=given.names or names_of(context, len(given.categories)))
        self.schema = replace(schema, names=schema.names or names_of(x, self.dim), context=given)

    def read_points(
        self, x: Data, context: Data, inside: bool = False
    ) -> tuple[int, Stream, Stream]:
        """The number of rows, and the streams of the points and their contexts."""
        source = open_table(x)
        if isinstance(x, DeviceArray):
            rows = device_rows(x, "x", self.dim)
        else:
            table = self.schema.points(source, "x")
            require_finite(table, "x")
            if inside:
                self.marginals.support.require_inside(table, "x")
            x, rows = table.values, len(table.values)
        points = Stream(x, self.dim, self.marginals.scale)
        return rows, points, self.read_contexts(source, context, rows)

    def read_contexts(self, source: Data, context: Data, rows: int) -> Stream:
        if isinstance(context, DeviceArray):
            count = self._device_contexts(context)
            if count not in (1, rows):
                raise InputError(f"context must have 1 or {rows:,} rows, but has {count:,}.")
        else:
            table = self.schema.contexts(source, context, rows)
            require_finite(table, "context")
            context, count = table.values, len(table.values)
        return self.context_stream(context, rows if count == 1 else 1)

    def _device_contexts(self, context: DeviceArray) -> int:
        if not self.context or any(self.schema.context.indicators):
            raise InputError("Only a flow with a numeric context takes a DeviceArray as context=.")
        return device_rows(context, "context", self.context)

    def context_stream(self, context: Output, repeat: int) -> Stream:
        return Stream(context, self.context, self.context_marginals.scale, max(repeat, 1))

    def draw_stream(self, out: object, shape: tuple[int, ...]) -> Stream:
        array = output_array(out, (*shape, self.dim), np.float64)
        return Stream(array, self.dim, self.marginals.unscale)

    def log_prob_stream(self, out: object, shape: tuple[int, ...]) -> Stream:
        array = output_array(out, shape, np.float64)
        return Stream(array, 1, lambda values: values.astype(np.float64) + self.log_constant)

    def draw_arguments(self, key: tuple[int, int]) -> Arguments:
        return {"key": key, "stop": -1}

    def is_scaled(self, points: Stream) -> bool:
        """Whether the host, and not the kernel, applies the marginals' centres and widths."""
        return not points.on_device

    def run(
        self,
        entry: str,
        rows: int,
        points: Stream,
        more: Arguments | None = None,
        chunk: int = MAX_ROWS,
        **streams: Stream,
    ) -> None:
        """Launch a query. `streams` are fields of `Query`; `points` is the one in data units."""
        source, context, result, log_probs = (
            streams.get(name, NOTHING) for name in ("source", "context", "result", "logProbs")
        )
        for stream, marginals in ((points, self.marginals), (context, self.context_marginals)):
            if stream.on_device and not marginals.fits_float32():
                warn(
                    "The data's offset or unit is too large for a DeviceArray, which is float32. "
                    "Use NumPy arrays, or centre and scale the data before fitting.",
                    DataWarning,
                )
        device, weights, half = self.placed()
        scaled = self.is_scaled(points), not context.on_device

        def bind(_: Device) -> Launch:
            [kernel] = device.kernels(self.kernel(entry, half))
            return kernel.bind({"query.model": self.arguments(device, weights, *scaled)})

        arguments = {
            "query.contextRepeat": context.repeat,
            "query.logConstant": self.log_constant if log_probs.on_device else 0.0,
            **(more or {}),
        }
        # A launch is kept, unless it would keep a large tape alive or has another's weights.
        is_kept = self._source is None and (entry != "gradient" or rows <= _FEW_ROWS)
        run_over_rows(
            device,
            self.derived((entry, half, scaled), bind) if is_kept else bind(device),
            rows,
            {"source": source, "context": context},
            {"result": result, "logProbs": log_probs},
            "query.",
            chunk,
            arguments,
        )

    def export(self) -> Export:
        compiled, context = self.compiled, self.schema.context
        warn_unless_float32(all(own.fits_float32() for pair in compiled.maps for own in pair))
        buffers = {
            "weights": self.layout.pad(self.weights),
            "wires": self._wires(False),
            "marginals": self._marginal_table(False, False),
            "constants": np.array([self.log_constant], np.float32),
        }
        features = [
            context.label(i) if value is None else {context.label(i): value}
            for i, values in enumerate(context.categories)
            for value in values or [None]
        ]
        macros = {
            "EXPORT_DIMS": self.dim,
            "EXPORT_CONTEXT": self.context,
            "EXPORT_ROW_WORDS": compiled.table.row_words,
            "EXPORT_LAYERS": compiled.table.spans[0][1],
            "EXPORT_MIXTURE": ", ".join(map(str, compiled.mixture.values())) or 0,
            "EXPORT_HAS_POINT_MASSES": int(bool(self.point_masses)),
        }
        labels = {"columns": self.schema.names, "context": features}
        return Export("flow", self.kernel("logProb", half=False), buffers, labels, macros)


class DensityQueries(SciPyMethods):
    """The queries of a recipe whose model is a `Distribution`."""

    @property
    @abstractmethod
    def density(self) -> Distribution: ...

    @property
    def point_size(self) -> int:
        return self.density.point_size

    def log_prob(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        """The log density of each row, (n,), in the data's units, or per steradian on the sphere.

        `context` is one context or one for each row. A DataFrame is matched by name, and may hold
        the context columns too. Outside the bounds the result is -inf.
        """
        return self.density.log_prob(x, context, out=out)

    def sample(
        self,
        n: int | None = None,
        context: Data = None,
        *,
        seed: Seed = None,
        out: Output | None = None,
    ) -> Output:
        """Draws of shape (n, d), or (m, n, d) for m contexts. `n=None` draws one for each."""
        return self.density.sample(n, context, seed=seed, out=out)

    def sample_and_log_prob(
        self,
        n: int | None = None,
        context: Data = None,
        *,
        seed: Seed = None,
        out: Pair | None = None,
    ) -> Pair:
        """The draws of `sample`, and their log densities, (n,) or (m, n). `out` is a pair."""
        return self.density.sample_and_log_prob(n, context, seed=seed, out=out)


def plain_rows(x: Data, name: str, columns: int) -> tuple[int, Output]:
    """The number of rows, and their checked values, for points whose columns have no names."""
    if isinstance(x, DeviceArray):
        return device_rows(x, name, columns), x
    table = query_table(x, name, columns, None)
    require_finite(table, name)
    return len(table.values), table.values
