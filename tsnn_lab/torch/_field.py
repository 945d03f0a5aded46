"""Fields and encodings as modules. Their kernels are in shaders/recipes/field_autograd.slang."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tsnn_lab.base import InputError
from tsnn_lab.nn import Field
from tsnn_lab.nn.internals import ColumnScaling
from tsnn_lab.runtime import Arguments, Device, KernelSpec
from tsnn_lab.torch._kernels import Kernels, Last, as_rows, plain, total

_HEADROOM = 64
"""In half precision, the largest gradient at an output is brought to this."""


class FieldKernels(Kernels[Field]):
    @property
    def outputs(self) -> int:
        return self.model.outputs

    def macros(self) -> dict[str, object]:
        return {}

    def is_half(self, like: Tensor) -> bool:
        return self.device(like).backend(self.model.uses_half).half

    def run_pass(self, entry: str, half: bool, given: list[Tensor], more: dict[str, Any]) -> None:
        """`given` are the inputs, the padded layers and the cells."""
        field, (x, padded, cells) = self.model, given

        def describe(device: Device) -> tuple[KernelSpec, Arguments]:
            macros = {**self.macros(), "TSNN_PLAIN_CELLS": 1}
            macros |= {"FIELD_TWICE": 1} if entry == "backwardTwice" else {}
            columns = dict.fromkeys(("x", "direction", "dx"), field.inputs)
            columns |= dict.fromkeys(("y", "dy"), self.outputs)
            fixed = {f"{name}.columns": count for name, count in columns.items()}
            spec = field.kernel(entry, half, "recipes/field_autograd.slang", **macros)
            return spec, {"weights.grids.levels": field.levels(device), **fixed}

        arguments = {
            "weights.network.values": padded,
            "weights.grids.cells.values": cells,
            "x.values": x,
            "range.count": len(x),
        }
        self.run(self.launch((entry, half), x, describe), x, len(x), arguments | more)


class EncodingKernels(FieldKernels):
    """Those of a field without its network."""

    @property
    def outputs(self) -> int:
        return self.model.plan.features

    def macros(self) -> dict[str, object]:
        return {"FIELD_OUTPUTS": self.outputs, "FIELD_LAYERS": f"NoLayers<{self.outputs}>"}

    def is_half(self, like: Tensor) -> bool:
        return False


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: FieldKernels, *given: Tensor) -> Tensor:
        x, padded, _ = given
        ctx.kernels, ctx.halves = kernels, kernels.halves(padded) if kernels.is_half(x) else None
        ctx.save_for_backward(*given)
        y = x.new_empty(len(x), kernels.outputs)
        more = {"y.values": y, **_with_halves(ctx.halves)}
        kernels.run_pass("forward", ctx.halves is not None, list(given), more)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        wants_dx = ctx.needs_input_grad[1]
        # A gradient that will be differentiated is part of a loss, which half precision would blur.
        halves = None if torch.is_grad_enabled() else ctx.halves
        return None, *_Backward.apply(ctx.kernels, halves, wants_dx, plain(dy), *ctx.saved_tensors)


def _with_halves(halves: Tensor | None) -> dict[str, Any]:
    return {} if halves is None else {"weights.network.halves": halves}


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernels: FieldKernels,
        halves: Tensor | None,
        wants_dx: bool,
        dy: Tensor,
        *given: Tensor,
    ) -> tuple[Tensor | None, Tensor, Tensor]:
        x, padded, cells = given
        ctx.kernels = kernels
        ctx.save_for_backward(dy, *given)
        ctx.set_materialize_grads(False)
        half = halves is not None and bool(len(x))
        unit = dy.abs().amax().clamp_min(1e-30) / _HEADROOM if half else dy.new_ones(())
        dx, d_cells = torch.empty_like(x) if wants_dx else None, torch.zeros_like(cells)
        sums, more = kernels.accumulator(padded, len(x))
        more |= {"dy.values": dy, "unit": unit, "cellGradients.sums": d_cells}
        more |= {"dx.columns": 0} if dx is None else {"dx.columns": x.shape[1], "dx.values": dx}
        kernels.run_pass("backward", half, list(given), more | _with_halves(halves))
        return dx, total(sums) * unit, d_cells

    @staticmethod
    def backward(ctx: Any, direction: Any, *of_weights: Any) -> tuple[Tensor | None, ...]:
        if any(slopes is not None for slopes in of_weights):
            raise InputError(
                "A field's gradient with respect to its inputs can be differentiated again, but "
                "not that with respect to its weights."
            )
        if direction is None:
            return (None,) * 7
        if not ctx.kernels.model.is_one_mlp:
            raise InputError("Double backward needs a field whose network is a single MLP.")
        return None, None, None, *Last.apply(_twice, ctx.kernels, direction, *ctx.saved_tensors)


def _twice(kernels: FieldKernels, direction: Tensor, dy: Tensor, *given: Tensor) -> Any:
    x, padded, cells = given
    d_dy, dx, d_cells = torch.empty_like(dy), torch.empty_like(x), torch.zeros_like(cells)
    sums, more = kernels.accumulator(padded, len(x))
    more |= {"dy.values": dy, "direction.values": plain(direction), "y.values": d_dy}
    more |= {"dx.values": dx, "cellGradients.sums": d_cells}
    kernels.run_pass("backwardTwice", False, list(given), more)
    return d_dy, dx, total(sums), d_cells


class _Encoded(torch.nn.Module):
    """What the two modules share: the inputs' units, the grids, and the call of the kernels."""

    def __init__(self, kernels: FieldKernels) -> None:
        super().__init__()
        self._kernels, field = kernels, kernels.model
        cells = torch.tensor(field.weights[field.layout.networks.count :])
        self.grids = torch.nn.Parameter(cells) if len(cells) else None
        self.register_buffer("input_scaling", _unless_identity(field.input_scaling))
        self.register_buffer("_nothing", torch.zeros(0), persistent=False)

    def _run(self, x: Tensor, padded: Tensor) -> Tensor:
        rows = as_rows(x, "x", self._kernels.model.inputs, self._nothing)
        if self.input_scaling is not None:
            origin, unit = self.input_scaling
            rows = (rows - origin) / unit
        cells = plain(self._nothing if self.grids is None else self.grids)
        cells = cells.clone() if cells.data_ptr() % 8 else cells  # kernels load pairs
        y = _Forward.apply(self._kernels, plain(rows), padded, cells)
        return y.reshape(*x.shape[:-1], self._kernels.outputs)

    def extra_repr(self) -> str:
        return repr(self._kernels.model.encoding)


def _unless_identity(scaling: ColumnScaling) -> Tensor | None:
    is_identity = not scaling.origin.any() and (scaling.unit == 1).all()
    return None if is_identity else torch.tensor(scaling.to_array())


class EncodingModule(_Encoded):
    """An encoding. It maps (..., inputs) to (..., `features`), and has double backward.

    Attributes:
        grids: The parameter that holds the values of any grids, level after level.
        features: The number of its outputs.
    """

    def __init__(self, field: Field) -> None:
        super().__init__(EncodingKernels(field))
        self.features = field.plan.features

    def forward(self, x: Tensor) -> Tensor:
        return self._run(x, self._nothing.float())


class FieldModule(_Encoded):
    """A field. It maps (..., inputs) to what `predict` gives, and has double backward.

    Attributes:
        network: The parameter that holds each layer's matrix and then its biases.
        grids: The parameter that holds the values of any grids, level after level.
    """

    def __init__(self, field: Field) -> None:
        field = field.with_weights(field.weights)
        super().__init__(FieldKernels(field))
        count = field.layout.networks.count
        self.network = torch.nn.Parameter(torch.tensor(field.weights[:count]))
        self.register_buffer("output_scaling", _unless_identity(field.output_scaling))

    def forward(self, x: Tensor) -> Tensor:
        y = self._run(x, self._kernels.padded(self.network))
        if self.output_scaling is not None:
            origin, unit = self.output_scaling.float()
            y = y * unit + origin
        return y[..., 0] if self._kernels.model.is_flat else y

    def to_model(self) -> Field:
        """An `nn.Field` with the module's present weights, to save, export or plot."""
        parts = [
            part.detach().float().cpu() for part in (self.network, self.grids) if part is not None
        ]
        field = self._kernels.model.with_weights(np.concatenate(parts))
        for name in ("input_scaling", "output_scaling"):  # a state dict may have changed them
            if (scaling := getattr(self, name)) is not None:
                setattr(field, name, ColumnScaling(*scaling.double().cpu().numpy()))
        return field

    def extra_repr(self) -> str:
        return repr(self._kernels.model)
