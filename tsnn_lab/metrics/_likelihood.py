"""Monte Carlo averages of log densities, in nats."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import Data, Floats, InputError, Mask
from tsnn_lab.data import check_aligned, real_array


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


def log_likelihood(log_probs: ArrayLike, *, weights: ArrayLike | None = None) -> Estimate:
    """The mean of `log_probs`, of shape (n,), and its standard error.

    `weights` are relative, as importance weights are; rows of weight 0 are left out. One row of
    zero density makes the value -inf.

    >>> import tsnn_lab as tl
    >>> tl.metrics.log_likelihood([-1.0, -2.0, -3.0])
    Estimate(-2.00 ± 0.58)
    """
    values = _log_densities(log_probs, "log_probs")
    if weights is None:
        return _mean(values)
    check_aligned({"log_probs": log_probs, "weights": weights})
    w = _vector(weights, "weights")
    _require_same_length(values, "log_probs", w, "weights")
    _require(np.isfinite(w) & (w >= 0), w, "weights", "finite and at least 0")
    if not w.any():
        raise InputError("weights must have a value above 0, but all are 0.")
    return _mean(values[w > 0], w[w > 0] / w.max())


def kl_divergence(log_p: ArrayLike, log_q: ArrayLike) -> Estimate:
    """KL(p || q), from both normalised log densities at the same n draws from p.

    The estimate is unbiased, so it can fall below 0 by chance. It is inf if q is 0 at a draw.
    """
    return _mean(_log_ratio(log_p, "log_p", log_q, "log_q"))


def js_divergence(
    log_p_at_p: ArrayLike, log_q_at_p: ArrayLike, log_p_at_q: ArrayLike, log_q_at_q: ArrayLike
) -> Estimate:
    """The Jensen-Shannon divergence: 0 for equal densities, log 2 for disjoint ones.

    Takes both normalised log densities at n draws from p, and both at m draws from q.
    """
    p, q = (
        _mean(math.log(2) - np.logaddexp(0, -ratio))
        for ratio in (
            _log_ratio(log_p_at_p, "log_p_at_p", log_q_at_p, "log_q_at_p"),
            _log_ratio(log_q_at_q, "log_q_at_q", log_p_at_q, "log_p_at_q"),
        )
    )
    return Estimate((p.value + q.value) / 2, math.hypot(p.error, q.error) / 2)


def _mean(values: Floats, weights: Floats | None = None) -> Estimate:
    infinite = values[np.isinf(values)]
    if len(infinite) or len(values) == 1:
        return Estimate(float(infinite[0] if len(infinite) else values[0]), math.inf)
    n = len(values)
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    mean = float(shares @ values)
    if shares.max() > 0.9:  # One row has nearly all the weight, and one row has no spread.
        return Estimate(mean, math.inf)
    terms = shares * (values - mean)
    size = float(np.abs(terms).max()) or 1.0  # Squares of far-tail log densities would overflow.
    return Estimate(mean, size * float(np.linalg.norm(terms / size)) * math.sqrt(n / (n - 1)))


def _log_ratio(own: Data, own_name: str, other: Data, other_name: str) -> Floats:
    """log(own / other) at draws from `own`."""
    check_aligned({own_name: own, other_name: other})
    a, b = _vector(own, own_name), _log_densities(other, other_name)
    _require_same_length(a, own_name, b, other_name)
    _require(np.isfinite(a), a, own_name, "finite, since the draws come from that density")
    return a - b


def _log_densities(x: Data, name: str) -> Floats:
    values = _vector(x, name)
    _require(values < np.inf, values, name, "finite or -inf")
    return values


def _vector(x: Data, name: str) -> Floats:
    values = real_array(x, name)
    if values.shape[1:] not in ((), (1,)) or not values.ndim or not len(values):
        raise InputError(f"{name} must have the shape (rows,) with rows > 0, got {values.shape}.")
    return values.astype(np.float64, copy=False).ravel()


def _require(good: Mask, values: Floats, name: str, expected: str) -> None:
    if not good.all():
        row = int(good.argmin())
        raise InputError(
            f"{name} must be {expected}, got {values[row]} in row {row} (counting from 0)."
        )


def _require_same_length(a: Floats, a_name: str, b: Floats, b_name: str) -> None:
    if len(a) != len(b):
        raise InputError(
            f"{a_name} and {b_name} must have the same length, got {len(a):,} and {len(b):,}."
        )
