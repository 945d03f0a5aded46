"""A panel's training and drawing, on a thread of their own.

The thread trains its own copy of the fit. It never changes a fit that the model holds: it gives the
model a new one, as an interrupted `fit` would leave it. Queries and `save` therefore need no lock.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import numpy as np
from PIL.Image import Image

from tsnn_lab.base import InputError, check_choice, status
from tsnn_lab.train import Run
from tsnn_lab.train.internals import Fit, TrainingState
from tsnn_lab.widgets._canvas import paint
from tsnn_lab.widgets.live import Budget
from tsnn_lab.widgets.views import Control, Explorable, Slider

RATE = "learning rate"
TRAINING, PAUSED, READY, FAILED = "training", "paused", "ready", "failed"
_STARTING = "Starting. A new shape of model compiles first."
_RATE_REACH = 100
_SHARE = 0.2
_BREATH = 0.001
"""Seconds between chunks, in which a waiting query can take the device's lock."""


def await_job(job: Future[None]) -> None:
    """Wait for the job, and show a status if it takes long. The session's thread cannot."""
    if not wait([job], timeout=1).done:
        with status("Waiting for the panel, which may be compiling ..."):
            wait([job])
    job.result()


class Session:
    """The public methods return at once, and the thread carries them out in order.

    It calls `changed` when `status`, `message`, `frame` or `controls` have.
    """

    def __init__(self, model: Explorable, changed: Callable[[], None]) -> None:
        self.model = model
        self.status, self.message = READY, ""
        self.error: Exception | None = None
        self.frame: Image | None = None
        self._changed = changed
        self._thread = ThreadPoolExecutor(1, "tsnn-lab-panel")
        self._queue = threading.Condition()
        self._jobs = 0
        """The jobs not yet done. Each chunk of training queues the next, so 0 means none runs."""
        self._run: Run | None = None
        self._adopt(None)

    @property
    def has_data(self) -> bool:
        return self._fit.data is not None

    def require_data(self) -> None:
        if not self.has_data and self.model.fitted.data is None:
            raise InputError(self._missing_data())

    def start(self) -> Future[None]:
        self.model.pause_panel(self._pause_and_wait)
        return self._submit(self._start)

    def pause(self) -> Future[None]:
        return self._submit(self._stop)

    def reset(self) -> Future[None]:
        return self._submit(self._reset)

    def set(self, name: str, value: object) -> Future[None]:
        """Move a control. Changes that come faster than frames can be drawn are taken together."""
        control = self.controls[check_choice("The control", name, self.controls)]
        self.values[name] = control.checked(value)
        return self._submit(self._apply_values)

    def refresh(self) -> Future[None]:
        return self._submit(self._draw)

    def follow_model(self) -> bool:
        """Take up the model's fit if it has changed, and say whether it had.

        This waits until the fit is copied, but not until it is drawn.
        """
        if changed := self._run is None and not self._model_is_unchanged():
            await_job(self._thread.submit(self._follow_model))
        return changed

    def wait(self, timeout: float | None) -> bool:
        """Whether training came to rest in time."""
        with self._queue:
            return self._queue.wait_for(lambda: not self._jobs, timeout)

    def _pause_and_wait(self) -> None:
        await_job(self.pause())

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        with self._queue:
            future = self._thread.submit(self._carry_out, job)
            self._jobs += 1
        return future

    # All that follows runs on the thread, once the session is made.

    def _carry_out(self, job: Callable[[], None]) -> None:
        try:
            self._follow_model()
            job()
        except Exception as error:
            # If the fault is the device's, the model keeps the fit that it was last given.
            with contextlib.suppress(Exception):
                self._stop()
            self._run, self.status = None, FAILED
            self._report(error)
            self._changed()
        finally:
            with self._queue:
                self._jobs -= 1
                self._queue.notify_all()

    def _report(self, error: Exception) -> None:
        self.error, self.message = error, f"{type(error).__name__}: {error}"

    def _model_is_unchanged(self) -> bool:
        fit = self.model.fitted
        return fit is self._models_fit and fit.model.revision is self._models_revision

    def _follow_model(self) -> None:
        if self._run is None and not self._model_is_unchanged():
            self._adopt(self._models_fit)
            self._submit(self._draw)

    def _adopt(self, former: Fit[Any] | None) -> None:
        """Take up the model's fit."""
        fitted = self._models_fit = self.model.fitted
        self._models_revision = fitted.model.revision
        self._rest_at(fitted.copy())
        if (
            former is None
            or former.model.layout is not fitted.model.layout
            or former.data is not fitted.data
        ):
            self._view, lr = self.model.with_fit(self._shown).view(), fitted.plan.optimizer.lr or 1
            rate = Slider(RATE, lr, lr / _RATE_REACH, lr * _RATE_REACH, log=True)
            controls: list[Control] = [rate, *self._view.controls]
            self.values: dict[str, Any] = {control.name: control.default for control in controls}
            if len(self.values) < len(controls):
                raise InputError(f"A view's controls need names of their own, and not {RATE!r}.")
            self.controls = {control.name: control for control in controls}
            self._applied = dict(self.values)
            self._initial = None if fitted.state.step else fitted.state.arrays.get("values")
        self.status, self.error = READY, None
        self.message = self._prospect() if self.has_data else self._missing_data()

    def _rest_at(self, fitted: Fit[Any]) -> None:
        self._fit = fitted
        self._shown = fitted.copy()

    def _prospect(self) -> str:
        state, steps = self._fit.state, self._fit.plan.steps
        if state.remaining:
            return f"There are {state.remaining:,} steps to go."
        gently = f", at {replace(state, start=1).pace.lr_factor} of the rate" * bool(state.step)
        return f"Start trains for {steps:,} more steps{gently}. Reset begins afresh."

    def _missing_data(self) -> str:
        return (
            f"This model does not hold its data, so it cannot train. Pass it again: "
            f"explore({self._view.data_argument})."
        )

    def _start(self) -> None:
        if self._run is not None:
            return
        self.require_data()
        if not (self._fit.state.remaining or self._fit.plan.steps):
            raise InputError("This model was fitted with steps=0. Set steps, and fit it again.")
        self.status, self.message, self.error = TRAINING, _STARTING, None
        self._changed()
        self._budget = Budget(_SHARE)
        self._begin_run()

    def _begin_run(self) -> None:
        fit = self._fit.copy()
        fit.data = self._view.training_data(self._applied, fit.data)
        run = self.model.trainer(fit).begin()
        run.start()
        self._fit, self._run = fit, run
        self._set_rate(run)
        self._submit(lambda: self._advance(run))

    def _set_rate(self, run: Run) -> None:
        plan, lr = self._fit.plan, self._applied[RATE]
        self._fit.plan = replace(plan, optimizer=replace(plan.optimizer, lr=lr))
        run.set_learning_rate(lr)

    def _advance(self, run: Run) -> None:
        if run is not self._run:
            return
        run.advance()
        if not run.active or not self._model_is_unchanged():
            self._stop(may_go_on=True)
            return
        if self._budget.allows_frame():
            with run.untimed(), self._budget.frame():
                self._publish(run)
                self._shown = self._fit.during(run)
                self.message = "Training." if self.message == _STARTING else self.message
                self._draw()
        time.sleep(_BREATH)
        self._submit(lambda: self._advance(run))

    def _publish(self, run: Run) -> Fit[Any]:
        """Give the model what the run has so far, unless something else has changed it."""
        model, state = run.checkpoint()
        fitted = Fit(model, self._fit.plan, self._fit.data, state)
        fitted = self.model.next_stage(fitted) or fitted
        if self._model_is_unchanged():
            self.model.fitted = self._models_fit = fitted.copy()
            self._models_revision = self._models_fit.model.revision
        return fitted

    def _end_run(self, run: Run) -> None:
        self._run = None
        try:
            self._rest_at(self._publish(run))
        except Exception:
            self._adopt(self._models_fit)
            raise

    def _stop(self, may_go_on: bool = False) -> None:
        if (run := self._run) is None:
            return
        present, paused, notes = self._fit.during(run), run.active, run.notes()
        self._end_run(run)
        state = self._fit.state
        if (
            may_go_on
            and state.remaining
            and state.start == state.step
            and self._model_is_unchanged()
        ):
            self._begin_run()  # of the fit's next stage
            return
        self.status = PAUSED if paused else state.history.status
        if paused:
            self._shown = present
        if state.history.best_step != state.step and not notes:
            notes = [f"The model has the weights of step {state.history.best_step:,}, the best."]
        self.message = " ".join([f"{self.status.capitalize()}.", *notes, self._prospect()])
        self._draw()

    def _reset(self) -> None:
        self.require_data()
        self._stop()
        old, weights = self._fit, self._initial
        model = self.model.first_stage(old.model)
        if weights is None:
            weights = model.initial_weights(np.random.default_rng([old.plan.seed, 0]))
        model = model.with_weights(weights)
        self._rest_at(Fit(model, old.plan, old.data, TrainingState.before(old.plan.steps, model)))
        self.status, self.error = READY, None
        self.message = f"Reset. The model keeps its weights until you start. {self._prospect()}"
        self._draw()

    def _apply_values(self) -> None:
        former, self._applied = self._applied, dict(self.values)
        if (run := self._run) is not None:
            self._set_rate(run)
            if self._view.training_data(self._applied, self._fit.data) is not self._fit.data:
                self._end_run(run)
                self._begin_run()
        if {**former, RATE: 0} != {**self._applied, RATE: 0}:
            self._draw()

    def _draw(self) -> None:
        fine = self._run is None
        try:
            tiles = self._view.tiles(self.model.with_fit(self._shown), self._applied, fine)
            self.frame = paint(tiles, self._shown.state)
        except Exception as error:  # training goes on without its picture
            self._report(error)
        else:
            if self.error is not None and self.status != FAILED:
                self.error, self.message = None, f"{self.status.capitalize()}."
        self._changed()
