"""How long a new process takes to import the package, beside NumPy alone."""

import statistics
import subprocess
import sys

from report import main

RUNS = 21
TIMER = """
import time
wall, cpu = time.perf_counter(), time.thread_time()
import {}
print(time.perf_counter() - wall, time.thread_time() - cpu)
"""


def imports(options):
    """Medians over new processes, with the bytecode already written."""
    for module in ("numpy", "tsnn_lab"):
        command = [sys.executable, "-c", TIMER.format(module)]
        runs = [subprocess.check_output(command).split() for _ in range(1 + RUNS)][1:]
        wall, cpu = ([float(value) for value in column] for column in zip(*runs, strict=True))
        yield {
            "import": module,
            "wall time, s": statistics.median(wall),
            "slowest, s": max(wall),
            "CPU time, s": statistics.median(cpu),
        }


if __name__ == "__main__":
    main(__doc__, [imports])
