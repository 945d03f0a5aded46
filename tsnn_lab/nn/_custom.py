"""The user's functions as parts. Their Slang side is shaders/tsnn/custom/parts.slang."""

import functools

import numpy as np

from tsnn_lab.base._errors import InputError
from tsnn_lab.slang import _linking
from tsnn_lab.slang._function import Slang
from tsnn_lab.slang._roles import probing_device, signature_as
from tsnn_lab.slang._signature import Signature

MAX_COUPLING_PARAMETERS = 64


def _adapted(function: Slang, signature: Signature) -> str:
    return _linking.function_type(function.source, signature, True, len(signature.values) == 1)


def activation_type(function: Slang) -> str:
    signature = signature_as(
        function, "An activation", "float f(float x)", lambda given, out: (given, out) == ([1], 1)
    )
    return f"CustomActivation<{_adapted(function, signature)}>"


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
    return f"CustomEncoding<{sizes}, {_adapted(function, signature)}>", groups * each


def scalar_encoding_type(function: Slang) -> tuple[str, int]:
    """The type, and its number of features."""
    signature = signature_as(
        function, "A flow's encoding", "float[K] f(float x)", lambda given, _: given == [1]
    )
    each = signature.result.count
    return f"CustomScalarEncoding<{each}, {_adapted(function, signature)}>", each


def coupling_type(function: Slang) -> tuple[str, int]:
    """The type, and its number of parameters."""
    form = f"float f(float x, float parameters[P]), with P up to {MAX_COUPLING_PARAMETERS}"
    signature = signature_as(
        function,
        "A coupling",
        form,
        lambda given, _: len(given) == 2 and given[1] <= MAX_COUPLING_PARAMETERS,
    )
    if signature.values[0].shape or signature.result.shape:
        raise InputError(f"A coupling must have the form {form}, got {signature}.")
    if not signature.parameters[1].differentiable:
        raise InputError(f"The parameters of {signature} are learned, so they must not be no_diff.")
    return _linking.bijection_type(function.source, signature), signature.values[1].count


@functools.lru_cache(maxsize=64)
def check_bijection(function: Slang) -> None:
    """Try it on some parameters. A flow of anything else would silently give wrong densities."""
    shape, device = function._signature.values[1].shape, probing_device().kind
    parameters = np.random.default_rng(0).normal(size=(32, 1, *shape)).round(2)
    parameters[0] = 0
    x = np.r_[-1e6, np.linspace(-8, 8, 129), 1e6]
    y = function(x, parameters, device=device)
    with np.errstate(invalid="ignore"):
        faults = {
            "is not finite": ~np.isfinite(y[:, 1:-1]).all(axis=1),
            "does not increase with x": (np.diff(y[:, 1:-1]) <= 0).any(axis=1),
            "does not reach every real number": (y[:, 0] > -10) | (y[:, -1] < 10),
        }
    for fault, found in faults.items():
        if found.any():
            raise InputError(
                f"The coupling {function.name} {fault} with the parameters "
                f"{parameters[found.argmax(), 0].tolist()}. Whatever they are, it must be an "
                "increasing map of the real line onto itself."
            )
