"""What later packages need of `train` beyond its public names. These may change in any release."""

from tsnn_lab.train._batches import Encoder
from tsnn_lab.train._fit import Fit, Plan
from tsnn_lab.train._program import Measure
from tsnn_lab.train._state import TrainingState

__all__ = ["Encoder", "Fit", "Measure", "Plan", "TrainingState"]
