"""One `Trainer` for every model, and the objectives, batch sources and callbacks that it takes.

The modules without an underscore also hold what the built-in recipes share. Only the names that are
listed here stay the same from release to release.
"""

from tsnn_lab.train._batches import Batches, Draws, Feed, Replay, Rows
from tsnn_lab.train._callbacks import Checkpoint, EarlyStopping, Progress, Validation
from tsnn_lab.train._program import Objective, Program, Setup
from tsnn_lab.train._run import Callback, Run
from tsnn_lab.train._state import History
from tsnn_lab.train._trainer import Trainer
from tsnn_lab.train.field_objectives import FieldLoss, Pixels, Supervised
from tsnn_lab.train.flow_objectives import (
    ChiSquared,
    FlowLoss,
    LogDensityRegression,
    MaximumLikelihood,
    ReverseKL,
    WeightedKL,
)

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
    "LogDensityRegression",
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
