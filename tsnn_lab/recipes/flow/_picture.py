"""A flow's natural picture."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from scipy.special import logsumexp

from tsnn_lab import plot
from tsnn_lab.base import Data, Floats, InputError, Seed, generator
from tsnn_lab.data import open_table, read
from tsnn_lab.flows import Flow
from tsnn_lab.plot.parts import AnyFigure
from tsnn_lab.recipes.flow._evaluate import FlowDensity
from tsnn_lab.recipes.flow._model import SplineFlow

_AVERAGED_CONTEXTS = 24


class _OverContexts:
    """A conditional flow averaged over some contexts: the density of its columns alone."""

    def __init__(self, flow: Flow, contexts: Floats) -> None:
        self.columns, self.support = flow.columns, flow.support
        self._density, self._contexts = FlowDensity(flow), contexts

    def log_prob(self, x: Floats) -> Floats:
        # A curve has few points, so it can afford many contexts.
        count = max(_AVERAGED_CONTEXTS, 300_000 // max(len(x), 1))
        distinct, repeats = np.unique(self._contexts, axis=0, return_counts=True)
        if len(distinct) > count:
            ranks = (np.arange(count) + 0.5) / count * len(self._contexts)
            distinct = distinct[np.searchsorted(repeats.cumsum(), ranks)]
            repeats = np.ones(count, int)
        log_probs = [self._density.log_prob(x, context[None]) for context in distinct]
        return np.asarray(logsumexp(log_probs, axis=0, b=(repeats / repeats.sum())[:, None]))

    def sample(self, n: int, seed: Seed = None) -> Floats:
        rng = generator(seed)
        return self._density.sample(rng.choice(self._contexts, n), rng)


def draw(
    model: SplineFlow, data: Data, context: Data, ax: Axes | None, options: dict[str, object]
) -> Axes | AnyFigure:
    flow, held = model.density, model.fitted.data
    seen = None if held is None or context is not None else held.shown
    shown: SplineFlow | _OverContexts = model
    if flow.context and context is None:
        if data is not None and (seen is None or flow.schema.context.names):
            seen = read(flow.schema, data, "data")
        if seen is None:
            raise InputError("To plot a loaded conditional flow, pass context= or its data.")
        shown = _OverContexts(flow, seen.context.values)
    points = None if seen is None else seen.x.values
    if data is not None:
        points = flow.schema.points(open_table(data), "data").values
    if flow.dim > 2 and ax is not None:
        raise InputError(
            f"A flow of {flow.dim} columns is drawn on several panels, so it takes fig=, not ax=."
        )
    function: Callable[..., Axes | AnyFigure] = plot.corner
    if flow.dim <= 2:
        function, options = plot.curve if flow.dim == 1 else plot.heatmap, options | {"ax": ax}
    return function(shown, points, context=context, **options)
