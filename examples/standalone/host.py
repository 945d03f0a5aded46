"""Drives pattern.slang as a renderer would. It needs slangpy and NumPy, and not tsnn_lab."""

import argparse
import os
from pathlib import Path

import numpy as np
import slangpy

HERE = Path(__file__).resolve().parent
BATCH_SIZE = 512  # a whole number of groups, so that no sample needs masking
SIDE = 128

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="automatic", choices=slangpy.DeviceType.__members__)
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--shaders", type=Path, default=HERE.parents[1] / "shaders", help="holds tsnn/")
parser.add_argument("--output", type=Path, default="pattern.png")
options = parser.parse_args()

defines = {}
if options.device == "cpu":
    # The portable back end trains with group barriers, which a CPU lacks. Its own needs headers.
    defines["TSNN_BACKEND_CPU"] = "1"
    os.environ["CPLUS_INCLUDE_PATH"] = str(options.shaders.resolve())
device = slangpy.Device(
    slangpy.DeviceType[options.device],
    compiler_options={
        "include_paths": [HERE, options.shaders.resolve()],
        "defines": defines,
        "disable_warnings": ["41017", "41035"],  # arrays that a loop fills
    },
)
describe, initialize, train, optimize, infer = (
    device.create_compute_kernel(device.load_program("pattern.slang", [entry]))
    for entry in ("describe", "initialize", "train", "optimize", "infer")
)


def zeros(count):
    usage = slangpy.BufferUsage.shader_resource | slangpy.BufferUsage.unordered_access
    return device.create_buffer(data=np.zeros(count, np.float32), usage=usage)


sizes = zeros(2)
describe.dispatch([1, 1, 1], sizes=sizes)
count, lanes = sizes.to_numpy().view(np.uint32).tolist()

values = zeros(count)
gradients = {"sums": zeros(count), "replicas": 1, "stride": count}
network = {"network": {"weights": {"values": values}, "gradients": gradients, "offset": 0}}
moments = {name: zeros(count) for name in ("firstMoments", "secondMoments", "anchors", "average")}
state = {"state": {"values": values, "gradients": gradients, "count": count, **moments}}

initialize.dispatch([1, 1, 1], vars=state, seed=0)
for step in range(1, options.steps + 1):
    rate = 0.02 * (1 - (step - 1) / options.steps)
    train.dispatch([BATCH_SIZE // lanes, 1, 1], vars=network, step=step)
    optimize.dispatch(
        [count // lanes, 1, 1], vars=state, step=step, batchSize=BATCH_SIZE, learningRate=rate
    )

picture = zeros(SIDE * 2 * SIDE * 4)
infer.dispatch([SIDE * SIDE // lanes, 1, 1], vars=network, side=SIDE, picture=picture)
pixels = picture.to_numpy().view(np.float32).reshape(SIDE, 2 * SIDE, 4)[..., :3]
slangpy.Bitmap((pixels.clip(0, 1) * 255).round().astype(np.uint8)).write(options.output)
error = np.mean((pixels[:, :SIDE] - pixels[:, SIDE:]) ** 2)
print(f"{options.output}: {-10 * np.log10(error):.1f} dB")
