"""Training on a target's values at the proposal's own draws, which come in rounds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import draw_key
from tsnn_lab.recipes.importance._blocks import SUMMARIZE, Floats
from tsnn_lab.recipes.importance._evaluator import Encoding, Evaluator
from tsnn_lab.recipes.importance._queries import ProposalQueries
from tsnn_lab.recipes.importance._replay import Replay
from tsnn_lab.recipes.importance._sobol import Design
from tsnn_lab.recipes.importance._structure import BLOCK, SamplerStructure
from tsnn_lab.recipes.importance._targets import Target
from tsnn_lab.runtime._device import Arguments
from tsnn_lab.slang._function import Slang
from tsnn_lab.train._program import Objective, Program, Setup
from tsnn_lab.train._state import OWN_STATE

_MAX_ROUND_ROWS = 1 << 16
_STARTED = OWN_STATE + "started"
_START_SHARE = 0.15
"""Of a first schedule, for learning from `Problem.start`."""
_FIRST_DEFENSIVE, _LAST_DEFENSIVE = 0.5, 0.05
"""Training explores more than the finished proposal does."""


@dataclass
class Problem:
    target: Target
    contexts: Floats
    """Examples to train on; one row of no columns for a target without a context."""
    start: Floats | None = None
    """Rough samples of the target."""
    replay: Replay | None = None
    """The latest evaluations, for plots. A new schedule leaves them until it has its own."""


@dataclass
class Divergence(Objective):
    problem: Problem
    steps: int
    """Those that the model's `evals` are spread over."""

    def bind(self, setup: Setup) -> Program:
        return DivergenceProgram(setup, setup.model_as(SamplerStructure, self), self)


class DivergenceProgram(Program):
    loss_noise = 10.0

    def __init__(self, setup: Setup, structure: SamplerStructure, objective: Divergence) -> None:
        super().__init__(setup)
        device, half, state, problem = setup.device, setup.half, setup.state, objective.problem
        function = problem.target.function
        fused = isinstance(function, Slang)
        draw = structure.kernel("draw", half)
        if isinstance(function, Slang):
            draw = structure.target_kernel("drawAndEvaluate", half, function)
        train = structure.kernel("train", half)
        train = structure.shape.for_training(train, setup.batch_size)
        self.kernels = [train, draw, SUMMARIZE]
        self._structure, self._problem, self._half = structure, problem, half
        self._seed = [setup.seed, 3, state.start]
        self._explores = state.start == 0

        length = state.end - state.start
        evals = max(structure.evals * length // max(objective.steps, 1), BLOCK)
        resumed = any(name.startswith(OWN_STATE) for name in state.arrays)
        self._started = problem.start is not None and state.step == 0
        if resumed:
            self._started = bool(np.any(state.arrays.get(_STARTED)))
        self._first = state.start + int(_START_SHARE * length) * self._started
        self._length = state.end - self._first
        rounds = max(round(math.sqrt(evals) / 8), -(-evals // _MAX_ROUND_ROWS))
        self._rounds = max(min(rounds, self._length, evals // BLOCK), 1)
        self._round_rows = min(evals // self._rounds, _MAX_ROUND_ROWS) // BLOCK * BLOCK

        self._encoding = Encoding(structure, fused)
        self._replay = Replay(device, structure, self._encoding, self._round_rows)
        if resumed:
            self._replay.restore(state.arrays)
            problem.replay = self._replay
        elif self._started:
            assert problem.start is not None
            rng = np.random.default_rng(self._seed)
            self._replay.start_from(problem.start, rng.choice(problem.contexts, len(problem.start)))
        self._published = -1

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        structure, device, encoding = self._structure, self.device, self._encoding
        queries = ProposalQueries(device, weights, structure, self._half)
        self._evaluator = Evaluator.of(queries, self._problem.target)
        return {
            "model": structure.model_arguments(
                device, weights, encoding.points_scaled, encoding.contexts_scaled
            ),
            "tape": structure.tape_arguments(device, self.batch_size, self._half),
            "chiSquared": float(structure.loss == "chi2"),
            **self._replay.arguments,
        }

    def _step_of(self, round_: int) -> int:
        return self._first + round_ * self._length // self._rounds

    def prepare_chunk(self, step: int) -> int:
        replay = self._replay
        if step >= self._step_of(replay.rounds):
            rng = np.random.default_rng([*self._seed, replay.rounds])
            design = Design(draw_key(rng), self._defensive(), self._round_rows.bit_length() - 1)
            contexts = self._problem.contexts
            if contexts.size:
                contexts = rng.choice(contexts, self._round_rows // BLOCK)
            replay.add_round(self._evaluator, design, contexts)
            self._problem.replay = replay
        if self._published != replay.rounds:
            # Until the flow has found its feet, the rough samples keep it from dropping a mode.
            replay.publish(self._started * max(1 - 2 * replay.rounds / self._rounds, 0))
            self._published = replay.rounds
        return max(self._step_of(replay.rounds) - step, 1)

    def _defensive(self) -> float:
        early = max(1 - 1.5 * self._replay.rounds / self._rounds, 0) * self._explores
        share = _LAST_DEFENSIVE + early * (_FIRST_DEFENSIVE - _LAST_DEFENSIVE)
        return max(share, self._structure.defensive)

    def snapshot(self) -> dict[str, NDArray[Any]]:
        return {**self._replay.snapshot(), _STARTED: np.array([self._started], np.uint8)}
