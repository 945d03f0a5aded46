"""Decodes the image formats that Pillow lacks, or reads at less than their depth."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def read_bitmap(path: Path) -> NDArray[Any]:
    """(h, w) or (h, w, channels), as the file stores them. A bad file raises RuntimeError."""
    import slangpy  # slow to import, and most images do not need it

    return np.array(slangpy.Bitmap(path))
