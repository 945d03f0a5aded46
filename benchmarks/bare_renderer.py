"""Times an exported model in a compute shader, with slangpy and without tsnn_lab.

It prints the seconds of each of a job's shaders as JSON, and saves their first pixels.
"""

import json
import sys
from pathlib import Path

import numpy as np
import slangpy

sys.path.append(str(Path(__file__).parents[1] / "examples" / "standalone"))
from exported_model import USAGE, VECTOR_MACROS, load_buffers

SHADER = """
import timed;
TimedModel model;
RWStructuredBuffer<float> image;
static const uint2 kSize = uint2(%d, %d);

[shader("compute")]
[numthreads(32, 4, 1)]
void shade(uint3 thread: SV_DispatchThreadID)
{
    let uv = (thread.xy + 0.5) / kSize;
    %s
    for (int i = 0; i < 3; i++)
        image[3 * (thread.y * kSize.x + thread.x) + i] = colour[i];
}
"""
RUNS = 20

folder, job = Path(sys.argv[1]), json.loads(sys.argv[2])
vectors, (width, height) = job["form"] == "vectors", job["size"]
options = {"include_paths": [folder], "disable_warnings": ["41017", "41035"]}
options["defines"] = VECTOR_MACROS if vectors else {}
device = slangpy.Device(slangpy.DeviceType[job["device"]], compiler_options=options)
can_run = not vectors or device.has_feature(slangpy.Feature.cooperative_vector)
model = load_buffers(device, folder / "timed.tsnn.json", vectors and can_run)
image, times = device.create_buffer(size=12 * width * height, usage=USAGE), {}
for name, body in job["bodies"].items() if can_run else ():
    module = device.load_module_from_source(name, SHADER % (width, height, body))
    kernel = device.create_compute_kernel(
        device.link_program([module], [module.entry_point("shade")])
    )
    stamps = device.create_query_pool(slangpy.QueryType.timestamp, 2 * RUNS)
    encoder, variables = device.create_command_encoder(), {"model": model, "image": image}
    for run in range(RUNS):
        encoder.write_timestamp(stamps, 2 * run)
        kernel.dispatch([width, height, 1], vars=variables, command_encoder=encoder)
        encoder.write_timestamp(stamps, 2 * run + 1)
    device.submit_command_buffer(encoder.finish())
    device.wait()
    ticks = np.diff(np.array(stamps.get_results(0, 2 * RUNS), np.int64))[::2]
    times[name] = np.median(ticks) / device.info.timestamp_frequency
    np.save(folder / f"{name}.npy", image.to_numpy().view(np.float32).reshape(-1, 3)[:100_000])
print(json.dumps(times))
