"""The least time that each benchmark's operations and bytes allow. See docs/benchmarks.md."""

import itertools

import field
import flow
import numpy as np
from report import main, seconds

H100_OPERATIONS, H100_BYTES = 989e12, 3.35e12
"""A second, by NVIDIA's data sheet: dense half-precision tensor arithmetic, and main memory."""
SECTOR_BYTES = 32
"""The least that a GPU moves, and the state of one grid entry."""
HALF_ENTRY_BYTES = 4
PASSES = 3
"""Training takes each product forward, then for the input's gradient and for the weights'."""
PIXELS = field.IMAGE.shape[0] * field.IMAGE.shape[1]


def operations(*widths):
    """A network's multiplications and additions, for one sample."""
    return 2 * sum(inputs * outputs for inputs, outputs in itertools.pairwise(widths))


def flow_operations():
    spline, shift_and_scale, half = 3 * flow.SHAPE["bins"] - 1, 2, 4
    outputs = half * (spline + shift_and_scale)
    return flow.SHAPE["layers"] * operations(half, *flow.SHAPE["hidden"], outputs)


def field_operations():
    grid, network = field.CONFIG["encoding"], field.CONFIG["network"]
    hidden = [network["n_neurons"]] * network["n_hidden_layers"]
    return operations(grid["n_levels"] * grid["n_features_per_level"], *hidden, 3)


def touched_entries(pixels):
    """How many distinct grid entries these pixels read, by the rules in docs/fields.md."""
    grid, side = field.CONFIG["encoding"], field.IMAGE.shape[1]
    uv = (np.stack([pixels % side, pixels // side], axis=-1) + 0.5) / side
    table, total = 1 << grid["log2_hashmap_size"], 0
    for level in range(grid["n_levels"]):
        vertices = grid["base_resolution"] * grid["per_level_scale"] ** level
        corners = (uv * (vertices - 1) + 0.5).astype(int)[:, None] + list(np.ndindex(2, 2))
        i, j = corners.reshape(-1, 2).T
        is_hashed = np.ceil(vertices) ** 2 > table
        total += len(np.unique((i ^ 2654435761 * j) % table if is_hashed else i + (j << 32)))
    return total


def h100(options):
    """Arithmetic only: it needs no GPU. The floor is the larger of the two times."""
    work = {}
    for batch in (field.BATCH, 16 * field.BATCH):
        entries = touched_entries(np.random.default_rng(0).integers(PIXELS, size=batch))
        both_ways = 2 * SECTOR_BYTES * entries
        work[f"image training, {batch:,}"] = PASSES * batch * field_operations(), both_ways
        work[f"image optimiser, {batch:,}"] = 0, both_ways
    read = HALF_ENTRY_BYTES * touched_entries(np.arange(PIXELS))
    work["image inference"] = PIXELS * field_operations(), read + PIXELS * 3 * 4
    for batch in (512, 16384):
        work[f"flow step, {batch:,}"] = PASSES * batch * flow_operations(), batch * 8 * 4
    for name, (count, moved) in work.items():
        floor = max(count / H100_OPERATIONS, moved / H100_BYTES)
        yield {"work": name, "GFLOP": count / 1e9, "MB": moved / 1e6, "floor, us": 1e6 * floor}


def cpu(options):
    """At the best rate of NumPy's float32 matrix product here, on all cores."""
    matrix = np.ones((2048, 2048), np.float32)
    rate = 2 * len(matrix) ** 3 / min(seconds(np.matmul, matrix, matrix) for _ in range(20))
    work = {f"flow step, {n:,}": PASSES * n * flow_operations() for n in (512, 4096)}
    work["flow query, a million rows"] = 1_000_000 * flow_operations()
    work["image step"] = PASSES * field.BATCH * field_operations()
    for name, count in work.items():
        yield {"work": name, "GFLOP/s": rate / 1e9, "floor, ms": 1e3 * count / rate}


if __name__ == "__main__":
    main(__doc__, [h100, cpu])
