"""Panel."""

import importlib.util
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import check_float
from tsnn_lab.widgets._live import CellPicture, FigurePicture, notebook_shell
from tsnn_lab.widgets._session import TRAINING, Session
from tsnn_lab.widgets._view import Explorable

if TYPE_CHECKING:
    from tsnn_lab.widgets._board import Board

_NO_WIDGETS = "For buttons and sliders: pip install ipywidgets, then restart Jupyter."


class Panel:
    """Trains a model in the background and shows it. A model's `explore` makes one.

    The methods do what the buttons and sliders do, and work without them. Those that wait for the
    picture raise any error that the panel shows.
    """

    def __init__(self, model: Explorable) -> None:
        self._shell = notebook_shell()
        self._session = Session(model, self._changed)
        self._board: Board | None = None
        self._stills: list[CellPicture] = []
        self._still_frame: Any = None
        self._figure = FigurePicture()
        self._shown_in: int | None = None
        self._starting: Future[None] | None = None
        if self._shell is not None and importlib.util.find_spec("ipywidgets"):
            from tsnn_lab.widgets import _board

            self._board = _board.Board(self._session)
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
        """Block until training ends or is paused. False if `timeout` seconds passed first."""
        timeout = None if timeout is None else check_float("timeout", timeout, zero_allowed=True)
        rested = self._session.wait(timeout)
        self._show_figure()
        if rested and self._session.error is not None:
            raise self._session.error
        return rested

    def set(self, control: str, value: Any) -> None:
        """Move one of `controls`."""
        self._await(lambda: self._session.set(control, value))
        if self._board is not None and control in self._board.inputs:
            self._board.inputs[control].value = self._session.values[control]

    def close(self) -> None:
        """Pause, and remove the widgets, which otherwise keep the model alive."""
        self.pause()
        board, self._board = self._board, None
        if board is not None:
            board.close()

    @property
    def controls(self) -> dict[str, Any]:
        """The value of each control, by its label."""
        return dict(self._session.values)

    @property
    def status(self) -> str:
        """One of "ready", "training", "paused" and "failed", or how the schedule ended."""
        starting = self._starting is not None and not self._starting.done()
        return TRAINING if starting else self._session.status

    @property
    def picture(self) -> NDArray[np.float32]:
        """What the panel shows, as (height, width, 3) from 0 to 1."""
        return np.asarray(self._session.frame, np.float32) / np.float32(255)

    def _await(self, request: Callable[[], Future[None]]) -> None:
        earlier = self._session.error
        request().result()
        self._show_figure()
        if self._session.error not in (None, earlier):
            raise self._session.error

    def _show_figure(self) -> None:
        """pyplot belongs to the user's thread, so the session's never does this."""
        if self._shell is None and self._session.frame is not None:
            self._figure.show(self._session.frame)

    def _changed(self) -> None:
        session, board = self._session, self._board
        if board is not None:
            board.update()
        hidden = board is not None and session.status == TRAINING
        if session.frame is not None and session.frame is not self._still_frame and not hidden:
            self._still_frame = session.frame
            for still in self._stills:
                still.show(session.frame)

    def _ipython_display_(self) -> None:
        """Once a cell, since `explore` has shown it already."""
        shell, frame = self._shell, self._session.frame
        if shell is None or frame is None or shell.execution_count == self._shown_in:
            return
        from IPython.display import display

        self._shown_in = shell.execution_count
        if self._board is None:
            if not self._session.has_data:
                print(self._session.message)
            elif not importlib.util.find_spec("ipywidgets"):
                print(_NO_WIDGETS)
        else:
            view = self._board.box._repr_mimebundle_()
            display({**view, "text/plain": "Run this cell for the panel's controls."}, raw=True)
        still = CellPicture()
        still.show(frame)
        self._stills.append(still)

    def __repr__(self) -> str:
        return f"<Panel: {type(self._session.model).__name__}. {self._session.message}>"
