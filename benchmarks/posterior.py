"""NeuralPosterior on the tasks of simulators.py, beside sbi. See docs/benchmarks.md."""

import contextlib
import os
import tempfile
import time
from functools import partial

import numpy as np
from report import data_file, installed, main, seconds
from simulators import TASKS, observation
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier

import tsnn_lab as tl

SIMULATIONS = DRAWS = 10_000
FOLDS = int(os.environ.get("C2ST_FOLDS", 5))
"""How many of the five folds are scored. Each gives the same figure on average."""


def c2st(reference, draws):
    """The classifier two-sample test, with sbibm's settings."""
    rows = (np.r_[reference, draws] - reference.mean(axis=0)) / reference.std(axis=0, ddof=1)
    labels = np.r_[np.zeros(len(reference)), np.ones(len(draws))]
    classifier = MLPClassifier((10 * rows.shape[1],) * 2, max_iter=10_000, random_state=1)
    folds = list(KFold(5, shuffle=True, random_state=1).split(rows))[:FOLDS]
    return cross_val_score(classifier, rows.astype(np.float32), labels, cv=folds).mean()


def simulations(task):
    rng = np.random.default_rng(0)
    parts = task.prior if isinstance(task.prior, list) else [task.prior]
    theta = np.column_stack([part.rvs(SIMULATIONS, random_state=rng) for part in parts])
    return theta, task.simulator(theta, rng)


def row(name, scores, times):
    each = " ".join(f"{score:.3f}" for score in scores)
    return {"task": name, "C2ST": np.mean(scores), "seconds": np.mean(times), "each": each}


def amortised(options):
    """One fit for all ten observations. The seconds include any compiling."""
    for name, task in TASKS.items() if data_file(options, "sbibm") else ():
        posterior, pairs = tl.NeuralPosterior(device=options.device), simulations(task)
        took = seconds(posterior.fit, *pairs, prior=task.prior, progress=False)
        cases = [observation(options.data, name, number) for number in range(1, 11)]
        yield row(name, [c2st(true, posterior.sample(DRAWS, x, seed=0)) for x, true in cases], took)


def speed(options):
    """The seconds of an amortised fit whose kernels are compiled."""
    for name, task in TASKS.items():
        fit = partial(tl.NeuralPosterior.fit, prior=task.prior, progress=False)
        fit(tl.NeuralPosterior(steps=1, device=options.device), *(pairs := simulations(task)))
        yield {
            "task": name,
            "seconds": seconds(fit, tl.NeuralPosterior(device=options.device), *pairs),
        }


def rounds(options):
    """A fit for each of the first three observations. The seconds include the simulator's."""
    for name, task in TASKS.items() if data_file(options, "sbibm") else ():
        scores, times = [], []
        for number in (1, 2, 3):
            x, true = observation(options.data, name, number)
            posterior = tl.NeuralPosterior(simulations=SIMULATIONS, device=options.device)
            settings = {"prior": task.prior, "observed": x, "progress": False}
            times.append(seconds(posterior.fit, task.simulator, **settings))
            scores.append(c2st(true, posterior.sample(DRAWS, seed=0)))
        yield row(name, scores, times)


def sbi(options):
    """The time of sbi's default NPE, which is one flow, on the CPU."""
    if options.no_peers or not installed("sbi"):
        return
    import torch
    from sbi.inference import NPE

    for name in ("two_moons", "slcp"):
        torch.manual_seed(0)
        theta, x = (torch.tensor(array, dtype=torch.float32) for array in simulations(TASKS[name]))
        began = time.perf_counter()
        with tempfile.TemporaryDirectory() as logs, contextlib.chdir(logs):
            NPE(show_progress_bars=False).append_simulations(theta, x).train()
        yield {"task": name, "seconds": time.perf_counter() - began}


if __name__ == "__main__":
    main(__doc__, [amortised, speed, rounds, sbi])
