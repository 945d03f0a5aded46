"""Pictures of densities, samples and training, in matplotlib.

A `density` is a fitted model, or a function from points (n, d) to log densities (n,). A plot of one
panel takes `ax=` and returns the Axes; one of several takes `fig=` and returns the Figure.
"""

from tsnn_lab.plot._corner import corner
from tsnn_lab.plot._densities import contours, curve, heatmap, slices
from tsnn_lab.plot._history import history
from tsnn_lab.plot._rate_distortion import rate_distortion
from tsnn_lab.plot._warp import warp
from tsnn_lab.plot.parts import image

__all__ = [
    "contours",
    "corner",
    "curve",
    "heatmap",
    "history",
    "image",
    "rate_distortion",
    "slices",
    "warp",
]
