"""A function in the user's own Slang, and the check that it has the form that its use needs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import AnyArray, DeviceError, Floats, InputError, PathLike, read_text, suggestion
from tsnn_lab.runtime import Device, get_device
from tsnn_lab.slang import _call
from tsnn_lab.slang._signature import Signature, compiled_functions, signature_of
from tsnn_lab.slang._source import function_names


@dataclass(frozen=True)
class Slang:
    """A function written in Slang. It runs with your privileges.

    Call it on arrays, or give it to a model as an activation, loss, encoding, coupling or
    integrand, and it is compiled into that model's kernels. A `%%slang` cell makes these too.

    Args:
        source: Slang source, with any helpers that the function needs.
        name: The function. By default `target` if there is one, and else the last.

    >>> square = tl.Slang("[Differentiable] float square(float x) { return x * x; }")
    >>> square([1.0, 3.0]).tolist(), square.gradient([1.0, 3.0]).tolist()
    ([1.0, 9.0], [2.0, 6.0])
    """

    source: str = field(repr=False)
    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.source, str):
            raise InputError(f"source must be text, got a {type(self.source).__name__}.")
        if not isinstance(self.name, str) or not re.fullmatch(r"([A-Za-z_]\w*)?", self.name, re.A):
            raise InputError(f"name must be a Slang identifier, got {self.name!r}.")
        if re.search(r"[\0\ud800-\udfff]", self.source):
            raise InputError("The Slang source holds characters that are not text.")
        names = function_names(self.source)
        if not self.name and names:
            object.__setattr__(self, "name", "target" if "target" in names else names[-1])
        if self.name not in names:
            if "{" in self.source:
                compiled_functions(self.source)  # a syntax error is the likelier fault
            wanted = f"function {self.name!r}" if self.name else "function"
            hint = "" if "{" in self.source else " To read a file, use Slang.from_file."
            raise InputError(
                f"The Slang source defines no {wanted}.{suggestion(self.name, names)}{hint}"
            )

    @classmethod
    def from_file(cls, path: PathLike, name: str = "") -> Self:
        """The function in a source file. Its text is read now, and kept."""
        return cls(read_text(path), name)

    def __call__(self, *arguments: ArrayLike, device: str | None = None) -> AnyArray:
        """Its results on arrays.

        Each argument ends in the shape of its parameter, such as (..., 3) for a `float3`, and the
        axes before those broadcast.
        """
        return _call.call(self.source, self.signature, arguments, get_device(device))

    def gradient(
        self,
        *arguments: ArrayLike,
        output_gradient: ArrayLike | None = None,
        device: str | None = None,
    ) -> AnyArray | tuple[AnyArray, ...]:
        """The gradient at each float parameter that is not `no_diff`: an array, or a tuple of them.

        A function with several results needs `output_gradient`, the weights of their sum.
        """
        return _call.gradient(
            self.source, self.signature, arguments, output_gradient, get_device(device)
        )

    @property
    def signature(self) -> Signature:
        """The types of its parameters and result. As text, it reads like a declaration."""
        return signature_of(self.source, self.name)


def signature_as(
    function: Slang,
    role: str,
    form: str,
    fits: Callable[[list[int], int], bool],
    *,
    differentiable: bool = True,
    networks: bool = False,
) -> Signature:
    """The function's signature, once it is known to suit its `role`.

    `fits` gets the number of floats in each parameter and in the result, and says whether they are
    right. `form` describes the right signature in an error.
    """
    signature = function.signature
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
    """The device for trying a function on a few rows. The CPU costs least to open."""
    try:
        return get_device("cpu")
    except DeviceError:
        return get_device(None)


def call_on_rows(function: Slang, rows: AnyArray, device: str | None) -> Floats:
    """Call it with its arguments side by side in each row. Returns all results, flattened."""
    kinds = function.signature.values
    parts = np.split(rows, np.cumsum([kind.count for kind in kinds])[:-1], axis=1)
    shaped = [part.reshape(len(rows), *kind.shape) for part, kind in zip(parts, kinds, strict=True)]
    return np.ravel(function(*shaped, device=device)).astype(np.float64)
