"""What `integrate` returns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import AnyArray, Floats, Report

if TYPE_CHECKING:
    from tsnn_lab.metrics import Estimate
    from tsnn_lab.plot.parts import AnyFigure

Functions = Mapping[str, Callable[[Floats], ArrayLike]]


@dataclass(frozen=True, eq=False, repr=False)
class Integral:
    """An estimate of a target's integral, with the figures that say whether to trust it.

    >>> import tsnn_lab as tl
    >>> sampler = tl.ImportanceSampler(steps=0).fit(lambda x: x.sum(axis=1), [(0, 1), (0, 1)])
    >>> round(sampler.integrate(10_000, seed=0).value, 2)
    1.0
    """

    value: float
    error: float
    """One standard error."""
    log_value: float
    """The log of the value, such as a log-evidence, even where that overflows. NaN if negative."""
    log_error: float
    """The error of the log, which is the relative error."""
    ess: float
    """The effective sample size of the weights."""
    pareto_k: float
    """The shape of the weights' tail. Above 0.7 it is heavy."""
    n: int
    """The evaluations made."""
    uniform_error: float
    """The error that n independent uniform points would give. NaN without a finite domain."""
    expectations: Mapping[str, "Estimate"] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    _curve: tuple[AnyArray, Floats] = (np.empty(0), np.empty(0))
    _weights: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def reliable(self) -> bool:
        """Whether none of the diagnostics gave a warning."""
        return not self.warnings

    def __float__(self) -> float:
        return self.value

    def plot(self, *, fig: "AnyFigure | None" = None) -> "AnyFigure":
        """The histogram of the weights, and the error against n beside that of uniform sampling."""
        from tsnn_lab.recipes.importance._plots import weights_and_errors

        counts, errors = self._curve
        curves = {"this proposal": errors}
        if 0 < self.uniform_error < math.inf and 0 < self.error < math.inf:
            relative = self.uniform_error / self.error * self.log_error
            curves["uniform"] = relative * np.sqrt(self.n / counts)
        return weights_and_errors(self._weights, counts, curves, fig)

    def figures(self) -> dict[str, SupportsFloat]:
        """The rows of the table that it shows, by name."""
        from tsnn_lab.metrics import Estimate

        in_range = 0 < abs(self.value) < math.inf or not math.isfinite(self.log_value)
        return {
            **({"integral": Estimate(self.value, self.error)} if in_range else {}),
            "log of the integral": Estimate(self.log_value, self.log_error),
            "effective share of the points": self.ess / self.n,
            "Pareto k": self.pareto_k,
            **{f"mean of {name}": value for name, value in self.expectations.items()},
        }

    def _report(self) -> Report:
        rows = {name: {"estimate": value} for name, value in self.figures().items()}
        return Report(f"Integral from {self.n:,} points", rows, warnings=self.warnings)

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()
