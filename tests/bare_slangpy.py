"""Runs a shader on exported models as a renderer would: with slangpy, and without tsnn_lab.

    python bare_slangpy.py JOB_FOLDER DEVICE EXPORT_FOLDER...

JOB_FOLDER has shader.slang and inputs.npz. The shader has a global for each export, named as its
module, the buffers `inputs` and `outputs`, and the entry point `run`. The result is outputs.npy.
A DEVICE such as vulkan+vectors uses cooperative vectors.
"""

import sys
from pathlib import Path

import numpy as np
import slangpy

sys.path.append(str(Path(__file__).parents[1] / "examples" / "standalone"))
from exported_model import USAGE, VECTOR_MACROS, load_buffers

sys.modules["tsnn_lab"] = None  # so that importing it fails
job, kind, *folders = Path(sys.argv[1]), sys.argv[2], *map(Path, sys.argv[3:])
kind, _, vectors = kind.partition("+")
options = {"include_paths": folders, "defines": VECTOR_MACROS if vectors else {}}
device = slangpy.Device(slangpy.DeviceType[kind], compiler_options=options)
with np.load(job / "inputs.npz") as arrays:
    variables = {
        name: device.create_buffer(data=array, usage=USAGE) for name, array in arrays.items()
    }
    shape = arrays["outputs"].shape
for path in (path for folder in folders for path in folder.glob("*.tsnn.json")):
    variables[path.name.removesuffix(".tsnn.json")] = load_buffers(device, path, bool(vectors))
kernel = device.create_compute_kernel(device.load_program(str(job / "shader.slang"), ["run"]))
kernel.dispatch([shape[0], 1, 1], vars=variables)
np.save(job / "outputs.npy", variables["outputs"].to_numpy().view(np.float32).reshape(shape))
