"""`live=True`: frames between the chunks of a blocking `fit` or `train`."""

from collections.abc import Callable
from typing import Any

from tsnn_lab.base._errors import TrainingWarning, warn
from tsnn_lab.train._fit import Fit
from tsnn_lab.train._run import Callback, Run
from tsnn_lab.widgets._budget import Budget
from tsnn_lab.widgets._still import CellPicture, FigurePicture, notebook_shell
from tsnn_lab.widgets._views._view import View

SHARE = 0.07
"""Of the training time. The rest of a tenth is for what cannot be timed here, as cold caches."""
LAST_FRAME = 3.5
"""About how many of the others the last, finer frame costs."""


class Live(Callback):
    def __init__(self, model: Any, fit: Fit[Any]) -> None:
        self._model, self._fit = model, fit
        self._updates = notebook_shell() is not None
        text = f"<{type(model).__name__} and its training curve>"
        self._picture = CellPicture(text) if self._updates else FigurePicture()
        self.budget = Budget(SHARE)
        self._view: View | None = None
        self._failure: Exception | None = None

    def on_chunk(self, run: Run) -> None:
        if not self._updates or not run.active or self._failure is not None:
            return
        # Most changes at the start, so the last frame is saved up for bit by bit.
        if self.budget.allows_frame(LAST_FRAME * run.progress):
            self._show(lambda: self._fit.during(run), False)

    def on_end(self, run: Run) -> None:
        if run.progress:
            self.show_last(Fit(self._fit.model, self._fit.plan, self._fit.data, run.state))

    def show_last(self, fit: Fit[Any]) -> None:
        self._failure = None
        self._show(fit.copy, True)
        if self._failure is not None:
            warn(f"Training is done, but its picture failed: {self._failure}", TrainingWarning)

    def _show(self, read: Callable[[], Fit[Any]], fine: bool) -> None:
        try:
            with self.budget.frame():
                shown = self._model.with_fit(read())
                view = self._view = self._view or shown.view()
                self._picture.show(view.frame(shown, view.defaults, fine), fine)
        except Exception as error:  # a picture must never cost the training
            self._failure = error
