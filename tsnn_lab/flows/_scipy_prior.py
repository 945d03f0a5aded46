"""A prior in one of SciPy's forms, as one density over rows."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsnn_lab.base import Data, Floats, InputError, check_int
from tsnn_lab.data import Names, Table, real_array
from tsnn_lab.flows._layers import MAX_DIMS
from tsnn_lab.flows._marginals import Support

_FORMS = (
    "prior must be a list of SciPy's continuous distributions, such as [stats.norm(0, 1), "
    "stats.uniform(-3, 6)], a dict of them by name, or one object with rvs and logpdf"
)
_TRIAL_ROWS = 67
"""More than there can be columns, so that transposed draws are noticed."""


@dataclass(frozen=True)
class SciPyPrior:
    """Independent `parts`: one for each parameter, or a single one for all."""

    parts: tuple[Any, ...]  # SciPy's distributions share no base class
    names: Names
    bounds: Floats
    """(dims, 2). A part for several parameters has open sides, unless it is one of our own."""

    @classmethod
    def of(cls, given: object) -> "SciPyPrior":
        names = None
        if isinstance(given, Mapping):
            names, given = tuple(map(str, given)), list(given.values())
        parts = tuple(given) if isinstance(given, list | tuple) else (given,)
        for part in parts or (given,):
            if not (hasattr(part, "logpdf") and (hasattr(part, "rvs") or hasattr(part, "sample"))):
                raise InputError(f"{_FORMS}; got {part!r}.")
        sizes = [_draws(part, _TRIAL_ROWS, np.random.default_rng(0)).shape[1] for part in parts]
        if max(sizes) > 1 and (names or len(parts) > 1):
            raise InputError(f"{_FORMS}; but one in it has {max(sizes)} parameters.")
        dims = check_int("The number of parameters", sum(sizes), 1, MAX_DIMS)
        whole_line = -np.inf, np.inf
        bounds = [getattr(getattr(p, "density", p), "support", whole_line) for p in parts]
        bounds = [own() if callable(own) else own for own in bounds]  # ours is a property
        return cls(parts, names, np.broadcast_to(np.vstack(bounds).astype(float), (dims, 2)))

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        return np.hstack([_draws(part, count, rng) for part in self.parts])

    def support(self, bounds: Data, periodic: Data) -> Support:
        """`bounds` give the support of a prior that cannot tell it."""
        if bounds is not None and np.isfinite(self.bounds).any():
            raise InputError("The prior has its own bounds, so omit bounds.")
        table = Table(np.empty((0, len(self.bounds))), self.names)
        return Support.from_settings(self.bounds if bounds is None else bounds, periodic, table)

    def draws_inside(self, support: Support, count: int, rng: np.random.Generator) -> Floats:
        """Draws, which must be within the bounds, moved off them."""
        support.require_inside(Table(draws := self.draws(count, rng)), "the prior's draws")
        lower, upper = np.nextafter(support.lower, np.inf), np.nextafter(support.upper, -np.inf)
        return np.clip(draws, lower, upper)

    @functools.cached_property
    def log_remote(self) -> float:
        """A log density below this is far beyond any draw."""
        return float(self.log_density(self.draws(_TRIAL_ROWS, np.random.default_rng(0))).min() - 20)

    def log_density(self, x: Floats) -> Floats:
        columns = [x] if len(self.parts) < x.shape[1] else x.T
        total = np.zeros(len(x))
        for part, column in zip(self.parts, columns, strict=True):
            with np.errstate(all="ignore"):
                logs = np.ravel(real_array(part.logpdf(column.copy()), "The prior's logpdf"))
            if logs.shape != total.shape:
                raise InputError(
                    f"The prior's logpdf must give a number for each of {len(x):,} points, but "
                    f"gave {len(logs):,}."
                )
            total += logs
        return total


def _draws(part: Any, count: int, rng: np.random.Generator) -> Floats:
    """(count, parameters). SciPy's older distributions have `rvs`, and its newer ones `sample`."""
    draw = part.rvs if hasattr(part, "rvs") else part.sample
    takes = inspect.signature(draw).parameters
    seeds = {name: rng for name in ("random_state", "rng") if name in takes}
    try:
        drawn = draw(size=count, **seeds) if "size" in takes else draw(count, **seeds)
    except (TypeError, ValueError) as error:
        raise InputError(f"{_FORMS}; but drawing from {part!r} failed: {error}") from error
    values = real_array(drawn, "The prior's draws").astype(float)
    if values.shape[:1] != (count,) or values.ndim > 2 or not np.isfinite(values).all():
        raise InputError(
            f"{_FORMS}; but {count} draws of {part!r} have the shape {values.shape}, or are not "
            "finite."
        )
    return values.reshape(count, -1)
