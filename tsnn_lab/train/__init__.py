"""One `Trainer` for every model, and the objectives, batch sources and callbacks that it takes."""

from tsnn_lab.train._batches import Batches, Draws, Feed, Replay, Rows
from tsnn_lab.train._callbacks import Checkpoint, EarlyStopping, Progress, Validation
from tsnn_lab.train._fields import FieldLoss, Pixels, Supervised
from tsnn_lab.train._flows import ChiSquared, FlowLoss, MaximumLikelihood, ReverseKL, WeightedKL
from tsnn_lab.train._program import Objective, Program, Setup
from tsnn_lab.train._run import Callback, Run
from tsnn_lab.train._state import History
from tsnn_lab.train._trainer import Trainer

__all__ = [
    "Batches",
    "Callback",
    "Checkpoint",
    "ChiSquared",
    "Draws",
    "EarlyStopping",
    "Feed",
    "FieldLoss",
    "FlowLoss",
    "History",
    "MaximumLikelihood",
    "Objective",
    "Pixels",
    "Program",
    "Progress",
    "Replay",
    "ReverseKL",
    "Rows",
    "Run",
    "Setup",
    "Supervised",
    "Trainer",
    "Validation",
    "WeightedKL",
]
