"""A sampler's batches: rounds of draws and evaluations, of which a ring keeps the latest.

The kernel's side is shaders/recipes/importance_training.slang.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tsnn_lab.base import Arrays, Floats, InputError, draw_key
from tsnn_lab.recipes.importance._evaluator import SUMMARIZE, Draws, Encoding, Evaluator, is_fused
from tsnn_lab.recipes.importance._proposal import BLOCK, Design, Proposal
from tsnn_lab.recipes.importance._targets import Target
from tsnn_lab.runtime import Arguments, rows_arguments
from tsnn_lab.slang import Slang
from tsnn_lab.train import Batches, Rows, Setup, Validation
from tsnn_lab.train.flow_objectives import tempering_power
from tsnn_lab.train.flow_program import PointFeed
from tsnn_lab.train.internals import Encoder

if TYPE_CHECKING:
    from tsnn_lab.recipes.importance._pool import Pool

_MAX_ROUND_ROWS = 1 << 16
_START_SHARE = 0.15
"""The share of a first schedule that trains on `Problem.start` alone."""
_FIRST_DEFENSIVE, _LAST_DEFENSIVE = 0.5, 0.05
"""The broad density's share of training's draws falls from the first to the last."""
_SLOTS = 32
"""How many rounds are kept. One more slot holds rough samples of the target."""
_EVEN_SHARE = 1 / 8
"""A round is tempered until its effective size is this share of its blocks."""
_STALE = 0.3
"""Each new round multiplies the chance of drawing from an older, tempered one by this. Tempered
weights describe the proposal of their time as much as the target, so they soon mislead."""


@dataclass
class Problem:
    target: Target
    contexts: Floats
    """Examples to train on; one row of no columns for a target without a context."""
    start: Floats | None = None
    """Rough samples of the target."""
    replay: "RoundsFeed | Pool | None" = None
    """The latest evaluations, for plots. A new schedule leaves them until it has its own."""
    rows: tuple[Rows, Validation] | None = None
    """The points of the levels. The first schedule trains on them, and evaluates nothing."""


@dataclass
class Rounds(Batches):
    problem: Problem
    steps: int
    """How many steps the proposal's `evals` are spread over."""

    def open(self, setup: Setup, encode: Encoder) -> "RoundsFeed":
        assert isinstance(setup.model, Proposal)
        return RoundsFeed(setup, setup.model, self)


class RoundsFeed(PointFeed):
    path, source = "importance_training", "BlockPoints"

    def __init__(self, setup: Setup, proposal: Proposal, batches: Rounds) -> None:
        super().__init__(setup)
        state, problem, function = setup.state, batches.problem, batches.problem.target.function
        self._proposal, self._problem = proposal, problem
        fused = is_fused(proposal, problem.target)
        self._encoding = Encoding(proposal, fused)
        self.scaled = self._encoding.points_scaled, self._encoding.contexts_scaled
        self.kernels = [proposal.kernel("draw", setup.half), SUMMARIZE]
        if fused and isinstance(function, Slang):
            self.kernels[0] = proposal.target_kernel(setup.half, function)
        self._seed, self._explores = [setup.seed, 3, state.start], state.start == 0
        self.rounds = self.rounds_of_zeros = 0
        """The rounds so far, and how many of the first found the target zero everywhere."""

        length = state.end - state.start
        evals = max(proposal.evals * length // max(batches.steps, 1), BLOCK)
        resumed = bool(setup.saved)
        self._started = problem.start is not None and state.step == 0
        if resumed:
            self._started = bool(np.any(setup.saved.get("started")))
        self._first = state.start + int(_START_SHARE * length) * self._started
        self._length = state.end - self._first
        rounds = max(round(math.sqrt(evals) / 8), -(-evals // _MAX_ROUND_ROWS))
        self._planned = max(min(rounds, self._length, evals // BLOCK), 1)
        self._round_rows = min(evals // self._planned, _MAX_ROUND_ROWS) // BLOCK * BLOCK

        blocks = (_SLOTS + 1, self._round_rows // BLOCK)
        self._table = setup.device.allocate(4 * math.prod(blocks) * BLOCK * proposal.row_length)
        self._normalisers = np.zeros((*blocks, 3), np.float32)
        self._sizes = np.zeros(blocks)
        """The sum of 1 + weight over each block."""
        self._offsets = np.zeros(_SLOTS)
        self._published = -1
        if resumed:
            self._restore(setup.saved)
            problem.replay = self
        elif problem.start is not None and self._started:
            zeros, rng = np.zeros(len(problem.start)), np.random.default_rng(self._seed)
            rough = Draws(problem.start, rng.choice(problem.contexts, len(zeros)), *[zeros] * 3)
            rows = np.resize(
                self._encoding.encode(rough, 0), (self._round_rows, proposal.row_length)
            )
            self._table.write(rows, _SLOTS * rows.nbytes)

    def watch(self, weights: Arguments) -> None:
        training = self._proposal.using(self.setup.device, weights, self.setup.half)
        self._evaluator = Evaluator.of(training, self._problem.target)

    def _step_of(self, round_: int) -> int:
        return self._first + round_ * self._length // self._planned

    def prepare_chunk(self, step: int) -> float:
        if step >= self._step_of(self.rounds):
            rng = np.random.default_rng([*self._seed, self.rounds])
            design = Design(draw_key(rng), self._defensive(), self._round_rows.bit_length() - 1)
            contexts = self._problem.contexts
            if contexts.size:
                contexts = rng.choice(contexts, self._round_rows // BLOCK)
            self._add_round(design, contexts)
            self._problem.replay = self
        if self._published != self.rounds:
            self._publish()
        return max(self._step_of(self.rounds) - step, 1)

    def _defensive(self) -> float:
        early = max(1 - 1.5 * self.rounds / self._planned, 0) * self._explores
        share = _LAST_DEFENSIVE + early * (_FIRST_DEFENSIVE - _LAST_DEFENSIVE)
        return max(share, self._proposal.defensive)

    def _add_round(self, design: Design, contexts: Floats) -> None:
        slot, evaluator = self.rounds % _SLOTS, self._evaluator
        rows = range(slot * self._round_rows, (slot + 1) * self._round_rows)
        self._offsets[slot] = evaluator.fill(design, rows, contexts, self._table)
        blocks, power = evaluator.summarize(self._table, rows, BLOCK), 1.0
        if not contexts.size:
            power = tempering_power(blocks.log_largest, _EVEN_SHARE * len(blocks.total))
        if power < 1:
            blocks = evaluator.summarize(self._table, rows, BLOCK, power)
        found = blocks.total > 0
        log_means = power * blocks.log_largest + np.log(np.where(found, blocks.total, 1) / BLOCK)
        log_scales = np.where(found, log_means, 0)
        # Each context has an integral of its own, so its block is normalised alone.
        if not contexts.size and found.any():
            log_scales[:], found[:] = np.logaddexp.reduce(log_means) - np.log(len(found)), True
        self._sizes[self._normalisers[:, 0, 0] < 1] *= _STALE
        self._normalisers[slot] = np.column_stack([np.full(len(found), power), log_scales, found])
        self._sizes[slot] = 1 + np.exp(log_means - log_scales) - (1 - 1e-3) * ~found
        self.rounds_of_zeros += self.rounds_of_zeros == self.rounds and not found.any()
        self.rounds += 1

    def _publish(self) -> None:
        """Give training the latest third of the rounds. Earlier ones came from poor proposals."""
        ages = (self.rounds - 1 - np.arange(_SLOTS + 1)) % _SLOTS
        sizes = self._sizes * (ages <= self.rounds / 3)[:, None]
        # In the first half of the rounds, the rough samples keep the flow from dropping a mode.
        start_share = self._started * max(1 - 2 * self.rounds / self._planned, 0)
        sizes[_SLOTS] = start_share * (sizes.sum() or 1) / sizes.shape[1]
        self.hold({"targets": self._normalisers.reshape(-1, 3)}, sizes.ravel())
        self._changes["points"] = rows_arguments(self._table, self._proposal.row_length)
        self._published = self.rounds

    def stored(self) -> Draws:
        """The evaluations that are still held."""
        slots = min(self.rounds, _SLOTS)
        table = self._table.read(np.float32, slots * self._round_rows * self._proposal.row_length)
        return self._encoding.decode(table, self._offsets[:slots].repeat(self._round_rows))

    def _state(self) -> Arrays:
        return {
            "table": self._table.read(),
            "normalisers": self._normalisers,
            "sizes": self._sizes,
            "offsets": self._offsets,
            "rounds": np.array([self.rounds, self.rounds_of_zeros], np.int64),
            "started": np.array([self._started], np.uint8),
        }

    def snapshot(self) -> Arrays:
        return {name: array.copy() for name, array in self._state().items()}

    def _restore(self, arrays: Arrays) -> None:
        state = self._state()
        for name, array in state.items():
            if np.shape(arrays.get(name, ())) != array.shape:
                raise InputError(f"The saved training state is damaged: its {name} does not fit.")
            array[:] = arrays[name]
        self._table.write(state["table"])
        self.rounds, self.rounds_of_zeros = state["rounds"].tolist()
