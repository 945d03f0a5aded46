"""Flows as modules. Their kernels are in shaders/recipes/flow_autograd.slang."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tsnn_lab.base import DataWarning, InputError, check_int, warn
from tsnn_lab.flows import Flow, Mixture
from tsnn_lab.nn.internals import round_up
from tsnn_lab.runtime import Arguments, Device, KernelSpec
from tsnn_lab.torch._distribution import FlowDistribution
from tsnn_lab.torch._kernels import Kernels, Last, as_rows, plain, total

_SHRINK = 2.0**-40
"""It equals the Slang `kShrink`."""
Shape = int | Sequence[int]


class FlowKernels(Kernels[Flow | Mixture]):
    def run_query(
        self, entry: str, padded: Tensor, context: Tensor, more: dict[str, Any], **rows: Tensor
    ) -> None:
        """`context` has a row for each of the query's. `rows` are the other fields of `Query`."""
        model = self.model

        def describe(device: Device) -> tuple[KernelSpec, Arguments]:
            spec = model.kernel(entry, False, "flow" if entry == "logProb" else "flow_autograd")
            query = {"model": model.arguments(device, {}, False, False), "contextRepeat": 1}
            return spec, {"query": {**query, "logConstant": model.log_constant}}

        weights = f"query.model{'.first' * isinstance(model, Mixture)}.weights.values"
        arguments = {weights: padded, "query.range.count": len(context), **more}
        for name, values in {**rows, "context": context}.items():
            arguments |= _rows_arguments(f"query.{name}", values)
        self.run(self.launch(entry, padded, describe), padded, len(context), arguments)

    def run_backward(
        self, entry: str, padded: Tensor, context: Tensor, more: dict[str, Any], **rows: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients at the weights, the context and the points."""
        model, count = self.model, len(context)
        sums, arguments = self.accumulator(padded, count)
        slopes = padded.new_empty(count, model.dim + model.context)
        self.run_query(entry, padded, context, more | arguments, result=slopes, **rows)
        slopes = slopes / _SHRINK
        return total(sums) / _SHRINK, slopes[:, model.dim :], slopes[:, : model.dim]


def _rows_arguments(name: str, values: Tensor) -> dict[str, Any]:
    return {f"{name}.values": values, f"{name}.columns": math.prod(values.shape[1:])}


class _LogProb(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: FlowKernels, padded: Tensor, context: Tensor, x: Tensor
    ) -> Tensor:
        ctx.kernels, log_probs = kernels, x.new_empty(len(x))
        ctx.save_for_backward(padded, context, x)
        kernels.run_query("logProb", padded, context, {}, source=x, logProbs=log_probs)
        return log_probs

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        return None, *Last.apply(_LogProb._gradients, ctx, slopes, *ctx.saved_tensors)

    @staticmethod
    def _gradients(ctx: Any, slopes: Tensor, padded: Tensor, context: Tensor, x: Tensor) -> Any:
        kernels = ctx.kernels
        stride = round_up(len(x), kernels.device(x).float_backend.group_samples)
        tape = x.new_empty(stride * kernels.model.compiled.table.tape_length)
        more = {"tape.values": tape, "tape.stride": stride}
        more |= _rows_arguments("dLogProbs", plain(slopes))
        return kernels.run_backward("backwardOfLogProb", padded, context, more, source=x)


class _Draw(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: FlowKernels, padded: Tensor, context: Tensor
    ) -> tuple[Tensor, Tensor]:
        # On the device, so that `torch.manual_seed` fixes it, and a CUDA graph draws anew.
        key = torch.randint(-(2**31), 2**31 - 1, (2,), dtype=torch.int32, device=padded.device)
        ctx.kernels = kernels
        ctx.save_for_backward(padded, context, key)
        x, logs = padded.new_empty(len(context), kernels.model.dim), padded.new_empty(len(context))
        kernels.run_query("drawByKey", padded, context, {"key": key}, result=x, logProbs=logs)
        return x, logs

    @staticmethod
    def backward(ctx: Any, dx: Tensor, d_logs: Tensor) -> tuple[Tensor | None, ...]:
        return None, *Last.apply(_Draw._gradients, ctx, dx, d_logs, *ctx.saved_tensors)

    @staticmethod
    def _gradients(
        ctx: Any, dx: Tensor, d_logs: Tensor, padded: Tensor, context: Tensor, key: Tensor
    ) -> Any:
        more = {"key": key, **_rows_arguments("dPoints", plain(dx))}
        more |= _rows_arguments("dLogProbs", plain(d_logs))
        return ctx.kernels.run_backward("backwardOfDraws", padded, context, more)[:2]


class FlowModule(torch.nn.Module):
    """A flow or a mixture, in float32. Calling it, with any context, gives a `FlowDistribution`.

    Points are (..., dim) and contexts (..., features), and their leading axes broadcast. A category
    is a feature for each of its values, which is 1 or 0.

    Attributes:
        weights: The parameter, which is laid out as the flow's `weights` are.
        has_rsample: Whether draws have gradients. Those of a mixture or of point masses do not.
    """

    def __init__(self, model: Flow | Mixture) -> None:
        super().__init__()
        if not all(own.fits_float32() for pair in model.compiled.maps for own in pair):
            warn(
                "The data's offset or unit is too large for a module, which computes in float32. "
                "Centre and scale the data before fitting.",
                DataWarning,
            )
        self._kernels = FlowKernels(model.with_weights(model.weights))
        self.weights = torch.nn.Parameter(torch.tensor(model.weights))
        self.dim, self.bounds = model.dim, model.support
        self.has_rsample = isinstance(model, Flow) and not model.point_masses

    def forward(self, context: Tensor | None = None) -> FlowDistribution:
        return FlowDistribution(self, context, self._context(context).shape[:-1])

    def log_prob(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """The log density of each point. Outside the bounds it is -inf, and has no gradient."""
        as_rows(x, "x", self.dim, self.weights)
        context = self._context(context)
        try:
            shape = torch.broadcast_shapes(x.shape[:-1], context.shape[:-1])
        except RuntimeError:
            shapes = f"{tuple(x.shape)} and {tuple(context.shape)}"
            raise InputError(f"The shapes of x and context, {shapes}, do not broadcast.") from None
        padded = self._kernels.padded(self.weights)
        logs = _LogProb.apply(self._kernels, padded, _spread(context, shape), _spread(x, shape))
        return logs.reshape(shape)

    def rsample_and_log_prob(
        self, n: Shape = (), context: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The draws of `rsample`, and their log densities, in one pass."""
        if not self.has_rsample:
            raise InputError(
                "Draws of a mixture, or of a flow with point masses, have no gradient. Use sample."
            )
        return self._draw(n, context)

    def rsample(self, n: Shape = (), context: Tensor | None = None) -> Tensor:
        """Draws with gradients, (*n, ..., dim) for contexts (..., features)."""
        return self.rsample_and_log_prob(n, context)[0]

    def sample(self, n: Shape = (), context: Tensor | None = None) -> Tensor:
        """As `rsample`, but without gradients."""
        with torch.no_grad():
            return self._draw(n, context)[0]

    def to_model(self) -> Flow | Mixture:
        """The flow with the module's present weights, to save, export or plot."""
        return self._kernels.model.with_weights(self.weights.detach().float().cpu().numpy())

    def extra_repr(self) -> str:
        return repr(self._kernels.model)

    def _draw(self, n: Shape, context: Tensor | None) -> tuple[Tensor, Tensor]:
        sides = [check_int("n", side, 0) for side in (n if isinstance(n, Sequence) else [n])]
        context = self._context(context)
        shape = (*sides, *context.shape[:-1])
        padded = self._kernels.padded(self.weights)
        x, logs = _Draw.apply(self._kernels, padded, _spread(context, shape))
        return x.reshape(*shape, self.dim), logs.reshape(shape)

    def _context(self, context: Tensor | None) -> Tensor:
        features = self._kernels.model.context
        if (context is None) == bool(features):
            raise InputError(
                f"This flow needs a context of {features} features."
                if features
                else "This flow takes no context."
            )
        if context is None:
            return self.weights.new_zeros(0)
        as_rows(context, "context", features, self.weights)
        return context


def _spread(rows: Tensor, shape: Sequence[int]) -> Tensor:
    columns = rows.shape[-1]
    return plain(rows.expand(*shape, columns).reshape(math.prod(shape), columns))
