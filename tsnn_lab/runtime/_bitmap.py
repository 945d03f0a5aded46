"""The image formats that Pillow lacks, or handles at less than their depth."""

import tempfile
from pathlib import Path

import numpy as np

from tsnn_lab.base import AnyArray


def read_bitmap(path: Path) -> AnyArray:
    """(h, w) or (h, w, channels), as the file stores them. A bad file raises RuntimeError."""
    import slangpy  # slow to import, and most images do not need it

    return np.array(slangpy.Bitmap(path))


def encode_bitmap(pixels: AnyArray, suffix: str) -> bytes:
    """A 16-bit PNG or a float32 EXR of (h, w, channels)."""
    import slangpy

    kinds = slangpy.Bitmap.PixelFormat
    kind = [kinds.y, kinds.ya, kinds.rgb, kinds.rgba][pixels.shape[2] - 1]
    with tempfile.TemporaryDirectory(prefix="tsnn-lab-") as folder:
        path = Path(folder, "image" + suffix)
        slangpy.Bitmap(np.ascontiguousarray(pixels), kind).write(path)
        return path.read_bytes()
