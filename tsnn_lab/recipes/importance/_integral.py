"""What `integrate` returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._report import Report

if TYPE_CHECKING:
    from tsnn_lab.metrics import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class Integral:
    """An estimate of a target's integral, with the figures that say whether to trust it."""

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
    """What as many independent uniform points would have given; NaN without a finite domain."""
    expectations: Mapping[str, "Estimate"] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    _curve: tuple[NDArray[Any], NDArray[np.float64]] = (np.empty(0), np.empty(0))
    _weights: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))

    @property
    def reliable(self) -> bool:
        return not self.warnings

    def __float__(self) -> float:
        return self.value

    def plot(self, *, fig: Any = None) -> Any:
        """The histogram of the weights, and the error against n beside that of uniform sampling."""
        from tsnn_lab.recipes.importance._plots import weights_and_errors

        counts, errors = self._curve
        curves = {"this proposal": errors}
        if 0 < self.uniform_error < math.inf and 0 < self.error < math.inf:
            relative = self.uniform_error / self.error * self.log_error
            curves["uniform"] = relative * np.sqrt(self.n / counts)
        return weights_and_errors(self._weights, counts, curves, fig)

    def _figures(self) -> dict[str, Any]:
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
        rows = {name: {"estimate": value} for name, value in self._figures().items()}
        return Report(f"Integral from {self.n:,} points", rows, warnings=self.warnings)

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()
