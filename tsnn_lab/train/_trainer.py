"""The trainer, which runs a whole schedule or takes single steps."""

import contextlib
import json
import time
import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from tsnn_lab.base import (
    MAX_STEPS,
    Arrays,
    Floats32,
    InputError,
    PathLike,
    Seed,
    TrainingWarning,
    check_int,
    deferred,
    immediate,
    seed_number,
    warn,
)
from tsnn_lab.files import (
    read_model,
    reporting_damage,
)
from tsnn_lab.nn import Constant, Model, Optimizer
from tsnn_lab.nn.internals import resolve_optimizer
from tsnn_lab.runtime import Arguments, Device, get_device
from tsnn_lab.train._batches import Batches, Given, Rows
from tsnn_lab.train._program import Objective, Program, Setup
from tsnn_lab.train._run import Callback, Run
from tsnn_lab.train._state import History, Pace, TrainingState
from tsnn_lab.train._stepper import MAX_CHUNK, Stepper

MAX_BATCH_SIZE = 1 << 20
_WARMING_STEPS = 32
"""Single steps after a schedule begin gently: Adam's first moves every weight by the whole rate."""


class Trainer:
    """Trains a model in place: each step is one fused kernel and one launch of the optimiser.

    Args:
        model: A `flows.Flow`, an `nn.Field`, or any other `nn.Model`.
        objective: What to minimise, such as `MaximumLikelihood()`.
        batches: Where the batches come from, such as `Rows(x)`. It may be left out if every
            `step` is given its batch.
        optimizer: A part of `tsnn_lab.nn`. The objective fills in what it leaves open.
        batch_size: The rows in a step. By default the objective chooses.
        steps: The length of a schedule, where `run` is not given one.
        callbacks: What `run` does in between steps, such as `Progress()` and `Validation(x)`.
        seed: Fixes the batches.

    >>> import tsnn_lab as tl
    >>> from tsnn_lab import flows, train
    >>> x = tl.datasets.load("moons")
    >>> layer = flows.Coupling(flows.Spline(bins=8), tl.nn.MLP((64, 64)))
    >>> flow = flows.Flow(flows.Stack(layer, layers=4), flows.Normal(), dim=2)
    >>> train.Trainer(flow, train.MaximumLikelihood(), train.Rows(x)).run(100).status
    'finished'
    """

    def __init__(
        self,
        model: Model,
        objective: Objective,
        batches: Batches | None = None,
        *,
        optimizer: Optimizer | None = None,
        batch_size: int | None = None,
        steps: int = 2000,
        callbacks: Iterable[Callback] = (),
        seed: Seed = 0,
    ) -> None:
        self.callbacks = list(callbacks)
        for name, value, kind, example in (
            ("model", model, Model, "flows.Flow(...)"),
            ("objective", objective, Objective, "train.MaximumLikelihood()"),
            ("batches", batches, Batches | None, "train.Rows(x)"),
            *(("Each callback", c, Callback, "train.Progress()") for c in self.callbacks),
        ):
            if not isinstance(value, kind):
                raise InputError(
                    f"{name} must be something like {example}, got a {type(value).__name__}."
                )
        self.model, self.objective, self.batches = model, objective, batches
        usual_size, usual_optimizer = objective.defaults(model)
        self.optimizer = resolve_optimizer(optimizer, None, usual_optimizer)
        self._names_schedule = optimizer is not None and optimizer.schedule is not None
        size = usual_size if batch_size is None else batch_size
        self.batch_size = check_int("batch_size", size, 1, MAX_BATCH_SIZE)
        self.steps, self.seed = check_int("steps", steps, 0, MAX_STEPS), seed_number(seed)
        self._state = TrainingState(revision=model.revision)
        self._stepping: _Stepping | None = None

    @property
    def history(self) -> History:
        """The curves of every `run` and `step` so far."""
        if self._stepping is not None:
            self._stepping.record_history()
        return self._state.history

    @property
    def state(self) -> TrainingState:
        """The step count, the history and the optimiser's state."""
        if self._stepping is not None:
            self._stepping.record_history()
            self._state.arrays = self._stepping.snapshot()
        if self._state.revision is not self.model.revision:
            self.state = self._state.for_model(self.model)
        return self._state

    @state.setter
    def state(self, state: TrainingState) -> None:
        self._state, self._stepping = state, None

    def restore(self, path: PathLike) -> None:
        """Take up the weights and the state that a `Checkpoint` saved. `run()` then goes on."""
        record, arrays = read_model(path)
        ours, fixed = self.model.pack(with_weights=False)
        structure = json.loads(json.dumps(ours["structure"]))  # as a file would give it back
        same = structure == record.get("structure") and all(
            np.array_equal(a, arrays.get(name, ()), equal_nan=True) for name, a in fixed.items()
        )
        if "training" not in record or not same:
            raise InputError(f"{path} is not a checkpoint of a model like this trainer's.")
        with reporting_damage(path):
            state = TrainingState.unpack(record, arrays, self.model)
            self.model.weights = self.model.weights_from_saved(arrays)
        self.state = replace(state, revision=self.model.revision)

    def run(self, steps: int | None = None) -> History:
        """Go on with an interrupted schedule for up to `steps`, or else run a new one of `steps`.

        A schedule after the first has 0.3 of the learning rate. An interrupt stops it between two
        steps and goes on as a `KeyboardInterrupt`. The model then has what it has learnt.
        """
        if steps is not None and not check_int("steps", steps, 0, MAX_STEPS):
            return self.history
        run = self.begin(steps)
        with deferred():
            try:
                with immediate():
                    run.start()
                    while run.active:
                        run.advance()
                notes = run.notes()
            except BaseException:
                with contextlib.suppress(Exception):  # the device itself may have failed
                    run.finish()
                raise
            run.finish()
        # Last, so that a filter that turns warnings into errors loses no training.
        if notes:
            warn(" ".join(notes), TrainingWarning)
        return self.history

    def begin(self, steps: int | None = None) -> Run:
        """A run to drive yourself: call `start`, `advance` while it is `active`, and `finish`."""
        state = replace(self.state)
        steps = check_int("steps", steps or state.remaining or self.steps, 1, MAX_STEPS)
        if not state.remaining:
            state.begin_schedule(steps, self.model.weights)
        self._stepping = None
        # A strong reference would close a cycle, which keeps device memory until a collection.
        begun: list[weakref.ref[Run]] = []

        def publish(state: TrainingState) -> None:
            self.state = state

        def newest() -> Model:
            run = begun[0]() if begun else None
            return self.model if run is None else run.newest()

        program = self._bind(self.batches, self.batch_size, state, newest)
        run = Run(self.model, program, self.optimizer, state, steps, self.callbacks, publish)
        begun.append(weakref.ref(run))
        return run

    def step(self, batch: Rows | None = None, *, count: int = 1) -> float:
        """Take a step, on `batch` if it is given, and return the loss before it.

        The weights stay on the device, where the model's queries see them at once. The learning
        rate is constant unless the optimiser names a schedule, and callbacks are not called. With
        `count`, it takes that many steps and returns their mean loss.
        """
        if batch is not None and not isinstance(batch, Rows):
            raise InputError(f"batch must be a train.Rows, got a {type(batch).__name__}.")
        rows = None if batch is None else len(batch)
        if rows is not None:
            check_int("The number of rows in a batch", rows, 1, MAX_BATCH_SIZE)
        stepping = self._stepping
        if stepping is None or not stepping.serves(rows):
            stepping = self._start_stepping(batch)
        loss = stepping.take(batch, check_int("count", count, 1, MAX_CHUNK), max(self.steps, 1))
        if np.isnan(loss):
            message = "The step was skipped because its loss or gradient was not finite."
            warn(message, TrainingWarning)
        return loss

    def _start_stepping(self, batch: Rows | None) -> "_Stepping":
        state, model = replace(self.state), self.model
        # Without a schedule under way, saved arrays are from earlier single steps.
        resumed = bool(state.arrays) and not state.remaining
        arrays = state.arrays if resumed else {"values": model.weights}
        state.start = state.start if resumed else state.step
        state.end_schedule()
        given = None if batch is None else Given(batch)
        size = self.batch_size if batch is None else 1 << (len(batch) - 1).bit_length()
        program = self._bind(given or self.batches, size, state, lambda: model)
        optimizer = self.optimizer
        optimizer = optimizer if self._names_schedule else replace(optimizer, schedule=Constant())
        stepping = _Stepping(model, Stepper(program, optimizer, arrays), state, given)
        self._state, self._stepping = state, stepping
        return stepping

    def _bind(
        self, batches: Batches | None, size: int, state: TrainingState, newest: Callable[[], Model]
    ) -> Program:
        if batches is None:
            raise InputError("This trainer has no batches, so it can only step(batch).")
        model, device = self.model, get_device(self.model.device)
        return self.objective.bind(
            Setup(model, batches, device, model.uses_half, size, self.seed, state, newest)
        )


class _Stepping:
    """Single steps, between which the weights and the optimiser's state stay on the device."""

    def __init__(
        self, model: Model, stepper: Stepper, state: TrainingState, given: Given | None
    ) -> None:
        self._model, self._stepper, self._state, self._given = model, stepper, state, given
        self._program, self._half = stepper.program, model.uses_half
        self._capacity = self._program.batch_size
        self._seconds = 0.0
        self._published: dict[bool, Arguments] = {}

    def serves(self, rows: int | None) -> bool:
        model = self._model
        fits = rows is None if self._given is None else (rows or np.inf) <= self._capacity
        same = get_device(model.device) is self._program.device and model.uses_half == self._half
        return fits and same and model.revision is self._state.revision

    def take(self, batch: Rows | None, count: int, length: int) -> float:
        began, state, program = time.perf_counter(), self._state, self._program
        if batch is not None and self._given is not None:
            self._given.rows, program.batch_size = batch, len(batch)
        stop, pieces = state.step + count, 0
        while state.step < stop:
            if not (allowed := int(min(program.prepare_chunk(state.step), stop - state.step))):
                raise InputError("The iterator of chunks has ended.")
            with deferred(), program.device.lock:
                try:
                    warmed = (state.step + allowed - state.start) / _WARMING_STEPS
                    pace = Pace(state.start, length, min(warmed, 1) if state.start else 1)
                    self._stepper.run(state, allowed, pace)
                finally:
                    self._published, pieces = {}, pieces + 1
                    self._model.lend(self)
                    state.end = state.best_step = state.step
                    state.revision = self._model.revision
        self._seconds += time.perf_counter() - began
        return float(np.concatenate(self._stepper.losses[-pieces:]).mean())

    def arguments(self, device: Device, half: bool) -> Arguments | None:
        if device is not self._program.device or half > self._half:
            return None
        if half not in self._published:
            taken = self._state.step - self._state.start
            self._published[half] = self._stepper.weights(taken, half)
        return self._published[half]

    def read(self) -> Floats32:
        values = self._stepper.master_values(self._state.step - self._state.start)
        return self._model.settled(self._program.layout.read(values))

    def snapshot(self) -> Arrays:
        self._stepper.master_values(self._state.step - self._state.start)
        return self._stepper.snapshot()

    def record_history(self) -> None:
        state, old = self._state, self._state.history
        if self._stepper.losses:
            state.history = replace(
                old,
                loss=np.concatenate([old.loss, *self._stepper.losses]),
                best_step=state.step,
                status="online",
                seconds=old.seconds + self._seconds,
            )
        self._stepper.losses, self._seconds = [], 0.0
