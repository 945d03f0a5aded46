"""How long `read_table` takes beside pandas.read_csv, which is told the delimiter and the mark."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from report import main

import tsnn_lab as tl

ROWS, RUNS = 100_000, 5


def seconds(read, path, **options):
    """CPU time over all threads, and wall time: the least of a few runs."""
    times = []
    for _ in range(RUNS):
        start = np.array([time.process_time(), time.perf_counter()])
        read(path, **options)
        times.append([time.process_time(), time.perf_counter()] - start)
    return np.min(times, axis=0)


def tables(options):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(ROWS, 8))).add_prefix("x")
    mixed = numbers.iloc[:, :4].round(3).assign(kind=rng.choice(["red", "green", None], ROWS))
    with tempfile.TemporaryDirectory() as folder:
        files = {path: {} for path in sorted(options.data.glob("tables/*"))} if options.data else {}
        for name, frame, dialect in (
            ("numbers.csv", numbers, {}),
            ("text_and_gaps.csv", mixed.mask(rng.random(mixed.shape) < 0.05), {}),
            ("decimal_commas.csv", numbers, {"sep": ";", "decimal": ","}),
            ("spaces.txt", numbers, {"sep": " "}),
        ):
            frame.to_csv(Path(folder, name), index=False, **dialect)
            files[Path(folder, name)] = dialect
        for path, dialect in files.items():
            ours, theirs = seconds(tl.read_table, path), seconds(pd.read_csv, path, **dialect)
            yield {
                "file": path.name,
                "MB": path.stat().st_size / 1e6,
                "read_table, CPU s": ours[0],
                "pandas, CPU s": theirs[0],
                "read_table, wall s": ours[1],
                "pandas, wall s": theirs[1],
            }


if __name__ == "__main__":
    main(__doc__, [tables])
