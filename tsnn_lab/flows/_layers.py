"""Turns bijections into a flat list of layers, and that into what a kernel runs.

A kernel holds each kind of layer once, and loops over a table with a row for each layer: `Site` of
shaders/tsnn/flows/state.slang. How bijections are nested and repeated therefore compiles nothing.

A layer's *heads* are the columns that it changes, and its *slots* are the values that it reads.
A *wire* is one word that packs the index of such a value with how to treat it.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import Floats32, InputError
from tsnn_lab.flows._marginals import Domain
from tsnn_lab.flows._priors import Prior
from tsnn_lab.nn import Part
from tsnn_lab.nn.internals import Dense, Layout

MAX_DIMS = 64
MAX_LAYERS = 64
"""The most layers in one `Stack`."""
MAX_ROWS = MAX_DIMS * MAX_LAYERS
MAX_WEIGHTS = 1 << 28
_CAPACITIES = (4, 16, 32, 64, 128, 256)
_HEADER_WORDS = 8
_PLAIN, _COSINE, _SINE, _HIDDEN = (view << 10 for view in range(4))
"""The values of the Slang enum `View`, shifted to their bits in a wire."""


def capacity_for(slots: int) -> int:
    """Rounds up a number of inputs, so that data of other widths can reuse a compiled kernel."""
    return next(capacity for capacity in _CAPACITIES if capacity >= slots)


class Bijection(Part):
    """An invertible map of rows, from the data's side of a flow towards its prior.

    To write one, subclass this as a frozen dataclass, and let `add_to` pass `layers` on to other
    bijections, such as a `CustomBijection` of your own Slang.

    >>> from dataclasses import dataclass
    >>> from tsnn_lab import flows
    >>> @dataclass(frozen=True)
    ... class MixedCoupling(flows.Bijection):
    ...     def add_to(self, layers):
    ...         flows.Chain(flows.LinearMixing(), flows.Coupling()).add_to(layers)
    """

    def add_to(self, layers: "Layers") -> None:
        """Append its layers, starting on the data's side."""
        raise NotImplementedError

    def config(self) -> dict[str, object]:
        """What a flow's `config` says of it."""
        return {"bijection": self}

    def describe(self) -> str:
        """What a flow's summary says of it."""
        return repr(self)


@dataclass(frozen=True)
class Layer:
    slang_type: str
    """An `IBijection`."""
    heads: Sequence[int]
    """The wires of the coordinates that it changes."""
    slots: Sequence[int]
    """The wires of the values that it reads."""
    trunk: int
    """Its network's first dense layer, as an index into `Layers.dense`."""
    head: int
    """The same for its first output layer. `end` is one past its last."""
    end: int
    head_size: int = 0
    """How many parameters it makes for each head. It is 0 for a layer without a network."""


class Layers:
    """The layers of one flow, which its bijections add to.

    Attributes:
        dims: The number of columns.
        context: The number of context features.
    """

    def __init__(
        self,
        domains: Sequence[float],
        context: int,
        orders: NDArray[np.uint32] | np.random.Generator,
    ) -> None:
        self.domains = [Domain(int(domain)) for domain in domains]
        self.dims, self.context = len(self.domains), context
        self.rows: list[Layer] = []
        self.stages = [0]
        """The rows at which `trace` stops."""
        self.dense: list[Dense] = []
        self._random: dict[int, int] = {}
        """The dense layers that start at random, each with the stride of the inputs that do."""
        self._size = 0
        self._rng = orders if isinstance(orders, np.random.Generator) else None
        self._orders = [] if isinstance(orders, np.random.Generator) else orders.tolist()
        self._taken = self._seen = 0
        self._separations = np.zeros((self.dims, self.dims))

    @property
    def room(self) -> int:
        """A bound on half of the columns and the context, which sets the sizes in a kernel."""
        return capacity_for(self.dims // 2 + self.context)

    @property
    def orders(self) -> NDArray[np.uint32]:
        """The column orders that `next_order` has given, (orders, dims). Files keep them."""
        return np.array(self._orders[: self._seen], np.uint32).reshape(-1, self.dims)

    def next_order(self, take: bool = True) -> list[int]:
        """The columns in an order for the next layer. A coupling keeps the first half."""
        if self._taken == len(self._orders):
            if self._rng is None:
                raise ValueError("it has more layers than orders of its columns.")
            order = self._best_split(self._rng)
            self._orders += [order.tolist(), order[::-1].tolist()]
        self._seen, self._taken = self._taken + 1, self._taken + take
        return list(self._orders[self._seen - 1])

    def _best_split(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """The best of some random orders: it separates the most pairs of columns that earlier ones
        did not. A coupling models no dependence between two columns on the same side."""
        kept, separations = self.dims // 2, self._separations
        candidates = [rng.permutation(self.dims) for _ in range(1 if self.dims < 3 else 32)]
        crossings = [np.ix_(order[:kept], order[kept:]) for order in candidates]
        best = int(np.argmax([np.sum(0.25 ** separations[pairs]) for pairs in crossings]))
        separations[crossings[best]] += 1
        separations.T[crossings[best]] += 1
        return np.arange(self.dims) if self.dims < 3 else candidates[best]

    def wire(self, column: int, map_index: int = 0) -> int:
        return column | self.domains[column] << 8 | map_index << 12

    def slots(self, columns: Sequence[int], count: int = 0) -> list[int]:
        """Wires to the context and to these columns, padded to `count` with wires that read 0."""
        slots = list(range(self.dims, self.dims + self.context))
        for i in columns:
            slots += [i | _COSINE, i | _SINE] if self.domains[i] == Domain.CIRCLE else [i | _PLAIN]
        return slots + [_HIDDEN] * (count - len(slots))

    def add_weights(self, dense: Sequence[Dense], features: int = 0) -> int:
        """Append dense layers, and return the index of the first. They start at zero, unless
        `features` gives the first one's inputs for each slot; then they start at random."""
        first = len(self.dense)
        self.dense += dense
        self._size += sum(layer.size for layer in dense)
        if self._size > MAX_WEIGHTS:
            raise InputError(f"A flow can have up to {MAX_WEIGHTS:,} weights.")
        if features:
            self._random |= {first + i: 1 if i else features for i in range(len(dense))}
        return first

    def add(self, layer: Layer, ends_stage: bool = True) -> None:
        if len(self.rows) == MAX_ROWS:
            raise InputError(
                f"A flow can have up to {MAX_ROWS:,} layers, where an Autoregressive counts once "
                "for each column."
            )
        self.rows.append(layer)
        self.stages += [len(self.rows)] * ends_stage

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        """Random trunks, and zeros elsewhere, which make every built-in layer the identity.

        Encoded features start at zero too, so that a flow uses them only where the data ask for it.
        """
        layout = Layout(self.dense)
        weights = np.zeros(layout.count, np.float32)
        pieces = layout.split(weights)
        for index, stride in self._random.items():
            plain, biases = pieces[index][0][:, ::stride], pieces[index][1]
            limit = np.sqrt(3 / max(plain.shape[1], 1))
            plain[:] = rng.uniform(-limit, limit, plain.shape)
            biases[:] = rng.uniform(-limit, limit, biases.shape)
        return weights


def either(name: str, types: Sequence[str]) -> str:
    """The Slang type that is `types[i]` for the index i."""
    united = types[-1]
    for index in range(len(types) - 2, -1, -1):
        united = f"{name}<{index}, {types[index]}, {united}>"
    return united


class LayerTable:
    """The layers and priors of one or more flows, and their weights, one flow after another."""

    def __init__(self, flows: Sequence[tuple[Layers, Prior]]) -> None:
        dims = flows[0][0].dims
        self.dense = [layer for layers, _ in flows for layer in layers.dense]
        rows = [row for layers, _ in flows for row in layers.rows]
        kinds = sorted({row.slang_type for row in rows})
        priors = sorted({prior.slang_type() for _, prior in flows})
        self.macros: dict[str, object] = {
            "FLOW_SIZE": 2 * flows[0][0].room + 1,
            "FLOW_LAYER": either("EitherBijection", kinds),
            "FLOW_HAS_PIECEWISE": int(any("Piecewise" in kind for kind in kinds)),
            "FLOW_HAS_WHITENING": int("Whitening" in kinds),
            "FLOW_PRIOR": either("EitherPrior", priors),
        }
        self.head_size = max(row.head_size for row in rows)
        self.tape_length = 1
        self.spans: list[tuple[int, int]] = []
        """For each flow, the rows of its first layer and of its prior."""
        offsets = np.cumsum([0, *(layer.size for layer in self.dense)]).tolist()
        table: list[list[int]] = []
        for layers, prior in flows:
            self.spans.append((len(table), len(table) + len(layers.rows)))
            taped = [
                0,
                *itertools.accumulate(len(r.heads) * bool(r.head_size) for r in layers.rows),
            ]
            ahead = _weights_ahead(layers.rows)
            if not table:
                self.first_count = offsets[ahead[0]]
            for row, on_tape, until in zip(layers.rows, taped, ahead[1:], strict=False):
                header = [kinds.index(row.slang_type), len(row.heads), len(row.slots)]
                header += [offsets[row.trunk], offsets[row.head], offsets[row.end]]
                header += [offsets[until] - offsets[row.end], on_tape]
                # A layer without slots still reads one.
                table.append([*header, *row.heads, *[0] * (dims - len(row.heads)), *row.slots, 0])
            constants = np.array(prior.constants(), np.float32).view(np.uint32).tolist()
            table.append([priors.index(prior.slang_type()), *[0] * (_HEADER_WORDS - 1), *constants])
            self.tape_length = max(self.tape_length, taped[-1])
            offsets = offsets[len(layers.dense) :]
        self.row_words = max(map(len, table))
        self.words = np.array([row + [0] * (self.row_words - len(row)) for row in table], np.uint32)


def _weights_ahead(rows: Sequence[Layer]) -> list[int]:
    """For each row, and once more for the end: where the next network's dense layers end."""
    ends = [rows[-1].end]
    for row in reversed(rows):
        ends.append(row.end if row.head_size else ends[-1])
    return ends[::-1]
