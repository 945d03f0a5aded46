"""The shape of a flow's networks, and the kernels that it compiles to."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab._checks import check_int
from tsnn_lab._errors import InputError
from tsnn_lab.nn._layout import Dense, Layout, layers_type
from tsnn_lab.runtime._device import KernelSpec

MAX_DIMS = 64
MAX_LAYERS = 64
MAX_BINS = 64
MAX_WIDTH = 256
MAX_DEPTH = 8
CAPACITIES = (8, 32, 64)
"""A kernel serves any number of dimensions up to one of these."""
import os
_ACTIVATION = os.environ.get("ACT", "SiLU")


@dataclass(frozen=True)
class FlowShape:
    dims: int
    layers: int
    bins: int
    hidden: tuple[int, ...]

    def __post_init__(self) -> None:
        for name, value in {
            "dims": check_int("The number of columns", self.dims, 1, MAX_DIMS),
            "layers": check_int("layers", self.layers, 1, MAX_LAYERS),
            "bins": check_int("bins", self.bins, 2, MAX_BINS),
            "hidden": _check_hidden(self.hidden),
        }.items():
            object.__setattr__(self, name, value)

    @property
    def kept(self) -> int:
        """The coordinates that a layer leaves alone and conditions on."""
        return self.dims // 2

    @property
    def heads(self) -> int:
        return self.dims - self.kept

    @property
    def head_size(self) -> int:
        return 3 * self.bins + 1

    @property
    def _capacity(self) -> int:
        return next(capacity for capacity in CAPACITIES if capacity >= self.dims)

    def layout(self) -> Layout:
        first = Dense(self.kept, self.hidden[0], capacity=self._capacity // 2)
        trunk = [first, *itertools.starmap(Dense, itertools.pairwise(self.hidden))]
        heads = [Dense(self.hidden[-1], self.head_size)] * self.heads
        return Layout([*trunk, *heads] * self.layers)

    def kernel(self, entry: str, half: bool) -> KernelSpec:
        inputs = self._capacity // 2
        macros = {
            "FLOW_MAX_DIMS": self._capacity,
            "FLOW_MAX_KEPT": inputs,
            "FLOW_WIDTH": self.hidden[-1],
            "FLOW_HEAD_SIZE": self.head_size,
            "FLOW_TRUNK": layers_type((inputs, *self.hidden), _ACTIVATION, bias=True),
            "FLOW_ACTIVATION": _ACTIVATION,
            "FLOW_TRANSFORM": f"RationalQuadratic<{self.bins}, {self.head_size}>",
        }
        return KernelSpec.of("recipes/flow.slang", entry, macros, half)

    def initial_order(self, rng: np.random.Generator) -> NDArray[np.uint32]:
        """Layers come in pairs: a random split of the coordinates, then its reverse."""
        shuffles = [rng.permutation(self.dims) for _ in range(0, self.layers, 2)]
        if self.dims == 2:  # alternate strictly
            shuffles = [np.arange(2)] * len(shuffles)
        pairs = [order for shuffle in shuffles for order in (shuffle, shuffle[::-1])]
        return np.array(pairs[: self.layers], np.uint32)

    def initial_weights(self, layout: Layout, rng: np.random.Generator) -> NDArray[np.float32]:
        """Random trunks and zero heads, which make every layer the identity."""
        weights = np.zeros(layout.count, np.float32)
        for i, (matrix, biases) in enumerate(layout.split(weights)):
            if i % (len(self.hidden) + self.heads) < len(self.hidden):
                limit = np.sqrt(float(os.environ.get("INIT", 3)) / max(matrix.shape[1], 1))
                matrix[:] = rng.uniform(-limit, limit, matrix.shape)
                biases[:] = rng.uniform(-limit, limit, biases.shape)
        return weights


def _check_hidden(hidden: Any) -> tuple[int, ...]:
    if not isinstance(hidden, tuple | list | np.ndarray) or not 1 <= len(hidden) <= MAX_DEPTH:
        raise InputError(
            f"hidden must list the widths of 1 to {MAX_DEPTH} layers, such as (64, 64), "
            f"got {hidden!r}."
        )
    return tuple(check_int("A width in hidden", width, 1, MAX_WIDTH) for width in hidden)
