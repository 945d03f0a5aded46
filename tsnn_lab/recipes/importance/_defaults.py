"""The settings that a sampler chooses from its domain and its evaluations."""

import math
from typing import Any

import numpy as np

from tsnn_lab.nn._encodings import Frequency, Identity
from tsnn_lab.nn._optimizers import AdamW, Optimizer
from tsnn_lab.nn._schedules import Cosine
from tsnn_lab.recipes.flow._shape import FlowShape
from tsnn_lab.recipes.importance._blocks import SUMMARIZE
from tsnn_lab.recipes.importance._structure import sampler_kernel
from tsnn_lab.runtime._device import KernelSpec

EVALS = 1_000_000
DEFENSIVE = 1 / 64
"""A power of two, so that the defensive draws of a Sobol net are a net themselves."""
BATCH_SIZE = 256


def default_shape(dims: int, context: int, boxed: bool) -> dict[str, Any]:
    few = dims <= 2 and not context
    return {
        "layers": 4 if dims <= 16 else 6,
        "bins": 16 if few else 10,
        "hidden": (64, 64) if context or dims > 12 else (32, 32),
        "mixing": "permutation" if boxed or dims < 2 else "linear",
        "encoding": Frequency(5) if few and boxed and dims == 2 else Identity(),
    }


def default_loss(context: int, boxed: bool) -> str:
    """The variance loss thins the weights' tail. It is too noisy on the few rows of one context."""
    return "chi2" if boxed and not context else "kl"


def default_training(evals: int, context: int) -> tuple[int, int, Optimizer]:
    """The steps, the batch size and the optimiser."""
    steps = int(np.clip(round(2 * math.sqrt(evals), -2), 600, 50_000)) * (3 if context else 1)
    optimizer = AdamW(4e-3, betas=(0.9, 0.99), weight_decay=0, schedule=Cosine(), ema=0)
    return steps, BATCH_SIZE, optimizer


def default_kernels() -> list[KernelSpec]:
    """Those for boxes of 2 to 9 dimensions."""
    shapes = [FlowShape(dims, **default_shape(dims, 0, boxed=True)) for dims in (2, 8)]
    specs = [SUMMARIZE]
    for shape in shapes:
        specs.append(shape.for_training(sampler_kernel(shape, False, "train", True), BATCH_SIZE))
        specs += [sampler_kernel(shape, False, "draw", half) for half in (True, False)]
    return specs
