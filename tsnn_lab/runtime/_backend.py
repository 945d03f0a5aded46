"""What the host knows of a back end: one way to run a network, from shaders/tsnn/backends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Macros = tuple[tuple[str, str], ...]

_WARP = 32
_MAX_THREADS = 1 << 21
"""Vulkan promises only 65,535 groups a launch. With more cells, a thread visits several."""


@dataclass(frozen=True)
class Work:
    """What a kernel does, in the terms of no one target. A back end may tune itself by it."""

    task: Literal["train flow", "query flow", "train field", "query field", "trace", "other"] = (
        "other"
    )
    """A field's kernel that names its task must loop as backends/rounds.slang describes."""
    batch: int = 0
    """The samples in a training step, or 1 for a query that only ever has one row."""
    head_size: int = 0
    """The most outputs that a flow's network gives for one coordinate."""
    widths: tuple[int, ...] = ()
    """The widths of a field's network from its features to its outputs, if it is a plain MLP."""
    weights: int = 0
    """The size of that network, with padding."""
    is_settled: bool = False
    """Whether the weights are on the host too, so that they can be laid out for this kernel."""
    level_shape: tuple[int, ...] = (0, 0)
    """The shape of the table that describes a field's grids, with a row for each level."""


class Cells:
    """What the host provides for backends/portable_cells.slang. Other schemes subclass it."""

    sums_in_list = False
    """Whether `touched` also holds gradients, and so must be cleared when the batch changes."""

    def addition_bytes(self, cells: int, listed: int) -> int:
        return 0

    def items_per_table(self, tables: int, most_cells: int, most_touched: int) -> int:
        """The optimiser's threads for each table."""
        return -(-min(most_touched, _MAX_THREADS // tables) // _WARP) * _WARP


class Backend(Protocol):
    """A hashable value, whose sizes mirror backends/launch.slang. The defaults suit most."""

    name: str
    macros: Macros
    """The macros that select and configure it in Slang."""
    group_threads: int
    half: bool = False
    """Whether its products take half-precision operands."""
    lanes: int = 1
    """The samples that a thread carries."""
    team: int = 1
    """The threads that share a sample."""
    reads_columns: bool = False
    """Whether it reads `halves` as float32 matrices of whole columns. See cpu_one_row.h."""
    uses_vectors: bool = False
    """Whether it reads `halves` as `Device.upload_for_vectors` leaves them."""
    compile_flags: tuple[str, ...] = ()
    cells: Cells = Cells()

    @property
    def group_samples(self) -> int:
        return self.group_threads * self.lanes // self.team

    def tuned(self, work: Work) -> Sequence["Backend"]:
        """This back end, tuned for the work. Its forms for other batch sizes may follow."""
        return [self]

    def arrange_halves(self, dense: NDArray[np.generic]) -> None:
        """Reorder the half-precision weights, in place, as its `storeHalfCopy` stores them."""
        return

    def level_arguments(self, levels: NDArray[np.uint32]) -> Mapping[str, Sequence[int]]:
        """More fields of `Grids`, for a kernel whose `Work` has the shape of these levels."""
        return {}


@dataclass(frozen=True)
class Portable(Backend):
    """Plain loops in float32, which every target can run."""

    name: str = "portable"
    macros: Macros = (("TSNN_BACKEND_PORTABLE", "1"),)
    group_threads: int = 64


PORTABLE = Portable()
