"""Draws a model while a blocking run trains it, within a budget of time."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from tsnn_lab.base import InputError, TrainingWarning, immediate, warn
from tsnn_lab.nn import Model
from tsnn_lab.runtime import kernel_stats
from tsnn_lab.train import Callback, Run
from tsnn_lab.train.internals import Fit, TrainingState
from tsnn_lab.widgets._canvas import paint
from tsnn_lab.widgets._notebook import CellPicture, FigurePicture, notebook_shell
from tsnn_lab.widgets.tiles import Tile
from tsnn_lab.widgets.views import Explorable, View

SHARE = 0.07
"""The share of the training time that drawing may take. Costs that cannot be timed here, such as
cold caches, bring the total to about a tenth."""
LAST_FRAME = 3.5
"""The last frame is finer, and costs about as much as this many of the others."""
_SHORTEST_GAP, _QUICK = 0.1, 0.3
_SHARED: ContextVar[CellPicture | FigurePicture | None] = ContextVar("picture", default=None)


def _new_picture() -> CellPicture | FigurePicture:
    return CellPicture() if notebook_shell() else FigurePicture()


@contextlib.contextmanager
def one_picture() -> Iterator[None]:
    """The live fits inside the block, such as those of a search, share one output."""
    token = _SHARED.set(_new_picture())
    try:
        yield
    finally:
        _SHARED.reset(token)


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
        self._picture = _SHARED.get() or _new_picture()
        self.budget = Budget(SHARE)
        self._failure: Exception | None = None

    def on_start(self, run: Run) -> None:
        self._begin()

    def on_chunk(self, run: Run) -> None:
        moves = isinstance(self._picture, CellPicture) and run.active and self._failure is None
        # The picture changes most at the start, so the time for the last frame is set aside
        # gradually, and not all at once.
        if moves and self.budget.allows_frame(LAST_FRAME * run.progress):
            self._show(lambda: (run.newest(), replace(run.state, history=run.history())), False)

    def on_end(self, run: Run) -> None:
        with immediate():
            if not run.active:
                self.show_last(*run.checkpoint())
            # After Stop, only a frame that is known to be quick: its kernels are compiled.
            elif self.budget.frames and self.budget.cost < _QUICK and self._failure is None:
                self._show(run.checkpoint, False)

    def show_last(self, model: Model, state: TrainingState) -> None:
        self._failure = None
        self._show(lambda: (model, state), True)
        if self._failure is not None:
            warn(f"Training is done, but its picture failed: {self._failure}", TrainingWarning)

    def _show(self, read: Callable[[], tuple[Model, TrainingState]], fine: bool) -> None:
        try:
            with self.budget.frame():
                model, state = read()
                model = model.with_weights(model.weights)
                self._picture.show(paint(self._tiles(model, state, fine), state), fine)
        except Exception as error:  # a picture must never cost the training
            self._failure = error

    def _tiles(self, model: Model, state: TrainingState, fine: bool) -> Tile | Sequence[Tile]:
        return [] if self._draw is None else self._draw(model)


class RecipeLive(Live):
    """What `live=True` shows: the recipe's own view, with its controls at their defaults."""

    def __init__(self, recipe: Explorable, fit: Fit[Any]) -> None:
        super().__init__()
        self._recipe, self._fit = recipe, fit
        self._view: View[Any] | None = None

    def on_start(self, run: Run) -> None:
        """The stages of one fit share a picture."""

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
        self.cost = 0.0
        """The seconds of the latest frame."""
        self._credit = 0.0
        self.frames = 0
        self.seconds = 0.0
        """The seconds spent on frames, leaving out those that compiled a kernel."""

    def allows_frame(self, reserve: float = 0) -> bool:
        """Whether there is time for a frame, with time for `reserve` more left over.

        The first frame is always allowed, since its cost is not yet known.
        """
        if self._drawn_at is None:
            return True
        gap = self._clock() - self._drawn_at
        needed = (1 + reserve) * self.cost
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
            self.cost = self._drawn_at - began
            self._credit -= self.cost
            self.seconds += self.cost
