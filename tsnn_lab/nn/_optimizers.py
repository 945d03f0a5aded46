"""Optimisers and their learning rate schedules. The rules are in shaders/tsnn/optimizers/."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

from tsnn_lab.base import InputError, check_float, check_int
from tsnn_lab.nn._part import Part
from tsnn_lab.runtime import KernelSpec
from tsnn_lab.slang import Slang, function_type, linked_kernel, signature_as

_MAX_LR = 1e30


@dataclass(frozen=True)
class Schedule(Part):
    """The base of learning rate schedules. To add one, subclass it and write `factor`."""

    def factor(self, step: int, steps: int) -> float:
        """What multiplies the learning rate at `step`, counted from 0, of `steps`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Constant(Schedule):
    """The same learning rate throughout."""

    def factor(self, step: int, steps: int) -> float:
        return 1.0


@dataclass(frozen=True)
class Cosine(Schedule):
    """A linear rise over the share `warmup` of the steps, then half a cosine down to `final`."""

    warmup: float = 0.03
    final: float = 0.01

    def __post_init__(self) -> None:
        self._store(
            warmup=check_float("warmup", self.warmup, zero_allowed=True, below=1),
            final=check_float("final", self.final, zero_allowed=True, below=1),
        )

    def factor(self, step: int, steps: int) -> float:
        rise = min((step + 1) / max(self.warmup * steps, 1), 1)
        fall = (1 + math.cos(math.pi * min(step / steps, 1))) / 2
        return rise * (self.final + (1 - self.final) * fall)


@dataclass(frozen=True)
class ExponentialDecay(Schedule):
    """Multiplies the rate by `base` at step `start`, and every `interval` steps until `end`."""

    base: float = 0.1
    start: int = 10_000
    interval: int = 10_000
    end: int | None = None

    def __post_init__(self) -> None:
        self._store(
            base=check_float("base", self.base, below=math.nextafter(1, 2)),
            start=check_int("start", self.start, 0),
            interval=check_int("interval", self.interval, 1),
            end=None if self.end is None else check_int("end", self.end, 0),
        )

    def factor(self, step: int, steps: int) -> float:
        step = step if self.end is None else min(step, self.end)
        return self.base ** max((step - self.start) // self.interval + 1, 0)


@dataclass(frozen=True)
class Optimizer(Part):
    """What all optimisers share. The recipe chooses `lr`, `schedule` and `ema` if they are None.

    To add one, subclass it and write `definition`.

    Args:
        lr: The learning rate, which the schedule multiplies.
        weight_decay: The strength of the pull of network weights towards zero.
        final_weight_decay: If given, the decay moves geometrically to this over the schedule.
            Validation then picks the strength that suits the data.
        anchor: Weights decay towards this share of their value at the schedule's start, instead of
            zero. Strong decay then cannot wipe out a network's random first layers.
        schedule: `Cosine`, `Constant` or `ExponentialDecay`.
        clip: A limit on the size of each entry of the batch's mean gradient.
        ema: The decay of a moving average of the weights, which the model then uses. 0 is none.
    """

    lr: float | None = None
    _: KW_ONLY
    weight_decay: float = 0.0
    final_weight_decay: float | None = None
    anchor: float = 0.0
    schedule: Schedule | None = None
    clip: float | None = None
    ema: float | None = None

    _built_in_rule: ClassVar[str | None] = None
    decouples_decay: ClassVar[bool] = False
    lr_ratio: ClassVar[float] = 1.0
    """Its default learning rate, as a multiple of the one that the recipe would give Adam."""

    def __post_init__(self) -> None:
        if self.schedule is not None and not isinstance(self.schedule, Schedule):
            raise InputError(
                f"schedule must be a schedule such as tsnn_lab.nn.Cosine(), got {self.schedule!r}."
            )
        self._store(weight_decay=check_float("weight_decay", self.weight_decay, zero_allowed=True))
        self._store(anchor=check_float("anchor", self.anchor, zero_allowed=True, below=1.000001))
        if self.final_weight_decay is not None:
            check_float("With final_weight_decay, weight_decay", self.weight_decay)
            self._store(
                final_weight_decay=check_float("final_weight_decay", self.final_weight_decay)
            )
        if self.lr is not None:
            self._store(lr=check_float("lr", self.lr, below=_MAX_LR))
        if self.clip is not None:
            self._store(clip=check_float("clip", self.clip, below=_MAX_LR))
        if self.ema is not None:
            self._store(ema=check_float("ema", self.ema, zero_allowed=True, below=1))

    def definition(self) -> Slang | None:
        """`float3 f(float gradient, float2 moments, float updates, float lr)`, for one weight.

        It returns what to subtract from the weight, and then its two new moments, which start at
        zero. `updates` counts the weight's updates, this one included.
        """
        return None

    def kernel(self, half: bool, entry: str = "optimize") -> KernelSpec:
        """For a trainer: the kernel that takes a step, or "publish", which copies out weights."""
        if own := self._checked(self.definition(), Slang):
            signature = signature_as(
                own,
                "An optimiser",
                "float3 f(float gradient, float2 moments, float updates, float lr)",
                lambda given, out: (given, out) == ([1, 2, 1, 1], 3),
                differentiable=False,
            )
            rule = f"CustomRule<{function_type(own.source, signature, False)}>"
        else:
            rule = self._built_in_rule or self._undefined()
        return linked_kernel("recipes/optimize.slang", entry, {"OPTIMIZER_RULE": rule}, half)

    def decay_at(self, progress: float) -> float:
        """The weight decay once this share of the schedule has passed."""
        if self.final_weight_decay is None:
            return self.weight_decay
        return float(self.weight_decay * (self.final_weight_decay / self.weight_decay) ** progress)

    def rule_settings(self) -> dict[str, float]:
        """The fields of `RuleSettings` that the rule reads, but for the learning rate."""
        return {"beta1": 0.0}


def _check_betas(betas: object) -> tuple[float, ...]:
    if not isinstance(betas, tuple | list) or len(betas) != 2:
        raise InputError(f"betas must be two numbers, got {betas!r}.")
    return tuple(check_float("Each of betas", beta, zero_allowed=True, below=1) for beta in betas)


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015). `weight_decay` is an L2 penalty, added to the gradient."""

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    _built_in_rule = "Adam"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(betas=_check_betas(self.betas), eps=check_float("eps", self.eps, below=_MAX_LR))

    def rule_settings(self) -> dict[str, float]:
        return {"beta1": self.betas[0], "beta2": self.betas[1], "epsilon": max(self.eps, 1e-30)}


@dataclass(frozen=True, kw_only=True)
class AdamW(Adam):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

    weight_decay: float = 0.01

    decouples_decay = True


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    """Stochastic gradient descent. `weight_decay` is an L2 penalty, added to the gradient."""

    momentum: float = 0.0

    _built_in_rule = "SGD"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(momentum=check_float("momentum", self.momentum, zero_allowed=True, below=1))

    def rule_settings(self) -> dict[str, float]:
        return {"beta1": self.momentum}


@dataclass(frozen=True, kw_only=True)
class Lion(Optimizer):
    """Steps by the sign of a momentum (Chen et al., 2023), with decoupled weight decay."""

    betas: tuple[float, float] = (0.9, 0.99)

    _built_in_rule = "Lion"
    decouples_decay = True
    lr_ratio = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(betas=_check_betas(self.betas))

    def rule_settings(self) -> dict[str, float]:
        return {"beta1": self.betas[0], "beta2": self.betas[1]}


def resolve_optimizer(optimizer: object, lr: float | None, default: Optimizer) -> Optimizer:
    """The settings `optimizer=` and `lr=` as one optimiser, with the gaps filled from `default`."""
    if lr is not None:
        lr = check_float("lr", lr, below=_MAX_LR)
    if optimizer is None:
        return replace(default, lr=lr or default.lr)
    if not isinstance(optimizer, Optimizer):
        raise InputError(
            f"optimizer must be an optimiser such as tsnn_lab.nn.AdamW(), got {optimizer!r}."
        )
    if lr is not None and optimizer.lr not in (None, lr):
        raise InputError(f"lr={lr:g} contradicts the optimizer's lr={optimizer.lr:g}. Give one.")
    return replace(
        optimizer,
        lr=lr or optimizer.lr or (default.lr and default.lr * optimizer.lr_ratio),
        schedule=optimizer.schedule or default.schedule,
        ema=default.ema if optimizer.ema is None else optimizer.ema,
    )
