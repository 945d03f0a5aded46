"""ImportanceSampler's log evidence, beside nautilus and dynesty where they are installed."""

import time
import warnings

import numpy as np
from evidence_problems import HIDDEN, STANDARD, random_problem
from report import installed, main

import tsnn_lab as tl

PEER_SECONDS = {"nautilus": 300, "dynesty": 60}
"""A peer is stopped after this long."""
RANDOM_PROBLEMS = 50


def ours(problem, options, **settings):
    """The estimate and the calls that it took."""
    sampler = tl.ImportanceSampler(device=options.device, **settings)
    with warnings.catch_warnings(action="ignore", category=tl.TrainingWarning):
        sampler.fit(problem.log_likelihood, prior=problem.prior, log=True, progress=False)
    return sampler.evidence(), sampler.evals_used


def from_unit_cube(problem):
    """The parameters of each of these problems share one prior."""
    return problem.prior[0].ppf


def nautilus(problem):
    from nautilus import Sampler

    dims, likelihood = len(problem.prior), problem.log_likelihood
    sampler = Sampler(from_unit_cube(problem), likelihood, dims, vectorized=True, seed=0)
    has_ended = sampler.run(timeout=PEER_SECONDS["nautilus"])
    return (sampler.log_z, sampler.n_eff**-0.5) if has_ended else None, sampler.n_like


def dynesty(problem):
    from dynesty import NestedSampler

    low, high = problem.prior[0].support()
    to_point = (lambda u: low + (high - low) * u) if high < np.inf else from_unit_cube(problem)
    began, rng = time.perf_counter(), np.random.default_rng(0)
    sampler = NestedSampler(
        lambda x: problem.log_likelihood(x[None])[0], to_point, len(problem.prior), rstate=rng
    )
    for _ in sampler.sample(dlogz=0.5):
        if time.perf_counter() - began > PEER_SECONDS["dynesty"]:
            return None, sampler.ncall
    sampler.add_final_live(print_progress=False)
    return (sampler.results.logz[-1], sampler.results.logzerr[-1]), sampler.ncall


def row(name, problem, method, run):
    began = time.perf_counter()
    estimate, calls = run(problem)
    if isinstance(estimate, tl.Integral):
        estimate = estimate.log_value, estimate.log_error
    return {
        "problem": name,
        "method": method,
        "off by": estimate and estimate[0] - problem.log_evidence,
        "stated error": estimate and estimate[1],
        "calls": calls,
        "seconds": time.perf_counter() - began,
    }


def defaults(options):
    """The seconds include any compiling."""
    for name, problem in (STANDARD | HIDDEN).items():
        yield row(name, problem, "default", lambda problem: ours(problem, options))


def frugal(options):
    """With the error that nautilus aims at."""
    for name, problem in STANDARD.items():
        yield row(name, problem, "error=0.01", lambda problem: ours(problem, options, error=0.01))


def peers(options):
    """Each has its defaults. One that was stopped has no estimate."""
    for name, problem in STANDARD.items():
        for peer in (nautilus, dynesty):
            if installed(peer.__name__):
                with warnings.catch_warnings(action="ignore"):
                    yield row(name, problem, peer.__name__, peer)


def coverage(options):
    """Random targets of 2 to 16 dimensions, with default settings."""
    for seed in range(RANDOM_PROBLEMS):
        problem = random_problem(seed)
        found, calls = ours(problem, options, seed=seed)
        off = found.log_value - problem.log_evidence
        yield {
            "seed": seed,
            "dims": len(problem.prior),
            "off by": off,
            "in errors": off / found.log_error,
            "reliable": found.reliable,
            "calls": calls,
        }


if __name__ == "__main__":
    main(__doc__, [defaults, frugal, peers, coverage])
