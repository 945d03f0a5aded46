"""Fields, encodings and flows as PyTorch modules, whose passes are our kernels.

PyTorch is not installed with this package. Only importing this module needs it.
"""

from typing import Any

import torch

from tsnn_lab.base import InputError, Seed
from tsnn_lab.flows import Flow, Mixture
from tsnn_lab.nn import MLP, Encoding, Field
from tsnn_lab.runtime import get_device
from tsnn_lab.slang import Slang
from tsnn_lab.torch._distribution import FlowDistribution
from tsnn_lab.torch._field import EncodingModule, FieldModule
from tsnn_lab.torch._flow import FlowModule

__all__ = [
    "EncodingModule",
    "FieldModule",
    "FlowDistribution",
    "FlowModule",
    "as_distribution",
    "as_module",
]


def as_module(
    model: Any, *, inputs: int | None = None, bounds: object = None, seed: Seed = 0
) -> "FieldModule | EncodingModule | FlowModule":
    """A `torch.nn.Module` with a copy of the model's weights as its parameters.

    It begins on the GPU if the model runs on CUDA, and otherwise on the CPU. `.to` moves it.

    Args:
        model: An `nn.Field`, a `flows.Flow` or `flows.Mixture`, a fitted `NeuralField` or
            `SplineFlow`, or an encoding such as `nn.HashGrid()`.
        inputs: For an encoding, the number of its inputs.
        bounds: For an encoding, the range of its inputs, as for `nn.Field`.
        seed: For an encoding, fixes its initial values.
    """
    module: FieldModule | EncodingModule | FlowModule
    if isinstance(model, Encoding | Slang):
        if inputs is None:
            raise InputError(
                "An encoding needs the number of its inputs: as_module(..., inputs=3)."
            )
        own = Field(model, MLP(()), inputs=inputs, bounds=bounds, seed=seed)
        return _placed(EncodingModule(own), None)
    if inputs is not None or bounds is not None:
        raise InputError("inputs and bounds are for an encoding. A model has its own.")
    inner = getattr(model, "density", None) or getattr(model, "field", model)
    if isinstance(inner, Flow | Mixture):
        module = FlowModule(inner)
    elif isinstance(inner, Field):
        module = FieldModule(inner)
    else:
        raise InputError(
            f"as_module takes a field, an encoding or a flow, got a {type(model).__name__}."
        )
    return _placed(module, inner.device)


def as_distribution(model: Any, context: Any = None) -> FlowDistribution:
    """A flow as a `torch.distributions.Distribution` whose weights are fixed.

    `context` is a tensor, (..., features), for a conditional flow.
    """
    module = as_module(model)
    if not isinstance(module, FlowModule):
        raise InputError(f"as_distribution takes a flow, got a {type(model).__name__}.")
    module.requires_grad_(False)
    return module.forward(context)


def _placed(module: Any, device: str | None) -> Any:
    is_cuda = get_device(device).kind == "cuda" and torch.cuda.is_available()
    return module.to("cuda:0") if is_cuda else module
