"""What `live=True` costs, inside a real notebook kernel. See docs/benchmarks.md."""

import json
import os
import time
from pathlib import Path

import numpy as np
from report import main, seconds

import tsnn_lab as tl

REPEATS = 3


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


def measure(name, device, repeats):
    """Runs in the kernel, and prints a row."""
    from tsnn_lab.widgets._live import LiveWatcher

    watching = []

    def timed(method):
        return lambda *arguments: watching.append(seconds(method, *arguments))

    LiveWatcher.update, LiveWatcher.finish = timed(LiveWatcher.update), timed(LiveWatcher.finish)
    recipe, method, arguments = problems()[name]
    fit = getattr(recipe(device=device), method)
    fit(*arguments, progress=False, live=True)  # compiles
    plain, live, shares = [], [], []
    for _ in range(repeats):
        began = time.process_time()
        fit(*arguments, progress=False)
        plain.append((between := time.process_time()) - began)
        watching.clear()
        model = fit(*arguments, progress=False, live=True)
        live.append(time.process_time() - between)
        shares.append(sum(watching) / model.history.seconds)
    row = {
        "training, s": model.history.seconds,
        "drawing, %": 100 * np.median(shares),
        "at worst, %": 100 * max(shares),
        "more processor time, %": 100 * (min(live) / min(plain) - 1),
    }
    print(json.dumps(row))


def overhead(options):
    """Default settings. Drawing is all the time outside training, sending the frames included."""
    from jupyter_client.manager import run_kernel

    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    for name in problems():
        messages = []
        with run_kernel(env=environment) as kernel:
            reply = kernel.execute_interactive(
                f"import live; live.measure({name!r}, {options.device!r}, {REPEATS})",
                output_hook=messages.append,
            )["content"]
        if reply["status"] != "ok":
            raise RuntimeError("\n".join(reply["traceback"]))
        frames = sum(message["msg_type"].endswith("display_data") for message in messages)
        printed = [m["content"]["text"] for m in messages if m["content"].get("name") == "stdout"]
        yield {"recipe": name, "frames": frames // (REPEATS + 1), **json.loads("".join(printed))}


if __name__ == "__main__":
    main(__doc__, [overhead])
