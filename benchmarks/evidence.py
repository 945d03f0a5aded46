"""ImportanceSampler's log evidence on problems where it is known. See docs/benchmarks.md."""

import time
import warnings

from evidence_problems import HIDDEN, STANDARD, random_problem
from report import main

import tsnn_lab as tl

RANDOM_PROBLEMS = 50


def ours(problem, options, **settings):
    """The estimate and the calls that it took."""
    sampler = tl.ImportanceSampler(device=options.device, **settings)
    with warnings.catch_warnings(action="ignore", category=tl.TrainingWarning):
        sampler.fit(problem.log_likelihood, prior=problem.prior, log=True, progress=False)
    return sampler.evidence(), sampler.evals_used


def defaults(options):
    """The seconds include any compiling."""
    for name, problem in (STANDARD | HIDDEN).items():
        began = time.perf_counter()
        found, calls = ours(problem, options)
        yield {
            "problem": name,
            "off by": found.log_value - problem.log_evidence,
            "stated error": found.log_error,
            "calls": calls,
            "seconds": time.perf_counter() - began,
        }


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
    main(__doc__, [defaults, coverage])
