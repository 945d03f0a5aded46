"""What a plot of densities shows: its limits and labels, the samples, and the grid to evaluate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tsnn_lab.base._checks import check_int
from tsnn_lab.base._errors import InputError
from tsnn_lab.plot._density import Density
from tsnn_lab.plot._limits import as_limits, robust_limits
from tsnn_lab.plot._points import Floats, Points, as_points, axis_names
from tsnn_lab.plot._style import label_axes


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
    *,
    limits: Any,
    names: Any,
    resolution: int,
    samples: Any = None,
    weights: Any = None,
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
