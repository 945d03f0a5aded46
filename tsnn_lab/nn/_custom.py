"""The user's functions as parts. Their Slang side is shaders/tsnn/custom/parts.slang."""

from typing import Any, NoReturn

from tsnn_lab.base._errors import InputError
from tsnn_lab.slang._function import Slang, signature_as
from tsnn_lab.slang._linking import function_type
from tsnn_lab.slang._signature import Signature


def _adapted(function: Slang, signature: Signature, unary: bool = False) -> str:
    return function_type(function.source, signature, True, unary)


def definition_of(part: Any, kind: Any, *sizes: int) -> Any:
    """What a subclass's `definition` gives, which is None for the built-in parts."""
    found = part.definition(*sizes)
    if found is not None and not isinstance(found, kind):
        raise InputError(
            f"{type(part).__name__}.definition returned a {type(found).__name__}, which is not "
            "what its docstring asks for. Slang source must be wrapped in tsnn_lab.Slang."
        )
    return found


def undefined(part: object) -> NoReturn:
    raise InputError(f"{type(part).__name__} must have a method definition that returns its Slang.")


def activation_type(function: Slang) -> str:
    signature = signature_as(
        function, "An activation", "float f(float x)", lambda given, out: (given, out) == ([1], 1)
    )
    return f"CustomActivation<{_adapted(function, signature, unary=True)}>"


def loss_type(function: Slang, outputs: int) -> str:
    signature = signature_as(
        function,
        "A loss",
        f"float f(float prediction, float target), or the same with float[{outputs}] for both",
        lambda given, out: out == 1 and given in ([1, 1], [outputs, outputs]),
    )
    if signature.values[0].count == 1:
        return f"CustomLoss<{_adapted(function, signature)}>"
    return f"CustomRowLoss<{outputs}, {2 * outputs}, {_adapted(function, signature)}>"


def penalty_type(function: Slang, inputs: int, outputs: int) -> tuple[str, int]:
    """The type, and its number of targets."""
    counts = [outputs, outputs * inputs, inputs]
    form = (
        f"float f(float outputs[{outputs}], float gradient[{outputs}][{inputs}], "
        f"float inputs[{inputs}], float targets[T]), or that without its last parameters"
    )
    signature = signature_as(
        function,
        "A field's loss",
        form,
        lambda given, out: out == 1 and len(given) <= 4 and given[:3] == counts[: len(given)],
    )
    sizes = [value.count for value in signature.values]
    shape = signature.values[1].shape if len(sizes) > 1 else ()
    if len(shape) > 1 and shape != (outputs, inputs):
        raise InputError(f"A field's loss must have the form {form}, got {signature}.")
    return f"CustomPenalty<{sum(sizes)}, {_adapted(function, signature)}>", sum(sizes[3:])


def rule_type(function: Slang) -> str:
    signature = signature_as(
        function,
        "An optimiser",
        "float3 f(float gradient, float2 moments, float updates, float lr)",
        lambda given, out: (given, out) == ([1, 2, 1, 1], 3),
        differentiable=False,
    )
    return f"CustomRule<{function_type(function.source, signature, False)}>"


def encoding_type(function: Slang, columns: range, first_feature: int) -> tuple[str, int]:
    """The type, and its number of features."""
    signature = signature_as(
        function,
        f"An encoding of {len(columns)} column{'s' * (len(columns) > 1)}",
        f"float[K] f(float x[{len(columns)}]), or float[K] f(float x) for each alone",
        lambda given, _: given in ([1], [len(columns)]),
    )
    width, each = signature.values[0].count, signature.result.count
    groups = len(columns) // width
    sizes = f"{columns.start}, {groups}, {width}, {first_feature}, {each}"
    return f"CustomEncoding<{sizes}, {_adapted(function, signature, unary=True)}>", groups * each


def scalar_encoding_type(function: Slang) -> tuple[str, int]:
    """The type, and its number of features."""
    signature = signature_as(
        function, "A flow's encoding", "float[K] f(float x)", lambda given, _: given == [1]
    )
    each = signature.result.count
    return f"CustomScalarEncoding<{each}, {_adapted(function, signature)}>", each
