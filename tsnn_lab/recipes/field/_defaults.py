"""The settings that a field chooses from its data."""

import math

import numpy as np

from tsnn_lab.nn._encodings import Encoding, Identity
from tsnn_lab.nn._grids import HashGrid
from tsnn_lab.nn._losses import L2
from tsnn_lab.nn._mlp import MLP
from tsnn_lab.nn._optimizers import Adam, Optimizer
from tsnn_lab.nn._schedules import Cosine
from tsnn_lab.recipes.field._structure import FieldShape
from tsnn_lab.runtime._device import KernelSpec

_LEVELS = 12
_BASE_RESOLUTION = 4
_ROWS_PER_CELL = 8


def default_encoding(inputs: int, rows: int, image_side: int | None) -> Encoding:
    """A grid as fine as the data can support. Its resolutions are values, so they never compile."""
    if inputs > 3:
        return Identity()
    finest = max(image_side or (rows / _ROWS_PER_CELL) ** (1 / inputs), _BASE_RESOLUTION)
    scale = round((finest / _BASE_RESOLUTION) ** (1 / (_LEVELS - 1)), 4)
    log2_size = int(np.clip(math.ceil(math.log2(rows)), 14, 21))
    return HashGrid(_LEVELS, base_resolution=_BASE_RESOLUTION, scale=scale, log2_size=log2_size)


def default_training(rows: int, shape: FieldShape) -> tuple[int, int, Optimizer]:
    """The steps, the batch size and the optimiser."""
    batch_size = int(2 ** np.clip(round(math.log2(max(rows, 1) / 16)), 8, 14))
    steps = int(np.clip(20 * rows / batch_size, 1000 if shape.layout.cells else 3000, 20_000))
    is_siren = isinstance(shape.network, MLP) and shape.network.activation == "sine"
    lr = 1e-2 if shape.layout.cells else 1e-3 if is_siren else 5e-3
    return steps, batch_size, Adam(lr, betas=(0.9, 0.99), eps=1e-12, schedule=Cosine(), ema=0)


def default_kernels() -> list[KernelSpec]:
    """Those for a grey or a colour image."""
    shapes = [
        FieldShape(2, outputs, default_encoding(2, 1, 512), MLP(), L2()) for outputs in (1, 3)
    ]
    return [shape.kernel(entry, half=True) for shape in shapes for entry in ("train", "predict")]
