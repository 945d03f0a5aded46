"""The densities of a flow's latent points. Their kernels are in shaders/tsnn/flows/prior.slang."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsnn_lab.base import InputError, check_float
from tsnn_lab.nn import Part
from tsnn_lab.slang import Slang, call_on_rows, function_type, probing_device, signature_as

_TERMS, _REACH = 20, 5.4
"""The length and range of the series for Student's quantiles, as in the Slang `StudentPrior`."""


class Prior(Part):
    """The density of each latent coordinate. That of a periodic column is always uniform."""

    def slang_type(self) -> str:
        """The Slang type that implements it, an `IPrior`."""
        return "NormalPrior"

    def constants(self) -> Sequence[float]:
        """The numbers that the Slang type reads at run time."""
        return ()

    def log_constant(self) -> float:
        """The constant term of the log density, which the Slang type leaves out."""
        return -math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class Normal(Prior):
    """The standard normal.

    >>> from tsnn_lab import flows
    >>> flow = flows.Flow(flows.Spline(), flows.Normal(), dim=1)
    """


@dataclass(frozen=True)
class Uniform(Prior):
    """Uniform from 0 to 1. The flow then lives in its `bounds`: by default, the unit cube.

    >>> from tsnn_lab import flows
    >>> flow = flows.Flow(flows.Spline(), flows.Uniform(), dim=1, bounds=(0, 10))
    """


@dataclass(frozen=True)
class StudentT(Prior):
    """Student's t, for heavy tails.

    Args:
        df: The degrees of freedom, from 1 to 1,000. The fewer, the heavier the tails.

    >>> from tsnn_lab import flows
    >>> flow = flows.Flow(flows.Spline(), flows.StudentT(df=3), dim=1)
    """

    df: float = 5.0

    def __post_init__(self) -> None:
        self._store(df=check_float("df", self.df))
        if not 1 <= self.df <= 1000:
            raise InputError(f"df must be from 1 to 1,000, got {self.df}.")

    def slang_type(self) -> str:
        return "StudentPrior"

    def constants(self) -> Sequence[float]:
        from scipy.special import ndtr, stdtrit

        nodes = np.polynomial.chebyshev.chebpts1(_TERMS)
        normal = (nodes + 1) * _REACH / 2
        growth = np.arcsinh(-stdtrit(self.df, ndtr(-normal))) / normal
        return [self.df, *np.polynomial.chebyshev.chebfit(nodes, growth, _TERMS - 1)]

    def log_constant(self) -> float:
        df = self.df
        return math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df * math.pi) / 2


@dataclass(frozen=True)
class CustomPrior(Prior):
    """A density of one coordinate, on the whole line, in your own Slang.

    Both functions are tried when it is made, and refused unless they describe the same density.

    Args:
        log_density: `[Differentiable] float f(float z)`, normalised.
        quantile: `float f(float u)`: the z that has the share u of the mass below it.

    >>> import tsnn_lab as tl
    >>> source = '''
    ... [Differentiable] float logPdf(float z) { return -abs(z) - 2 * log(1 + exp(-abs(z))); }
    ... float quantile(float u) { return log(u / (1 - u)); }'''
    >>> logistic = tl.flows.CustomPrior(tl.Slang(source, "logPdf"), tl.Slang(source, "quantile"))
    """

    log_density: Slang
    quantile: Slang

    def __post_init__(self) -> None:
        self.slang_type()
        _check_prior(self.log_density, self.quantile)

    def slang_type(self) -> str:
        types = []
        for name, function in vars(self).items():
            if not isinstance(function, Slang):
                raise InputError(f"{name} must be a tsnn_lab.Slang function, got {function!r}.")
            differentiable = name == "log_density"
            signature = signature_as(
                function,
                f"A prior's {name}",
                "float f(float x)",
                lambda given, out: (given, out) == ([1], 1),
                differentiable=differentiable,
            )
            types.append(function_type(function.source, signature, differentiable))
        return f"CustomPrior<{', '.join(types)}>"

    def log_constant(self) -> float:
        return 0.0


@functools.lru_cache(maxsize=64)
def _check_prior(log_density: Slang, quantile: Slang) -> None:
    """A mismatch would silently give draws of one density and the values of another."""
    device, u = probing_device().kind, np.linspace(0.01, 0.99, 981)

    z = call_on_rows(quantile, u[:, None], device)
    middles = (z[1:] + z[:-1])[:, None] / 2
    with np.errstate(all="ignore"):
        masses = np.exp(call_on_rows(log_density, middles, device)) * np.diff(z)
        error = np.abs(np.cumsum(masses) - (u[1:] - u[0])).max()
    if not error < 2e-3:
        raise InputError(
            f"{log_density.name} and {quantile.name} are not the same normalised density: between "
            f"the quantiles at 0.01 and 0.99 it has a mass of {masses.sum():.4g}."
        )
    far = np.linspace(-12, 12, 97)[:, None] * np.abs(z).max() / 4
    if not np.isfinite(call_on_rows(log_density, far, device)).all():
        raise InputError(
            f"{log_density.name} must be finite on the whole line. For a bounded column, give the "
            "flow bounds= instead."
        )
