"""One `Trainer` for every model, and the objectives, batch sources and callbacks that it takes."""

from tsnn_lab.train._batches import Batches, Draws, Feed, Replay, Rows
from tsnn_lab.train._callbacks import Checkpoint, EarlyStopping, Progress, Validation
from tsnn_lab.train._fields import FieldLoss, Pixels, Supervised
from tsnn_lab.train._program import Objective, Program, Setup
from tsnn_lab.train._run import Callback, Run
from tsnn_lab.train._state import History
from tsnn_lab.train._trainer import Trainer

__all__ = [
    "Batches",
    "Callback",
    "Checkpoint",
    "Draws",
    "EarlyStopping",
    "Feed",
    "FieldLoss",
    "History",
    "Objective",
    "Pixels",
    "Program",
    "Progress",
    "Replay",
    "Rows",
    "Run",
    "Setup",
    "Supervised",
    "Trainer",
    "Validation",
]
