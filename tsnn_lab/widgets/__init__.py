"""Training that can be watched and steered.

A recipe's `explore` returns a `Panel`, and `Live` is a callback for any `Trainer`. Both draw
tiles, which `image`, `heat_map` and `points` make. A `View` gives a recipe its tiles and controls.

The modules without an underscore also hold what the views of the built-in recipes share. Only the
names that are listed here stay the same from release to release.
"""

from tsnn_lab.widgets._panel import Panel
from tsnn_lab.widgets.live import Live
from tsnn_lab.widgets.tiles import Tile, heat_map, image, points
from tsnn_lab.widgets.views import Choice, Slider, View

__all__ = ["Choice", "Live", "Panel", "Slider", "Tile", "View", "heat_map", "image", "points"]
