"""One stretch of training: short chunks of steps, with checks and callbacks in between."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tsnn_lab.base import Floats, deferred
from tsnn_lab.nn import Model, Optimizer
from tsnn_lab.runtime import Buffer
from tsnn_lab.train._program import Measure, Program
from tsnn_lab.train._state import OWN_STATE, History, TrainingState, middle
from tsnn_lab.train._stepper import MAX_CHUNK, Stepper

_CHUNK_SECONDS = 0.1
_CHECKS_PER_SCHEDULE = 50
_DIVERGED_RATIO = 3
"""A loss this many times the first one has diverged."""


class Callback:
    """Something to do while a trainer runs. Override the methods that you need."""

    def on_start(self, run: "Run") -> None:
        """Before the first step."""

    def on_check(self, run: "Run") -> None:
        """At fixed steps, about 50 times a schedule, once any validation is done."""

    def on_chunk(self, run: "Run") -> None:
        """About ten times a second. At which steps depends on the machine's speed."""

    def on_end(self, run: "Run") -> None:
        """When the model has its new weights, also after an interrupt or an error."""


class Run:
    """Training under way, as callbacks see it. `Trainer.begin` makes one.

    Until `finish`, it changes neither the model nor the trainer.
    """

    def __init__(
        self,
        model: Model,
        program: Program,
        optimizer: Optimizer,
        state: TrainingState,
        steps: int,
        callbacks: Sequence[Callback],
        publish: Callable[[TrainingState], None],
    ) -> None:
        self.program, self.state = program, state
        self._model, self._callbacks, self._publish = model, callbacks, publish
        self._first, self._stop = state.step, min(state.step + steps, state.end)
        self._stepper = Stepper(program, optimizer, state.arrays)
        self._best = program.device.allocate(4 * program.layout.size)
        if "best" in state.arrays:
            self._best.write(program.layout.pad(state.arrays["best"]))
        else:
            self._best.copy_from(self._present())
        self._chunk = 1
        self._outcome: str | None = None
        self._is_over = self._is_torn = False
        """Whether a kernel failed or was cut short, so that the latest weights are in doubt."""
        self._measure: Measure | None = None
        self.validations: list[tuple[int, float]] = []
        """The validations of this run, as (step, loss)."""
        self.best_loss = math.inf
        # A check must stay cheap beside the steps in between, even one that only copies a grid.
        cells_a_step = min(max(program.batch_size, 1 << 14), 1 << 16) // 2
        self.interval = self._interval_for(program.layout.cells // cells_a_step)
        """The steps between two checks."""
        self._began = time.perf_counter()

    def _interval_for(self, cost_in_steps: int) -> int:
        return max(self.state.pace.length // _CHECKS_PER_SCHEDULE, cost_in_steps, 10)

    # For callbacks

    @property
    def step(self) -> int:
        """The steps taken since the model was new."""
        return self.state.step

    @property
    def active(self) -> bool:
        return self._outcome is None and self.step < self._stop

    @property
    def progress(self) -> float:
        """The share of its steps that it has taken."""
        return (self.step - self._first) / (self._stop - self._first)

    @property
    def loss(self) -> float:
        """The median loss of the latest chunk of steps."""
        losses = self._stepper.losses
        return middle(losses[-1][-self._chunk :]) if losses and len(losses[-1]) else math.nan

    def stop(self) -> None:
        """End the schedule here, as "stopped early"."""
        self._outcome = self._outcome or ("diverged" if self._has_diverged() else "stopped early")

    def keep_best_by(self, measure: Measure, rows: int) -> None:
        """Validate at every check, and keep the weights that do best. Call it in `on_start`."""
        self._measure = measure
        self.interval = self._interval_for(2 * rows // self.program.batch_size)
        self.best_loss = self._validate(self._best)
        if self.step == self.state.start:
            self.validations.append((self.step, self.best_loss))

    def set_learning_rate(self, lr: float) -> None:
        """The peak rate from the next step on. It compiles nothing."""
        self._stepper.optimizer = replace(self._stepper.optimizer, lr=lr)

    def newest(self) -> Model:
        """A copy of the model with the latest step's weights. It never changes the result."""
        return self._with_values(self._present())

    def history(self) -> History:
        """The curves so far, as if the run were interrupted here."""
        if self._is_over:
            return self.state.history
        state, old = self.state, self.state.history
        steps, losses = np.array(self.validations).reshape(-1, 2).T
        return replace(
            old,
            loss=np.concatenate([old.loss, *self._stepper.losses]),
            validation_steps=np.concatenate([old.validation_steps, steps.astype(np.int64)]),
            validation_loss=np.concatenate([old.validation_loss, losses]),
            best_step=state.best_step if state.best_step > state.start else old.best_step,
            status=self._outcome or "interrupted",
            seconds=old.seconds + time.perf_counter() - self._began,
        )

    def checkpoint(self) -> tuple[Model, TrainingState]:
        """Copies of the model and of the training state, as they would be if the run ended here."""
        if self._is_over:
            return self._model, self.state
        state, chosen = replace(self.state, history=self.history()), self._best
        if self._outcome is not None:
            state.end_schedule()
        else:
            present = self._present()
            if not self._is_torn and self._is_better(present):
                chosen = present
                if state.step > state.start:
                    state.history = replace(state.history, best_step=state.step)
            best = self.program.layout.read(self._best)
            state.arrays = {**self._stepper.snapshot(), "best": best}
            state.arrays |= {OWN_STATE + name: a for name, a in self.program.snapshot().items()}
        model = self._with_values(chosen)
        state.revision = model.revision
        return model, state

    def notes(self) -> list[str]:
        """What went wrong in this run, as sentences for the user."""
        history, notes = self.history(), []
        if history.status == "diverged":
            notes.append(
                f"Training diverged, and the model has the weights of step {history.best_step:,}. "
                "Lower the learning rate."
            )
        if history.status == "out of data":
            notes.append(
                f"The iterator of chunks ended {self.state.remaining:,} steps before the schedule "
                "did. To pass over the data again, give Rows a function that returns the iterator."
            )
        if skipped := history.skipped_steps - self.state.history.skipped_steps:
            notes.append(
                f"{skipped:,} steps were skipped because their loss or gradient was not finite."
            )
        return notes

    # For whoever drives it

    def start(self) -> None:
        for callback in self._callbacks:
            callback.on_start(self)

    def advance(self) -> None:
        """Take about a tenth of a second's steps. How they are chunked never changes the result."""
        state = self.state
        until_check = self.interval - (state.step - state.start) % self.interval
        allowed = self.program.prepare_chunk(state.step)
        count = int(min(self._chunk, until_check, self._stop - state.step, allowed))
        with deferred():
            self._is_torn = True
            if count:
                self._take(count)
            is_checked = count in (0, until_check) or not state.remaining
            if is_checked:
                self._check(out_of_data=not count)
            self._is_torn = False
            for callback in self._callbacks if is_checked else ():
                callback.on_check(self)
        with self.untimed():
            for callback in self._callbacks:
                callback.on_chunk(self)

    def finish(self) -> None:
        """Give the model its weights and the trainer its state. No interrupt comes in between."""
        with contextlib.ExitStack() as endings, deferred():
            for callback in reversed(self._callbacks):
                endings.callback(callback.on_end, self)
            try:
                model, state = self.checkpoint()
            except KeyboardInterrupt:  # let through by a validation that runs the user's Slang
                self._is_torn = True
                model, state = self.checkpoint()
            self._model.weights = model.weights
            state.revision = self._model.revision
            self._publish(state)
            self.state, self._is_over = state, True

    def _take(self, count: int) -> None:
        began = time.perf_counter()
        with self.program.device.lock:
            self._stepper.run(self.state, count, self.state.pace)
        affordable = count * _CHUNK_SECONDS / (time.perf_counter() - began)
        self._chunk = int(min(max(affordable, 1), 8 * self._chunk, MAX_CHUNK))

    @contextlib.contextmanager
    def untimed(self) -> Iterator[None]:
        """Leave the time that the block takes out of the history's seconds."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self._began += time.perf_counter() - began

    def _present(self) -> Buffer:
        return self._stepper.master_values(self.step - self.state.start)

    def _with_values(self, values: Buffer) -> Model:
        return self._model.with_weights(self._model.settled(self.program.layout.read(values)))

    def _validate(self, values: Buffer) -> float:
        loss = math.inf if self._measure is None else self._measure(values)
        return loss if math.isfinite(loss) else math.inf

    def _is_better(self, present: Buffer) -> bool:
        if self._measure is None:
            return not self._has_diverged()
        return self._validate(present) < self._loss_to_beat()

    def _loss_to_beat(self) -> float:
        if not self.program.leeway:
            return self.best_loss
        history = self.history()
        own = history.validation_loss[history.validation_steps >= self.state.start]
        return float(own.min(initial=self.best_loss)) + self.program.leeway

    def _check(self, out_of_data: bool) -> None:
        state, present, diverged = self.state, self._present(), self._has_diverged()
        loss = self._validate(present)
        if self._measure is not None:
            self.validations.append((state.step, loss))
        if loss < self._loss_to_beat() or not (self._measure or diverged):
            self._best.copy_from(present)
            self.best_loss, state.best_step = loss, state.step
        # A loss that has jumped may come down again, but weights that overflow never change.
        if out_of_data or not state.remaining or np.isnan(self._recent_losses()).all():
            ended = "out of data" if out_of_data else "finished"
            self._outcome = "diverged" if diverged else ended

    def _recent_losses(self) -> Floats:
        pieces = self._stepper.losses
        pieces[:] = [np.concatenate([np.empty(0), *pieces])]
        return pieces[0][-self.interval :]

    def _has_diverged(self) -> bool:
        recent = self._recent_losses()
        taken = recent[~np.isnan(recent)]
        if not len(taken) or 2 * len(taken) < len(recent):
            return bool(len(recent))
        offset = self.program.loss_offset
        firsts = [*self.state.history.loss[:1], self._stepper.losses[0][0]]
        reference = max((abs(loss - offset) for loss in firsts if not math.isnan(loss)), default=0)
        return bool(middle(taken) - offset > _DIVERGED_RATIO * reference + self.program.loss_noise)
