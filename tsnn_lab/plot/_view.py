"""A model or a function as a density, and what a plot shows of it: limits, labels and a grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tsnn_lab.base import Data, Floats, InputError, check_int
from tsnn_lab.data import Names, real_array
from tsnn_lab.plot._points import Points, as_limits, as_points, axis_names, robust_limits
from tsnn_lab.plot.parts import label_axes

DRAWS = 20_000
"""A model is sampled this often for its limits and levels: a 50% contour is then off by 0.4%."""


class _Model(Protocol):
    def log_prob(self, x: Floats, /) -> ArrayLike: ...


DensityLike = _Model | Callable[..., ArrayLike]


class Density:
    def __init__(self, source: object, context: Data = None) -> None:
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


def context_option(context: Data) -> dict[str, Data]:
    return {} if context is None else {"context": context}


def require_one_context(is_one: bool) -> None:
    if not is_one:
        raise InputError("context must be one context. For several, use plot.slices.")


def model_names(model: object, attribute: str = "columns") -> Names:
    names = getattr(model, attribute, None)
    return None if names is None else tuple(map(str, names))


def model_support(model: object) -> Floats | None:
    support = getattr(model, "support", None)
    return None if support is None or callable(support) else np.asarray(support, np.float64)


def exponentiate(log_density: Floats) -> tuple[Floats, str]:
    """The density and its label. One too far from normalised for a float is scaled to its peak."""
    peak = log_density.max()
    if abs(peak) < 200:
        return np.exp(log_density), "density"
    return np.exp(log_density - peak), "density / peak"


@dataclass(frozen=True)
class View:
    limits: Floats
    names: tuple[str, ...]
    samples: Points | None
    resolution: int

    @property
    def centres(self) -> list[Floats]:
        return cell_centres(self.limits, self.resolution)

    def evaluate(self, density: Density) -> Floats:
        """Log densities at the cells' centres: (resolution,), or indexed [y, x]."""
        mesh = np.meshgrid(*self.centres)
        values = density.log_prob(np.column_stack([axis.ravel() for axis in mesh]))
        if not np.isfinite(values).any():
            raise InputError(f"The density is 0 or NaN everywhere within {self.limits.tolist()}.")
        return values.reshape(mesh[0].shape)

    def frame(self, ax: Axes) -> None:
        """Set the limits and labels of a 2-D panel."""
        ax.set(xlim=self.limits[0], ylim=self.limits[1])
        label_axes(ax, *self.names)


def cell_centres(limits: Floats, cells: int) -> list[Floats]:
    return [low + (high - low) * (np.arange(cells) + 0.5) / cells for low, high in limits]


def make_view(
    densities: Sequence[Density],
    dim: int,
    limits: object,
    names: object,
    resolution: int,
    samples: Data = None,
    weights: Data = None,
) -> View:
    """The view of one density, or of one model at several contexts."""
    first = densities[0]
    resolution = check_int("resolution", resolution, 2, 4096)
    _check_dim("the model", first.dim, dim)
    if samples is None and weights is not None:
        raise InputError("weights belong to samples, but no samples were given.")
    points = None if samples is None else as_points(samples, "samples", weights, first.names)
    _check_dim("samples", points.dim if points else None, dim)
    labels = axis_names(names, dim, first.names, points.names if points else None)
    if limits is not None:
        box = as_limits(limits, dim)
    elif sets := [s for s in (points, *(density.draws for density in densities)) if s]:
        box = robust_limits(sets, first.support)
    elif first.support is not None and np.isfinite(first.support).all():
        box = first.support
    else:
        raise InputError("This density cannot be sampled to find where it lies. Pass limits=.")
    return View(box, labels, points, resolution)


def _check_dim(name: str, found: int | None, dim: int) -> None:
    if found is not None and found != dim:
        other = {1: "plot.curve", 2: "plot.heatmap or plot.contours"}.get(found, "plot.corner")
        raise InputError(f"This plot is {dim}-D, but {name} is {found}-D. Use {other}.")
