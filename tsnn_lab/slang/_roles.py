"""Checks that a function has the form that its use needs."""

from collections.abc import Callable

from tsnn_lab.base._errors import DeviceError, InputError
from tsnn_lab.runtime._device import Device
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.slang._function import Slang
from tsnn_lab.slang._signature import Signature


def signature_as(
    function: Slang,
    role: str,
    form: str,
    fits: Callable[[list[int], int], bool],
    *,
    differentiable: bool = True,
    networks: bool = False,
) -> Signature:
    """`fits` is asked about the numbers of floats in the parameters and in the result."""
    signature = function._signature
    kinds = [*signature.values, signature.result]
    if (
        any(kind.base != "float" for kind in kinds)
        or bool(signature.networks) != networks
        or not fits([kind.count for kind in signature.values], signature.result.count)
    ):
        raise InputError(f"{role} must have the form {form}, got {signature}.")
    if differentiable and not signature.differentiable:
        raise InputError(f"{role} needs a derivative. Write [Differentiable] before {signature}.")
    if differentiable and not (first := signature.parameters[0]).differentiable:
        raise InputError(f"{role} needs a derivative, so {first.name} must not be no_diff.")
    return signature


def probing_device() -> Device:
    """For trying a function on a few rows. The CPU costs least to open."""
    try:
        return get_device("cpu")
    except DeviceError:
        return get_device(None)
