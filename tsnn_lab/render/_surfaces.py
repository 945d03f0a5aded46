"""What a network is told of a point on a surface: shaders/tsnn/rendering/scene_box.slang."""

import numpy as np

from tsnn_lab.base import Floats
from tsnn_lab.nn import Composite, Encoding, Identity, SphericalHarmonics
from tsnn_lab.slang import Slang

SURFACE_INPUTS = 16
"""It equals the Slang `kSurfaceInputs`."""
_MARGIN = 0.02


def surface_encoding(of_position: Encoding | Slang) -> Composite:
    rest = [(3, SphericalHarmonics(3)), (3, SphericalHarmonics(2)), (7, Identity())]
    return Composite([(3, of_position), *rest])


def cube_around(bounds: Floats) -> Floats:
    """The lowest corner and the side of a cube that holds these bounds with a margin."""
    side = (1 + 2 * _MARGIN) * np.ptp(bounds, axis=1).max() or 1.0
    return np.append(bounds.mean(axis=1) - side / 2, side)


def box_arguments(cube: Floats) -> dict[str, tuple[float, ...]]:
    return {"cube": (*cube[:3].tolist(), 1 / float(cube[3]))}
