"""The multilayer perceptron. Its kernel is shaders/tsnn/nn/network.slang."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tsnn_lab.base import Floats32, InputError, check_choice, check_flag, check_int
from tsnn_lab.nn._layout import Dense, layers_type
from tsnn_lab.nn._part import Part
from tsnn_lab.slang import Slang, function_type, signature_as

MAX_WIDTH = 256
MAX_DEPTH = 64
ACTIVATIONS = {
    "identity": "Identity",
    "relu": "ReLU",
    "leaky_relu": "LeakyReLU",
    "silu": "SiLU",
    "gelu": "GELU",
    "elu": "ELU",
    "mish": "Mish",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "sine": "Sine",
    "exponential": "Exponential",
    "softplus": "Softplus<1>",
    "squareplus": "Squareplus<1>",
    "sharp_softplus": "Softplus<10>",
    "sharp_squareplus": "Squareplus<10>",
}
_ALIASES = {"none": "identity", "swish": "silu", "leakyrelu": "leaky_relu"}


def check_widths(hidden: object, fewest: int, most: int) -> tuple[int, ...]:
    if not isinstance(hidden, tuple | list | np.ndarray) or not fewest <= len(hidden) <= most:
        raise InputError(
            f"hidden must list the widths of {fewest} to {most} layers, such as (64, 64), "
            f"got {hidden!r}."
        )
    return tuple(check_int("A width in hidden", width, 1, MAX_WIDTH) for width in hidden)


def _check_activation(setting: str, name: object) -> str | Slang:
    if isinstance(name, Slang):
        activation_type(name)
        return name
    if name is None or isinstance(name, str):
        name = str(name).lower()
        name = _ALIASES.get(name, name)
    return check_choice(setting, name, ACTIVATIONS)


def activation_type(activation: str | Slang) -> str:
    if isinstance(activation, str):
        return ACTIVATIONS[activation]
    signature = signature_as(
        activation, "An activation", "float f(float x)", lambda given, out: (given, out) == ([1], 1)
    )
    return f"CustomActivation<{function_type(activation.source, signature, True, True)}>"


@dataclass(frozen=True)
class Network(Part):
    """Dense layers from a field's features to its outputs. To add one, write `definition`."""

    def definition(self, inputs: int, outputs: int) -> "Network | None":
        """The `MLP` or `Architecture` for these numbers of features and outputs."""
        return None

    def initialize(
        self, layers: Sequence[tuple[Floats32, Floats32]], rng: np.random.Generator
    ) -> None:
        """May change a new field's matrices, (outputs, inputs), and biases, in place."""

    def defined(self, inputs: int, outputs: int) -> "Network":
        """The built-in network that the definitions lead to."""
        own = self._checked(self.definition(inputs, outputs), Network)
        return self if own is None else own.defined(inputs, outputs)

    def dense_layers(self, inputs: int, outputs: int) -> list[Dense]:
        self._undefined()

    def slang_type(self, inputs: int, outputs: int) -> str:
        """The Slang type of its layers, which is an `ILayers`."""
        raise NotImplementedError

    def initial_values(self, inputs: int, outputs: int, rng: np.random.Generator) -> Floats32:
        raise NotImplementedError


@dataclass(frozen=True)
class MLP(Network):
    """A multilayer perceptron.

    Args:
        hidden: The widths of the hidden layers, each up to 256.
        activation: After each hidden layer: "identity", "relu", "leaky_relu" (slope 0.01), "silu"
            (or "swish"), "gelu", "elu", "mish", "sigmoid", "tanh", "sine", "exponential",
            "softplus" or "squareplus". "sharp_softplus" and "sharp_squareplus" are f(10 x) / 10.
            A `tsnn_lab.Slang` function of one float is an activation too.
        bias: Whether the layers have biases, or "first" for the first layer alone.
        output_activation: After the last layer, in float32.
    """

    hidden: Sequence[int] = (64, 64)
    activation: str | Slang = "relu"
    bias: bool | Literal["first"] = True
    output_activation: str | Slang = "identity"

    def __post_init__(self) -> None:
        self._store(
            hidden=check_widths(self.hidden, 0, MAX_DEPTH),
            activation=_check_activation("activation", self.activation),
            bias=self.bias if self.bias == "first" else check_flag("bias", self.bias),
            output_activation=_check_activation("output_activation", self.output_activation),
        )

    def dense_layers(self, inputs: int, outputs: int) -> list[Dense]:
        pairs = itertools.pairwise((inputs, *self.hidden, outputs))
        return [
            Dense(*pair, self.bias is True or (bool(self.bias) and i == 0))
            for i, pair in enumerate(pairs)
        ]

    def slang_type(self, inputs: int, outputs: int) -> str:
        biases = [layer.bias for layer in self.dense_layers(inputs, outputs)]
        return layers_type(
            (inputs, *self.hidden, outputs), activation_type(self.activation), biases
        )

    def initial_values(self, inputs: int, outputs: int, rng: np.random.Generator) -> Floats32:
        """Glorot's uniform matrices, or SIREN's (Sitzmann et al., 2020) for sines."""
        values = []
        for i, layer in enumerate(self.dense_layers(inputs, outputs)):
            limit = np.sqrt(6 / (layer.inputs + layer.outputs))
            if self.activation == "sine" and i < len(self.hidden):
                limit = (
                    np.sqrt(6 / layer.inputs)
                    if i
                    else min(30 / layer.inputs, 3 + 30 * (layer.inputs < 4))
                )
            matrix = rng.uniform(-limit, limit, (layer.outputs, layer.inputs))
            # On a few raw columns, put each neuron's kink somewhere inside the unit box.
            spread = i == 0 and inputs <= 8 and bool(self.hidden)
            biases = -(matrix * rng.random(matrix.shape)).sum(axis=1) * spread
            values += [matrix.ravel(), biases[: layer.outputs * layer.bias]]
        return np.concatenate(values).astype(np.float32)
