"""Choices that take more than one fit: how to divide the bytes, and the rate for a PSNR."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tsnn_lab.base import TrainingWarning, warn
from tsnn_lab.recipes.texture._budget import Budget
from tsnn_lab.recipes.texture._quality import psnr
from tsnn_lab.recipes.texture._shape import TextureShape
from tsnn_lab.recipes.texture._structure import TextureStructure
from tsnn_lab.train.internals import Fit, Plan

_DIVISIONS = 4
_TRIAL_STEPS = 100
"""A shorter fit says nothing of how the bytes should be divided."""
_MOST_FOR_MIPS = 0.6
"""The share of the bytes that a larger reserve may take from the features."""
_PROBES = 5
_WHOLE_FITS = 4
"""The most full-length fits of a search, unless none of them has reached the target."""
_PROBE_SHARE = 6
"""A probe's schedule is this many times shorter than the whole."""
_LEAST_STEPS = 1000
_DECIBELS_A_DOUBLING = 5
_CLOSE = 0.7
"""A fit that is less than this many dB above the target ends the search."""


def fit_within(
    fit: Callable[[TextureShape], Fit[TextureStructure]], budget: Budget, rate: float
) -> Fit[TextureStructure]:
    """Fit once, and again only if another division of the bytes proves to be needed."""
    shape, spare = budget.shape_for(rate), budget.spare(rate)
    for _ in range(_DIVISIONS):
        fitted = fit(shape)
        if fitted.state.step < _TRIAL_STEPS or fitted.history.status != "finished":
            return fitted
        needed = fitted.model.needed_reserve()
        if min(needed, _MOST_FOR_MIPS * spare - 1) <= shape.reserve:
            break
        # A larger reserve lowers mip 0, and with it the need, so part of the way is enough.
        wanted = shape.reserve + 0.6 * (needed - shape.reserve) + 0.02 * spare
        shape = budget.shape_for(rate, min(wanted / spare, _MOST_FOR_MIPS))
    # Noise and masks gain nothing from a network, and are best just rounded.
    bits = 8 * spare / shape.values
    if bits < 1 or fitted.model.error() <= fitted.model.error_without_network(bits) + 1e-13:
        return fitted
    return min(fitted, fit(budget.shape_for(rate, 1)), key=lambda one: one.model.error())


class _Bracket:
    def __init__(self, low: float, high: float, rate: float) -> None:
        self.low, self.high, self.rate = low, high, rate

    def narrow(self, surplus: float) -> bool:
        """Take in how far `rate` came above the target, and move on. False if it is good enough."""
        self.low, self.high = (self.low, self.rate) if surplus >= 0 else (self.rate, self.high)
        if 0 <= surplus < _CLOSE or (surplus >= 0 and self.high < 1.04 * self.low):
            return False
        doublings = float(np.clip((_CLOSE / 2 - surplus) / _DECIBELS_A_DOUBLING, -3, 3))
        guess = self.rate * 2**doublings
        if self.high < 1.04 * self.low:
            self.rate = self.high
        else:
            self.rate = guess if self.low < guess < self.high else math.sqrt(self.low * self.high)
        return True


def search(
    fit_at: Callable[[float, Plan], Fit[TextureStructure]],
    plan: Plan,
    limits: tuple[float, float],
    target: float,
) -> Fit[TextureStructure]:
    """The smallest fit that reaches the target. Short fits find the rate roughly, and then
    full-length ones decide."""

    def surplus_of(fitted: Fit[TextureStructure]) -> float:
        return min(psnr(fitted.model, fitted.data) - target, 99)

    bracket = _Bracket(*limits, min(limits[0] + 3, limits[1]))
    probe = replace(plan, steps=max(plan.steps // _PROBE_SHARE, min(plan.steps, _LEAST_STEPS)))
    for _ in range(_PROBES):
        surplus = surplus_of(fit_at(bracket.rate, probe))
        if not bracket.narrow(surplus + _CLOSE):  # a whole schedule will add to it
            break
    bracket, best, fits = _Bracket(*limits, bracket.rate), None, 0
    while True:
        surplus = surplus_of(fitted := fit_at(rate := bracket.rate, plan))
        best, fits = fitted if surplus >= 0 else best, fits + 1
        if surplus < 0 and rate >= limits[1]:
            reached = f"{target + surplus:.1f} dB"
            warn(f"The largest file reaches only {reached}, not {target:g}.", TrainingWarning)
            break
        if not bracket.narrow(surplus) or (best is not None and fits >= _WHOLE_FITS):
            break
    return best or fitted
