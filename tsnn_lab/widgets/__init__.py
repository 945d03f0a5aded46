"""Training that can be watched and steered.

A recipe's `explore` returns a `Panel`, and `Live` is a callback for any `Trainer`. Both draw
tiles, which `image`, `heat_map` and `points` make. A `View` gives a recipe its tiles and controls.
"""

from tsnn_lab.widgets._live import Live
from tsnn_lab.widgets._panel import Panel
from tsnn_lab.widgets._tiles import Tile, heat_map, image, points
from tsnn_lab.widgets._view import Choice, Slider, View

__all__ = ["Choice", "Live", "Panel", "Slider", "Tile", "View", "heat_map", "image", "points"]
