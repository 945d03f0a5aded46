"""Losses of a prediction p against a target t. Their kernels are in shaders/tsnn/losses/."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tsnn_lab.base._checks import check_choice
from tsnn_lab.nn._part import Part


class Loss(Part):
    _targets: ClassVar[Literal["shifted", "scaled", "fixed"]] = "scaled"
    """What may be done to the targets without changing the loss's meaning."""

    @property
    def _slang_type(self) -> str:
        return type(self).__name__


@dataclass(frozen=True)
class L1(Loss):
    """|p - t|."""

    _targets = "shifted"


@dataclass(frozen=True)
class L2(Loss):
    """(p - t)^2."""

    _targets = "shifted"


@dataclass(frozen=True)
class RelativeL1(Loss):
    """|p - t| / (|p| + 0.01)."""


@dataclass(frozen=True)
class RelativeL2(Loss):
    """(p - t)^2 / (p^2 + 0.01). On noisy targets it finds their mean."""


@dataclass(frozen=True)
class RelativeL2Luminance(Loss):
    """(p - t)^2 / (Y^2 + 0.01), where Y is the luminance of the first three predictions.

    `weights` is "rec601", as in tiny-cuda-nn, or "rec709". With fewer outputs Y is the first.
    """

    weights: str = "rec601"

    def __post_init__(self) -> None:
        check_choice("weights", self.weights, ("rec601", "rec709"))

    @property
    def _slang_type(self) -> str:
        return f"RelativeL2Luminance<{str(self.weights == 'rec709').lower()}>"


@dataclass(frozen=True)
class MAPE(Loss):
    """|p - t| / (|t| + 0.01)."""


@dataclass(frozen=True)
class SMAPE(Loss):
    """|p - t| / ((|p| + |t|) / 2 + 0.01)."""


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """-t log p, for predictions that are normalised densities."""

    _targets = "fixed"


@dataclass(frozen=True)
class Variance(Loss):
    """t^2 / p, for predictions that are normalised densities."""

    _targets = "fixed"
