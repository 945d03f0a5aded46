"""A flow's figures on test rows, beside those of baselines and of the real data."""

import contextlib
from collections.abc import Callable, Sequence
from typing import SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab import metrics
from tsnn_lab.base import Floats, InputError, Report, Seed, TrainingWarning, generator, warn
from tsnn_lab.data import Encoded, Samples, real_array
from tsnn_lab.flows import Flow
from tsnn_lab.metrics import Estimate
from tsnn_lab.recipes.flow._baselines import Baseline

_MIN_ROWS = 8
_MAX_ROWS = 10_000
"""The most rows that the baselines are fitted to and that the sample distances use."""
_LIKELIHOOD = "log-likelihood"
_REAL = "real data"
Figures = dict[str, SupportsFloat]


class FlowDensity:
    """A flow with a `Baseline`'s methods. Its contexts are encoded already, as in `Samples`."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def log_prob(self, x: Floats, context: Floats) -> Floats:
        return np.asarray(self._flow.log_prob(x, Encoded(context) if context.size else None))

    def sample(self, context: Floats, rng: np.random.Generator) -> Floats:
        n, given = (None, Encoded(context)) if context.size else (len(context), None)
        return np.asarray(self._flow.sample(n, given, seed=rng))


Density = FlowDensity | Baseline


def evaluate(
    density: Flow,
    test: Samples,
    seen: Samples | None,
    true_log_prob: Callable[..., ArrayLike] | None,
    seed: Seed,
) -> Report:
    if len(test) < _MIN_ROWS:
        raise InputError(f"evaluate needs at least {_MIN_ROWS} test rows, got {len(test)}.")
    rng = generator(seed)
    some = test.draw(_MAX_ROWS, rng)
    # Models draw at the second half's contexts, and are compared with the first half as it is.
    first, second = some.take(slice(len(some) // 2)), some.take(slice(len(some) // 2, None))
    basis = second if seen is None else seen.draw(_MAX_ROWS, rng)
    flow = FlowDensity(density)
    models: dict[str, Density] = {"flow": flow}
    for name, kde in (("Gaussian", False), ("KDE", True)):
        models[name] = Baseline(basis.x.values, basis.context.values, kde)

    scored = first if seen is None else test if len(test) <= _MAX_ROWS else some
    likelihoods = {
        name: _likelihood(model, test if model is flow else scored)
        for name, model in models.items()
    }
    rows: dict[str, Figures] = {_LIKELIHOOD: dict(likelihoods)}
    training = None if seen is None else _likelihood(flow, basis)
    if training is not None:
        rows[f"{_LIKELIHOOD}, training rows"] = {"flow": training}
    draws = {name: model.sample(second.context.values, rng) for name, model in models.items()}
    if true_log_prob is not None:
        for name, model in models.items():
            divergences = _divergences(model, true_log_prob, first, second, draws[name])
            for label, divergence in divergences.items():
                rows.setdefault(label, {})[name] = divergence
    labels = density.schema.names or [f"column {i}" for i in range(density.dim)]
    steps, distance_seed = density.marginals.jitter, int(rng.integers(2**32))
    real, other = (_spread(density, half.x.values, rng) for half in (first, second))
    for name, x in {**draws, _REAL: other}.items():
        pair = np.hstack([real, first.context.values]), np.hstack([x, second.context.values])
        for label, value in _distances(*pair, labels, distance_seed).items():
            rows.setdefault(label, {})[name] = value

    rivals = {"flow": likelihoods["flow"]} if density.point_masses else likelihoods
    warnings = _warnings(rivals, training, density.dim)
    if warnings:
        warn(" ".join(warnings), TrainingWarning)
    notes = _notes(len(first), seen, steps)
    if density.point_masses:
        notes.append(
            "The flow gives a point mass its probability and the baselines give it a density, so "
            "their log-likelihoods cannot be compared."
        )
    return Report(f"SplineFlow on {len(test):,} test rows", rows, notes, warnings)


def _spread(flow: Flow, x: Floats, rng: np.random.Generator) -> Floats:
    """Moves rounded values within their step, as training does, but not the point masses."""
    marginals = flow.marginals
    offsets = marginals.jitter * rng.uniform(-0.5, 0.5, x.shape)
    return np.where(marginals.on_masses(marginals.scale(x)), x, x + offsets)


def _likelihood(model: Density, samples: Samples) -> Estimate:
    log_probs = model.log_prob(samples.x.values, samples.context.values)
    return metrics.log_likelihood(log_probs, weights=samples.weights)


def _divergences(
    model: Density, truth: Callable[..., ArrayLike], real: Samples, at: Samples, draws: Floats
) -> dict[str, Estimate]:
    def both(x: Floats, context: Floats) -> tuple[Floats, Floats]:
        true = real_array(truth(x, context) if context.size else truth(x), "true_log_prob's result")
        if true.size != len(x):
            raise InputError(
                f"true_log_prob must give a value for each of {len(x)} rows, got {true.shape}."
            )
        return true.ravel(), model.log_prob(x, context)

    at_real = both(real.x.values, real.context.values)
    return {
        "KL divergence": metrics.kl_divergence(*at_real),
        "JS divergence": metrics.js_divergence(*at_real, *both(draws, at.context.values)),
    }


def _distances(real: Floats, other: Floats, labels: Sequence[str], seed: int) -> Figures:
    """Distances between two samples, in units of the real rows' spread for every model alike."""
    lower, centre, upper = np.quantile(real, [0.16, 0.5, 0.84], axis=0)
    extent = np.ptp(real, axis=0)
    spread = np.where(upper > lower, (upper - lower) / 2, extent + (extent == 0))
    real, other = (real - centre) / spread, (other - centre) / spread
    figures: Figures = {}
    with contextlib.suppress(InputError):  # too few distinct rows to train a classifier on
        figures["classifier accuracy"] = metrics.c2st(real, other, quick=True, seed=seed)
    bandwidth = np.sqrt(real.shape[1]) / 2
    figures["MMD²"] = metrics.mmd(real, other, bandwidth=bandwidth, standardize=False, seed=seed)
    figures["sliced Wasserstein"] = metrics.sliced_wasserstein(real, other, p=1, seed=seed)
    gaps = metrics.ks(real, other).tolist()
    return figures | {f"KS, {label}": gap for label, gap in zip(labels, gaps, strict=False)}


def _warnings(likelihoods: dict[str, Estimate], training: Estimate | None, dims: int) -> list[str]:
    test = likelihoods["flow"]
    if not np.isfinite(test.value):
        return ["Some test rows are outside the flow's bounds."]
    warnings = []
    if training is not None:
        gap = training.value - test.value
        if gap > 0.15 * dims + 0.1 + 2 * np.hypot(test.error, training.error):
            warnings.append(
                f"The flow is overfitting, or the test rows differ from the training rows: it "
                f"scores {gap:.3g} nats higher on those. More rows or a smaller flow would help."
            )
    for name, baseline in likelihoods.items():
        if baseline.value - test.value > 2 * np.hypot(test.error, baseline.error) + 0.02 * dims:
            warnings.append(f"The {name} baseline fits the test rows better than the flow does.")
    return warnings


def _notes(half: int, seen: Samples | None, steps: Floats) -> list[str]:
    notes = [
        "Log-likelihood: nats a row, ± one standard error; higher is better.",
        f"The distances compare {half:,} test rows with as many draws; lower is better. A perfect "
        f"model would match '{_REAL}', the other half of the test rows.",
    ]
    if seen is None:
        notes.append(
            "Without the training rows (train=), the baselines saw only half of the test rows."
        )
    if steps.any():
        notes.append("For the distances, rounded columns were spread over their step.")
    return notes
