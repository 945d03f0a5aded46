"""A number with its uncertainty."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Estimate:
    """A value and its standard error. The error is infinite where it cannot be estimated."""

    value: float
    error: float

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        """The error to two significant digits, and the value to the same place."""
        if math.isfinite(self.value) and 1e-9 < self.error < 1e6 and abs(self.value) < 1e9:
            places = max(1 - math.floor(math.log10(self.error)), 0)
            return f"{self.value:.{places}f} ± {self.error:.{places}f}"
        return f"{self.value:.6g} ± {self.error:.2g}"

    def __repr__(self) -> str:
        return f"Estimate({self})"
