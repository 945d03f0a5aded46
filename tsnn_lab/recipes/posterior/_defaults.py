"""The settings that a posterior chooses from the size of its simulations."""

import math

import numpy as np

from tsnn_lab.flows import SplineLayers
from tsnn_lab.nn import AdamW, Cosine, Optimizer

SIMULATIONS = 10_000
MEMBERS = 8


def default_rounds(simulations: int) -> int:
    return int(np.clip(simulations // 250, 1, 4))


def features(dims: int) -> int:
    """As many as the flow's kernel has room for among its inputs, beside half the parameters."""
    return 14 if dims <= 5 else 26 if dims <= 13 else 48 if dims <= 33 else 64


def default_shape(dims: int) -> SplineLayers:
    return SplineLayers(
        layers=3 if dims == 1 else 4 if dims <= 3 else 6,
        bins=10,
        hidden=(64, 64),
        mixing="linear" if dims > 1 else "permutation",
    )


def default_training(rows: int) -> tuple[int, int, Optimizer]:
    """The steps, each member's batch size, and the optimiser.

    The weight decay is far weaker than that of `SplineFlow`. A posterior may be a thousand times
    narrower than its prior, and only large weights can place it so exactly.
    """
    steps = int(np.clip(round(70 * math.sqrt(rows), -2), 1000, 30_000))
    decay = float(f"{min(1200 / rows, 1):.2g}")
    optimizer = AdamW(
        4e-3,
        betas=(0.9, 0.99),
        weight_decay=decay,
        final_weight_decay=decay / 4,
        schedule=Cosine(final=0.02),
        ema=0.995,
    )
    return steps, 128, optimizer


def early_steps(steps: int) -> int:
    """Those of a round before the last, which needs only to find the posterior's region."""
    return min(steps, max(steps // 4, 600))
