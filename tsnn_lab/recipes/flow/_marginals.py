"""The fixed map of each column before a flow's layers. Its kernel side is flows/marginal.slang.

The centre and width are applied here, in float64, so that neither the data's offset nor its unit
costs the kernels any precision.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

FARTHEST = 1e18
"""As `Marginal.kFarthest`."""

_QUANTILES = 101
_CENTRE_LEVELS = np.linspace(0, 1, 21)
# Candidate widths, in units of the distance between the quartiles. The widest is close to linear
# over the data, and still compresses a far outlier.
_WIDTHS = np.geomspace(0.05, 8, 16)


@dataclass(frozen=True)
class Marginals:
    """For each column, `gain * asinh((x - centre) / width) + bias` is roughly standard normal."""

    centre: NDArray[np.float64]
    width: NDArray[np.float64]
    gain: NDArray[np.float64]
    bias: NDArray[np.float64]

    @classmethod
    def fit(cls, values: NDArray[np.float64]) -> "Marginals":
        return cls(*np.array([_fit_column(column) for column in values.T]).T)

    def to_array(self) -> NDArray[np.float64]:
        return np.stack([self.centre, self.width, self.gain, self.bias])

    @property
    def log_slope(self) -> float:
        """The part of the log determinant that the kernels leave out."""
        return float(np.sum(np.log(self.gain) - np.log(self.width)))

    def scale(self, values: NDArray[np.generic]) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            scaled = np.subtract(values, self.centre, dtype=np.float64, order="C")
            scaled /= self.width
        return np.clip(scaled, -FARTHEST, FARTHEST, out=scaled).astype(np.float32)

    def unscale(self, scaled: NDArray[np.float32]) -> NDArray[np.float64]:
        return scaled * self.width + self.centre

    def fits_float32(self) -> bool:
        """Whether float32 resolves a thousandth of every column's spread."""
        spread = self.width / self.gain
        return bool(((np.abs(self.centre) < 1e4 * spread) & (np.abs(np.log10(spread)) < 18)).all())

    def for_kernel(self, scaled: bool) -> NDArray[np.float32]:
        """An array of `Marginal`, for values that `scale` has seen or for raw ones."""
        centre = np.zeros_like(self.centre) if scaled else self.centre
        width = np.ones_like(self.width) if scaled else self.width
        high = centre.astype(np.float32)
        return np.stack([high, centre - high, 1 / width, self.gain, self.bias], 1).astype(np.float32)


def _fit_column(column: NDArray[np.float64]) -> tuple[float, float, float, float]:
    """The map that makes the quantiles most nearly normal. Outliers do not move quantiles."""
    edge = min(max(2.5 / len(column), 0.005), 0.25)
    normal = NormalDist()
    scores = np.linspace(normal.inv_cdf(edge), -normal.inv_cdf(edge), _QUANTILES)
    quantiles = np.quantile(column, [normal.cdf(score) for score in scores])
    if quantiles[-1] == quantiles[0]:  # nearly every value is the same
        return float(quantiles[0]), float(np.abs(column - quantiles[0]).max()), 4.0, 0.0
    lower, upper = np.quantile(column, [0.25, 0.75])
    spread = upper - lower or quantiles[-1] - quantiles[0]
    # A few rows cannot show skew or heavy tails, so a narrow width has to earn its place.
    caution = np.log(_WIDTHS[-1] / _WIDTHS) * 2 / len(column)

    centres = np.quantile(quantiles, _CENTRE_LEVELS)
    mapped = np.arcsinh((quantiles - centres[:, None, None]) / (spread * _WIDTHS[:, None]))
    means, deviations = mapped.mean(axis=-1), mapped.std(axis=-1)
    misfit = 1 - (mapped * scores).mean(axis=-1) / (deviations * scores.std())
    best = np.unravel_index(np.argmin(misfit + 0.1 * caution), misfit.shape)
    gain = scores.std() / deviations[best]
    return centres[best[0]], spread * _WIDTHS[best[1]], gain, -gain * means[best]
