"""The implementations of the matrix products, as the host sees them: shaders/tsnn/backends."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.runtime._cell_schemes import CpuCells, MmaCells, PortableCells

_PORTABLE_CELLS = PortableCells()
_HOLDING_REGISTERS = 96
"""Five groups then run on each multiprocessor, which is all that their held weights allow."""


@dataclass(frozen=True)
class Tuning:
    """How a kernel would have the mma back end run it. Others take no notice."""

    team: int = 1
    """Threads for each sample."""
    warps: int = 4
    prefetches: bool = False
    reloads: bool = False
    """Whether the backward pass must load the weights again, to spare registers."""
    kept_weights: int = 0
    """The size of a network whose gradient it would keep in registers, and run in rounds."""
    held_weights: int = 0
    """The size of a network that it would keep in shared memory, and run in rounds on `wgmma`."""
    held_words: int = 0
    """The size of `Grids.held` in encodings/encoding.slang."""


@dataclass(frozen=True)
class Backend:
    """The sizes mirror backends/launch.slang."""

    name: str
    macro: str
    group_threads: int
    lanes: int = 1
    team: int = 1
    half: bool = False
    cells: PortableCells = _PORTABLE_CELLS
    follows_tuning: bool = False
    macros: tuple[tuple[str, str], ...] = ()
    has_wgmma: bool = False
    rounds: bool = False
    """See backends/rounds.slang."""
    registers: int = 0

    @property
    def is_mma(self) -> bool:
        return self.macro == MMA.macro

    @property
    def group_samples(self) -> int:
        return self.group_threads * self.lanes // self.team

    def tuned(self, tuning: Tuning) -> "Backend":
        if not self.follows_tuning:
            return self
        held_weights = tuning.held_weights * self.has_wgmma
        rounds = bool(held_weights or tuning.kept_weights)
        macros = {
            "TSNN_TEAM": tuning.team,
            "TSNN_WARPS": tuning.warps,
            "TSNN_PREFETCH": int(tuning.prefetches),
            "TSNN_RELOAD": int(tuning.reloads),
            "TSNN_ROUNDS": int(rounds),
            "TSNN_KEPT_WEIGHTS": tuning.kept_weights,
            "TSNN_HELD_WEIGHTS": held_weights,
            "TSNN_HELD_WORDS": tuning.held_words,
        }
        return replace(
            self,
            group_threads=32 * tuning.warps,
            team=tuning.team,
            macros=tuple((name, str(value)) for name, value in macros.items() if value),
            rounds=rounds,
            registers=_HOLDING_REGISTERS if held_weights else 0,
        )

    def arrange_halves(self, dense: NDArray[np.float16]) -> None:
        """Put the layers' half-precision copy, in place, in the order of its `storeHalfCopy`."""
        if self.is_mma:
            dense[:] = dense.reshape(-1, 2, 8, 4).swapaxes(1, 2).ravel()


def cooperative_matrix_backend(side: int, subgroup: int, conversions: bool) -> Backend:
    macros = (
        ("TSNN_MATRIX_SIDE", str(side)),
        ("TSNN_SUBGROUP_SIZE", str(subgroup)),
        *[("TSNN_MATRIX_CONVERSIONS", "1")] * conversions,
    )
    return Backend(
        "cooperative matrix", "TSNN_BACKEND_COOPMAT", 4 * subgroup, half=True, macros=macros
    )


CPU = Backend("SIMD", "TSNN_BACKEND_CPU", group_threads=1, lanes=32, cells=CpuCells())
MMA = Backend(
    "mma.sync",
    "TSNN_BACKEND_MMA",
    group_threads=128,
    half=True,
    cells=MmaCells(),
    follows_tuning=True,
)
HOPPER_MMA = replace(MMA, has_wgmma=True)
PORTABLE = Backend("portable", "TSNN_BACKEND_PORTABLE", group_threads=64)
CUDA_PORTABLE = replace(PORTABLE, macros=(("TSNN_PREFETCH", "1"),))
