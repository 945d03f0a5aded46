"""Normalising flows, built from bijections and priors. Any composition trains in one kernel."""

from tsnn_lab.flows._bijections import (
    Autoregressive,
    Chain,
    Coupling,
    CustomBijection,
    LinearMixing,
    SplineLayers,
    Stack,
)
from tsnn_lab.flows._distilled import DistilledFlow
from tsnn_lab.flows._distribution import Distribution
from tsnn_lab.flows._flow import Flow, Mixture
from tsnn_lab.flows._layers import Bijection, Layers
from tsnn_lab.flows._maps import (
    Affine,
    CustomMap,
    Elementwise,
    PiecewiseLinear,
    PiecewiseQuadratic,
    Spline,
)
from tsnn_lab.flows._priors import CustomPrior, Normal, Prior, StudentT, Uniform
from tsnn_lab.flows._whitening import Whitening

__all__ = [
    "Affine",
    "Autoregressive",
    "Bijection",
    "Chain",
    "Coupling",
    "CustomBijection",
    "CustomMap",
    "CustomPrior",
    "DistilledFlow",
    "Distribution",
    "Elementwise",
    "Flow",
    "Layers",
    "LinearMixing",
    "Mixture",
    "Normal",
    "PiecewiseLinear",
    "PiecewiseQuadratic",
    "Prior",
    "Spline",
    "SplineLayers",
    "Stack",
    "StudentT",
    "Uniform",
    "Whitening",
]
