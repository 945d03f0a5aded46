"""The callbacks that come with the package."""

import time
from pathlib import Path
from typing import Any

from tsnn_lab.base import Data, InputError, PathLike, as_path, check_float, check_int, progress_bar
from tsnn_lab.files import (
    is_model_file,
    write_model,
)
from tsnn_lab.train._batches import Rows
from tsnn_lab.train._run import Callback, Run


class Progress(Callback):
    """A progress bar, with the latest loss."""

    def __init__(self, label: str = "Training") -> None:
        self.label = label
        self._bar: Any = None

    def on_start(self, run: Run) -> None:
        state = run.state
        self._bar = progress_bar(self.label, state.step - state.start, state.pace.length, True)

    def on_chunk(self, run: Run) -> None:
        text = f"loss {run.loss:.4g}"
        text += f", validation {run.validations[-1][1]:.4g}" if run.validations else ""
        done = run.step - run.state.start
        if not run.active and run.history().status == "stopped early":
            self._bar.total, text = done, f"{text}, stopped early"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(done - self._bar.n)

    def on_end(self, run: Run) -> None:
        if self._bar is not None:
            self._bar.close()


class Validation(Callback):
    """Measures the loss on rows that training does not see, and keeps the weights that do best.

    The arguments are those of `Rows`, or one `Rows`. The losses go to `history.validation_loss`.
    """

    def __init__(
        self, x: Data, y: Data = None, *, context: Data = None, weights: Data = None
    ) -> None:
        self.rows = x if isinstance(x, Rows) else Rows(x, y, context=context, weights=weights)
        if not len(self.rows):
            raise InputError("Validation needs at least one row.")

    def on_start(self, run: Run) -> None:
        run.keep_best_by(run.program.measure(self.rows), len(self.rows))


class EarlyStopping(Callback):
    """Ends a schedule once the validation loss has become clearly worse than its best.

    Args:
        patience: The checks without a new best to wait for first. A schedule has about 50.
    """

    def __init__(self, patience: int = 8) -> None:
        self.patience = check_int("patience", patience, 1)

    def on_check(self, run: Run) -> None:
        if not run.validations:
            raise InputError("EarlyStopping needs a Validation among the callbacks.")
        stalled = run.step - run.state.best_step >= self.patience * run.interval
        if stalled and run.program.is_clearly_worse(run.validations[-1][1], run.best_loss):
            run.stop()


class Checkpoint(Callback):
    """Saves the model and the training state at the start, now and then, and at the end.

    `tsnn_lab.load(path)` gives the model, and `Trainer.restore(path)` goes on with the training.

    Args:
        path: The file, which is replaced whole each time.
        seconds: The time between two saves.
    """

    def __init__(self, path: PathLike, *, seconds: float = 60) -> None:
        self.path: Path = as_path(path)
        self.seconds = check_float("seconds", seconds, zero_allowed=True)
        self._saved_at = 0.0

    def on_start(self, run: Run) -> None:
        self._saved_at = time.monotonic()
        # A bad path should fail now, but an earlier checkpoint must outlast a run begun by mistake.
        if not (self.path.is_file() and is_model_file(self.path)):
            self._save(run)

    def on_chunk(self, run: Run) -> None:
        if run.active and time.monotonic() - self._saved_at >= self.seconds:
            self._save(run)

    def on_end(self, run: Run) -> None:
        if run.progress:
            self._save(run)

    def _save(self, run: Run) -> None:
        model, state = run.checkpoint()
        (record, arrays), (training, more) = model.pack(), state.pack()
        record |= {**training, "precision": model.precision}
        write_model(self.path, record, arrays | more)
        self._saved_at = time.monotonic()
