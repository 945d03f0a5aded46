"""`live=True`: frames between the chunks of a blocking `fit` or `train`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tsnn_lab.base._errors import TrainingWarning, warn
from tsnn_lab.recipes._fitted import Fitted
from tsnn_lab.train._history import History
from tsnn_lab.train._loop import Run
from tsnn_lab.train._watcher import Watcher
from tsnn_lab.widgets._budget import Budget
from tsnn_lab.widgets._frames import draw_frame, view_of
from tsnn_lab.widgets._still import CellPicture, FigurePicture, notebook_shell
from tsnn_lab.widgets._views._view import View

SHARE = 0.07
"""Of the training time. The rest of a tenth is for what cannot be timed here, as cold caches."""
LAST_FRAME = 3.5
"""About how many of the others the last, finer frame costs."""


class LiveWatcher(Watcher):
    def __init__(self, model: Any, progress: bool) -> None:
        super().__init__(progress)
        self._model = model
        self._updates = notebook_shell() is not None
        text = f"<{type(model).__name__} and its training curve>"
        self._picture = CellPicture(text) if self._updates else FigurePicture()
        self.budget = Budget(SHARE)
        self._view: View | None = None
        self._failure: Exception | None = None

    def begin(self, fitted: Fitted[Any]) -> None:
        self._fitted = fitted

    def update(self, run: Run) -> None:
        if not self._updates or not run.active or self._failure is not None:
            return
        # Most changes at the start, so the last frame is saved up for bit by bit.
        if self.budget.allows_frame(LAST_FRAME * run.progress):
            self._show(lambda: (replace(self._fitted, weights=run.weights()), run.history()), False)

    def finish(self) -> None:
        fitted, self._failure = self._model._require_fit(), None
        self._show(lambda: (replace(fitted), fitted.state.history), True)
        if self._failure is not None:
            warn(f"Training is done, but its picture failed: {self._failure}", TrainingWarning)

    def _show(self, read: Callable[[], tuple[Fitted[Any], History]], fine: bool) -> None:
        try:
            with self.budget.frame():
                fitted, history = read()
                if self._view is None or self._view.structure is not fitted.structure:
                    self._view = view_of(self._model, fitted)
                view = self._view
                frame = draw_frame(self._model, view, fitted, history, view.defaults, fine)
                self._picture.show(frame, fine)
        except Exception as error:  # a picture must never cost the training
            self._failure = error
