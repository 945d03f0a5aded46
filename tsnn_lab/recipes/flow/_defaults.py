"""The settings that a flow chooses from the size of its data."""

import math
from dataclasses import dataclass

from tsnn_lab.nn._optimizers import AdamW, Optimizer
from tsnn_lab.nn._schedules import Cosine
from tsnn_lab.recipes.flow._shape import CAPACITIES, FlowShape
from tsnn_lab.runtime._device import KernelSpec
from tsnn_lab.training._stepper import optimizer_kernel

BINS = 10
HIDDEN = (64, 64)


@dataclass(frozen=True)
class Defaults:
    layers: int
    steps: int
    batch_size: int
    optimizer: Optimizer


def choose_defaults(rows: int, dims: int) -> Defaults:
    optimizer = AdamW(3e-3, betas=(0.9, 0.99), weight_decay=0.1, schedule=Cosine(), ema=0.998)
    return Defaults(8, 3000, 256, optimizer)


def default_kernels() -> list[KernelSpec]:
    specs = [optimizer_kernel(choose_defaults(1000, 1).optimizer, half=True)]
    for dims in CAPACITIES:
        shape = FlowShape(dims, 1, BINS, HIDDEN)
        specs += [shape.kernel("train", True), shape.kernel("logProb", False), shape.kernel("draw", False)]
    return specs
