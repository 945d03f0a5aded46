"""SplineFlow's speed and quality, beside zuko where it is installed. See docs/benchmarks.md.

python benchmarks/flow.py [step queries quality startup] [--device cuda] [--data FOLDER]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from report import Report, installed

import tsnn_lab as tl

TABLES = {
    "htru2": slice(0, 8),
    "earthquakes_23k": slice(1, 3),
    "eight_schools": slice(0, 10),
}
SHAPE = {"layers": 6, "bins": 8, "hidden": (64, 64)}


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def eight_dimensional(rows):
    x = np.random.default_rng(0).normal(size=(rows, 8))
    x[:, 4:] = 0.3 * x[:, 4:] + np.sin(2 * x[:, :4])
    return x


def split(x):
    x = np.unique(x, axis=0)
    x = x[np.random.default_rng(0).permutation(len(x))]
    return x[: len(x) * 4 // 5], x[len(x) * 4 // 5 :]


def step(options):
    """The whole of `fit`, with its preparation and validation, over its number of steps."""
    x, cpu = eight_dimensional(100_000), options.device == "cpu"
    for batch in (512, 4096) if cpu else (512, 4096, 16384):
        steps = 1_000_000 // batch if cpu else 10_000
        flow = tl.SplineFlow(**SHAPE, steps=2, batch_size=batch, device=options.device)
        flow.fit(x, progress=False).set_params(steps=steps)
        ours = np.median([seconds(flow.fit, x, progress=False) for _ in range(3)]) / steps
        comparable = options.zuko and options.device in ("cpu", "cuda")
        peer = options.zuko.step_seconds(x, batch, options.device) if comparable else None
        yield {
            "batch": batch,
            "step, ms": ours * 1e3,
            "zuko, ms": peer and peer * 1e3,
            "ratio": peer and peer / ours,
        }


def queries(options):
    """A million rows of NumPy data."""
    x = eight_dimensional(1_000_000)
    flow = tl.SplineFlow(**SHAPE, steps=100, device=options.device).fit(x[:10_000], progress=False)
    flow.sample(1)
    ours = seconds(flow.log_prob, x), seconds(flow.sample, len(x))
    peers = (
        options.zuko.query_seconds(x) if options.zuko and options.device == "cpu" else [None] * 2
    )
    for name, own, peer in zip(("log_prob", "sample"), ours, peers, strict=True):
        yield {"call": name, "seconds": own, "zuko, s": peer, "ratio": peer and peer / own}


def quality(options):
    """Test log-likelihood with no settings, and the time of the fit with its kernels compiled."""
    tl.precompile(options.device)
    for name, columns in TABLES.items():
        path = options.data and options.data / "tables" / f"{name}.csv"
        if not path or not path.exists():
            print(
                f"{name}: tables/{name}.csv is absent; give its folder with --data", file=sys.stderr
            )
            continue
        train, test = split(pd.read_csv(path).iloc[:, columns].to_numpy(float))
        flow = tl.SplineFlow(device=options.device)
        took = seconds(flow.fit, train, progress=False)
        row = {"data": name, "nats": flow.log_prob(test).mean(), "seconds": took}
        if options.zuko and options.device == "cpu":
            began = time.perf_counter()
            row["zuko, nats"] = options.zuko.test_log_likelihood(train, test)
            row["zuko, s"] = time.perf_counter() - began
        yield row


def startup(options):
    """A new process that imports the package, fits for ten steps, and calls log_prob."""
    program = (
        "import numpy as np, tsnn_lab as tl; x = np.random.default_rng(0).normal(size=(2000, 8));"
        "tl.SplineFlow(steps=10).fit(x, progress=False).log_prob(x)"
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "TSNN_LAB_CACHE_DIR": cache, "TSNN_LAB_DEVICE": options.device}
        for state in ("empty", "warm"):
            took = seconds(
                subprocess.run, [sys.executable, "-c", program], env=environment, check=True
            )
            yield {"cache": state, "seconds": took}


def main():
    parts = {part.__name__: part for part in (step, queries, quality, startup)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--data", type=Path, help="a folder that holds tables/htru2.csv and the rest"
    )
    parser.add_argument("--json", help="also write the results here")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    options.zuko = None
    if installed("zuko") and not options.no_peers:
        import zuko_peer

        options.zuko = zuko_peer
    report = Report(options.device, options.json)
    options.device = report.kind
    for name in options.parts or parts:
        report.table(name, parts[name](options))


if __name__ == "__main__":
    main()
