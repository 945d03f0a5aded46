"""The panel that `explore` returns: its methods, and its place in a notebook's cells."""

import importlib.util
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

import numpy as np
from PIL.Image import Image

from tsnn_lab.base import Floats32, check_float, explained
from tsnn_lab.widgets._notebook import (
    CellPicture,
    FigurePicture,
    answer_widgets,
    current_request,
    notebook_shell,
)
from tsnn_lab.widgets._session import TRAINING, Session, await_job
from tsnn_lab.widgets.views import Explorable

if TYPE_CHECKING:
    from tsnn_lab.widgets._board import Board

_NO_WIDGETS = "For buttons and sliders: pip install ipywidgets, then restart Jupyter."
_RELOADED = (
    " Jupyter cannot save this picture in a cell that ran before the page was reloaded. To save it,"
    " show the panel again."
)
_POLL, _GRACE, _STILL_GAP = 0.03, 0.7, 5
"""Seconds: between looks for a click, for training to heed Stop, and between saved pictures."""


class Panel:
    """Trains a model in the background and shows it. A model's `explore` makes one.

    The methods do what the buttons and sliders do, and work without them. Those that wait for the
    picture raise any error that the panel shows.

    >>> import tsnn_lab as tl
    >>> panel = tl.SplineFlow(steps=100).explore(tl.datasets.load("moons"))
    >>> panel.start()
    >>> panel.wait(), panel.status
    (True, 'finished')
    """

    def __init__(self, model: Explorable) -> None:
        self._shell = notebook_shell()
        self._session = Session(model, self._changed)
        self._board: Board | None = None
        self._stills: dict[str, CellPicture] = {}
        """The still pictures, by the cell that shows each. The panel closes when none is left."""
        self._still_frame: Image | None = None
        self._still_at = 0.0
        self._figure = FigurePicture()
        self._shown_in: int | None = None
        self._pages: set[str] = set()
        self._starting: Future[None] | None = None
        self._await(self._session.refresh)
        self._ipython_display_()

    def start(self) -> None:
        """Train until the schedule ends, or else begin a new one. It returns at once."""
        self._session.require_data()
        self._starting = self._session.start()

    def pause(self) -> None:
        """Stop between two steps. `start`, or the model's `train`, goes on from there."""
        self._await(self._session.pause)

    def reset(self) -> None:
        """Go back to untrained weights. The model keeps its own until `start`."""
        self._await(self._session.reset)

    def wait(self, timeout: float | None = None) -> bool:
        """Block until training ends or is paused. False if `timeout` seconds passed first.

        The buttons and sliders work meanwhile. An interrupt pauses training, and is then raised.
        """
        limit = math.inf if timeout is None else check_float("timeout", timeout, zero_allowed=True)
        deadline = time.monotonic() + limit
        try:
            self._show_after_reload()
            while not (rested := self._session.wait(min(_POLL, limit))):
                if self._board is not None:
                    answer_widgets(self._shell.kernel, self._board.ids)
                if (limit := deadline - time.monotonic()) <= 0:
                    break
        except KeyboardInterrupt:
            self._session.pause()
            self._session.wait(_GRACE)
            raise explained("Training is paused, and Start goes on with it.") from None
        self._show_figure()
        if rested and self._session.error is not None:
            raise self._session.error
        return rested

    def set(self, control: str, value: object) -> None:
        """Move one of `controls`."""
        self._await(lambda: self._session.set(control, value))
        if self._board is not None and control in self._board.inputs:
            self._board.inputs[control].value = self._session.values[control]

    def close(self) -> None:
        """Pause, and leave a still picture in place of the widgets, which keep the model alive."""
        try:
            self.pause()
        finally:
            self._leave_cells()

    @property
    def controls(self) -> dict[str, object]:
        """The value of each control, by its label."""
        return dict(self._session.values)

    @property
    def status(self) -> str:
        """One of "ready", "training", "paused" and "failed", or how the schedule ended."""
        starting = self._starting is not None and not self._starting.done()
        return TRAINING if starting else self._session.status

    @property
    def picture(self) -> Floats32:
        """What the panel shows, as (height, width, 3) from 0 to 1."""
        if self._session.follow_model():
            self._await(self._session.refresh)
        return np.asarray(self._session.frame, np.float32) / np.float32(255)

    def _await(self, request: Callable[[], Future[None]]) -> None:
        self._show_after_reload()
        self._session.follow_model()
        earlier = self._session.error
        await_job(request())
        self._show_figure()
        if self._session.error not in (None, earlier):
            raise self._session.error

    def _show_figure(self) -> None:
        """Outside a notebook, update the figure. Only the user's thread may call pyplot."""
        if self._shell is None and self._session.frame is not None:
            self._figure.show(self._session.frame)

    def _changed(self) -> None:
        session, board, stills = self._session, self._board, list(self._stills.values())
        if board is not None:
            board.update(_RELOADED * self._is_reloaded())
        is_due = board is None or time.monotonic() > self._still_at + _STILL_GAP
        frame = session.frame
        is_due = is_due or session.status != TRAINING
        if frame is not None and frame is not self._still_frame and is_due:
            self._still_frame, self._still_at = frame, time.monotonic()
            for still in stills:
                still.show(frame)

    def _is_reloaded(self) -> bool:
        """Whether the page has been reloaded. A new page updates only the widgets of old cells."""
        return bool(self._pages) and current_request(self._shell).page not in self._pages

    def _show_after_reload(self) -> None:
        if self._is_reloaded():
            self._ipython_display_()

    def _ipython_display_(self) -> None:
        """Show the panel. It shows only once in a cell, where `explore` has usually shown it."""
        shell, session = self._shell, self._session
        if shell is None or session.frame is None or shell.execution_count == self._shown_in:
            return
        from IPython.display import display

        self._shown_in, request = shell.execution_count, current_request(shell)
        if importlib.util.find_spec("ipywidgets"):
            from tsnn_lab.widgets._board import Board

            board = self._board or Board(session)
            board.update("")
            self._board = board
            display(board.bundle, raw=True)
        else:
            print(_NO_WIDGETS if session.has_data else session.message)
        still = CellPicture()
        still.show(session.frame)
        if not self._stills:
            shell.events.register("pre_run_cell", self._before_cell)
            shell.events.register("post_run_cell", self._after_cell)
        if request.deleted is not None:  # JupyterLab, whose pages are known to keep one id
            self._pages.add(request.page)
        self._stills[request.cell] = still

    def _before_cell(self, _: object) -> None:
        """Close the panel when its last cell runs again or is deleted, so that none trains
        unseen."""
        request = current_request(self._shell)
        gone = {request.cell, *(request.deleted or ())}
        if left := {cell: still for cell, still in self._stills.items() if cell not in gone}:
            self._stills = left
        else:
            self._session.pause()
            self._leave_cells()
            self._session.wait(_GRACE)

    def _after_cell(self, _: object) -> None:
        self._session.follow_model()

    def _leave_cells(self) -> None:
        if self._stills:
            self._shell.events.unregister("pre_run_cell", self._before_cell)
            self._shell.events.unregister("post_run_cell", self._after_cell)
        board, self._board, self._stills, self._pages = self._board, None, {}, set()
        if board is not None:
            board.close()

    def __repr__(self) -> str:
        return f"<Panel: {type(self._session.model).__name__}. {self._session.message}>"
