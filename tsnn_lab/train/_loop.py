"""The training loop: short chunks of steps, with validation, progress and interrupts between."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.nn._optimizers import Optimizer
from tsnn_lab.runtime._device import Buffer
from tsnn_lab.train._console import deferred_interrupt, progress_bar
from tsnn_lab.train._history import History, middle
from tsnn_lab.train._objective import Objective
from tsnn_lab.train._state import TrainingState
from tsnn_lab.train._stepper import MAX_CHUNK, Stepper
from tsnn_lab.train._watcher import Watcher

_CHUNK_SECONDS = 0.1
_CHECKS_PER_SCHEDULE = 50
_PATIENCE = 8
"""Validations without a new best before training stops early, if it has become clearly worse."""
_DIVERGED_RATIO = 3
"""A loss this many times the first one has diverged."""


class Run:
    """One call of `fit` or `train`, which advances `state` by at most `steps`."""

    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        state: TrainingState,
        steps: int,
        early_stopping: bool,
    ) -> None:
        self._objective = objective
        self._state = state
        self._first = state.step
        self._stop = min(state.step + steps, state.end)
        self._early_stopping = early_stopping
        self._stepper = Stepper(objective, optimizer, state.arrays)
        self._best = objective.device.allocate(4 * objective.layout.size)
        if "best" in state.arrays:
            self._best.write(objective.layout.pad(state.arrays["best"]))
        else:
            self._best.copy_from(self._present())
        self._began = time.perf_counter()
        self._chunk = 1
        self._losses: list[NDArray[np.float64]] = []
        self._validations: list[tuple[int, float]] = []
        self._outcome: str | None = None
        # A check must stay cheap beside the steps in between, even one that only copies a grid.
        cells_a_step = min(max(objective.batch_size, 1 << 14), 1 << 16) // 2
        copying_steps = objective.layout.cells // cells_a_step
        self._interval = max(
            (state.end - state.start) // _CHECKS_PER_SCHEDULE,
            2 * objective.validation_rows // objective.batch_size,
            0 if objective.validation_rows else copying_steps,
            10,
        )
        self._best_loss = self._validate(self._best)
        if objective.validation_rows and state.step == state.start:
            self._validations.append((state.step, self._best_loss))

    @property
    def active(self) -> bool:
        return self._outcome is None and self._state.step < self._stop

    @property
    def progress(self) -> float:
        """The share of its steps that it has taken."""
        return (self._state.step - self._first) / (self._stop - self._first)

    def advance(self) -> None:
        """Take about a tenth of a second's steps. How they are chunked never changes the result."""
        state = self._state
        until_check = self._interval - (state.step - state.start) % self._interval
        count = min(self._chunk, until_check, self._stop - state.step)
        count = min(count, self._objective.prepare_chunk(state.step) or count)
        began = time.perf_counter()
        with self._objective.device.lock:
            losses = self._stepper.run(state.step, count, state.pace)
        affordable = count * _CHUNK_SECONDS / (time.perf_counter() - began)
        self._chunk = int(min(max(affordable, 1), 8 * self._chunk, MAX_CHUNK))
        self._losses.append(losses)
        state.step += count
        if count == until_check or not state.remaining:
            self._check(self._recent_losses())

    def describe(self) -> str:
        text = f"loss {middle(self._losses[-1]):.4g}"
        return text + (f", validation {self._validations[-1][1]:.4g}" if self._validations else "")

    def _recent_losses(self) -> NDArray[np.float64]:
        self._losses = [np.concatenate(self._losses)]
        return self._losses[0][-self._interval :]

    def _present(self) -> Buffer:
        return self._stepper.master_values(self._state.step - self._state.start)

    def _validate(self, values: Buffer) -> float:
        if not self._objective.validation_rows:
            return math.inf
        loss = self._objective.validation_loss(values)
        return loss if math.isfinite(loss) else math.inf

    def _check(self, recent: NDArray[np.float64]) -> None:
        state = self._state
        diverged = self._has_diverged(recent)
        present = self._present()
        loss = self._validate(present)
        if self._objective.validation_rows:
            self._validations.append((state.step, loss))
        if loss < self._best_loss or not (self._objective.validation_rows or diverged):
            self._best.copy_from(present)
            self._best_loss, state.best_step = loss, state.step
        stalled = state.step - state.best_step >= _PATIENCE * self._interval
        stalled &= self._objective.is_clearly_worse(loss, self._best_loss)
        # A loss that has jumped may come down again, but weights that overflow never change.
        if np.isnan(recent).all() or not state.remaining or (stalled and self._early_stopping):
            ended = "stopped early" if state.remaining else "finished"
            self._outcome = "diverged" if diverged else ended

    def _has_diverged(self, recent: NDArray[np.float64]) -> bool:
        taken = recent[~np.isnan(recent)]
        if 2 * len(taken) < len(recent):
            return True
        offset = self._objective.loss_offset
        firsts = [*self._state.history.loss[:1], self._losses[0][0]]
        reference = max((abs(loss - offset) for loss in firsts if not math.isnan(loss)), default=0)
        return bool(
            middle(taken) - offset > _DIVERGED_RATIO * reference + self._objective.loss_noise
        )

    def set_learning_rate(self, lr: float) -> None:
        """The peak rate from the next step on. It is an argument of a kernel, like any other."""
        self._stepper.optimizer = replace(self._stepper.optimizer, lr=lr)

    @contextlib.contextmanager
    def untimed(self) -> Iterator[None]:
        """For work that the history's seconds leave out."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self._began += time.perf_counter() - began

    def weights(self) -> NDArray[np.float32]:
        """Those of the last step. Reading them never changes the result."""
        return self._objective.layout.unpad(self._present().read())

    def history(self) -> History:
        """The curves so far, as if the run were interrupted here."""
        state, old = self._state, self._state.history
        steps, losses = np.array(self._validations).reshape(-1, 2).T
        return replace(
            old,
            loss=np.concatenate([old.loss, *self._losses]),
            validation_steps=np.concatenate([old.validation_steps, steps.astype(np.int64)]),
            validation_loss=np.concatenate([old.validation_loss, losses]),
            best_step=state.best_step if state.best_step > state.start else old.best_step,
            status=self._outcome or "interrupted",
            seconds=old.seconds + time.perf_counter() - self._began,
        )

    def checkpoint(self) -> tuple[NDArray[np.float32], TrainingState]:
        """The weights and the state that the model should have if the run ended here."""
        layout, chosen = self._objective.layout, self._best
        state = replace(self._state, history=self.history())
        if self._outcome is None:
            present = self._present()
            if not self._objective.validation_rows or self._validate(present) < self._best_loss:
                chosen = present
                if state.step > state.start:
                    state.history = replace(state.history, best_step=state.step)
            state.arrays = {**self._stepper.snapshot(), "best": layout.unpad(self._best.read())}
            state.arrays |= self._objective.snapshot()
        else:
            state.end_schedule()
        return layout.unpad(chosen.read()), state

    def finish(self) -> NDArray[np.float32]:
        """Bring `state` up to date, and return the weights that the model should have."""
        weights, state = self.checkpoint()
        vars(self._state).update(vars(state))
        return weights


def train(
    objective: Objective,
    optimizer: Optimizer,
    state: TrainingState,
    steps: int,
    *,
    early_stopping: bool,
    label: str,
    watcher: Watcher,
) -> tuple[NDArray[np.float32] | None, list[str]]:
    """Advance `state`. Returns the new weights, or None if no step was taken, and any warnings."""
    skipped_before = state.history.skipped_steps
    try:
        run = Run(objective, optimizer, state, steps, early_stopping)
    except KeyboardInterrupt:
        state.history = replace(state.history, status="interrupted")
        return None, ["Interrupted before the first step. Call train() to go on."]
    with (
        deferred_interrupt() as interrupt,
        progress_bar(
            label, state.step - state.start, state.end - state.start, watcher.progress
        ) as bar,
    ):
        try:
            while run.active and not interrupt.is_set():
                run.advance()
                bar.set_postfix_str(run.describe(), refresh=False)
                bar.update(state.step - state.start - bar.n)
                with run.untimed():
                    watcher.update(run)
        except KeyboardInterrupt:
            interrupt.set()
        weights = run.finish()
        if state.history.status == "stopped early":
            bar.total = bar.n
            bar.set_postfix_str(f"{run.describe()}, stopped early", refresh=False)
    return weights, outcome_warnings(
        state, interrupt.is_set(), state.history.skipped_steps - skipped_before
    )


def outcome_warnings(state: TrainingState, interrupted: bool, skipped: int) -> list[str]:
    messages = []
    if state.history.status == "diverged":
        messages.append(
            f"Training diverged, and the model has the weights of step "
            f"{state.history.best_step:,}. Lower the learning rate."
        )
    if skipped:
        messages.append(
            f"{skipped:,} steps were skipped because their loss or gradient was not finite."
        )
    if interrupted and state.remaining:
        messages.append(
            f"Interrupted with {state.remaining:,} steps to go. The model is usable; call train() "
            "to finish."
        )
    return messages
