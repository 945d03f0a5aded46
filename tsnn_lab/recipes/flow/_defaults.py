"""The settings that a flow chooses from the size of its data.

Those that shape a kernel depend on the columns alone, so that other rows never cause a compile.
"""

import math

import numpy as np

from tsnn_lab.flows import Flow, SplineLayers
from tsnn_lab.nn import AdamW, Cosine, Frequency, Identity, Optimizer
from tsnn_lab.runtime import KernelSpec
from tsnn_lab.train.flow_program import training_kernel

_FEW_COLUMNS = 3
"""With so few columns, data can show fine detail, which needs more bins and an encoding."""


def default_shape(rows: float, dims: int, context: int, uniform: bool) -> SplineLayers:
    few = dims + context <= _FEW_COLUMNS
    return SplineLayers(
        layers=3 if dims == 1 else 12 if rows > 100_000 else 8,
        bins=21 if few else 10,
        hidden=(64, 64),
        mixing="linear" if dims > _FEW_COLUMNS and not uniform else "permutation",
        encoding=Frequency(7) if few and dims > 1 and not context else Identity(),
    )


def default_training(
    rows: float, dims: int, context: int, layers: SplineLayers
) -> tuple[int, int, Optimizer]:
    """The steps, the batch size and the optimiser.

    No one weight decay suits both a smooth posterior and a map of fault lines. It starts strong and
    falls a thousandfold, so the flow grows in detail until validation finds that it overfits. With
    a few dozen rows, validation is too noisy to rely on, so the decay stays strong.
    """
    steps = int(np.clip(round(70 * math.sqrt(rows), -2), 1000, 12_000))
    batch_size = 128 if rows < 3000 else 256 if rows < 100_000 else 512 if rows < 1e6 else 1024
    decay = float(f"{min(20_000 * (dims - dims // 2) / rows + 0.1, max(30, 3000 / rows)):.2g}")
    fall = np.clip(rows**2 / 100, 2, 1000)
    optimizer = AdamW(
        5e-3 if layers.encoding == Identity() else 2.5e-3,
        betas=(0.9, 0.99),
        weight_decay=decay,
        final_weight_decay=float(decay / fall),
        # Data of few columns may be all detail and no trend. A network can find that only while
        # it keeps some of its random start, so the decay pulls towards a share of that start.
        anchor=0.1 if dims + context <= _FEW_COLUMNS else 0,
        schedule=Cosine(final=0.05),
        ema=0.998,
    )
    return steps, batch_size, optimizer


def default_kernels() -> list[KernelSpec]:
    specs = []
    for dims in (1, 2, 8, 32, 64):
        flow = Flow(default_shape(1, dims, 0, uniform=False), dim=dims)
        specs.append(training_kernel(flow, half=True, batch_size=1))
        specs += [flow.kernel(entry, half=False) for entry in ("logProb", "draw")]
    return specs
