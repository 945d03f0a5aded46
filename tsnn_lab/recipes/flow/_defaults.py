"""The settings that a flow chooses from the size of its data.

Those that shape a kernel depend on the columns alone, so that other rows never cause a compile.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.flows import Flow, SplineLayers
from tsnn_lab.nn import AdamW, Cosine, Frequency, Identity, Optimizer
from tsnn_lab.runtime import KernelSpec
from tsnn_lab.train.flow_ensembles import members_kernel
from tsnn_lab.train.flow_program import training_kernel
from tsnn_lab.train.internals import Plan

_FEW_COLUMNS = 3
"""With so few columns, data can show fine detail, which needs more bins and an encoding."""
_FEW_ROWS = 300
_CPU_WORK = 4.8e11
"""The most that members take on a CPU, as the weights times the rows of all their steps. It is
about half a minute's work for two cores."""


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
    return steps, _batch_size(rows), optimizer


def _batch_size(rows: float) -> int:
    return 128 if rows < 3000 else 256 if rows < 100_000 else 512 if rows < 1e6 else 1024


def default_members(rows: float, weights: int, on_cpu: bool) -> int:
    """A GPU trains eight members in about the time of one. A CPU takes as many as it can afford,
    and they matter most where rows are few."""
    if not on_cpu or rows < _FEW_ROWS:
        return 8
    steps, batch_size = _member_schedule(rows)
    return int(np.clip(_CPU_WORK / (0.7 * steps * batch_size * weights), 1, 4))


def _member_schedule(rows: float) -> tuple[int, int]:
    steps = int(np.clip(round(60 * math.sqrt(rows), -2), 500, 12_000))
    return steps, 64 if rows < _FEW_ROWS else _batch_size(rows)


def member_training(
    rows: float, flow: Flow, members: int, on_cpu: bool
) -> tuple[int, int, Optimizer]:
    """As `default_training`, for each member. Their mean hides some overfitting, and their folds
    together validate well, so the decay is weaker."""
    assert isinstance(flow.bijection, SplineLayers)
    steps, batch_size = _member_schedule(rows)
    if on_cpu:
        affordable = _CPU_WORK / (members * batch_size * flow.layout.count)
        steps = int(round(np.clip(affordable, 0.7 * steps, steps), -1))
    decay = float(f"{min(5000 * (flow.dim - flow.dim // 2) / rows + 0.1, 30):.2g}")
    final = float(decay / np.clip(rows, 20, 300))
    optimizer = default_training(rows, flow.dim, flow.context, flow.bijection)[2]
    return steps, batch_size, replace(optimizer, weight_decay=decay, final_weight_decay=final)


def final_layers(rows: float, member: Flow) -> int:
    """The mean of the members has more detail than any one, which takes more layers to hold."""
    return member.depth + 4 * (member.dim > 1 and rows >= 3000)


def distilling_steps(member_steps: int) -> int:
    return max(round(0.8 * member_steps), min(3 * member_steps, 1500))


@dataclass(frozen=True)
class _Distilling(Cosine):
    """Twice the usual rate of a schedule that starts from trained weights."""

    def factor(self, step: int, steps: int) -> float:
        return 2 * super().factor(step, steps)


def distilling(plan: Plan) -> tuple[int, Optimizer]:
    """The batch size and the optimiser of the final flow. Its draws never run out, so it needs
    hardly any weight decay."""
    own = plan.optimizer
    optimizer = replace(
        own,
        weight_decay=min(own.decay_at(1), 0.01),
        final_weight_decay=None,
        anchor=0,
        schedule=_Distilling(),
        ema=min(own.ema or 0, 0.99),
    )
    return max(plan.batch_size, 128), optimizer


def real_share(flow: Flow, one_pass: float, reach: float) -> float:
    """The share of real rows among those that the final flow learns from.

    `one_pass` is the share at which it would see each row once. It may see each a few dozen times,
    and less often if the members did best at an early `reach` of their schedule, from 0 to 1.
    """
    passes = 40 if flow.dim + flow.context <= _FEW_COLUMNS else 25
    return min(passes * reach**2 * one_pass, 0.5)


def default_kernels() -> list[KernelSpec]:
    specs = []
    for dims in (1, 2, 8, 32, 64):
        flow = Flow(default_shape(1, dims, 0, uniform=False), dim=dims)
        specs += [make(flow, True, 1) for make in (training_kernel, members_kernel)]
        specs += [flow.kernel(entry, half=False) for entry in ("logProb", "draw")]
    return specs
