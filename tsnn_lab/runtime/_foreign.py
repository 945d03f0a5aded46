"""Lets a query take other libraries' CUDA arrays where it takes a `DeviceArray`."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from tsnn_lab.base import InputError
from tsnn_lab.runtime._array import DeviceArray, view_of
from tsnn_lab.runtime._dlpack import is_foreign, on_host, stream_of
from tsnn_lab.runtime._selection import get_device

P = ParamSpec("P")
T = TypeVar("T")
_USUAL = {np.ndarray, DeviceArray, int, float, str, type(None)}


def takes_cuda_arrays(method: Callable[P, T]) -> Callable[P, T]:
    """For a method whose device is its argument `device`, or else that of its object.

    An array is used in place if it can be, and is otherwise copied through the host.
    """

    @functools.wraps(method)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        for value in (*arguments[1:], *options.values()):
            if type(value) not in _USUAL and any(map(is_foreign, _members(value))):
                result: T = _call_in_place(method, arguments, options)
                return result
        return method(*arguments, **options)

    return call


def _members(value: Any) -> list[Any]:
    """The arrays of a pair for `out=`, or of a dict of records."""
    if type(value) is dict:
        return list(value.values())
    return list(value) if type(value) in (tuple, list) and len(value) == 2 else [value]


def _call_in_place(method: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    device = get_device(options.get("device", getattr(arguments[0], "device", None)))
    shared: dict[DeviceArray, Any] = {}

    def taken(value: Any, name: str) -> Any:
        if type(value) is dict:
            return {key: taken(member, key) for key, member in value.items()}
        if type(value) in (tuple, list) and any(map(is_foreign, _members(value))):
            return tuple(taken(member, name) for member in value)
        if not is_foreign(value):
            return value
        if (view := view_of(value, device)) is not None:
            shared[view] = value
            return view
        if name == "out":
            raise InputError(
                "As out=, a CUDA array must be float32 and contiguous, and the model must run on "
                f"its GPU. This one runs on {device.kind}."
            )
        return on_host(value, name)

    def given_back(result: Any) -> Any:
        return shared.get(result, result) if isinstance(result, DeviceArray) else result

    try:
        result = method(
            *(taken(value, "The input") for value in arguments),
            **{name: taken(value, name) for name, value in options.items()},
        )
    finally:  # Their libraries must neither read the results nor reuse the inputs too soon.
        for stream in {stream_of(array) for array in shared.values()}:
            device.go_before(stream)
    return tuple(map(given_back, result)) if type(result) is tuple else given_back(result)
