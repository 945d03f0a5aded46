"""Increasing maps of one coordinate, and the layers that apply them: flows/coupling.slang."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tsnn_lab.base import InputError, check_int
from tsnn_lab.flows._layers import Bijection, Layer, Layers, capacity_for
from tsnn_lab.flows._marginals import Domain
from tsnn_lab.nn import MLP, Encoding, Identity
from tsnn_lab.nn.internals import Dense, activation_type, layers_type, scalar_encoding_type
from tsnn_lab.slang import Slang, bijection_type, probing_device, signature_as

MAX_BINS = 64
MAX_INPUTS = 256
MAX_PARAMETERS = 64


class Elementwise(Bijection):
    """An increasing map of one coordinate, whose parameters a `Coupling` takes from a network.

    It is a bijection on its own too. Each column then has its own parameters, which are learned
    constants, or a linear function of the context if the flow has one.
    """

    needs_line: ClassVar[bool] = False
    """Whether it maps the whole line, and so suits no periodic column or uniform prior."""

    def spline(self) -> tuple[str, int]:
        """Its Slang type, an `ISpline`, and its parameter count, including scale and shift."""
        raise NotImplementedError

    def add_to(self, layers: Layers) -> None:
        network = Network(layers, self, MLP(()), Identity(), layers.context)
        layers.add(network.layer(range(layers.dims), []))


@dataclass(frozen=True)
class Affine(Elementwise):
    """A shift and a scale (Dinh et al., 2017). The other maps begin with these too.

    >>> from tsnn_lab import flows
    >>> gaussian = flows.Flow(flows.Affine(), dim=3)
    """

    needs_line: ClassVar[bool] = True

    def spline(self) -> tuple[str, int]:
        return "NoSpline<2>", 2


@dataclass(frozen=True)
class Spline(Elementwise):
    """A rational-quadratic spline (Durkan et al., 2019).

    Args:
        bins: Its pieces, from 2 to 64.

    >>> from tsnn_lab import flows
    >>> layer = flows.Coupling(flows.Spline(bins=16))
    """

    bins: int = 8
    _form: ClassVar[tuple[str, int, int]] = ("RationalQuadratic", 3, 1)
    """The Slang type, and its parameters as a multiple of the bins plus a constant."""

    def __post_init__(self) -> None:
        self._store(bins=check_int("bins", self.bins, 2, MAX_BINS))

    def spline(self) -> tuple[str, int]:
        name, per_bin, more = self._form
        return f"{name}<{self.bins}, {per_bin * self.bins + more}>", per_bin * self.bins + more


@dataclass(frozen=True)
class PiecewiseLinear(Spline):
    """A spline of `bins` straight, equally wide pieces (Mueller et al., 2019).

    >>> from tsnn_lab import flows
    >>> layer = flows.Coupling(flows.PiecewiseLinear(bins=32))
    """

    _form: ClassVar[tuple[str, int, int]] = ("PiecewiseLinear", 1, 2)


@dataclass(frozen=True)
class PiecewiseQuadratic(Spline):
    """A spline of `bins` quadratic pieces (Mueller et al., 2019).

    >>> from tsnn_lab import flows
    >>> layer = flows.Coupling(flows.PiecewiseQuadratic(bins=16))
    """

    _form: ClassVar[tuple[str, int, int]] = ("PiecewiseQuadratic", 2, 1)


@dataclass(frozen=True)
class CustomMap(Elementwise):
    """A map in your own Slang. Autodiff gives its slope, and bisection its inverse.

    Args:
        function: `[Differentiable] float f(float x, float parameters[P])`, with P up to 64. For all
            parameters it must be an increasing map of the real line onto itself.
            They start at zero.

    >>> import tsnn_lab as tl
    >>> source = "[Differentiable] float f(float x, float p[2]) { return x * exp(p[0]) + p[1]; }"
    >>> layer = tl.flows.Coupling(tl.flows.CustomMap(tl.Slang(source)))
    """

    function: Slang
    needs_line: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.function, Slang):
            raise InputError(f"CustomMap takes a Slang function, got {self.function!r}.")
        self.spline()
        _check_increasing(self.function)

    def spline(self) -> tuple[str, int]:
        form = f"float f(float x, float parameters[P]), with P up to {MAX_PARAMETERS}"
        signature = signature_as(
            self.function,
            "A coupling",
            form,
            lambda given, _: len(given) == 2 and given[1] <= MAX_PARAMETERS,
        )
        if signature.values[0].shape or signature.result.shape:
            raise InputError(f"A coupling must have the form {form}, got {signature}.")
        if not signature.parameters[1].differentiable:
            raise InputError(
                f"The parameters of {signature} are learned, so they must not be no_diff."
            )
        return bijection_type(self.function.source, signature), signature.values[1].count + 2


def as_map(given: object) -> Elementwise:
    if not isinstance(given, Elementwise | Slang):
        raise InputError(f"A map must be like flows.Spline(), or a Slang function; got {given!r}.")
    return CustomMap(given) if isinstance(given, Slang) else given


@functools.lru_cache(maxsize=64)
def _check_increasing(function: Slang) -> None:
    """Try the map on some parameters. One that does not increase would give wrong densities."""
    shape, device = function.signature.values[1].shape, probing_device().kind
    parameters = np.random.default_rng(0).normal(size=(32, 1, *shape)).round(2)
    parameters[0] = 0
    x = np.r_[-1e6, np.linspace(-8, 8, 129), 1e6]
    y = function(x, parameters, device=device)
    with np.errstate(invalid="ignore"):
        faults = {
            "is not finite": ~np.isfinite(y[:, 1:-1]).all(axis=1),
            "does not increase with x": (np.diff(y[:, 1:-1]) <= 0).any(axis=1),
            "does not reach every real number": (y[:, 0] > -10) | (y[:, -1] < 10),
        }
    for fault, found in faults.items():
        if found.any():
            raise InputError(
                f"The coupling {function.name} {fault} with the parameters "
                f"{parameters[found.argmax(), 0].tolist()}. Whatever they are, it must be an "
                "increasing map of the real line onto itself."
            )


def encoding_type(encoding: Encoding | Slang) -> tuple[str, int]:
    """An `IScalarEncoding`, and a network's inputs for each value: itself, then its features."""
    name, features = scalar_encoding_type(encoding)
    return name, 1 if name == "Unencoded" else 1 + features


class Network:
    """Makes the maps' parameters from `slots` input values.

    Its hidden layers, the trunk, are added to `layers` at once. Each call of `layer` then adds an
    output layer, a head, for each column that it changes.
    """

    def __init__(
        self,
        layers: Layers,
        maps: Elementwise | Sequence[Elementwise],
        mlp: MLP,
        encoding: Encoding | Slang,
        slots: int,
    ) -> None:
        maps = [maps] * layers.dims if isinstance(maps, Elementwise) else maps
        if len(maps) != layers.dims:
            raise InputError(f"There are {len(maps)} maps for {layers.dims} columns.")
        for column, (own, domain) in enumerate(zip(maps, layers.domains, strict=True)):
            if own.needs_line and domain != Domain.LINE:
                raise InputError(
                    "An affine map, or one of your own, maps the whole line, so it cannot reshape "
                    f"a periodic column or a uniform prior. Use a spline for column {column}."
                )
        encoder, features = encoding_type(encoding)
        if slots * features > MAX_INPUTS:
            raise InputError(
                f"A conditioner takes up to {MAX_INPUTS} inputs, and this encoding makes "
                f"{slots * features:,} of {slots} values. Use a smaller encoding."
            )
        splines = [own.spline() for own in maps]
        kinds = sorted(set(splines), key=lambda spline: spline[::-1])
        size, united = kinds[-1][1], f"SplineMap<{kinds[-1][1]}, {kinds[-1][0]}>"
        for index, (name, own_size) in enumerate(kinds[:-1]):
            united = (
                f"EitherMap<{index}, {own_size}, {size}, SplineMap<{own_size}, {name}>, {united}>"
            )

        room = max(slots, 1) if features > 1 else capacity_for(slots)
        widths = (room * features, *mlp.hidden)
        pairs = list(itertools.pairwise((slots * features, *mlp.hidden, size)))
        *trunk, self._head = (
            Dense(*pair, capacity=(0 if i else widths[0], 0)) for i, pair in enumerate(pairs)
        )
        activation = activation_type(mlp.activation) if trunk else "Identity"
        hidden = layers_type(widths, activation, [True] * len(trunk)) if trunk else ""
        self._type = (
            f"Coupling<{widths[0]}, {widths[-1]}, {size}, "
            f"ConditionerInput<{room}, {features}, {widths[0]}, {encoder}>, "
            f"{hidden or f'NoLayers<{widths[0]}>'}, {activation}, {united}>"
        )
        self._layers, self._slots = layers, slots
        self._wires = [layers.wire(i, kinds.index(spline)) for i, spline in enumerate(splines)]
        self._trunk = layers.add_weights(trunk, features)

    def layer(self, changed: Sequence[int], seen: Sequence[int]) -> Layer:
        """A layer that maps the columns `changed`, given the columns `seen` and the context."""
        head = self._layers.add_weights([self._head] * len(changed))
        wires = [self._wires[i] for i in changed], self._layers.slots(seen, self._slots)
        return Layer(self._type, *wires, self._trunk, head, head + len(changed), self._head.outputs)
