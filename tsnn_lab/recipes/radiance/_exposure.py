"""How bright to show a rendered image."""

import numpy as np

from tsnn_lab.data._image import Pixels


def exposure_of(picture: Pixels) -> float:
    """What brings the middle of the lit pixels to a middle grey."""
    lit = picture.mean(axis=2)[picture.any(axis=2)]
    return 0.18 / float(np.median(lit)) if len(lit) else 1.0
