"""A flow's natural picture."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from tsnn_lab import plot
from tsnn_lab.base._checks import Seed, generator
from tsnn_lab.base._errors import InputError
from tsnn_lab.base._types import Floats
from tsnn_lab.data._samples import Samples
from tsnn_lab.recipes.flow._evaluate import FlowDensity

_AVERAGED_CONTEXTS = 24


class _OverContexts:
    """A conditional flow averaged over some contexts: the density of its columns alone."""

    def __init__(self, model: Any, density: FlowDensity, contexts: Floats) -> None:
        self.columns, self.support = model.columns, model.support
        self._density = density
        self._contexts = contexts

    def log_prob(self, x: Floats) -> Floats:
        # A curve has few points, so it can afford many contexts.
        count = max(_AVERAGED_CONTEXTS, 300_000 // max(len(x), 1))
        distinct, repeats = np.unique(self._contexts, axis=0, return_counts=True)
        if len(distinct) > count:
            ranks = (np.arange(count) + 0.5) / count * len(self._contexts)
            distinct, repeats = (
                distinct[np.searchsorted(repeats.cumsum(), ranks)],
                np.ones(count, int),
            )
        log_probs = [self._density.log_prob(x, context[None]) for context in distinct]
        return np.asarray(logsumexp(log_probs, axis=0, b=(repeats / repeats.sum())[:, None]))

    def sample(self, n: int, seed: Seed = None) -> Floats:
        rng = generator(seed)
        return self._density.sample(rng.choice(self._contexts, n), rng)


def draw(
    model: Any,
    density: FlowDensity,
    points: Floats | None,
    averaged_over: Samples | None,
    context: Any,
    ax: Any,
    options: dict[str, Any],
) -> Any:
    shown = (
        model
        if averaged_over is None
        else _OverContexts(model, density, averaged_over.context.values)
    )
    dims = len(model.support)
    if dims <= 2:
        return (plot.curve if dims == 1 else plot.heatmap)(
            shown, points, context=context, ax=ax, **options
        )
    if ax is not None:
        raise InputError(
            f"A flow of {dims} columns is drawn on several panels, so it takes fig=, not ax=."
        )
    return plot.corner(shown, points, context=context, **options)
