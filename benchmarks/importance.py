"""ImportanceSampler, beside vegas and MadNIS where they are installed. See docs/benchmarks.md."""

import time
import warnings

import integrator_peers
import numpy as np
from integrands import INTEGRANDS, circles
from report import data_file, installed, main, seconds

import tsnn_lab as tl

EVALS = 1_024_000
POINTS = 200_000
PEERS = {"vegas": integrator_peers.train_vegas, "madnis": integrator_peers.train_madnis}


def scaled_error(values, truth):
    return np.sqrt(np.mean((np.array(values) / truth - 1) ** 2) * POINTS)


def integrals(options):
    """RMS relative error times the root of the points, over 200 seeds; 20 for a peer."""
    for name, (function, dims, truth) in INTEGRANDS.items():
        sampler, box = tl.ImportanceSampler(steps=1, device=options.device), [(0, 1)] * dims
        sampler.fit(function, box, progress=False).set_params(steps=None, evals=EVALS)
        took = seconds(sampler.fit, function, box, progress=False)
        with warnings.catch_warnings(action="ignore", category=tl.TrainingWarning):
            found = [sampler.integrate(POINTS, seed=seed) for seed in range(200)]
        row = {
            "integrand": name,
            "error": scaled_error([integral.value for integral in found], truth),
            "covered": np.mean([abs(i.value - truth) < 2 * i.error for i in found]),
            "doubted": np.mean([not integral.reliable for integral in found]),
            "training, s": took,
        }
        for peer, train in PEERS.items():
            if installed(peer) and not options.no_peers:
                began = time.perf_counter()
                integrate = train(function, dims, EVALS)
                row[f"{peer}, s"] = time.perf_counter() - began
                row[f"{peer}, error"] = scaled_error([integrate(POINTS) for _ in range(20)], truth)
        yield row


def sky(options):
    """The effective share of a million independent draws."""
    if path := data_file(options, "environments/rooitou_park_1k.hdr"):
        for seed in range(5):
            sampler = tl.ImportanceSampler(seed=seed, device=options.device)
            integral = sampler.fit(path, progress=False).integrate(10**6, method="random", seed=0)
            yield {"seed": seed, "effective share": integral.ess / integral.n}


def sampling(options):
    """Draws with their densities, into device arrays, from a default 2-D proposal."""
    rows = 1 << (19 if options.device == "cpu" else 24)
    sampler = tl.ImportanceSampler(precision="half", device=options.device)
    sampler.fit(circles, [(0, 1)] * 2, progress=False)
    out = [tl.to_device(np.empty(shape, "f4"), options.device) for shape in ((rows, 2), rows)]
    times = [
        seconds(lambda: sampler.sample_and_log_prob(rows, out=out)[0].wait()) for _ in range(7)
    ]
    yield {"millions a second": rows / np.median(times) / 1e6}


if __name__ == "__main__":
    main(__doc__, [integrals, sky, sampling])
