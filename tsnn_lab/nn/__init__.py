"""The parts that models are made of. Each is a small frozen dataclass."""

from tsnn_lab.nn._encodings import Frequency, Identity, OneBlob, TriangleWave
from tsnn_lab.nn._optimizers import Adam, AdamW
from tsnn_lab.nn._schedules import Constant, Cosine, ExponentialDecay

__all__ = [
    "Adam",
    "AdamW",
    "Constant",
    "Cosine",
    "ExponentialDecay",
    "Frequency",
    "Identity",
    "OneBlob",
    "TriangleWave",
]
