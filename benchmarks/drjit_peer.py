"""The image benchmark's model in Dr.Jit, on its cooperative vectors.

It has half precision on CUDA and float32 on the CPU. Its step is frozen, which spares the tracing.
"""

import importlib
import time

import drjit as dr
import numpy as np
from drjit import nn, opt

LOSS_SCALE = 128


def step_seconds(config, image, batch_size, device, seconds=1.0):
    types = importlib.import_module("drjit.cuda.ad" if device == "cuda" else "drjit.llvm.ad")
    real, matrix = (
        (types.Float16, types.TensorXf16) if device == "cuda" else (types.Float, types.TensorXf)
    )
    settings = {name: value for name, value in config["encoding"].items() if name != "otype"}
    grid = nn.HashGridEncoding(
        real, 2, hashmap_size=2 ** settings.pop("log2_hashmap_size"), **settings
    )
    width, depth = config["network"]["n_neurons"], config["network"]["n_hidden_layers"]
    hidden = [part for _ in range(depth) for part in (nn.Linear(-1, width, False), nn.ReLU())]
    features = grid.n_levels * grid.n_features_per_level
    network = nn.Sequential(*hidden, nn.Linear(-1, 3, False)).alloc(matrix, features)
    network = nn.pack(network, layout="training")
    weights = {"network": types.Float(network["weights"]), "grid": types.Float(grid.params)}
    optimizer = opt.Adam(lr=1e-3, params=weights)
    pixels, (rows, columns, _) = types.Float(np.ravel(image)), image.shape

    @dr.freeze
    def step(optimizer, grid, network, buffer, random, pixels):
        buffer[:] = real(optimizer["network"])
        grid.data = real(optimizer["grid"])
        at = random.next_uint32() % (rows * columns)
        uv = (types.Float(at % columns) + 0.5) / columns, (types.Float(at // columns) + 0.5) / rows
        predicted = types.Array3f(*network(nn.CoopVec(grid(types.Array2f(uv)))))
        scale = dr.dot(dr.detach(predicted), (0.299, 0.587, 0.114)) ** 2 + 0.01
        errors = dr.squared_norm(predicted - dr.gather(types.Array3f, pixels, at)) / scale
        dr.backward(errors * (LOSS_SCALE / batch_size))
        optimizer.step()
        return dr.mean(dr.detach(errors))

    random = types.PCG32(batch_size)

    def run(steps):
        losses = [
            step(optimizer, grid, network, network["weights"], random, pixels) for _ in range(steps)
        ]
        dr.sync_thread()
        return losses[-1][0]

    first, count, began = run(4), 0, time.perf_counter()
    while time.perf_counter() - began < seconds or count < 10:
        last, count = run(5), count + 5
    assert last < first, "it must be learning"
    return (time.perf_counter() - began) / count
