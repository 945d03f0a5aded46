"""Several networks joined by the user's Slang. See shaders/tsnn/custom/architecture.slang."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsnn_lab.base import Floats32, InputError, check_int
from tsnn_lab.nn._layout import Dense
from tsnn_lab.nn._mlp import MAX_WIDTH, MLP, Network, activation_type
from tsnn_lab.slang import (
    NetType,
    Signature,
    Slang,
    function_type,
    probing_device,
    run_rows,
    signature_as,
)

_FORM = "float[Out] f(float x[In], inout Net<A, B> first, ...)"


@dataclass(frozen=True)
class Architecture(Network):
    """Networks joined by a function of your own, in place of a single `MLP`.

    Args:
        function: `float[Out] f(float x[In], inout Net<A, B> first, ...)`, where x holds the encoded
            features. It calls each network at most once, and in the order of its parameters.
        networks: An `MLP` for each `Net`, or one whose shape they all have.
    """

    function: Slang
    networks: MLP | Sequence[MLP] = MLP()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        if not isinstance(self.function, Slang):
            raise InputError(f"function must be a tsnn_lab.Slang, got {self.function!r}.")
        signature = signature_as(
            self.function, "An architecture", _FORM, lambda given, _: len(given) == 1, networks=True
        )
        if isinstance(signature.parameters[0].type, NetType):
            raise InputError(f"An architecture must have the form {_FORM}, got {signature}.")
        for net in signature.networks:
            for size in (net.inputs, net.outputs):
                check_int(f"Each size in {net}", size, 1, MAX_WIDTH)
        count = len(signature.networks)
        given = [self.networks] * count if isinstance(self.networks, MLP) else self.networks
        if (
            not isinstance(given, tuple | list)
            or [isinstance(n, MLP) for n in given] != [True] * count
        ):
            raise InputError(
                f"networks must be an MLP or a list of {count}, one for each Net of {signature}; "
                f"got {self.networks!r}."
            )
        self._store(networks=tuple(given))
        _check_calls(self.function.source, signature)

    def _pairs(self) -> list[tuple[MLP, NetType]]:
        assert not isinstance(self.networks, MLP)
        return list(zip(self.networks, self.function.signature.networks, strict=True))

    def dense_layers(self, inputs: int, outputs: int) -> list[Dense]:
        signature = self.function.signature
        if (signature.values[0].count, signature.result.count) != (inputs, outputs):
            raise InputError(
                f"The architecture must take the encoding's {inputs} features and return the "
                f"model's {outputs} outputs, got {signature}."
            )
        return [
            each for mlp, net in self._pairs() for each in mlp.dense_layers(net.inputs, net.outputs)
        ]

    def slang_type(self, inputs: int, outputs: int) -> str:
        signature = self.function.signature
        rows = f"{signature.given_starts[-1]}, {signature.input_starts[-1]}"
        joint = f"{rows}, {function_type(self.function.source, signature, differentiable=True)}"
        stages = f"NoStages<{rows}>"
        for i, (mlp, net) in reversed(list(enumerate(self._pairs()))):
            places = f"{signature.input_starts[i]}, {signature.given_starts[i + 1]}"
            layers = mlp.slang_type(net.inputs, net.outputs)
            network = f"{layers}, {activation_type(mlp.output_activation)}"
            stages = f"Stage<{joint}, {net.inputs}, {net.outputs}, {places}, {network}, {stages}>"
        return f"Architecture<{inputs}, {outputs}, {joint}, {stages}>"

    def initial_values(self, inputs: int, outputs: int, rng: np.random.Generator) -> Floats32:
        return np.concatenate(
            [mlp.initial_values(net.inputs, net.outputs, rng) for mlp, net in self._pairs()]
        )


def _check_calls(source: str, signature: Signature) -> None:
    """Try the function on random rows. Kernels would silently misread a second or early call."""
    given, others = np.random.default_rng(0).random((2, 256, signature.given_starts[-1]), "f4")
    given[::2] = 4 * given[::2] - 2
    device = probing_device()
    results = run_rows(source, signature, device, given)
    for i, parameter in enumerate(signature.parameters[1:]):
        start, calls = signature.input_starts[i], signature.input_starts[i + 1] - 1
        if (results[:, calls] > 1).any():
            raise InputError(
                f"{signature.name} calls the network {parameter.name} more than once. Give each "
                "call a Net of its own."
            )
        known = signature.given_starts[i + 1]
        changed = run_rows(source, signature, device, np.c_[given[:, :known], others[:, known:]])
        if not np.array_equal(changed[:, start:calls], results[:, start:calls], equal_nan=True):
            raise InputError(
                f"In {signature.name}, the input of {parameter.name} depends on a later network. "
                "List the networks in the order in which it calls them."
            )
