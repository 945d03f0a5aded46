"""What `integrate` returns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import AnyArray, Arrays, Floats, Frame, InputError, Record, Report
from tsnn_lab.data import Names

if TYPE_CHECKING:
    from tsnn_lab.metrics import Estimate
    from tsnn_lab.plot.parts import AnyFigure

Functions = Mapping[str, Callable[[Floats], ArrayLike]]
_NUMBERS = (
    *("value", "error", "log_value", "log_error"),
    *("ess", "pareto_k", "uniform_error", "unseen_share"),
)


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
    unseen_share: float = math.nan
    """A mode that stands out over less than this share of the prior, or of the box, could have been
    missed. NaN if the domain has neither."""
    _curve: tuple[AnyArray, Floats] = (np.empty(0), np.empty(0))
    _weights: Floats = field(default_factory=lambda: np.empty(0))
    _draws: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """Of equal weight."""
    _names: Names = None

    @property
    def reliable(self) -> bool:
        """Whether none of the diagnostics gave a warning."""
        return not self.warnings

    def __float__(self) -> float:
        return self.value

    def to_frame(self) -> Frame:
        """Equally weighted draws of the target, as a DataFrame with the parameters' names.

        They are picked among the integral's own points, so they cost no evaluations. There are as
        many as those are worth, up to 20,000, and some repeat.
        """
        import pandas as pd

        names = self._names or [f"x{i}" for i in range(self._draws.shape[1])]
        return pd.DataFrame(self._draws, columns=list(names), copy=True)

    def to_arviz(self) -> Any:
        """The draws of `to_frame`, as the posterior of ArviZ's own container, in one chain."""
        try:
            import arviz
        except ImportError as error:
            raise InputError("to_arviz needs ArviZ: pip install arviz") from error
        posterior = {name: column.to_numpy()[None] for name, column in self.to_frame().items()}
        is_before_1 = arviz.__version__.startswith("0.")
        return arviz.from_dict(posterior if is_before_1 else {"posterior": posterior})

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
        return Report(f"Integral from {self.n:,} points", rows, self.notes(), self.warnings)

    def notes(self) -> list[str]:
        if math.isnan(self.unseen_share):
            return [
                "The domain has no prior and no bounds, so a distant mode could have been missed."
            ]
        return [
            f"A mode that stands out over less than {self.unseen_share:.1g} of the prior or the "
            "box could have been missed."
        ]

    def headline(self) -> str:
        from tsnn_lab.metrics import Estimate

        return f"{Estimate(self.log_value, self.log_error)}{', not reliable' * bool(self.warnings)}"

    def to_saved(self) -> tuple[Record, Arrays]:
        """Without expectations, which a fit's own estimate has none of."""
        numbers = np.array([getattr(self, name) for name in _NUMBERS])
        curve = np.array(self._curve, float)
        arrays = {
            "numbers": numbers,
            "curve": curve,
            "weights": self._weights,
            "draws": self._draws,
        }
        return {"n": self.n, "warnings": list(self.warnings)}, arrays

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays, names: Names) -> Self:
        counts, errors = arrays["curve"]
        return cls(
            **dict(zip(_NUMBERS, arrays["numbers"].tolist(), strict=True)),
            n=int(record["n"]),
            warnings=tuple(map(str, record["warnings"])),
            _curve=(counts, errors),
            _weights=arrays["weights"],
            _draws=arrays["draws"],
            _names=names,
        )

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()
