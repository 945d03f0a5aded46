"""Training that can be watched and steered. A model's `explore` returns a `Panel`."""

from tsnn_lab.widgets._panel import Panel
from tsnn_lab.widgets._views._view import View

__all__ = ["Panel", "View"]
