"""Frames between the chunks of a blocking run, and where they go without widgets."""

import base64
import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL.Image import Image

from tsnn_lab.base._errors import InputError, TrainingWarning, warn
from tsnn_lab.nn._model import Model
from tsnn_lab.runtime._device import kernel_stats
from tsnn_lab.train._fit import Fit
from tsnn_lab.train._run import Callback, Run
from tsnn_lab.train._state import TrainingState
from tsnn_lab.widgets._canvas import encode, paint
from tsnn_lab.widgets._tiles import Tile
from tsnn_lab.widgets._view import Explorable, View

SHARE = 0.07
"""Of the training time. The rest of a tenth is for what cannot be timed here, as cold caches."""
LAST_FRAME = 3.5
"""About how many of the others the last, finer frame costs."""
_SHORTEST_GAP = 0.1


class Live(Callback):
    """Shows a `Trainer`'s curve as it trains. Outside a notebook it leaves a figure of the result.

    Args:
        draw: Takes a copy of the model with its latest weights, and returns one `Tile` or two to
            show beside the curve, as in `lambda flow: points(flow.sample(2000, seed=0))`.
    """

    def __init__(self, draw: Callable[[Any], Tile | Sequence[Tile]] | None = None) -> None:
        if not (draw is None or callable(draw)):
            raise InputError(f"draw must be a function of the model, got a {type(draw).__name__}.")
        self._draw = draw
        self._begin()

    def _begin(self) -> None:
        self._picture = CellPicture() if notebook_shell() else FigurePicture()
        self.budget = Budget(SHARE)
        self._failure: Exception | None = None

    def on_start(self, run: Run) -> None:
        self._begin()

    def on_chunk(self, run: Run) -> None:
        moves = isinstance(self._picture, CellPicture) and run.active and self._failure is None
        # Most changes at the start, so the last frame is saved up for bit by bit.
        if moves and self.budget.allows_frame(LAST_FRAME * run.progress):
            self._show(lambda: (run.newest(), replace(run.state, history=run.history())), False)

    def on_end(self, run: Run) -> None:
        if run.progress:
            self.show_last(*run.checkpoint())

    def show_last(self, model: Model, state: TrainingState) -> None:
        self._failure = None
        self._show(lambda: (model.with_weights(model.weights), state), True)
        if self._failure is not None:
            warn(f"Training is done, but its picture failed: {self._failure}", TrainingWarning)

    def _show(self, read: Callable[[], tuple[Model, TrainingState]], fine: bool) -> None:
        try:
            with self.budget.frame():
                model, state = read()
                self._picture.show(paint(self._tiles(model, state, fine), state), fine)
        except Exception as error:  # a picture must never cost the training
            self._failure = error

    def _tiles(self, model: Model, state: TrainingState, fine: bool) -> Tile | Sequence[Tile]:
        return [] if self._draw is None else self._draw(model)


class RecipeLive(Live):
    """`live=True`."""

    def __init__(self, recipe: Explorable, fit: Fit[Any]) -> None:
        super().__init__()
        self._recipe, self._fit = recipe, fit
        self._view: View[Any] | None = None

    def _tiles(self, model: Model, state: TrainingState, fine: bool) -> Tile | Sequence[Tile]:
        state = replace(state, revision=model.revision)
        shown = self._recipe.with_fit(Fit(model, self._fit.plan, self._fit.data, state))
        view = self._view = self._view or shown.view()
        return view.tiles(shown, view.defaults, fine)


class Budget:
    """Keeps drawing to a `share` of the time spent training."""

    def __init__(self, share: float, clock: Callable[[], float] = time.perf_counter) -> None:
        self._share, self._clock = share, clock
        self._drawn_at: float | None = None
        self._cost = 0.0
        self._credit = 0.0
        self.frames = 0
        self.seconds = 0.0
        """Spent on frames that compiled nothing."""

    def allows_frame(self, reserve: float = 0) -> bool:
        """Whether one can be had with `reserve` more to spare. The first, of unknown cost, can."""
        if self._drawn_at is None:
            return True
        gap = self._clock() - self._drawn_at
        needed = (1 + reserve) * self._cost
        return gap >= _SHORTEST_GAP and self._credit + self._share * gap >= needed

    @contextlib.contextmanager
    def frame(self) -> Iterator[None]:
        began, compiled = self._clock(), kernel_stats().compiled
        if self._drawn_at is not None:
            self._credit += self._share * (began - self._drawn_at)
        yield
        self._drawn_at = self._clock()
        self.frames += 1
        # Any use of the model would compile the same kernels, once, and no later frame will.
        if kernel_stats().compiled == compiled:
            self._cost = self._drawn_at - began
            self._credit -= self._cost
            self.seconds += self._cost


def notebook_shell() -> Any:
    """IPython's, if it is a notebook's kernel. Otherwise None."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return shell if getattr(shell, "kernel", None) is not None else None


class CellPicture:
    """One output, replaced in place. A saved notebook keeps the last picture."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, frame: Image, fine: bool = True) -> None:
        from IPython.display import display

        kind = "png" if fine else "jpeg"
        encoded = base64.b64encode(encode(frame, kind)).decode()
        bundle = {f"image/{kind}": encoded, "text/plain": "<A model and its training curve>"}
        if self._handle is None:
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)


class FigurePicture:
    """One figure of pyplot's, which `plt.show` and `plt.savefig` then find."""

    def __init__(self) -> None:
        self._image: Any = None

    def show(self, frame: Image, fine: bool = True) -> None:
        import matplotlib.pyplot as plt

        if self._image is None:
            figure = plt.figure(figsize=(frame.width / 100, frame.height / 100), dpi=100)
            axes = figure.add_axes((0, 0, 1, 1))
            axes.set_axis_off()
            self._image = axes.imshow(np.asarray(frame))
        else:
            self._image.set_data(np.asarray(frame))
