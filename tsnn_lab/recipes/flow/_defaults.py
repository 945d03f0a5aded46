"""The settings that a flow chooses from the size of its data."""

import math
from dataclasses import dataclass

from tsnn_lab.nn._encodings import Frequency, Identity, ScalarEncoding
from tsnn_lab.nn._optimizers import AdamW, Optimizer
from tsnn_lab.nn._schedules import Cosine
from tsnn_lab.recipes.flow._shape import FlowShape
from tsnn_lab.runtime._device import KernelSpec
from tsnn_lab.training._stepper import optimizer_kernel


def default_shape(rows, dims, slots):
    return dict(layers=8, bins=10, hidden=(64, 64), mixing="permutation", encoding=Identity())


def default_training(rows, shape):
    return 3000, 256, AdamW(3e-3, betas=(0.9, 0.99), weight_decay=0.1, schedule=Cosine(), ema=0.998)


def default_kernels() -> list[KernelSpec]:
    shape = FlowShape(8, 1, 8, (64, 64))
    return [optimizer_kernel(AdamW(), half=True), shape.kernel("train", True), shape.kernel("logProb", False), shape.kernel("draw", False)]
