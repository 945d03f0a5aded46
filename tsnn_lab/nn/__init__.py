"""The parts that models are made of. Each is a small frozen dataclass."""

from tsnn_lab.nn._architecture import Architecture
from tsnn_lab.nn._encodings import (
    Composite,
    Frequency,
    Identity,
    OneBlob,
    SphericalHarmonics,
    TriangleWave,
)
from tsnn_lab.nn._grids import DenseGrid, HashGrid
from tsnn_lab.nn._losses import (
    L1,
    L2,
    MAPE,
    SMAPE,
    CrossEntropy,
    RelativeL1,
    RelativeL2,
    RelativeL2Luminance,
    Variance,
)
from tsnn_lab.nn._mlp import MLP
from tsnn_lab.nn._model import Model
from tsnn_lab.nn._optimizers import SGD, Adam, AdamW, Lion
from tsnn_lab.nn._part import Part
from tsnn_lab.nn._schedules import Constant, Cosine, ExponentialDecay

__all__ = [
    "L1",
    "L2",
    "MAPE",
    "MLP",
    "SGD",
    "SMAPE",
    "Adam",
    "AdamW",
    "Architecture",
    "Composite",
    "Constant",
    "Cosine",
    "CrossEntropy",
    "DenseGrid",
    "ExponentialDecay",
    "Frequency",
    "HashGrid",
    "Identity",
    "Lion",
    "Model",
    "OneBlob",
    "Part",
    "RelativeL1",
    "RelativeL2",
    "RelativeL2Luminance",
    "SphericalHarmonics",
    "TriangleWave",
    "Variance",
]
