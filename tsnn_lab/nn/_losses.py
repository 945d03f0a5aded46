"""Losses of a prediction p against a target t, and penalties on a field's gradient.

Their kernels are in shaders/tsnn/losses/.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from tsnn_lab.base._checks import check_choice, check_float
from tsnn_lab.base._errors import InputError
from tsnn_lab.nn import _custom
from tsnn_lab.nn._part import Part
from tsnn_lab.nn._scaling import Rescaling
from tsnn_lab.slang._function import Slang


@dataclass(frozen=True)
class Loss(Part):
    """The base of losses. To add one, subclass it and write `definition`."""

    rescaling: ClassVar[Rescaling] = "fixed"
    """What may be done to the targets without changing the loss's meaning: they may be "shifted"
    and scaled, only "scaled", or must stay "fixed"."""
    _type: ClassVar[str | None] = None

    def definition(self, outputs: int) -> Slang | None:
        """`float f(float prediction, float target)`, or the same with `float[outputs]` for both."""
        return None

    def _built_in_type(self) -> str | None:
        return self._type


def check_loss(loss: Any) -> Loss | Slang:
    if not isinstance(loss, Loss | Slang):
        raise InputError(f"loss must be a part such as tsnn_lab.nn.L2(), got {loss!r}.")
    return loss


def rescaling_of(loss: Loss | Slang) -> Rescaling:
    return "fixed" if isinstance(loss, Slang) else loss.rescaling


def loss_type(loss: Loss | Slang, outputs: int) -> str:
    if isinstance(loss, Slang):
        return _custom.loss_type(loss, outputs)
    if (function := _custom.definition_of(loss, Slang, outputs)) is not None:
        return _custom.loss_type(function, outputs)
    return loss._built_in_type() or _custom.undefined(loss)


@dataclass(frozen=True)
class L1(Loss):
    """|p - t|."""

    rescaling = "shifted"
    _type = "L1"


@dataclass(frozen=True)
class L2(Loss):
    """(p - t)^2."""

    rescaling = "shifted"
    _type = "L2"


@dataclass(frozen=True)
class RelativeL1(Loss):
    """|p - t| / (|p| + 0.01)."""

    rescaling = "scaled"
    _type = "RelativeL1"


@dataclass(frozen=True)
class RelativeL2(Loss):
    """(p - t)^2 / (p^2 + 0.01). On noisy targets it finds their mean."""

    rescaling = "scaled"
    _type = "RelativeL2"


@dataclass(frozen=True)
class RelativeL2Luminance(Loss):
    """(p - t)^2 / (Y^2 + 0.01), where Y is the luminance of the first three predictions.

    `weights` is "rec601", as in tiny-cuda-nn, or "rec709". With fewer outputs Y is the first.
    """

    weights: str = "rec601"

    rescaling = "scaled"

    def __post_init__(self) -> None:
        check_choice("weights", self.weights, ("rec601", "rec709"))

    def _built_in_type(self) -> str:
        return f"RelativeL2Luminance<{str(self.weights == 'rec709').lower()}>"


@dataclass(frozen=True)
class MAPE(Loss):
    """|p - t| / (|t| + 0.01)."""

    rescaling = "scaled"
    _type = "MAPE"


@dataclass(frozen=True)
class SMAPE(Loss):
    """|p - t| / ((|p| + |t|) / 2 + 0.01)."""

    rescaling = "scaled"
    _type = "SMAPE"


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """-t log p, for predictions that are normalised densities."""

    _type = "CrossEntropy"


@dataclass(frozen=True)
class Variance(Loss):
    """t^2 / p, for predictions that are normalised densities."""

    _type = "Variance"


@dataclass(frozen=True)
class Penalty(Part):
    """The base of terms that read a field's gradient. To add one, write `definition`.

    Args:
        weight: What the term is multiplied by.
    """

    weight: float = 1.0

    _type: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        self._store(weight=check_float("weight", self.weight, zero_allowed=True, below=1e30))

    def definition(self, inputs: int, outputs: int) -> Slang | None:
        """A function of the form that `train.FieldLoss` takes."""
        return None


@dataclass(frozen=True)
class Eikonal(Penalty):
    """(|gradient| - 1)^2 in the data's units, which is zero for a distance (Gropp et al., 2020)."""

    weight: float = 0.1

    _type = "Eikonal"


@dataclass(frozen=True)
class Smoothness(Penalty):
    """|gradient|^2, with the bounds counted as 0 to 1 and the outputs rescaled as for the loss."""

    weight: float = 0.001

    _type = "Smoothness"


def check_penalties(given: Any) -> tuple[Penalty | Slang, ...]:
    terms = tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)
    for term in terms:
        if not isinstance(term, Penalty | Slang):
            raise InputError(
                "A penalty must be a part such as tsnn_lab.nn.Eikonal() or a tsnn_lab.Slang "
                f"function, got {term!r}."
            )
    return terms


def penalty_type(term: Penalty | Slang, inputs: int, outputs: int) -> tuple[str, int]:
    """The `IPenalty`, and the number of targets that it reads."""
    if isinstance(term, Slang):
        return _custom.penalty_type(term, inputs, outputs)
    if (function := _custom.definition_of(term, Slang, inputs, outputs)) is not None:
        return _custom.penalty_type(function, inputs, outputs)
    return f"{term._type or _custom.undefined(term)}<{inputs}, {outputs}>", 0
