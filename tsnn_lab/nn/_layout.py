"""Where a model's weights lie in device memory. Mirrors `DenseLayout` in backends/storage.slang.

On the host and in files, weights are one flat vector without padding: for each layer its matrix
`W[output][input]`, then its biases.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import AnyArray, Floats32, Indices
from tsnn_lab.runtime import Arguments, Buffer, Device, Matrix, convert_rows

BLOCK = 16
ALIGNMENT = 64
CELL_WORDS = 8
"""The size of the optimiser's state for a cell."""
_HALF = np.finfo(np.float16)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@dataclass(frozen=True)
class Dense:
    inputs: int
    outputs: int
    bias: bool = True
    capacity: tuple[int, int] = (0, 0)
    """The inputs and outputs that the kernel was compiled for, if more. The spare ones are zero."""

    @property
    def count(self) -> int:
        return (self.inputs + self.bias) * self.outputs

    @property
    def padded_shape(self) -> tuple[int, int]:
        columns = round_up(max(self.inputs, self.capacity[0]), BLOCK)
        return round_up(max(self.outputs, self.capacity[1]), BLOCK), columns

    @property
    def _matrix_size(self) -> int:
        return math.prod(self.padded_shape)

    @property
    def size(self) -> int:
        return self._matrix_size + self.bias * round_up(self.outputs, ALIGNMENT)

    def places(self) -> Indices:
        output, column = np.indices((self.outputs, self.inputs))
        block = output // BLOCK * (self.padded_shape[1] // BLOCK) + column // BLOCK
        matrix = (block * BLOCK + output % BLOCK) * BLOCK + column % BLOCK
        biases = self._matrix_size + np.arange(self.bias * self.outputs)
        return np.concatenate([matrix.ravel(), biases])


class CellTable(NamedTuple):
    """A grid level's cells, each a pair of values. See backends/cell_table.slang."""

    first: int
    cells: int
    first_touch: int
    touches: int


class Layout:
    """Dense layers, one after another, and then the cells of any grids, which have no padding."""

    def __init__(self, layers: Sequence[Dense], tables: Sequence[CellTable] = ()) -> None:
        self.layers = tuple(layers)
        self.tables = tuple(tables)
        self.cells = sum(table.cells for table in self.tables)
        self.count = sum(layer.count for layer in self.layers) + 2 * self.cells
        """Values on the host."""
        self.size = sum(layer.size for layer in self.layers) + 2 * self.cells
        """Values on the device, with padding."""
        self.networks: Layout = Layout(layers) if self.tables else self
        """The dense layers alone."""

    @functools.cached_property
    def places(self) -> Indices:
        """Where each of the dense layers' values lies on the device."""
        starts = np.cumsum([0, *(layer.size for layer in self.layers)])
        within = {layer: layer.places() for layer in set(self.layers)}
        return np.concatenate([within[layer] + starts[i] for i, layer in enumerate(self.layers)])

    def pad(self, flat: AnyArray) -> Floats32:
        padded = np.zeros(self.size, np.float32)
        padded[self.places] = flat[: self.networks.count]
        padded[self.networks.size :] = flat[self.networks.count :]
        return padded

    def unpad(self, padded: Floats32) -> Floats32:
        return np.concatenate([padded[self.places], padded[self.networks.size : self.size]])

    def read(self, buffer: Buffer) -> Floats32:
        """The weights in a device's buffer, read-only. A grid's values are not copied again."""
        padded = buffer.read(np.float32, self.size)
        flat = padded[self.size - self.count :]
        flat[: self.networks.count] = padded[self.places]
        padded.flags.writeable = flat.flags.writeable = False
        return flat

    def by_columns(self, padded: Floats32) -> Floats32:
        """The padded dense layers, with each matrix as whole columns. See cpu_one_row.h."""
        plain = padded[: self.networks.size].copy()
        for start, matrix in self._matrices(padded):
            plain[start : start + matrix.size] = matrix.T.ravel()
        return plain

    def for_vectors(self, padded: Floats32) -> tuple[NDArray[np.float16], list[Matrix]]:
        """The padded dense layers as coopvec.slang reads them, but with matrices of whole rows."""
        spread, matrices = np.zeros(2 * self.networks.size, np.float32), []
        for layer, (start, matrix) in zip(self.layers, self._matrices(padded), strict=True):
            biases = padded[start + matrix.size : start + layer.size]
            spread[2 * start :][: matrix.size] = matrix.ravel()
            spread[2 * (start + matrix.size) :][: len(biases)] = biases
            matrices += [Matrix(4 * start, *matrix.shape)] * bool(matrix.size)
        return as_halves(spread), matrices

    def _matrices(self, padded: Floats32) -> Iterator[tuple[int, Floats32]]:
        """Where each layer starts, and its padded matrix."""
        start = 0
        for layer in self.layers:
            rows, columns = layer.padded_shape
            blocks = padded[start:][: rows * columns].reshape(
                rows // BLOCK, columns // BLOCK, BLOCK, BLOCK
            )
            yield start, blocks.swapaxes(1, 2).reshape(rows, columns)
            start += layer.size

    def split(self, flat: Floats32) -> list[tuple[Floats32, Floats32]]:
        """Views of each layer's matrix and biases. A layer without biases has an empty array."""
        ends = np.cumsum([layer.count for layer in self.layers])
        pieces = []
        for layer, values in zip(self.layers, np.split(flat, ends)[:-1], strict=True):
            matrix, biases = np.split(values, [layer.inputs * layer.outputs])
            pieces.append((matrix.reshape(layer.outputs, layer.inputs), biases))
        return pieces


class Weights:
    """The float32 master values, and a half-precision copy if the device has a use for one."""

    def __init__(self, device: Device, layout: Layout, flat: Floats32 | None = None) -> None:
        self._layout = layout
        backend = device.half_backend
        self.values = device.allocate(4 * layout.size)
        self.halves = device.allocate(2 * layout.size * backend.half)
        self.arguments: Arguments = {"values": self.values, "halves": self.halves}
        if flat is None:
            return
        count, size = layout.networks.count, layout.networks.size
        dense, cells = layout.networks.pad(flat[:count]), np.asarray(flat[count:], np.float32)
        self.values.write(dense)
        self.values.write(np.ascontiguousarray(cells), 4 * size)
        if backend.half:
            backend.arrange_halves(halves := as_halves(dense))
            self.halves.write(halves)
            self.halves.write(as_halves(cells), 2 * size)

    def read(self) -> Floats32:
        return self._layout.read(self.values)


def as_halves(values: Floats32) -> NDArray[np.float16]:
    def representable(some: AnyArray) -> AnyArray:
        # NumPy is very slow to round to a subnormal half. Adding 0.75 rounds to the same steps.
        rounded = np.where(np.abs(some) < _HALF.tiny, some + 0.75 - 0.75, some)
        return np.clip(rounded, -_HALF.max, _HALF.max, out=rounded)

    halves = np.empty(values.shape, np.float16)
    convert_rows(representable, values, halves)
    return halves


def layers_type(widths: Sequence[int], activation: str, biases: Sequence[bool]) -> str:
    """The Slang type of layers from `widths[0]` inputs to `widths[-1]` outputs."""

    def chain(start: int) -> str:
        before = activation if start else "Identity"
        layer = (
            f"Layer<{widths[start]}, {widths[start + 1]}, {before}, {str(biases[start]).lower()}>"
        )
        if start + 2 == len(widths):
            return layer
        sizes = f"{widths[start]}, {widths[start + 1]}, {widths[-1]}"
        return f"Chain<{sizes}, {layer}, {chain(start + 1)}>"

    return chain(0)
