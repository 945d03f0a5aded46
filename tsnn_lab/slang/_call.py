"""Runs a function of the user's on NumPy arrays."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from tsnn_lab.base import AnyArray, Floats32, InputError
from tsnn_lab.runtime import NOTHING, Device, KernelSpec, Stream, run_over_rows
from tsnn_lab.slang._linking import function_type, linked_kernel
from tsnn_lab.slang._signature import Signature, ValueType

_DTYPES: dict[str, DTypeLike] = {
    "float": np.float32,
    "int": np.int32,
    "uint": np.uint32,
    "bool": bool,
}
_KINDS = {"float": "fiu", "int": "iu", "uint": "iu", "bool": "b"}


def call(
    source: str, signature: Signature, arguments: Sequence[object], device: Device
) -> AnyArray:
    leading, given = _as_rows(_checked_arguments(signature, arguments))
    return _from_rows(run_rows(source, signature, device, given), signature.result, leading)


def gradient(
    source: str, signature: Signature, arguments: Sequence[object], slopes: object, device: Device
) -> AnyArray | tuple[AnyArray, ...]:
    result = signature.result
    if not signature.differentiable or result.base != "float":
        raise InputError(f"For a gradient, {signature} must be [Differentiable] and return floats.")
    if slopes is None and result.shape:
        raise InputError(
            f"{signature} returns {result.count} numbers, so give output_gradient=: their weights "
            "in the sum whose gradient you want."
        )
    weights = _checked("output_gradient", result, 1.0 if slopes is None else slopes)
    leading, rows = _as_rows([*_checked_arguments(signature, arguments), (result, weights)])
    found = run_rows(source, signature, device, *np.hsplit(rows, [signature.given_starts[-1]]))
    pieces = np.hsplit(found, signature.given_starts[1:-1])
    each = zip(signature.parameters, signature.values, pieces, strict=True)
    gradients = [_from_rows(piece, kind, leading) for p, kind, piece in each if p.differentiable]
    return gradients[0] if len(gradients) == 1 else tuple(gradients)


def call_kernel(source: str, signature: Signature, backward: bool) -> KernelSpec:
    macros = {
        "CALL_FUNCTION": function_type(source, signature, backward),
        "CALL_GIVEN": signature.given_starts[-1],
        "CALL_RESULTS": signature.input_starts[-1],
        "CALL_BACKWARD": int(backward),
    }
    return linked_kernel("recipes/call.slang", "callRows", macros, half=False)


def run_rows(
    source: str,
    signature: Signature,
    device: Device,
    given: Floats32,
    slopes: Floats32 | None = None,
) -> Floats32:
    """`run` of shaders/tsnn/custom/row_function.slang on each row, or with slopes `runBackward`."""
    [kernel] = device.kernels(call_kernel(source, signature, slopes is not None))
    columns = signature.input_starts[-1] if slopes is None else given.shape[1]
    found = np.empty((len(given), columns), np.float32)
    inputs = {
        "given": Stream(given, given.shape[1]),
        "slopes": NOTHING if slopes is None else Stream(slopes, slopes.shape[1]),
    }
    run_over_rows(device, kernel.bind({}), len(given), inputs, {"result": Stream(found, columns)})
    return found


def _checked_arguments(
    signature: Signature, arguments: Sequence[object]
) -> list[tuple[ValueType, AnyArray]]:
    if signature.networks:
        raise InputError(f"{signature} takes networks. Use it in a tsnn_lab.nn.Architecture.")
    if len(arguments) != len(signature.parameters):
        count = len(signature.parameters)
        raise InputError(
            f"{signature} takes {count} argument{'s' * (count > 1)}, got {len(arguments)}."
        )
    names = (f"The argument {p.name} of {signature.name}" for p in signature.parameters)
    each = zip(names, signature.values, arguments, strict=True)
    return [(kind, _checked(name, kind, value)) for name, kind, value in each]


def _checked(what: str, kind: ValueType, value: object) -> AnyArray:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} is not an array: {error}") from error
    masked = any(map(np.ma.is_masked, value if isinstance(value, list | tuple) else [value]))
    if array.dtype.kind not in _KINDS[kind.base] or masked:
        found = "masked values" if masked else array.dtype
        raise InputError(f"{what} is a {kind}, which cannot hold {found}.")
    if kind.shape and array.shape[-len(kind.shape) :] != kind.shape:
        sides = ", ".join(map(str, kind.shape))
        raise InputError(
            f"{what} is a {kind}, so its shape must be (..., {sides}), got {array.shape}."
        )
    with np.errstate(over="ignore"):
        converted = array.astype(_DTYPES[kind.base])
    lost = np.isinf(converted) & ~np.isinf(array) if kind.base == "float" else converted != array
    if lost.any():
        raise InputError(f"{what} is a {kind}, which cannot hold {array[lost].flat[0]}.")
    return converted


def _as_rows(arguments: Sequence[tuple[ValueType, AnyArray]]) -> tuple[tuple[int, ...], Floats32]:
    """The shape that the arguments' leading axes broadcast to, and a row for each place in it."""
    shapes = [array.shape[: array.ndim - len(kind.shape)] for kind, array in arguments]
    try:
        leading = np.broadcast_shapes(*shapes)
    except ValueError as error:
        listed = " and ".join(map(str, shapes))
        raise InputError(f"The arguments' leading axes, {listed}, do not broadcast.") from error
    pieces = []
    for kind, array in arguments:
        floats = array.astype(np.float32) if kind.base == "bool" else array.view(np.float32)
        spread = np.broadcast_to(floats, (*leading, *kind.shape))
        pieces.append(spread.reshape(math.prod(leading), kind.count))
    return leading, np.hstack(pieces)


def _from_rows(rows: Floats32, kind: ValueType, leading: tuple[int, ...]) -> AnyArray:
    values = rows != 0 if kind.base == "bool" else rows.view(_DTYPES[kind.base])
    return values.reshape((*leading, *kind.shape))[()]
