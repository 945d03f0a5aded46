"""Flow and Mixture."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tsnn_lab.base import (
    Arrays,
    Data,
    Floats,
    Floats32,
    InputError,
    Record,
    Seed,
    check_int,
    generator,
)
from tsnn_lab.data import MAX_FEATURES, ContextColumns, Schema, Table, read_for_fit, real_array
from tsnn_lab.flows._bijections import SplineLayers, check_bijection
from tsnn_lab.flows._distribution import Compiled, Distribution, plain_rows
from tsnn_lab.flows._layers import MAX_DIMS, Bijection, Layers, LayerTable
from tsnn_lab.flows._marginals import Domain, Kind, Marginals, Support
from tsnn_lab.flows._priors import Normal, Prior, Uniform
from tsnn_lab.nn.internals import Dense, Layout, check_precision, from_json, to_json
from tsnn_lab.runtime import Output, Stream, output_array, requested_kind, takes_cuda_arrays

MAX_MEMBERS = 64
MARGINAL_ROWS = 50_000
"""The most rows that the map of a column is fitted to."""
Maps = tuple[Marginals, Marginals]
"""The fixed maps of the columns and of the context."""
Orders = NDArray[np.uint32] | np.random.Generator
"""How couplings split the columns: saved orders, or a generator to draw them with."""


class Flow(Distribution):
    """A density made of a bijection and a prior. It answers queries before any training.

    It takes the data as they are, and learns best where they are within a few units of zero. For
    data in other units, or with named or categorical columns, make it with `Flow.for_data`.

    Args:
        bijection: From the data's side to the prior's, such as `Stack(Coupling(), layers=6)`.
        prior: By default `Normal()`.
        dim: The number of columns, up to 64.
        context: The number of values that it is conditioned on, up to 64.
        bounds: A `(lower, upper)` pair for each column, one pair for all, or a dict of pairs by
            column. None is an open side.
        periodic: The columns that wrap around at their bounds.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".
        precision: "auto" trains on half operands where the device has them and answers in float32;
            "half" also answers with them; "float32" never uses them.
        seed: Fixes the initial weights and how couplings split the columns.

    >>> from tsnn_lab import flows, nn
    >>> layer = flows.Coupling(flows.Spline(bins=8), nn.MLP((64, 64)))
    >>> flow = flows.Flow(flows.Stack(layer, layers=6), flows.Normal(), dim=8)
    >>> flow.log_prob(flow.sample(1000, seed=0)).shape
    (1000,)
    """

    def __init__(
        self,
        bijection: Bijection,
        prior: Prior | None = None,
        *,
        dim: int,
        context: int = 0,
        bounds: Data = None,
        periodic: Data = None,
        device: str | None = None,
        precision: str | None = None,
        seed: Seed = 0,
    ) -> None:
        dim, uniform = check_int("dim", dim, 1, MAX_DIMS), isinstance(prior, Uniform)
        given = ContextColumns(None, (None,) * check_int("context", context, 0, MAX_FEATURES))
        bounds = (0, 1) if uniform and bounds is None else bounds
        support = Support.from_settings(bounds, periodic, Table(np.empty((0, dim))))
        plain = np.tile([Kind.LINEAR, Domain.LINE, 0, 1, 1, 0, -np.inf, np.inf, 0], (context, 1))
        maps = Marginals.plain(support, uniform), Marginals.from_array(plain)
        self._assemble(bijection, prior, Schema(dim, None, given), maps, rng := generator(seed))
        self._start(rng, device, precision)

    @classmethod
    def for_data(
        cls,
        bijection: Bijection,
        prior: Prior | None = None,
        *,
        x: Data,
        context: Data = None,
        bounds: Data = None,
        periodic: Data = None,
        device: str | None = None,
        precision: str | None = None,
        seed: Seed = 0,
    ) -> Self:
        """An untrained flow for rows like `x`, (n, dim), with contexts like `context`.

        It takes their names and categories. Each column first passes through a fixed map, fitted
        to its quantiles, that makes it roughly standard normal whatever its unit, offset or skew.

        >>> from tsnn_lab import datasets, flows
        >>> x = datasets.load("penguins")[["body_mass_g", "bill_length_mm"]]
        >>> flows.Flow.for_data(flows.Stack(flows.Coupling(), layers=4), x=x).columns
        ('body_mass_g', 'bill_length_mm')
        """
        schema, samples = read_for_fit(x, None, context, None, None, "raise")
        check_int("The number of columns", schema.dims, 1, MAX_DIMS)
        check_int("The number of rows", len(samples), 2)
        support = Support.from_settings(bounds, periodic, samples.x)
        support.require_inside(samples.x, "x")
        drawn = samples.draw(MARGINAL_ROWS, rng := generator(seed))
        uniform, steps = isinstance(prior, Uniform), np.zeros(schema.dims)
        maps = (
            Marginals.for_coordinates(drawn.x.values, support, steps, uniform),
            Marginals.for_context(drawn.context.values, schema.context.indicators),
        )
        return cls.assembled(bijection, prior, schema, maps, rng)._start(rng, device, precision)

    @classmethod
    def assembled(
        cls, bijection: Bijection, prior: Prior | None, schema: Schema, maps: Maps, orders: Orders
    ) -> Self:
        """A flow with zero weights, for a recipe that has fitted the fixed maps itself."""
        flow = cls.__new__(cls)
        flow._assemble(bijection, prior, schema, maps, orders)
        return flow

    def _assemble(
        self, bijection: Bijection, prior: Prior | None, schema: Schema, maps: Maps, orders: Orders
    ) -> None:
        self.bijection = check_bijection(bijection)
        self.prior = Normal() if prior is None else prior
        if not isinstance(self.prior, Prior):
            raise InputError(f"prior must be one like flows.Normal(), got {prior!r}.")
        self.schema, (self.marginals, self.context_marginals) = schema, maps
        self.notes: Record = {}
        """JSON values that a recipe saves with it."""
        self.layers = Layers(maps[0].domain.tolist(), self.context, orders)
        bijection.add_to(self.layers)
        if not self.layers.rows:
            raise InputError(f"{bijection!r} adds no layer to the flow.")
        on_line = self.layers.domains.count(Domain.LINE)
        self.log_constant = self.marginals.log_constant + on_line * self.prior.log_constant()
        table = LayerTable([(self.layers, self.prior)])
        macros = table.macros | {"FLOW_IS_MIXTURE": 0}
        self.compiled = Compiled(table, macros, table.words.ravel(), [maps], {}, {})
        self.layout = Layout(table.dense)
        # These zeros take no memory, since a damaged file may claim any number of weights.
        self._weights = np.broadcast_to(np.float32(0), self.layout.count)

    def _start(self, rng: np.random.Generator, device: str | None, precision: str | None) -> Self:
        requested_kind(device)
        check_precision(precision)
        self.device, self.precision, self.weights = device, precision, self.initial_weights(rng)
        return self

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        return self.layers.initial_weights(rng)

    @property
    def latent_support(self) -> Floats:
        """The bounds of the latent space, (dim, 2), with infinities for open sides."""
        on_line = self.marginals.domain == Domain.LINE
        return np.where(on_line[:, None], [-np.inf, np.inf], [0.0, 1.0])

    @property
    def depth(self) -> int:
        """The number of layers. A `LinearMixing` counts with the layer after it."""
        return len(self._stops) - 1

    @property
    def _stops(self) -> list[int]:
        return sorted({*self.layers.stages, len(self.layers.rows)}, reverse=True)

    @takes_cuda_arrays
    def to_latent(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        """The rows in the prior's space, (n, dim). A uniform coordinate is from 0 to 1."""
        rows, points, contexts = self.read_points(x, context, inside=True)
        latent = Stream(output_array(out, (rows, self.dim), np.float64), self.dim)
        self.run("logProb", rows, points, source=points, context=contexts, result=latent)
        return latent.array

    @takes_cuda_arrays
    def from_latent(
        self, z: Data, context: Data = None, *, out: Output | None = None, layers: int | None = None
    ) -> Output:
        """The inverse of `to_latent`, (n, dim). With `layers`, it undoes only that many."""
        stop = -1 if layers is None else self._stops[check_int("layers", layers, 0, self.depth)]
        rows, z = plain_rows(z, "z", self.dim)
        uniform = self.marginals.domain != Domain.LINE
        if isinstance(z, np.ndarray) and (np.abs(z[:, uniform] - 0.5) > 0.5 + 1e-6).any():
            raise InputError("A latent coordinate with a uniform prior must be from 0 to 1.")
        points = self.draw_stream(out, (rows,))
        points = points if layers is None else replace(points, convert=np.asarray)
        source = Stream(z, self.dim, lambda values: np.clip(values, -1e15, 1e15, dtype=np.float64))
        more, contexts = {"key": (0, 0), "stop": stop}, self.read_contexts(None, context, rows)
        self.run("draw", rows, points, more, source=source, context=contexts, result=points)
        return points.array

    def trace(self, z: Data, context: Data = None) -> Floats:
        """Latent points, then after each layer, then in the data's units: (depth + 2, n, dim)."""
        stages = [*range(self.depth + 1), None]
        return np.stack([np.asarray(self.from_latent(z, context, layers=n)) for n in stages])

    def _rounding_steps(self) -> dict[object, float]:
        steps = zip(self.columns or range(self.dim), self.marginals.jitter.tolist(), strict=True)
        return {label: step for label, step in steps if step}

    def config(self) -> dict[str, object]:
        names = {Normal(): "normal", Uniform(): "uniform"}
        return {
            **self.bijection.config(),
            "prior": names.get(self.prior, self.prior),
            "bounds": list(map(tuple, self.support.tolist())),
            "periodic": np.flatnonzero(self.marginals.support.periodic).tolist(),
            "dequantized": self._rounding_steps(),
            "point_masses": self.point_masses,
        }

    def summary(self) -> list[tuple[str, str]]:
        given, steps = self.schema.context, self._rounding_steps()
        rows = {
            "columns": ", ".join(self.columns or [str(self.dim)]),
            "context": ", ".join(given.names or [str(len(given.categories))]) * bool(self.context),
            "dequantised": ", ".join(f"{name} by {step:g}" for name, step in steps.items()),
            "point masses": ", ".join(
                f"{name} = {value:g} ({share:.1%})"
                for name, masses in self.point_masses.items()
                for value, share in masses.items()
            ),
            "layers": self.bijection.describe(),
            "prior": repr(self.prior) * (self.prior != Normal()),
        }
        return [(name, text) for name, text in rows.items() if text]

    def to_saved(self) -> tuple[Record, Arrays]:
        record = {
            "bijection": to_json(self.bijection),
            "prior": to_json(self.prior),
            "dims": self.dim,
            "categories": to_json(self.schema.context.categories),
            "notes": self.notes,
        }
        maps = np.concatenate([self.marginals.to_array(), self.context_marginals.to_array()])
        arrays = {"order": self.layers.orders, "marginals": maps, **_saved_names(self.schema)}
        return record, arrays | ({"masses": self.marginals.masses} if self.point_masses else {})

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        if "shape" in record:
            record, arrays = _from_version_1(record, arrays)
        dims = check_int("dims", record["dims"], 1, MAX_DIMS)
        given = ContextColumns(None, from_json(record["categories"]))
        order = arrays["order"].astype(np.uint32).reshape(-1, dims)
        table = arrays["marginals"].astype(np.float64).reshape(dims + given.features, -1)
        own = Marginals.from_array(table[:dims]).with_masses(arrays.get("masses", np.empty(0)))
        maps = own, Marginals.from_array(table[dims:])
        # Kernels index with these, so they must be right whatever the file says.
        if (np.sort(order) != np.arange(dims)).any() or len(maps[0].domain) != dims:
            raise ValueError("its layers do not match its columns.")
        parts = from_json(record["bijection"]), from_json(record["prior"])
        flow = cls.assembled(*parts, _named(Schema(dims, None, given), arrays), maps, order)
        if arrays["weights"].size < flow.layout.count:
            raise ValueError(f"its layers need {flow.layout.count:,} weights.")
        flow.notes = dict(record["notes"])
        return flow


def _saved_names(schema: Schema) -> Arrays:
    """Column names are saved as an array, not in the record. A checkpoint is matched to its model
    by the record, and a new flow has no names until it is trained."""
    names = [schema.names, schema.context.names]
    return {"names": np.frombuffer(json.dumps(names).encode(), np.uint8)} if any(names) else {}


def _named(schema: Schema, arrays: Arrays) -> Schema:
    if "names" not in arrays:
        return schema
    own, given = (names and tuple(map(str, names)) for names in json.loads(bytes(arrays["names"])))
    features = len(schema.context.categories)
    if (own and len(own) != schema.dims) or (given and len(given) != features):
        raise ValueError("its names do not match its columns.")
    return Schema(schema.dims, own, replace(schema.context, names=given))


def _from_version_1(record: Record, arrays: Arrays) -> tuple[Record, Arrays]:
    """Reads format version 1. It holds `SplineLayers` settings; its marginals imply the prior."""
    shape = {name: from_json(value) for name, value in record["shape"].items()}
    dims, _, _ = map(shape.pop, ("dims", "context", "circles"))
    given = ContextColumns(*from_json(record["context"]))
    domains = arrays["marginals"].reshape(dims + given.features, -1)[:dims, 1]
    return {
        "bijection": to_json(SplineLayers(**shape)),
        "prior": to_json(Normal() if Domain.LINE in domains else Uniform()),
        "dims": dims,
        "categories": to_json(given.categories),
        "notes": {"validation_share": record["validation_share"]},
    }, {**arrays, **_saved_names(Schema(dims, from_json(record["names"]), given))}


class Mixture(Distribution):
    """A weighted sum of flows. Training changes the flows and their shares together.

    The members may differ in their layers, priors and bounds. They are copied, so training the
    mixture leaves the flows that you passed as they are. Every row runs through every member.

    Args:
        members: Up to 64 flows or mixtures with the same columns, context, periodic columns and
            point masses.
        shares: The members' first weights, (members,). By default they are equal.

    >>> from tsnn_lab import flows
    >>> f, g = (flows.Flow(flows.Affine(), p, dim=2) for p in (flows.Normal(), flows.StudentT()))
    >>> flows.Mixture([f, g], shares=[3, 1]).shares.round(2).tolist()
    [0.75, 0.25]
    """

    def __init__(
        self, members: Sequence["Flow | Mixture"], shares: ArrayLike | None = None
    ) -> None:
        kinds = Flow | Mixture
        if not isinstance(members, list | tuple) or not all(isinstance(m, kinds) for m in members):
            raise InputError(f"members must be a list of flows.Flow, got {members!r}.")
        given = np.ones(len(members)) if shares is None else real_array(shares, "shares")
        if given.shape != (len(members),) or not (np.isfinite(given) & (given > 0)).all():
            raise InputError(f"shares must be {len(members)} positive numbers, got {shares!r}.")
        flows: list[Flow] = []
        logits: list[float] = []
        for member, share in zip(members, given / given.sum(), strict=True):
            flows += member.members if isinstance(member, Mixture) else [member]
            within = member.shares if isinstance(member, Mixture) else np.ones(1)
            logits += list(np.log(share * within))
        check_int("The number of members", len(flows), 1, MAX_MEMBERS)
        first = flows[0]
        self._flows = [flow.with_weights(flow.weights) for flow in flows]
        self.schema, self.context_marginals = _shared_schema(flows), first.context_marginals
        lower, upper = np.array([flow.support for flow in flows]).T
        self.marginals = replace(first.marginals, lower=lower.min(axis=1), upper=upper.max(axis=1))
        self.log_constant, self.device = first.log_constant, first.device
        self.precision = first.precision

        table = LayerTable([(flow.layers, flow.prior) for flow in flows])
        constants = np.array([f.log_constant - first.log_constant for f in flows], np.float32)
        words = np.column_stack([np.array(table.spans, np.uint32), constants.view(np.uint32)])
        self.layout = Layout([*table.dense, Dense(0, len(flows))])
        macros, maps = table.macros | {"FLOW_IS_MIXTURE": 1}, [f.compiled.maps[0] for f in flows]
        wires, offset = np.concatenate([table.words, words], axis=None), Layout(table.dense).size
        fields = {"members": len(flows), "memberTable": table.words.size, "logitOffset": offset}
        self.compiled = Compiled(table, macros, wires, maps, fields, {})
        self.weights = np.concatenate([*(flow.weights for flow in flows), logits - np.max(logits)])

    @property
    def members(self) -> list[Flow]:
        """Copies of the flows, with the weights that they now have."""
        parts = np.split(self.weights, np.cumsum([flow.layout.count for flow in self._flows]))
        flows = [flow.with_weights(part) for flow, part in zip(self._flows, parts, strict=False)]
        for flow in flows:
            flow.schema, flow.device, flow.precision = self.schema, self.device, self.precision
        return flows

    @property
    def shares(self) -> Floats:
        """The members' weights, (members,). They add up to 1."""
        logits = self.weights[-len(self._flows) :].astype(np.float64)
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits)))

    def to_latent(self, x: Data, context: Data = None) -> Floats:
        """The rows in each member's latent space: (members, n, dim)."""
        return np.stack([np.asarray(flow.to_latent(x, context)) for flow in self.members])

    def from_latent(self, z: ArrayLike, context: Data = None) -> Floats:
        """Each member's image of `z`, which is (n, dim) or (members, n, dim): (members, n, dim)."""
        pairs = self._with_latents(z)
        return np.stack([np.asarray(flow.from_latent(own, context)) for flow, own in pairs])

    def trace(self, z: ArrayLike, context: Data = None) -> list[Floats]:
        """Each member's `trace`, (depth + 2, n, dim). `z` is as for `from_latent`."""
        return [flow.trace(own, context) for flow, own in self._with_latents(z)]

    def _with_latents(self, z: ArrayLike) -> list[tuple[Flow, Data]]:
        each = np.asanyarray(z) if np.ndim(z) == 3 else [z] * len(self._flows)
        if len(each) != len(self._flows):
            raise InputError(f"z must have points for {len(self._flows)} members, got {len(each)}.")
        return list(zip(self.members, each, strict=True))

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        logits = np.zeros(len(self._flows), np.float32)
        return np.concatenate([*(flow.initial_weights(rng) for flow in self._flows), logits])

    def summary(self) -> list[tuple[str, str]]:
        pairs = zip(self.shares, self._flows, strict=True)
        return [(f"{share:.1%}", f"{f.bijection.describe()}, {f.prior!r}") for share, f in pairs]

    def to_saved(self) -> tuple[Record, Arrays]:
        saved = [flow.to_saved() for flow in self._flows]
        arrays = {f"{k}.{name}": a for k, (_, own) in enumerate(saved) for name, a in own.items()}
        return {"members": [record for record, _ in saved]}, {**arrays, **_saved_names(self.schema)}

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        check_int("The number of members", len(record["members"]), 1, MAX_MEMBERS)
        flows = []
        for k, member in enumerate(record["members"]):
            own = {n.partition(".")[2]: a for n, a in arrays.items() if n.startswith(f"{k}.")}
            flows.append(Flow.from_saved(member, own | {"weights": arrays["weights"]}))
        mixture = cls(flows)
        mixture.schema = _named(mixture.schema, arrays)
        return mixture


def _shared_schema(flows: Sequence[Flow]) -> Schema:
    """Members without names take those of the others."""
    names = [flow.columns for flow in flows if flow.columns]
    given = [flow.schema.context.names for flow in flows if flow.schema.context.names]
    traits: dict[str, Sequence[object]] = {
        "numbers of columns": [flow.dim for flow in flows],
        "contexts": [flow.schema.context.categories for flow in flows],
        "column names": names,
        "context names": given,
        "point masses": [flow.marginals.masses[:, :2].tolist() for flow in flows],
        "periods": [
            [(i, *f.support[i].tolist()) for i in range(f.dim) if f.marginals.support.periodic[i]]
            for f in flows
        ],
    }
    for name, values in traits.items():
        for other in (value for value in values if value != values[0]):
            raise InputError(f"A mixture's members have different {name}: {values[0]} and {other}.")
    context = replace(flows[0].schema.context, names=next(iter(given), None))
    return Schema(flows[0].dim, next(iter(names), None), context)
