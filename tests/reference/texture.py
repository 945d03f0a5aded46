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


def corrected(shape, stored, mip, values):
    """Applies a file's corrections to a mip on the scale 0-1, as docs/file-format.md describes."""
    sizes, values = shape.mip_sizes, values.copy()
    masks = np.frombuffer(stored, "<u2", len(sizes))
    tiles = [
        (level, channel, y, x, min(height - y, 16), min(width - x, 16))
        for level, (width, height) in enumerate(sizes)
        for channel in range(shape.channels)
        for y in range(0, height * (int(masks[level]) >> channel & 1), 16)
        for x in range(0, width, 16)
    ]
    records = np.frombuffer(stored, "<u2", len(tiles), masks.nbytes).tolist()
    stream = np.unpackbits(stored[masks.nbytes + 2 * len(tiles) :], bitorder="little")
    for (level, channel, y, x, down, across), record in zip(tiles, records, strict=True):
        kind, bits = divmod(record, 32)
        mine, stream = np.split(stream, [down * across * bits])
        if level != mip or not bits:
            continue
        codes, top = mine.reshape(down, across, bits) @ 2.0 ** np.arange(bits), 2**bits - 1
        tile = values[y : y + down, x : x + across, channel]
        if kind == 0:
            tile[:] = codes / top
        elif levels := {1: 255, 2: 65535}.get(kind):
            tile[:] = np.rint(tile * levels + 0.875 * (codes - top / 2)) / levels
        else:
            tile += (codes - top / 2) * 2 ** (1 - (kind - 3) / 32)
    return values


def decode(structure, weights, mip):
    width, height = structure.shape.mip_sizes[mip]
    rows, columns = np.indices(((height + 1) // 2, (width + 1) // 2))
    blocks = block_outputs(structure.shape, weights, mip, columns.ravel(), rows.ravel())
    outputs = blocks.reshape(*rows.shape, 2, 2, -1).swapaxes(1, 2)
    outputs = outputs.reshape(2 * len(rows), 2 * rows.shape[1], -1)[:height, :width]
    mean, spread, lowest, highest, knee = np.array(structure.channels, float)
    coded = np.clip(mean + spread * outputs, lowest, highest)
    if structure.shape.reserve:
        low, span = np.where((lowest >= 0) & (highest <= 1), [[0], [1]], [lowest, highest - lowest])
        stored = structure.weights_to_saved(structure.weights)["corrections"]
        shares = corrected(structure.shape, stored, mip, (coded - low) / span)
        coded = np.clip(low + span * shares, lowest, highest)
    return np.where(knee > 0, knee * np.sinh(coded), coded)
