"""`Field`, and the parts that models are made of, each of which is a small frozen dataclass."""

from tsnn_lab.nn._architecture import Architecture
from tsnn_lab.nn._encodings import (
    Composite,
    Encoding,
    Frequency,
    Identity,
    OneBlob,
    SphericalHarmonics,
    TriangleWave,
)
from tsnn_lab.nn._field import Field
from tsnn_lab.nn._grids import DenseGrid, HashGrid
from tsnn_lab.nn._losses import (
    L1,
    L2,
    MAPE,
    SMAPE,
    CrossEntropy,
    Eikonal,
    Loss,
    Penalty,
    RelativeL1,
    RelativeL2,
    RelativeL2Luminance,
    Smoothness,
    Variance,
)
from tsnn_lab.nn._mlp import MLP, Network
from tsnn_lab.nn._model import Model
from tsnn_lab.nn._optimizers import (
    SGD,
    Adam,
    AdamW,
    Constant,
    Cosine,
    ExponentialDecay,
    Lion,
    Optimizer,
    Schedule,
)
from tsnn_lab.nn._part import Part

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
    "Eikonal",
    "Encoding",
    "ExponentialDecay",
    "Field",
    "Frequency",
    "HashGrid",
    "Identity",
    "Lion",
    "Loss",
    "Model",
    "Network",
    "OneBlob",
    "Optimizer",
    "Part",
    "Penalty",
    "RelativeL1",
    "RelativeL2",
    "RelativeL2Luminance",
    "Schedule",
    "Smoothness",
    "SphericalHarmonics",
    "TriangleWave",
    "Variance",
]
