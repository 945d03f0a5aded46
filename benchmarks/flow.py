"""SplineFlow's speed and quality, beside zuko where it is installed. See docs/benchmarks.md."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import small_tables
from report import data_file, installed, main, seconds

import tsnn_lab as tl
from tsnn_lab import flows, nn, train

TABLES = {
    "htru2": slice(0, 8),
    "earthquakes_23k": slice(1, 3),
    "eight_schools": slice(0, 10),
}
SHAPE = {"layers": 6, "bins": 8, "hidden": (64, 64)}


def zuko(options, devices=("cpu",)):
    if options.no_peers or options.device not in devices or not installed("zuko"):
        return None
    import zuko_peer

    return zuko_peer


def eight_dimensional(rows):
    x = np.random.default_rng(0).normal(size=(rows, 8))
    x[:, 4:] = 0.3 * x[:, 4:] + np.sin(2 * x[:, :4])
    return x


def split(x):
    x = np.unique(x, axis=0)
    x = x[np.random.default_rng(0).permutation(len(x))]
    return x[: len(x) * 4 // 5], x[len(x) * 4 // 5 :]


def step(options):
    """Wall time of the training loop of `fit`, with progress and validation, over its steps."""
    x, cpu = eight_dimensional(100_000), options.device == "cpu"
    for batch in (512, 4096) if cpu else (512, 4096, 16384):
        steps = 1_000_000 // batch if cpu else 10_000
        flow = tl.SplineFlow(**SHAPE, steps=2, batch_size=batch, device=options.device)
        flow.fit(x, progress=False).set_params(steps=steps)
        ours = np.median([flow.fit(x).history.seconds for _ in range(3)]) / steps
        assert flow.history.steps == steps, flow.history
        peer = zuko(options, ("cpu", "cuda"))
        peer = peer and peer.step_seconds(x, batch, options.device)
        yield {
            "batch": batch,
            "step, ms": ours * 1e3,
            "zuko, ms": peer and peer * 1e3,
            "ratio": peer and peer / ours,
        }


def by_hand(options):
    """A step of the recipe's flow, and of one with the same layers that is built from parts."""
    x, steps = eight_dimensional(100_000), 2000 if options.device == "cpu" else 10_000
    recipe = tl.SplineFlow(**SHAPE, steps=0, batch_size=512, device=options.device).fit(x)
    layer = flows.Coupling(flows.Spline(bins=8), nn.MLP((64, 64), "silu"))
    pairs = flows.Stack(flows.Chain(flows.LinearMixing(), layer, layer), layers=3)
    models = {"recipe": recipe.density, "by hand": flows.Flow(pairs, dim=8, device=options.device)}
    settings = {"optimizer": recipe.config["optimizer"], "batch_size": 512}
    for name, model in models.items():
        times = []
        for _ in range(3):
            trainer = train.Trainer(model, train.MaximumLikelihood(), train.Rows(x), **settings)
            times.append(trainer.run(steps).seconds)
        yield {"flow": name, "step, ms": np.median(times) / steps * 1e3}


def queries(options):
    """A million rows, as NumPy arrays and on the device, and one row at a time."""
    x = eight_dimensional(1_000_000)
    flow = tl.SplineFlow(**SHAPE, steps=100, device=options.device).fit(x[:10_000], progress=False)
    points, out = (tl.to_device(array, options.device) for array in (x, x[:, 0]))
    peers = zuko(options).query_seconds(x) if zuko(options) else [None] * 2
    for name, call, count, peer in [
        ("log_prob", lambda: flow.log_prob(x), 1, peers[0]),
        ("sample", lambda: flow.sample(len(x)), 1, peers[1]),
        ("log_prob of device rows", lambda: flow.log_prob(points, out=out).wait(), 1, None),
        ("log_prob of one row", lambda: [flow.log_prob(row) for row in x[:1000]], 1000, None),
        ("log_prob of 32 rows", lambda: [flow.log_prob(x[:32]) for _ in range(100)], 100, None),
    ]:
        own = np.median([seconds(call) for _ in range(6)][1:]) / count
        yield {"call": name, "ms": 1e3 * own, "zuko, ms": peer and 1e3 * peer}


def quality(options):
    """Test log-likelihood with no settings, and the time of the fit with its kernels compiled."""
    tl.precompile(options.device)
    for name, columns in TABLES.items():
        if not (path := data_file(options, f"tables/{name}.csv")):
            continue
        rows, test = split(pd.read_csv(path).iloc[:, columns].to_numpy(float))
        flow = tl.SplineFlow(device=options.device)
        took = seconds(flow.fit, rows, progress=False)
        row = {"data": name, "nats": flow.log_prob(test).mean(), "seconds": took}
        row["members"] = flow.config["members"]
        row["their mean, nats"] = flow.density.ensemble.log_prob(test).mean()
        if zuko(options):
            began = time.perf_counter()
            row["zuko, nats"] = zuko(options).test_log_likelihood(rows, test)
            row["zuko, s"] = time.perf_counter() - began
        yield row


def small(options):
    """Test log-likelihood with no settings on short tables, less that of the best classic method.
    The error is that of the mean difference over the test rows."""
    for name, table in small_tables.tables(options):
        for rows, test in small_tables.splits(table):
            flow = tl.SplineFlow(device=options.device)
            tl.SplineFlow(steps=1, members=2, device=options.device).fit(rows, progress=False)
            took = seconds(flow.fit, rows, progress=False)
            classic = small_tables.classic_log_probs(rows, test)
            best = max(classic, key=lambda method: classic[method].mean())
            gains = flow.log_prob(test) - classic[best]
            yield {
                "data": name,
                "rows": len(rows),
                "best": best,
                "its nats": classic[best].mean(),
                "gain": gains.mean(),
                "error": gains.std() / np.sqrt(len(gains)),
                "seconds": took,
            }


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


def first_picture(options):
    """From `import tsnn_lab` in a new notebook kernel until a default live fit shows a picture."""
    from jupyter_client.manager import run_kernel

    program = "import tsnn_lab as tl; tl.SplineFlow().fit(tl.datasets.load('moons'), live=True)"
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "TSNN_LAB_CACHE_DIR": cache, "TSNN_LAB_DEVICE": options.device}
        for state in ("empty", "only the device's trial", "warm"):
            with run_kernel(env=environment) as kernel:
                began = time.perf_counter()
                kernel.execute(program)
                while "image/jpeg" not in kernel.get_iopub_msg(300)["content"].get("data", ""):
                    pass
                yield {"cache": state, "seconds": time.perf_counter() - began}
            if state == "empty":
                for command in (["cache", "clear"], ["doctor"]):
                    words = [sys.executable, "-m", "tsnn_lab", *command]
                    subprocess.run(words, env=environment, check=True, capture_output=True)


def scaling(options):
    """A fit with no settings on 8-D rows, each in a new process. Memory includes the data."""
    program = (
        "import report, sys, flow, tsnn_lab as tl; x = flow.eight_dimensional(int(sys.argv[1]));"
        "[tl.SplineFlow(steps=1, members=k).fit(x[:2000], progress=False) for k in (1, 2)];"
        "model = tl.SplineFlow();"
        "print(flow.seconds(model.fit, x, progress=False), model.history.steps,"
        "report.peak_megabytes())"
    )
    environment = {**os.environ, "TSNN_LAB_DEVICE": options.device}
    for rows in (10_000, 100_000, 1_000_000):
        command = [sys.executable, "-c", program, str(rows)]
        printed = subprocess.check_output(command, env=environment, cwd=os.path.dirname(__file__))
        took, steps, megabytes = map(float, printed.split())
        yield {"rows": rows, "steps": int(steps), "seconds": took, "peak memory, MB": megabytes}


def streaming(options):
    """One pass of training and one of `log_prob` over a Parquet file, each in a new process."""
    for rows in (1_000_000, 10_000_000, 100_000_000):
        command = [sys.executable, os.path.join(os.path.dirname(__file__), "streamed.py")]
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "rows.parquet")
            subprocess.run([*command, path, "write", str(rows)], check=True)
            printed = subprocess.check_output([*command, path, "read", options.device])
        names = "training, s", "log_prob, s", "nats", "peak memory, MB"
        yield {"rows": rows, **dict(zip(names, map(float, printed.split()), strict=True))}


if __name__ == "__main__":
    parts = [step, by_hand, queries, quality, small, startup, first_picture, scaling, streaming]
    main(__doc__, parts)
