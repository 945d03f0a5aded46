"""The shape of a flow's networks, and the kernels that it compiles to."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import check_choice, check_int
from tsnn_lab.base._errors import InputError
from tsnn_lab.data._context import MAX_FEATURES
from tsnn_lab.nn import _custom
from tsnn_lab.nn._encodings import Identity, ScalarEncoding
from tsnn_lab.nn._layout import Dense, Layout, layers_type
from tsnn_lab.nn._mlp import check_widths
from tsnn_lab.runtime._backend import Work
from tsnn_lab.runtime._device import KernelSpec
from tsnn_lab.slang._function import Slang
from tsnn_lab.slang._linking import linked_kernel

MAX_DIMS = 64
MAX_LAYERS = 64
MAX_BINS = 64
MAX_DEPTH = 8
MAX_INPUTS = 256
_ACTIVATION = "SiLU"

COUPLINGS = {
    # name: the Slang type, and its parameters as a multiple of the bins plus a constant
    "rational_quadratic": ("RationalQuadratic", 3, 1),
    "affine": ("Affine", 0, 2),
    "piecewise_linear": ("PiecewiseLinear", 1, 2),
    "piecewise_quadratic": ("PiecewiseQuadratic", 2, 1),
}
MIXINGS = ("permutation", "linear")
SLOT_CAPACITIES = (4, 16, 32, 64, 128)
"""A kernel without an encoding serves any number of conditioner inputs up to one of these."""


@dataclass(frozen=True)
class FlowShape:
    dims: int
    layers: int
    bins: int
    hidden: tuple[int, ...]
    coupling: str | Slang = "rational_quadratic"
    mixing: str = "permutation"
    encoding: ScalarEncoding | Slang = Identity()  # noqa: RUF009 (it is frozen)
    context: int = 0
    """The number of context features."""
    circles: int = 0
    """The number of periodic coordinates."""

    def __post_init__(self) -> None:
        for name, value in {
            "dims": check_int("The number of columns", self.dims, 1, MAX_DIMS),
            "layers": check_int("layers", self.layers, 1, MAX_LAYERS),
            "bins": check_int("bins", self.bins, 2, MAX_BINS),
            "hidden": check_widths(self.hidden, 1, MAX_DEPTH),
            "mixing": check_choice("mixing", self.mixing, MIXINGS),
            "context": check_int("context", self.context, 0, MAX_FEATURES),
            "circles": check_int("circles", self.circles, 0, self.dims),
        }.items():
            object.__setattr__(self, name, value)
        if isinstance(self.coupling, Slang):
            _custom.coupling_type(self.coupling)
            _custom.check_bijection(self.coupling)
        else:
            check_choice("coupling", self.coupling, COUPLINGS)
        if not isinstance(self.encoding, ScalarEncoding | Slang):
            raise InputError(
                "encoding must be Identity, Frequency, TriangleWave or OneBlob from tsnn_lab.nn, "
                f"or a Slang function; got {self.encoding!r}."
            )
        if self.slots * self.features > MAX_INPUTS:
            raise InputError(
                f"A conditioner takes up to {MAX_INPUTS} inputs, and this encoding makes "
                f"{self.slots * self.features:,} of {self.slots} values. Use a smaller encoding."
            )

    @property
    def kept(self) -> int:
        """The coordinates that a layer leaves alone and conditions on."""
        return self.dims // 2

    @property
    def heads(self) -> int:
        return self.dims - self.kept

    @property
    def slots(self) -> int:
        """The values that a conditioner sees. A periodic coordinate gives two."""
        return self.kept + min(self.circles, self.kept) + self.context

    @property
    def features(self) -> int:
        """The inputs for each slot: the value, then its encoding."""
        return 1 if self.encoding == Identity() else 1 + self._encoding_type[1]

    @property
    def head_size(self) -> int:
        return self._coupling_type[1]

    @functools.cached_property
    def _encoding_type(self) -> tuple[str, int]:
        """Its Slang type, and its number of features."""
        if isinstance(self.encoding, Slang):
            return _custom.scalar_encoding_type(self.encoding)
        return self.encoding._scalar_type, self.encoding._features

    @functools.cached_property
    def _coupling_type(self) -> tuple[str, int]:
        """Its Slang type, and its parameters, with the two of `Transform`."""
        if isinstance(self.coupling, Slang):
            slang_type, count = _custom.coupling_type(self.coupling)
            return slang_type, count + 2
        name, per_bin, more = COUPLINGS[self.coupling]
        count = per_bin * self.bins + more
        return f"{name}<{self.bins}, {count}>", count

    @property
    def _slot_capacity(self) -> int:
        if self.features > 1:
            return max(self.slots, 1)
        return next(capacity for capacity in SLOT_CAPACITIES if capacity >= self.slots)

    @property
    def _mixed_capacity(self) -> int:
        return min(self._slot_capacity + 1, MAX_DIMS // 2)

    def _layer_parts(self) -> tuple[list[Dense], list[Dense], list[Dense]]:
        """A layer's mixing, trunk and heads."""
        room = self._mixed_capacity
        shears = [
            Dense(inputs, outputs, False, capacity=(room, room))
            for inputs, outputs in ((self.heads, self.kept), (self.kept, self.heads))
        ]
        capacity = (self._slot_capacity * self.features, 0)
        first = Dense(self.slots * self.features, self.hidden[0], capacity=capacity)
        trunk = [first, *itertools.starmap(Dense, itertools.pairwise(self.hidden))]
        heads = [Dense(self.hidden[-1], self.head_size)] * self.heads
        return shears * (self.mixing == "linear"), trunk, heads

    def layout(self) -> Layout:
        mixing, trunk, heads = self._layer_parts()
        layers = [(mixing if i % 2 == 0 else []) + trunk + heads for i in range(self.layers)]
        return Layout(list(itertools.chain(*layers)))

    def macros(self) -> dict[str, object]:
        """What recipes/flow_shape.slang needs."""
        slots = self._slot_capacity
        inputs = slots * self.features
        linear = self.mixing == "linear"
        return {
            "FLOW_SIZE": 2 * slots + 1,
            "FLOW_SLOTS": slots,
            "FLOW_FEATURES": self.features,
            "FLOW_INPUTS": inputs,
            "FLOW_WIDTH": self.hidden[-1],
            "FLOW_HEAD_SIZE": self.head_size,
            "FLOW_ENCODING": self._encoding_type[0],
            "FLOW_MIXING": f"LinearMixing<{self._mixed_capacity}>" if linear else "NoMixing",
            "FLOW_TRUNK": layers_type(
                (inputs, *self.hidden), _ACTIVATION, [True] * len(self.hidden)
            ),
            "FLOW_ACTIVATION": _ACTIVATION,
            "FLOW_SPLINE": self._coupling_type[0],
        }

    def kernel(self, entry: str, half: bool) -> KernelSpec:
        return linked_kernel("recipes/flow.slang", entry, self.macros(), half)

    def for_training(self, spec: KernelSpec, batch_size: int) -> KernelSpec:
        return replace(spec, work=Work("train flow", batch_size, self.head_size))

    def initial_order(self, rng: np.random.Generator) -> NDArray[np.uint32]:
        """Layers come in pairs: a split of the coordinates, then its reverse.

        Each split is the one among several that separates the most pairs of coordinates not yet
        separated, since a layer models no dependence between two that are on the same side.
        """
        separations = np.zeros((self.dims, self.dims))
        orders = []
        for _ in range(0, self.layers, 2):
            candidates = [rng.permutation(self.dims) for _ in range(1 if self.dims < 3 else 32)]
            crossings = [np.ix_(order[: self.kept], order[self.kept :]) for order in candidates]
            best = int(np.argmax([np.sum(0.25 ** separations[pairs]) for pairs in crossings]))
            separations[crossings[best]] += 1
            separations.T[crossings[best]] += 1
            order = np.arange(self.dims) if self.dims < 3 else candidates[best]
            orders += [order, order[::-1]]
        return np.array(orders[: self.layers], np.uint32)

    def initial_weights(self, layout: Layout, rng: np.random.Generator) -> NDArray[np.float32]:
        """Random trunks, and zeros elsewhere, which make every layer the identity.

        Encoded features start at zero too, so that a flow uses them only where the data ask for it.
        """
        mixing, trunk, heads = self._layer_parts()
        weights = np.zeros(layout.count, np.float32)
        pieces = layout.split(weights)
        for layer in range(self.layers):
            start = (layer // 2 + 1) * len(mixing) + layer * (len(trunk) + len(heads))
            for depth, (matrix, biases) in enumerate(pieces[start : start + len(trunk)]):
                plain = matrix if depth else matrix[:, :: self.features]
                limit = np.sqrt(3 / max(plain.shape[1], 1))
                plain[:] = rng.uniform(-limit, limit, plain.shape)
                biases[:] = rng.uniform(-limit, limit, biases.shape)
        return weights
