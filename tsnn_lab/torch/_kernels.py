"""Runs a model's kernels on PyTorch's tensors, in place and on its current stream."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np
import torch
from torch import Tensor

from tsnn_lab.base import DeviceError, InputError
from tsnn_lab.nn import Model
from tsnn_lab.runtime import Arguments, Device, KernelSpec, PackedLaunch, get_device

ModelT = TypeVar("ModelT", bound=Model)
_MOST_VALUES = 2**31 - 1
"""Kernels index with 32 bits."""


class Kernels(Generic[ModelT]):
    """A model's launches on each device. Its weights come with each call."""

    def __init__(self, model: ModelT) -> None:
        self.model = model
        self._kept: dict[tuple[Hashable, Any], Any] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.model,)

    def device(self, like: Tensor) -> Device:
        place = like.device
        if place.type != "cpu" and (place.type, place.index) != ("cuda", 0):
            raise DeviceError(f"A module runs on the CPU or the first CUDA device, not on {place}.")
        return get_device(place.type)

    def kept(self, name: Hashable, like: Tensor, make: Callable[[Device], Any]) -> Any:
        """What `make` gives for the tensor's device, the first time."""
        if (name, like.device) not in self._kept:
            device = self.device(like)
            with torch.inference_mode(False):  # a later backward pass may need it
                self._kept[name, like.device] = make(device)
            device.wait()  # Anything that it uploaded is about to be read on another stream.
        return self._kept[name, like.device]

    def padded(self, flat: Tensor) -> Tensor:
        """The dense layers' weights in the kernels' layout. Autograd takes their gradient back."""
        networks = self.model.layout.networks
        places = self.kept("places", flat, lambda _: torch.tensor(networks.places).to(flat.device))
        return flat.new_zeros(networks.size).index_copy_(0, places, flat).float()

    def halves(self, padded: Tensor) -> Tensor:
        def arranged(device: Device) -> Tensor:
            order = np.arange(len(padded))
            device.half_backend.arrange_halves(order)
            return torch.tensor(order).to(padded.device)

        return padded.detach().half()[self.kept("order", padded, arranged)]

    def launch(
        self,
        name: Hashable,
        like: Tensor,
        describe: Callable[[Device], tuple[KernelSpec, Arguments]],
    ) -> PackedLaunch:
        """`describe` gives the kernel, and those of its arguments that never change."""

        def bind(device: Device) -> PackedLaunch:
            spec, fixed = describe(device)
            launch = device.kernels(spec)[0].bind(fixed)
            assert isinstance(launch, PackedLaunch)
            return launch

        launch: PackedLaunch = self.kept(name, like, bind)
        return launch

    def run(
        self, launch: PackedLaunch, like: Tensor, rows: int, arguments: Mapping[str, Any]
    ) -> None:
        """`arguments` are numbers and contiguous tensors, by their dotted names."""
        stream = torch.cuda.current_stream(0).cuda_stream if like.is_cuda else 0
        with self.device(like).lock:
            for name, value in arguments.items():
                if not isinstance(value, Tensor):
                    launch.set(name, value)
                elif value.numel() <= _MOST_VALUES:
                    launch.point_at(name, value.data_ptr(), value.nbytes)
                else:
                    raise InputError(f"{rows:,} rows are too many for one call. Split them.")
            launch.run_on(stream, rows)

    def accumulator(self, padded: Tensor, rows: int) -> tuple[Tensor, dict[str, Any]]:
        """Zeros for the gradient of the padded weights, with a row for each of the CPU's threads,
        and the arguments that they make."""
        sums = padded.new_zeros(max(self.device(padded).replicas(rows), 1), len(padded))
        return sums, {"gradients.sums": sums, "gradients.stride": len(padded)}


def as_rows(x: Any, name: str, columns: int, like: Tensor) -> Tensor:
    """`x`, (..., columns), as (rows, columns) in its own precision."""
    if not isinstance(x, Tensor) or x.is_complex():
        raise InputError(f"{name} must be a tensor of real numbers, got a {type(x).__name__}.")
    if x.shape[-1:] != (columns,):
        raise InputError(f"{name} must have the shape (..., {columns}), got {tuple(x.shape)}.")
    if x.device != like.device:
        raise InputError(f"{name} is on {x.device}, but the module is on {like.device}.")
    return x.reshape(-1, columns)


def plain(x: Tensor) -> Tensor:
    return x.float().contiguous()


def total(sums: Tensor) -> Tensor:
    return sums[0] if len(sums) == 1 else sums.sum(0)


class Last(torch.autograd.Function):
    """Calls a function that gives gradients, which cannot be differentiated again.

    PyTorch's `once_differentiable` would take them for constants unless the incoming gradient
    needs a gradient itself.
    """

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> NoReturn:
        raise InputError("A flow can be differentiated only once, and a field only twice.")
