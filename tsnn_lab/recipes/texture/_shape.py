"""The grids and the network of a texture, and their packed form. See shaders/tsnn/textures/."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tsnn_lab.base import AnyArray, Arrays, Floats32, Indices, InputError, check_flag, check_int
from tsnn_lab.data import MAX_CHANNELS, MAX_SIDE
from tsnn_lab.nn import MLP
from tsnn_lab.nn.internals import CellTable, Layout, check_widths, round_up
from tsnn_lab.runtime import KernelSpec

MAX_FEATURES = 16
MAX_BITS = 8
MAX_CELLS = (1 << 27) - 1
"""The optimiser keeps 32 bytes for each cell, and their addresses must fit in 32 bits."""
MAX_RESERVE = 1 << 30
PLACE_INPUTS = 4
GAIN = 12.0
"""A weight times this is a feature, from -1 to 1. It thus sets the features' learning rate."""
_CHUNK = 1 << 18
"""The vertices that are packed at once. A multiple of 8 makes each chunk start on a byte."""


class Grid(NamedTuple):
    """The fields of `FeatureGrid` in tsnn/textures/pyramid.slang."""

    width: int
    height: int
    first_vertex: int
    first_bit: int
    features: int
    bits: int
    wider: int

    @property
    def vertices(self) -> int:
        return self.width * self.height

    @property
    def feature_bits(self) -> list[int]:
        return [self.bits + (i < self.wider) for i in range(self.features)]

    @property
    def end_bit(self) -> int:
        return self.first_bit + round_up(self.vertices * sum(self.feature_bits), 8)


@dataclass(frozen=True)
class TextureShape:
    width: int
    height: int
    channels: int
    mips: bool
    wrap: bool
    hidden: tuple[int, ...]
    features: tuple[int, ...]
    """The features of a vertex in each grid that mip 0 reads, finest first. The further grids of
    coarser mips are like the last."""
    bits: tuple[int, ...]
    """For the same grids, the bits of all of a vertex's features together."""
    reserve: int = 0
    """The most bytes that corrections take."""
    twins: tuple[tuple[int, int], ...] = ()
    """The first channel of each normal map that is decoded as another's mirror image, and that of
    the other. Nothing is stored for a twin."""

    def __post_init__(self) -> None:
        for name, value in {
            "width": check_int("The width", self.width, 1, MAX_SIDE),
            "height": check_int("The height", self.height, 1, MAX_SIDE),
            "channels": check_int("The number of channels", self.channels, 1, MAX_CHANNELS),
            "mips": check_flag("mips", self.mips),
            "wrap": check_flag("wrap", self.wrap),
            "hidden": check_widths(self.hidden, 0, 8),
            "reserve": check_int("reserve", self.reserve, 0, MAX_RESERVE),
            "features": tuple(check_int("features", n, 0, MAX_FEATURES) for n in self.features),
            "bits": tuple(
                check_int("bits", bits, count, count * MAX_BITS)
                for bits, count in zip(self.bits, self.features, strict=True)
            ),
            "twins": tuple(
                tuple(
                    check_int("A twin's channel", at, 0, self.channels - 3) for at in (own, other)
                )
                for own, other in self.twins
            ),
        }.items():
            object.__setattr__(self, name, value)
        if (self.sources[self.sources] != self.sources).any():
            raise InputError(f"A texture cannot have the twins {self.twins}.")
        ordered = list(self.features) == sorted(self.features)
        if not (ordered and 2 <= len(self.features) <= 8 and self.features[-1]):
            raise InputError(f"A texture cannot have grids of {self.features} features.")

    @property
    def sources(self) -> Indices:
        """For each channel, the one whose stored bits it is decoded from."""
        sources = np.arange(self.channels)
        for own, other in self.twins:
            sources[own : own + 3] = range(other, other + 3)
        return sources

    @property
    def own_channels(self) -> int:
        return self.channels - 3 * len(self.twins)

    @property
    def levels(self) -> int:
        """How many coarser grids a block reads, besides its own."""
        return len(self.features) - 1

    @property
    def fine(self) -> int:
        """The features that a block reads at each of its corners."""
        return max(self.features[1] if self.mips else self.features[0], 1)

    @property
    def coarse(self) -> int:
        return self.features[-1]

    @property
    def inputs(self) -> int:
        return PLACE_INPUTS + 4 * self.fine + self.levels * self.coarse

    @property
    def mip_sizes(self) -> list[tuple[int, int]]:
        count = max(self.width, self.height).bit_length() if self.mips else 1
        return [(max(self.width >> mip, 1), max(self.height >> mip, 1)) for mip in range(count)]

    @functools.cached_property
    def grids(self) -> list[Grid]:
        """The grids, finest first. A file stores them coarsest first."""
        grids, start = [], (0, 0)
        for level in reversed(range(len(self.mip_sizes) + self.levels)):
            sides = (-(-n // (2 << level)) + (not self.wrap) for n in (self.width, self.height))
            kind = min(level, self.levels)
            features, bits = self.features[kind], self.bits[kind]
            grid = Grid._make((*sides, *start, features, *divmod(bits, max(features, 1))))
            grids.append(grid)
            start = grid.first_vertex + grid.vertices, grid.end_bit
        return grids[::-1]

    @property
    def network(self) -> MLP:
        return MLP(self.hidden, "silu")

    @functools.cached_property
    def layout(self) -> Layout:
        tables = [CellTable(0, 0, 0, 0)]
        for pair in range((self.coarse + 1) // 2):
            cells = sum(grid.vertices for grid in self.grids if grid.features > 2 * pair)
            touches, last = 4 * (self.levels + (self.fine > 2 * pair)), tables[-1]
            tables.append(
                CellTable(last.first + last.cells, cells, last.first_touch + last.touches, touches)
            )
        return Layout(self.network.dense_layers(self.inputs, 4 * self.channels), tables[1:])

    @property
    def network_bytes(self) -> int:
        twin_outputs = 4 * (self.channels - self.own_channels)
        return 2 * (self.layout.networks.count - twin_outputs * (self.layout.layers[-1].inputs + 1))

    def _stored_weights(self) -> tuple[Indices, Indices]:
        """Which of the network's weights a file has, and where among those each weight is."""
        places = np.arange(self.layout.networks.count)
        outputs = (self.channels * np.arange(4)[:, None] + self.sources).ravel()
        for part in self.layout.networks.split(places)[-1]:  # type: ignore[arg-type]
            part[:] = part[outputs]
        return np.unique(places, return_inverse=True)

    def whole_network(self, stored: Arrays) -> AnyArray:
        """The network of a file, with the outputs of any twins put back."""
        return np.asarray(stored["network"][self._stored_weights()[1]])

    @property
    def stored_bytes(self) -> int:
        return self.network_bytes + self.grids[0].end_bit // 8 + self.reserve

    @property
    def values(self) -> int:
        """The number of values in all the channels of all the mips."""
        return self.channels * sum(width * height for width, height in self.mip_sizes)

    def kernel(self, entry: str, half: bool, normals: int = 0, soft: bool = False) -> KernelSpec:
        """For training, `normals` has a bit for the first channel of each normal map, and `soft`
        says whether features are rounded softly."""
        macros = {
            "TEXTURE_CHANNELS": self.channels,
            "TEXTURE_NORMALS": normals,
            "TEXTURE_SOFT": str(soft).lower(),
            "TEXTURE_FINE": self.fine,
            "TEXTURE_COARSE": self.coarse,
            "TEXTURE_LEVELS": self.levels,
            "TEXTURE_INPUTS": self.inputs,
            "TEXTURE_CORRECTED": str(self.reserve > 0 and entry != "train").lower(),
            "TEXTURE_LAYERS": self.network.slang_type(self.inputs, 4 * self.channels),
        }
        path = "recipes/texture_training.slang" if entry == "train" else "recipes/texture.slang"
        return KernelSpec.of(path, entry, macros, half)

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        dense = self.network.initial_values(self.inputs, 4 * self.channels, rng)
        weights = rng.random(self.layout.count, np.float32)
        weights -= 0.5
        weights *= 0.1 / GAIN
        weights[: len(dense)] = dense
        return weights

    def feature_view(self, weights: Floats32, grid: Grid, feature: int) -> Floats32:
        """One feature of every vertex of a grid."""
        cell = self.layout.tables[feature // 2].first + grid.first_vertex
        return weights[self.layout.networks.count + 2 * cell + feature % 2 :: 2][: grid.vertices]

    def pack(self, weights: Floats32) -> Arrays:
        """The network in float16, and the features' bits."""
        parts = [np.empty(0, np.uint8)]
        for grid in (grid for grid in reversed(self.grids) if grid.features):
            for start in range(0, grid.vertices, _CHUNK):
                planes = []
                for feature, bits in enumerate(grid.feature_bits):
                    values = self.feature_view(weights, grid, feature)[start : start + _CHUNK]
                    top = 2**bits - 1
                    codes = np.clip((values * GAIN + 1) * (top / 2), 0, top) + 0.5
                    column = codes.astype(np.uint8)[:, None]
                    planes.append(np.unpackbits(column, axis=1, count=bits, bitorder="little"))
                parts.append(np.packbits(np.hstack(planes), bitorder="little"))
        network = weights[self._stored_weights()[0]].astype(np.float16)
        return {"network": network, "features": np.concatenate(parts)}

    def unpack(self, arrays: Arrays) -> Floats32:
        network, packed = arrays["network"], arrays["features"]
        sizes = (self.network_bytes // 2,), (self.grids[0].end_bit // 8,)
        if (network.shape, packed.shape) != sizes or packed.dtype != np.uint8:
            raise ValueError("its weights do not match its shape.")
        weights = np.zeros(self.layout.count, np.float32)
        weights[: self.layout.networks.count] = self.whole_network(arrays)
        for grid in (grid for grid in self.grids if grid.features):
            ends = np.cumsum(grid.feature_bits).tolist()
            for start in range(0, grid.vertices, _CHUNK):
                count = min(_CHUNK, grid.vertices - start) * ends[-1]
                chunk = packed[(grid.first_bit + start * ends[-1]) // 8 :][: count // 8 + 1]
                planes = np.unpackbits(chunk, count=count, bitorder="little").reshape(-1, ends[-1])
                for feature, (end, bits) in enumerate(zip(ends, grid.feature_bits, strict=True)):
                    [codes] = np.packbits(planes[:, end - bits : end], axis=1, bitorder="little").T
                    values = self.feature_view(weights, grid, feature)
                    values[start : start + _CHUNK] = (codes * (2 / (2**bits - 1)) - 1) / GAIN
        return weights
