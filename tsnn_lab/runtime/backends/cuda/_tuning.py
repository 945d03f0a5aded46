"""How CUDA runs networks, and how it tunes a kernel to its work. The figures suit an H100."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.runtime._backend import PORTABLE, Backend, Cells, Macros, Portable, Work

_HOLDING_REGISTERS = 96
"""The registers a thread may use when the weights stay in shared memory. Five groups then run on
each multiprocessor, and its shared memory has no room for more."""
_SMALL_BATCH = 4096
"""Up to this batch size, four threads a sample need no more than one group a multiprocessor."""
_MAX_HELD_LEVELS = 64
"""The most grid levels whose descriptions go into a kernel's arguments, which may take 4 KB."""
_SCAN_DEPTH = 6
"""`kScanDepth` of mma_cells.slang. With a thread for so many cells, one pass scans a table."""


class MmaCells(Cells):
    sums_in_list = True

    def addition_bytes(self, cells: int, listed: int) -> int:
        return 4 * cells

    def items_per_table(self, tables: int, most_cells: int, most_touched: int) -> int:
        scanners = most_cells // _SCAN_DEPTH + 1
        return super().items_per_table(tables, most_cells, min(most_touched, scanners))


@dataclass(frozen=True)
class Mma(Backend):
    """Half-precision products on the tensor cores."""

    has_wgmma: bool = False
    name: str = "mma.sync"
    macros: Macros = (("TSNN_BACKEND_MMA", "1"),)
    group_threads: int = 128
    half: bool = True
    team: int = 1
    compile_flags: tuple[str, ...] = ()
    rounds: bool = False
    """Whether a group stays for the whole launch. See backends/rounds.slang."""
    cells = MmaCells()

    def tuned(self, work: Work) -> Sequence[Backend]:
        if work.task == "train flow":
            # Each thread of a team computes one column's outputs. Flows with many bins have few
            # columns, so they get small teams.
            teams = [2] if work.head_size > 32 else [4, 2] if work.batch <= _SMALL_BATCH else [2, 4]
            return [self._with(team, prefetch=True, reload=team == 4) for team in teams]
        if work.task == "trace":
            # One group fills a multiprocessor and keeps step, so that its warps share the fetching
            # of a very long kernel's instructions. With groups of 4 warps it takes twice as long.
            return [replace(self._with(warps=16), compile_flags=("-maxrregcount=128",))]
        # A small network fits in shared memory, and its gradient in registers.
        is_small = 0 < len(work.widths) <= 7 and max(work.widths) <= 64 and work.weights <= 20_480
        small = work.weights * is_small
        words = math.prod(work.level_shape) * (work.level_shape[0] <= _MAX_HELD_LEVELS)
        if work.task == "train field":
            return [self._with(team=2, warps=8, reload=True, kept=small, words=words)]
        if work.task == "query field":
            return [self._with(held=small * self.has_wgmma, words=words)]
        return [self._with()]

    def _with(
        self,
        team: int = 1,
        *,
        warps: int = 4,
        prefetch: bool = False,
        reload: bool = False,
        kept: int = 0,
        held: int = 0,
        words: int = 0,
    ) -> "Mma":
        macros = {
            "TSNN_TEAM": team,
            "TSNN_WARPS": warps,
            "TSNN_PREFETCH": prefetch,
            "TSNN_RELOAD": reload,  # the backward pass loads the weights again, to spare registers
            "TSNN_ROUNDS": bool(held or kept),
            "TSNN_KEPT_WEIGHTS": kept,  # how many have their gradient kept in registers
            "TSNN_HELD_WEIGHTS": held,  # how many stay in shared memory, for `wgmma`
            "TSNN_HELD_WORDS": words,  # the size of `Grids.held`
        }
        return replace(
            self,
            macros=(*((name, str(int(n))) for name, n in macros.items() if n), *self.macros),
            group_threads=32 * warps,
            team=team,
            rounds=bool(held or kept),
            compile_flags=(f"-maxrregcount={_HOLDING_REGISTERS}",) * bool(held),
        )

    def arrange_halves(self, dense: NDArray[np.generic]) -> None:
        dense[:] = dense.reshape(-1, 2, 8, 4).swapaxes(1, 2).ravel()

    def level_arguments(self, levels: NDArray[np.uint32]) -> Mapping[str, Sequence[int]]:
        return {"held": levels.ravel().tolist()} if 0 < len(levels) <= _MAX_HELD_LEVELS else {}


@dataclass(frozen=True)
class FloatProducts(Portable):
    """The portable back end, but the queries of flows use the tensor cores: backends/tf32.slang."""

    def tuned(self, work: Work) -> Sequence[Backend]:
        if work.task != "query flow":
            return [self]
        is_one = work.batch == 1
        mma = Mma(name="TF32", macros=(("TSNN_TF32", "1"), *MMA.macros), half=False)
        return [mma._with(team=4 if is_one else 1, warps=1 if is_one else 4, prefetch=is_one)]


MMA = Mma()
HOPPER_MMA = Mma(has_wgmma=True)
CUDA_PORTABLE = Portable(macros=(("TSNN_PREFETCH", "1"), *PORTABLE.macros))
CUDA_FLOATS = FloatProducts(macros=CUDA_PORTABLE.macros)
