"""Losses of a prediction p against a target t, and penalties on a field's gradient.

Their kernels are in shaders/tsnn/losses/.
"""

from dataclasses import dataclass
from typing import ClassVar

from tsnn_lab.base import InputError, check_choice, check_float
from tsnn_lab.nn._part import Part
from tsnn_lab.nn._scaling import Rescaling
from tsnn_lab.slang import Slang, function_type, signature_as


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

    def slang_type(self, outputs: int) -> str:
        own = self._checked(self.definition(outputs), Slang)
        return loss_type(own, outputs) if own else self._built_in_type()

    def _built_in_type(self) -> str:
        return self._type or self._undefined()


def check_loss(loss: object) -> Loss | Slang:
    if not isinstance(loss, Loss | Slang):
        raise InputError(f"loss must be a part such as tsnn_lab.nn.L2(), got {loss!r}.")
    return loss


def rescaling_of(loss: Loss | Slang) -> Rescaling:
    return "fixed" if isinstance(loss, Slang) else loss.rescaling


def loss_type(loss: Loss | Slang, outputs: int) -> str:
    if isinstance(loss, Loss):
        return loss.slang_type(outputs)
    signature = signature_as(
        loss,
        "A loss",
        f"float f(float prediction, float target), or the same with float[{outputs}] for both",
        lambda given, out: out == 1 and given in ([1, 1], [outputs, outputs]),
    )
    function = function_type(loss.source, signature, True)
    if signature.values[0].count == 1:
        return f"CustomLoss<{function}>"
    return f"CustomRowLoss<{outputs}, {2 * outputs}, {function}>"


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

    def slang_type(self, inputs: int, outputs: int) -> tuple[str, int]:
        if own := self._checked(self.definition(inputs, outputs), Slang):
            return penalty_type(own, inputs, outputs)
        return f"{self._type or self._undefined()}<{inputs}, {outputs}>", 0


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


def check_penalties(given: object) -> tuple[Penalty | Slang, ...]:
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
    if isinstance(term, Penalty):
        return term.slang_type(inputs, outputs)
    counts = [outputs, outputs * inputs, inputs]
    form = (
        f"float f(float outputs[{outputs}], float gradient[{outputs}][{inputs}], "
        f"float inputs[{inputs}], float targets[T]), or that without its last parameters"
    )
    signature = signature_as(
        term,
        "A field's loss",
        form,
        lambda given, out: out == 1 and len(given) <= 4 and given[:3] == counts[: len(given)],
    )
    sizes = [value.count for value in signature.values]
    shape = signature.values[1].shape if len(sizes) > 1 else ()
    if len(shape) > 1 and shape != (outputs, inputs):
        raise InputError(f"A field's loss must have the form {form}, got {signature}.")
    function = function_type(term.source, signature, True)
    return f"CustomPenalty<{sum(sizes)}, {function}>", sum(sizes[3:])
