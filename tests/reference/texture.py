"""A texture's decoder in float64, from unpacked weights."""

import numpy as np

from reference.network import run_layers
from tsnn_lab.recipes.texture._shape import GAIN


def block_outputs(shape, weights, mip, columns, rows):
    """The network's outputs for these blocks, as (blocks, 2, 2, channels)."""
    same = np.ones(len(columns))
    inputs = [columns % 2 - 0.5, rows % 2 - 0.5, (mip > 0) * same, mip / 8 * same]
    for coarser in range(shape.levels + 1):
        grid = shape.grids[mip + coarser]
        (x, across), (y, down) = (np.divmod((at + 0.5) / 2**coarser, 1) for at in (columns, rows))
        for feature in range(shape.coarse if coarser else shape.fine):
            values = np.zeros((grid.height, grid.width))
            if feature < grid.features:
                values = GAIN * shape.feature_view(weights, grid, feature).reshape(values.shape)
            a, b, c, d = (
                values[(y.astype(int) + j) % grid.height, (x.astype(int) + i) % grid.width]
                for j in (0, 1)
                for i in (0, 1)
            )
            blend = (1 - down) * (a + across * (b - a)) + down * (c + across * (d - c))
            inputs += [blend] if coarser else [a, b, c, d]
    outputs = run_layers(shape.layout.split(weights), "silu", np.column_stack(inputs))
    return outputs.reshape(-1, 2, 2, shape.channels)


def decode(structure, weights, mip):
    width, height = structure.shape.mip_sizes[mip]
    rows, columns = np.indices(((height + 1) // 2, (width + 1) // 2))
    blocks = block_outputs(structure.shape, weights, mip, columns.ravel(), rows.ravel())
    outputs = blocks.reshape(*rows.shape, 2, 2, -1).swapaxes(1, 2)
    outputs = outputs.reshape(2 * len(rows), 2 * rows.shape[1], -1)[:height, :width]
    mean, spread, lowest, highest, knee = np.array(structure.channels, float)
    coded = np.clip(mean + spread * outputs, lowest, highest)
    return np.where(knee > 0, knee * np.sinh(coded), coded)
