"""A flow as one of PyTorch's distributions."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.distributions import constraints

if TYPE_CHECKING:
    from tsnn_lab.torch._flow import FlowModule, Shape


class FlowDistribution(torch.distributions.Distribution):
    """What a `FlowModule` gives for a context. Its batch is the context's leading axes."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, module: "FlowModule", context: Tensor | None, batch: Any) -> None:
        self._module, self._context, self.has_rsample = module, context, module.has_rsample
        # Outside the bounds the density is zero, which is not an error.
        super().__init__(torch.Size(batch), torch.Size([module.dim]), validate_args=False)

    @property
    def support(self) -> Any:
        """The bounds, from which samplers such as Pyro's choose their own transforms."""
        bounds = self._module.bounds
        if np.isinf(bounds).all():
            return constraints.real_vector
        columns = [_constraint(*pair) for pair in bounds.tolist()]
        return constraints.independent(constraints.cat(columns, dim=-1), 1)

    def expand(self, batch_shape: Any, _instance: object = None) -> "FlowDistribution":
        context = None if self._context is None else self._context.expand(*batch_shape, -1)
        return FlowDistribution(self._module, context, batch_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        logs = self._module.log_prob(value, self._context)
        return logs.expand(torch.broadcast_shapes(logs.shape, self.batch_shape))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self._module.sample(self._sides(sample_shape), self._context)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self._module.rsample(self._sides(sample_shape), self._context)

    def _sides(self, sample_shape: Any) -> "Shape":
        return (*sample_shape, *(self.batch_shape if self._context is None else ()))


def _constraint(lower: float, upper: float) -> Any:
    if np.isinf(lower):
        return constraints.real if np.isinf(upper) else constraints.less_than(upper)
    if np.isinf(upper):
        return constraints.greater_than_eq(lower)
    return constraints.interval(lower, upper)
