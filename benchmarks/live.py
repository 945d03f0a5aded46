"""What `live=True` costs, inside a real notebook kernel. See docs/benchmarks.md."""

import json
import os
import time
from pathlib import Path

import numpy as np
from report import main, seconds

import tsnn_lab as tl

REPEATS = 2
PROBE_STEPS = 100
PROCESSOR_SECONDS = 10
"""The length of each fit, over all cores. In a longer one the last frame counts for less."""


def two_peaks(x):
    return sum(np.exp(-((x - centre) ** 2).sum(axis=1) / 0.02) for centre in (1 / 3, 2 / 3))


def problems():
    """Each recipe's class, its method of fitting, and that method's arguments."""
    photograph = tl.datasets.load("astronaut")
    return {
        "flow": (tl.SplineFlow, "fit", [tl.datasets.load("zipcodes")]),
        "field": (tl.NeuralField, "fit_image", [photograph]),
        "sampler": (tl.ImportanceSampler, "fit", [two_peaks, [(0, 1)] * 4]),
        "texture": (tl.NeuralTexture, "fit", [photograph]),
        "cache": (tl.RadianceCache, "fit", [tl.Scene.indirect_room()]),
    }


def measure(name, device):
    """Runs in the kernel, and prints a row."""
    from tsnn_lab.widgets import Live

    watching, watchers = [], []

    def timed(method):
        def call(watcher, *arguments):
            watchers.append(watcher)
            watching.append(seconds(method, watcher, *arguments))

        return call

    Live.on_chunk, Live.show_last = timed(Live.on_chunk), timed(Live.show_last)
    recipe, method, arguments = problems()[name]
    model = recipe(device=device, steps=10)

    def processor_seconds(live):
        began = time.process_time()
        getattr(model, method)(*arguments, progress=False, live=live)
        return time.process_time() - began

    processor_seconds(live=True)  # compiles
    short = processor_seconds(live=False)
    model.set_params(steps=10 + PROBE_STEPS)
    a_step = max(processor_seconds(live=False) - short, 1e-3) / PROBE_STEPS
    model.set_params(steps=round(PROCESSOR_SECONDS / a_step))
    plain, live, shares = [], [], []
    for _ in range(REPEATS):
        plain.append(processor_seconds(live=False))
        watching.clear()
        live.append(processor_seconds(live=True))
        shares.append(sum(watching) / model.history.seconds)
    row = {
        "steps": model.history.steps,
        "training, s": model.history.seconds,
        "frames": watchers[-1].budget.frames,
        "drawing, %": 100 * np.mean(shares),
        "at worst, %": 100 * max(shares),
        "more processor time, %": 100 * (sum(live) / sum(plain) - 1),
    }
    print(json.dumps(row))


def overhead(options):
    """Drawing is all the time outside training, sending the frames included."""
    from jupyter_client.manager import run_kernel

    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    for name in problems():
        messages = []
        with run_kernel(env=environment) as kernel:
            reply = kernel.execute_interactive(
                f"import live; live.measure({name!r}, {options.device!r})",
                output_hook=messages.append,
            )["content"]
        if reply["status"] != "ok":
            raise RuntimeError("\n".join(reply["traceback"]))
        printed = [m["content"]["text"] for m in messages if m["content"].get("name") == "stdout"]
        yield {"recipe": name, **json.loads("".join(printed))}


if __name__ == "__main__":
    main(__doc__, [overhead])
