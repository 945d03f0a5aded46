"""How the CPU device scales with its threads. See docs/benchmarks.md."""

import json
import os
import subprocess
import sys
import types

import field
import flow
from report import main, seconds

import tsnn_lab as tl


def _milliseconds(threads):
    """The work grows with the threads, so that each takes about as long."""
    x, row = flow.eight_dimensional(100_000), {}
    for batch in (512, 4096):
        steps = 20_000 * threads // batch
        model = tl.SplineFlow(**flow.SHAPE, steps=steps, batch_size=batch, device="cpu")
        row[f"flow step of {batch}"] = model.fit(x[:10_000], progress=False).history.seconds / steps
    row["log_prob of 100,000"] = min(seconds(model.log_prob, x) for _ in range(3))
    steps = 10 * threads
    model = field.make(types.SimpleNamespace(device="cpu"), steps)
    row["image step"] = model.fit_image(field.IMAGE, progress=False).history.seconds / steps
    return {f"{name}, ms": 1e3 * value for name, value in row.items()}


def scaling(options):
    """Each number of threads has its own process."""
    for threads in (2**power for power in range(os.cpu_count().bit_length())):
        program = f"import json, threads; print(json.dumps(threads._milliseconds({threads})))"
        printed = subprocess.check_output(
            [sys.executable, "-c", program],
            env={**os.environ, "TSNN_LAB_THREADS": str(threads)},
            cwd=os.path.dirname(__file__),
        )
        yield {"threads": threads, **json.loads(printed)}


if __name__ == "__main__":
    main(__doc__, [scaling])
