"""Finds about the smallest rate at which a texture reaches a PSNR."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tsnn_lab.base._errors import TrainingWarning, warn
from tsnn_lab.recipes.texture._quality import psnr
from tsnn_lab.train._fit import Plan

_PROBES = 5
_WHOLE_FITS = 4
"""More are made only while none has reached the target."""
_PROBE_SHARE = 6
"""A probe's schedule is this many times shorter than the whole."""
_LEAST_STEPS = 1000
_DECIBELS_A_DOUBLING = 5
_CLOSE = 0.7
"""Decibels above the target that end the search."""


class _Bracket:
    def __init__(self, low: float, high: float, rate: float) -> None:
        self.low, self.high, self.rate = low, high, rate

    def narrow(self, surplus: float) -> bool:
        """Take in how far `rate` came above the target, and move on. False if it is good enough."""
        self.low, self.high = (self.low, self.rate) if surplus >= 0 else (self.rate, self.high)
        if 0 <= surplus < _CLOSE or (surplus >= 0 and self.high < 1.04 * self.low):
            return False
        guess = self.rate * 2 ** float(
            np.clip((_CLOSE / 2 - surplus) / _DECIBELS_A_DOUBLING, -3, 3)
        )
        if self.high < 1.04 * self.low:
            self.rate = self.high
        else:
            self.rate = guess if self.low < guess < self.high else math.sqrt(self.low * self.high)
        return True


def search(
    model: Any,
    fit_at: Callable[[float, Plan], None],
    plan: Plan,
    limits: tuple[float, float],
    target: float,
) -> None:
    """Short fits find the neighbourhood, and whole ones decide. `model` keeps the best."""

    def surplus_at(rate: float, plan: Plan) -> float:
        fit_at(rate, plan)
        fitted = model.fitted
        return min(psnr(model, fitted.model, fitted.data) - target, 99)

    bracket = _Bracket(*limits, min(limits[0] + 3, limits[1]))
    probe = replace(plan, steps=max(plan.steps // _PROBE_SHARE, min(plan.steps, _LEAST_STEPS)))
    for _ in range(_PROBES):
        surplus = surplus_at(bracket.rate, probe)
        if not bracket.narrow(surplus + _CLOSE):  # a whole schedule will add to it
            break
    bracket, best, fits = _Bracket(*limits, bracket.rate), None, 0
    while True:
        surplus = surplus_at(rate := bracket.rate, plan)
        best, fits = model.fitted if surplus >= 0 else best, fits + 1
        if surplus < 0 and rate >= limits[1]:
            reached = f"{target + surplus:.1f} dB"
            warn(f"The largest file reaches only {reached}, not {target:g}.", TrainingWarning)
            break
        if not bracket.narrow(surplus) or (best is not None and fits >= _WHOLE_FITS):
            break
    model.fitted = best or model.fitted
