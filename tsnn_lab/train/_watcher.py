"""What the user sees of a call of `fit` or `train`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tsnn_lab.train._loop import Run


class Watcher:
    """Shows nothing but the progress bar. A call that fits several times has one watcher."""

    def __init__(self, progress: bool, trains: bool = True) -> None:
        self.progress = progress
        self.trains = trains
        """If not, `fit` stops before its first step and leaves training to a panel."""

    def begin(self, fitted: Any) -> None:
        """This fit is about to be trained."""

    def update(self, run: "Run") -> None:
        """A chunk of steps has been taken."""

    def finish(self) -> None:
        """The model has its new weights."""
