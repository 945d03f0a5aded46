"""Each recipe's picture and controls."""

from collections.abc import Callable
from typing import Any

from tsnn_lab.recipes._fitted import Fitted
from tsnn_lab.widgets._views._field import field_view
from tsnn_lab.widgets._views._flow import FlowView
from tsnn_lab.widgets._views._radiance import cache_view
from tsnn_lab.widgets._views._sampler import SamplerView
from tsnn_lab.widgets._views._texture import TextureView
from tsnn_lab.widgets._views._view import View

VIEWS: dict[str, Callable[[Any, Fitted[Any]], View]] = {
    "SplineFlow": FlowView,
    "NeuralField": field_view,
    "ImportanceSampler": SamplerView,
    "NeuralTexture": TextureView,
    "RadianceCache": cache_view,
}
"""By the recipe's name in a file."""
