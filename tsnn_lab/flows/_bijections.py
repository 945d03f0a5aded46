"""Bijections of whole rows, and the ways to compose them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tsnn_lab.base import Floats, InputError, check_choice, check_int
from tsnn_lab.flows import _maps
from tsnn_lab.flows._layers import MAX_DIMS, MAX_LAYERS, Bijection, Layer, Layers, capacity_for
from tsnn_lab.flows._maps import MAX_PARAMETERS, Elementwise, Network, as_map
from tsnn_lab.flows._marginals import Domain
from tsnn_lab.nn import MLP, Encoding, Identity
from tsnn_lab.nn.internals import Dense, check_widths
from tsnn_lab.slang import (
    Signature,
    Slang,
    call_on_rows,
    function_type,
    probing_device,
    signature_as,
)

MAX_DEPTH = 8
_COUPLINGS: dict[str, Callable[[int], Elementwise]] = {
    "rational_quadratic": _maps.Spline,
    "affine": lambda bins: _maps.Affine(),
    "piecewise_linear": _maps.PiecewiseLinear,
    "piecewise_quadratic": _maps.PiecewiseQuadratic,
}


def check_bijection(given: object) -> Bijection:
    if not isinstance(given, Bijection):
        raise InputError(f"Expected a bijection, such as flows.Coupling(...), got {given!r}.")
    return given


@dataclass(frozen=True, init=False)
class Chain(Bijection):
    """Bijections one after another, from the data's side to the prior's.

    >>> from tsnn_lab import flows
    >>> chain = flows.Chain(flows.Affine(), flows.LinearMixing(), flows.Spline(bins=4))
    """

    parts: tuple[Bijection, ...]

    def __init__(self, *bijections: Bijection, parts: Sequence[Bijection] = ()) -> None:
        self._store(parts=tuple(map(check_bijection, (*bijections, *parts))))
        if not self.parts:
            raise InputError("A Chain needs at least one bijection.")

    def add_to(self, layers: Layers) -> None:
        for part in self.parts:
            part.add_to(layers)


@dataclass(frozen=True)
class Stack(Bijection):
    """A bijection several times over, each time with its own weights.

    Args:
        layer: What to repeat. Couplings take turns over which columns they change.
        layers: How often, up to 64. More layers compile no more code.

    >>> from tsnn_lab import flows
    >>> stack = flows.Stack(flows.Coupling(), layers=6)
    """

    layer: Bijection
    layers: int

    def __post_init__(self) -> None:
        check_bijection(self.layer)
        self._store(layers=check_int("layers", self.layers, 1, MAX_LAYERS))

    def add_to(self, layers: Layers) -> None:
        for _ in range(self.layers):
            self.layer.add_to(layers)


@dataclass(frozen=True)
class _Conditioned(Bijection):
    """Maps whose parameters come from a network."""

    map: Elementwise | Slang | Sequence[Elementwise | Slang] = field(default_factory=_maps.Spline)
    network: MLP = field(default_factory=lambda: MLP((64, 64), "silu"))
    encoding: Encoding | Slang = field(default_factory=Identity)

    def __post_init__(self) -> None:
        self._store(map=self._maps())
        mlp = self.network
        if not isinstance(mlp, MLP) or mlp.bias is not True or mlp.output_activation != "identity":
            raise InputError(
                f"network must be an nn.MLP with biases and no output activation, got {mlp!r}."
            )
        check_widths(mlp.hidden, 0, MAX_DEPTH)
        _maps.encoding_type(self.encoding)

    def _maps(self) -> Elementwise | tuple[Elementwise, ...]:
        several = self.map if isinstance(self.map, list | tuple) else None
        return as_map(self.map) if several is None else tuple(map(as_map, several))

    def _network(self, layers: Layers, seen: int) -> Network:
        """A network with room for the context and `seen` columns. Periodic ones count twice."""
        slots = layers.context + seen + min(layers.domains.count(Domain.CIRCLE), seen)
        return Network(layers, self._maps(), self.network, self.encoding, slots)


@dataclass(frozen=True)
class Coupling(_Conditioned):
    """Maps half of the columns, with parameters that a network makes of the others and the context.

    The next coupling of a flow maps the other half, and each pair splits the columns anew (Dinh et
    al., 2017). Densities and draws both take one run of the network.

    Args:
        map: An elementwise map or a Slang function, or a list with one for each column.
        network: An `nn.MLP` with up to 8 hidden layers.
        encoding: A part of `tsnn_lab.nn`, or Slang, whose features the network also sees.

    >>> from tsnn_lab import flows, nn
    >>> layer = flows.Coupling([flows.Spline(bins=8), flows.Affine()], nn.MLP((64, 64)))
    """

    def add_to(self, layers: Layers) -> None:
        order, kept = layers.next_order(), layers.dims // 2
        layers.add(self._network(layers, kept).layer(order[kept:], order[:kept]))


@dataclass(frozen=True)
class Autoregressive(_Conditioned):
    """Maps every column, with parameters that a network makes of the earlier ones and the context.

    The columns share the hidden layers, which see zeros for the columns still to come (Uria et al.,
    2014). Densities and draws both take a run of the network for each column. The next such layer
    of a flow has the reverse order. The arguments are those of `Coupling`.

    >>> from tsnn_lab import flows, nn
    >>> layer = flows.Autoregressive(flows.Affine(), nn.MLP((64,)))
    """

    def add_to(self, layers: Layers) -> None:
        order, network = layers.next_order(), self._network(layers, layers.dims - 1)
        # The last goes first, so that each sees the earlier columns as they came in.
        for i in reversed(range(layers.dims)):
            layers.add(network.layer([order[i]], order[:i]), ends_stage=not i)


@dataclass(frozen=True)
class LinearMixing(Bijection):
    """A learned linear map with a determinant of 1, which starts as the identity.

    One half of the columns gains a linear function of the other, and then the other of the first.
    The halves are those of the next coupling. Periodic columns take no part.

    >>> from tsnn_lab import flows
    >>> layer = flows.Chain(flows.LinearMixing(), flows.Coupling())
    """

    def add_to(self, layers: Layers) -> None:
        if Domain.INTERVAL in layers.domains:
            raise InputError(
                "Linear mixing cannot have a uniform prior: it does not keep points in a box. "
                'Use prior="normal".'
            )
        wires, kept = [layers.wire(i) for i in layers.next_order(take=False)], layers.dims // 2
        room, rest = min(layers.room + 1, MAX_DIMS // 2), layers.dims - kept
        first = layers.add_weights(
            [Dense(*shape, False, (room, room)) for shape in ((rest, kept), (kept, rest))]
        )
        row = Layer(f"LinearMixing<{room}>", wires[kept:], wires[:kept], first, first, first + 2)
        layers.add(row, ends_stage=False)


@dataclass(frozen=True)
class CustomBijection(Bijection):
    """A bijection of whole rows in your own Slang.

    Both functions are `[Differentiable]`. They are tried when it is made, and refused unless the
    inverse and the log determinant are right. Up to 64 `parameters` start at zero, and are learned
    constants, or a linear function of the context. Leave them out for a fixed map.

    Args:
        forward: `float[D + 1] f(float x[D], float parameters[P])`, towards the prior. It returns
            the image, and then the log of the absolute determinant of its Jacobian.
        inverse: `float[D] f(float y[D], float parameters[P])`.

    >>> import tsnn_lab as tl
    >>> source = '''
    ... [Differentiable] float3 bend(float2 x, float p) { return { x.x, x.y + p * x.x * x.x, 0 }; }
    ... [Differentiable] float2 unbend(float2 y, float p) { return { y.x, y.y - p * y.x * y.x }; }
    ... '''
    >>> bend = tl.flows.CustomBijection(tl.Slang(source, "bend"), tl.Slang(source, "unbend"))
    """

    forward: Slang
    inverse: Slang

    def __post_init__(self) -> None:
        self._signatures()
        _check_inverse(self.forward, self.inverse)

    def _signatures(self) -> tuple[Signature, Signature]:
        if not (isinstance(self.forward, Slang) and isinstance(self.inverse, Slang)):
            raise InputError("forward and inverse must be tsnn_lab.Slang functions.")
        forward = signature_as(
            self.forward,
            "A bijection's forward",
            f"float[D + 1] f(float x[D], float parameters[P]), with P up to {MAX_PARAMETERS}",
            lambda given, out: (
                len(given) in (1, 2) and out == given[0] + 1 and sum(given[1:]) <= MAX_PARAMETERS
            ),
        )
        counts = [value.count for value in forward.values]
        inverse = signature_as(
            self.inverse,
            "A bijection's inverse",
            f"float[{counts[0]}] f({', '.join(f'float[{count}]' for count in counts)})",
            lambda given, out: (given, out) == (counts, counts[0]),
        )
        if not all(p.differentiable for p in (*forward.parameters, *inverse.parameters)):
            raise InputError("A bijection's parameters are learned, so they must not be no_diff.")
        return forward, inverse

    def add_to(self, layers: Layers) -> None:
        forward, inverse = self._signatures()
        dims, given = inverse.result.count, sum(value.count for value in forward.values)
        if dims != layers.dims:
            raise InputError(f"{forward} maps {dims} columns, but the flow has {layers.dims}.")
        if set(layers.domains) != {Domain.LINE}:
            raise InputError(f"{forward} cannot have periodic columns or a uniform prior.")
        room, size = capacity_for(layers.context), max(given - dims, 1)
        slang_type = (
            f"CustomBijection<{dims}, {given - dims}, {given}, {dims + 1}, {room}, "
            f"ConditionerInput<{room}, 1, {room}, Unencoded>, "
            f"{function_type(self.forward.source, forward, True)}, "
            f"{function_type(self.inverse.source, inverse, True)}>"
        )
        first = layers.add_weights([Dense(layers.context, size, capacity=(room, 0))])
        layers.add(Layer(slang_type, range(dims), layers.slots([]), first, first, first + 1, size))


@functools.lru_cache(maxsize=64)
def _check_inverse(forward: Slang, inverse: Slang) -> None:
    """Try both on random points. A wrong inverse or determinant would give wrong densities."""
    rng, device, rows = np.random.default_rng(0), probing_device().kind, 64
    x, *parameters = (rng.normal(size=(rows, v.count)) for v in forward.signature.values)
    dims, step = x.shape[1], 4e-3

    def call(function: Slang, points: Floats) -> Floats:
        lead = points.shape[:-1]
        given = [points, *(np.broadcast_to(0.5 * p, (*lead, p.shape[1])) for p in parameters)]
        table = np.concatenate(given, axis=-1).reshape(np.prod(lead), -1)
        return call_on_rows(function, table, device).reshape(*lead, -1)

    y, log_det = np.split(call(forward, x), [dims], axis=1)
    ahead, behind = call(forward, x + step * np.multiply.outer([1, -1], np.eye(dims))[:, :, None])
    with np.errstate(all="ignore"):
        jacobians = ((ahead - behind)[..., :dims] / (2 * step)).transpose(1, 0, 2)
        misses = np.abs(call(inverse, y) - x).max(axis=1)
        gaps = np.abs(np.linalg.slogdet(jacobians)[1] - log_det[:, 0])
    errors = {
        f"{inverse.name} does not undo {forward.name}": misses,
        f"The last result of {forward.name} is not the log determinant of its Jacobian": gaps,
    }
    for fault, error in errors.items():
        # A tenth of the points may fail, since finite differences are wrong across a kink.
        if not np.isfinite(error).all() or np.mean(error > 0.01 * dims**0.5) > 0.1:
            worst = int(np.nan_to_num(error, nan=np.inf).argmax())
            given = [x[worst], *(0.5 * p[worst] for p in parameters)]
            raise InputError(
                f"{fault}, as at {', '.join(str(a.round(3).tolist()) for a in given)}."
            )


@dataclass(frozen=True)
class SplineLayers(Bijection):
    """The layers of `SplineFlow` and `ImportanceSampler`. Its arguments are `SplineFlow`'s.

    It is `layers` couplings with SiLU networks. With `mixing="linear"`, a `LinearMixing` comes
    before the first coupling, the third, and so on.

    >>> from tsnn_lab import flows
    >>> flow = flows.Flow(flows.SplineLayers(layers=4, mixing="linear"), dim=6)
    """

    layers: int = 8
    bins: int = 10
    hidden: tuple[int, ...] = (64, 64)
    coupling: str | Slang = "rational_quadratic"
    mixing: str = "permutation"
    encoding: Encoding | Slang = field(default_factory=Identity)

    def __post_init__(self) -> None:
        self._store(
            layers=check_int("layers", self.layers, 1, MAX_LAYERS),
            bins=check_int("bins", self.bins, 2, _maps.MAX_BINS),
            hidden=check_widths(self.hidden, 1, MAX_DEPTH),
            mixing=check_choice("mixing", self.mixing, ("permutation", "linear")),
        )
        self._layer()

    def _layer(self) -> Coupling:
        own, mlp = self.coupling, MLP(self.hidden, "silu")
        if isinstance(own, Slang):
            return Coupling(own, mlp, self.encoding)
        kind = _COUPLINGS[check_choice("coupling", own, _COUPLINGS)]
        return Coupling(kind(self.bins), mlp, self.encoding)

    def with_settings_of(self, recipe: object) -> Self:
        """A copy in which the recipe's attributes replace these settings, unless they are None."""
        names = [name for name in vars(self) if getattr(recipe, name, None) is not None]
        return replace(self, **{name: getattr(recipe, name) for name in names})

    def add_to(self, layers: Layers) -> None:
        for index in range(self.layers):
            if self.mixing == "linear" and index % 2 == 0:
                LinearMixing().add_to(layers)
            self._layer().add_to(layers)

    def config(self) -> dict[str, object]:
        return dict(vars(self))

    def describe(self) -> str:
        own = self.coupling
        kind = own.name if isinstance(own, Slang) else own.replace("_", "-")
        bins = "" if isinstance(own, Slang) or own == "affine" else f" of {self.bins} bins"
        return f"{self.layers} {kind} couplings{bins}, hidden {self.hidden}"
