"""One face for the two kinds of density: a model, and a function that gives log densities."""

from functools import cached_property
from typing import Any

import numpy as np

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._table import Names, real_array
from tsnn_lab.plot._points import Floats, Points, as_points

DRAWS = 20_000
"""A model is sampled this often for its limits and levels: a 50% contour is then off by 0.4%."""


class Density:
    def __init__(self, source: Any, context: Any = None) -> None:
        function = getattr(source, "log_prob", source)
        if not callable(function):
            raise InputError(
                "density must be a model or a function from points to log densities, got a "
                f"{type(source).__name__}. For samples alone, use plot.corner."
            )
        self._source, self._function = source, function
        self._context = context_option(context)
        self.names = model_names(source)
        self.support = model_support(source)

    @cached_property
    def draws(self) -> Points | None:
        """The model's own samples, the same every time; None if it cannot sample."""
        if not hasattr(self._source, "sample"):
            return None
        draws = real_array(self._source.sample(DRAWS, seed=0, **self._context), "The samples")
        require_one_context(draws.ndim <= 2)
        return as_points(draws, "the model's samples")

    @property
    def dim(self) -> int | None:
        if self.support is not None:
            return len(self.support)
        return None if self.draws is None else self.draws.dim

    def log_prob(self, x: Floats) -> Floats:
        """(n,) values, with -inf where the density is 0 or undefined."""
        values = real_array(self._function(x, **self._context), "The log density")
        if values.shape not in ((len(x),), (len(x), 1)):
            raise InputError(
                f"density must give one log density a point: expected the shape ({len(x)},) "
                f"from points of the shape {x.shape}, got {values.shape}."
            )
        values = values.reshape(-1).astype(np.float64)
        finite = np.isfinite(values)
        peak = values[finite].max(initial=-np.inf)
        return np.where(finite, values, np.where(values > 0, peak, -np.inf))


def context_option(context: Any) -> dict[str, Any]:
    return {} if context is None else {"context": context}


def require_one_context(is_one: bool) -> None:
    if not is_one:
        raise InputError("context must be one context. For several, use plot.slices.")


def model_names(model: Any, attribute: str = "columns") -> Names:
    names = getattr(model, attribute, None)
    return None if names is None else tuple(map(str, names))


def model_support(model: Any) -> Floats | None:
    support = getattr(model, "support", None)
    return None if support is None or callable(support) else np.asarray(support, np.float64)


def exponentiate(log_density: Floats) -> tuple[Floats, str]:
    """The density and its label. One too far from normalised for a float is scaled to its peak."""
    peak = log_density.max()
    if abs(peak) < 200:
        return np.exp(log_density), "density"
    return np.exp(log_density - peak), "density / peak"
