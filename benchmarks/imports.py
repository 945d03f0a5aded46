"""How long a new process takes to import the package, beside NumPy alone."""

import os
import statistics
import subprocess
import sys
import tempfile

from report import main

RUNS = 21
TIMER = """
import time
wall, cpu = time.perf_counter(), time.thread_time()
import {}
print(time.perf_counter() - wall, time.thread_time() - cpu)
"""


def time_imports(module):
    """Wall and CPU times. A first, untimed run writes the bytecode, as installing would."""
    command = [sys.executable, "-c", TIMER.format(module)]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        runs = [subprocess.check_output(command, env=environment) for _ in range(1 + RUNS)]
    return zip(*(map(float, run.split()) for run in runs[1:]), strict=True)


def imports(options):
    for module in ("numpy", "tsnn_lab"):
        wall, cpu = time_imports(module)
        yield {
            "import": module,
            "median, s": statistics.median(wall),
            "slowest, s": max(wall),
            "median CPU time, s": statistics.median(cpu),
        }


if __name__ == "__main__":
    main(__doc__, [imports])
