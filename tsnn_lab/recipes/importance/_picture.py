"""A sampler's natural picture, from evaluations that training has made already."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from tsnn_lab.base._errors import InputError
from tsnn_lab.data._columns import as_list, position
from tsnn_lab.data._context import Encoded
from tsnn_lab.plot._proposal import curves, maps
from tsnn_lab.recipes.importance._blocks import Floats
from tsnn_lab.recipes.importance._evaluator import Draws
from tsnn_lab.recipes.importance._objective import Problem
from tsnn_lab.recipes.importance._places import SPHERE_LABELS, directions_at, limits_of, places_of
from tsnn_lab.recipes.importance._queries import ProposalQueries

_SIDE = 320
_BINS = 48
_DRAWS = 200_000


def draw(queries: ProposalQueries, problem: Problem | None, columns: Any, fig: Any) -> Any:
    if problem is None or problem.replay is None or not problem.replay.rounds:
        raise InputError(
            "The picture needs the evaluations of fit or train, which this sampler does not hold. "
            "Plot its draws with tsnn_lab.plot.corner(sampler.sample(20_000))."
        )
    structure, stored = queries.structure, problem.replay.stored()
    if stored.log_weights.max() == -np.inf:
        raise InputError("The target was zero at every point, so there is nothing to draw.")
    dims, names = structure.shape.dims, structure.schema.names
    shown = range(min(dims, 2)) if columns is None else as_list(columns)
    at = [position(key, names, dims, "columns") for key in shown]
    if not 1 <= len(at) <= 2:
        raise InputError(f"columns must name one or two dimensions, got {columns!r}.")
    weights = np.exp(stored.log_weights - stored.log_weights.max())
    places = places_of(stored.points, structure.sphere)
    limits = limits_of(places, weights, structure)
    exact = len(at) == dims and not structure.shape.context
    panels = (_pointwise if exact else _binned)(queries, problem, stored, at, limits[at])
    known = SPHERE_LABELS if structure.sphere else names
    labels = [known[i] if known else f"x{i}" for i in at]
    if len(at) == 1:
        return curves(*panels, limits[at[0]], labels[0], fig)
    upside_down = problem.target.is_image and not structure.sphere
    return maps(*panels, limits[at], labels, upside_down, fig)


def _pointwise(
    queries: ProposalQueries, problem: Problem, stored: Draws, at: list[int], limits: Floats
) -> tuple[Floats, Floats, Floats]:
    """The target at each pixel's nearest evaluation, the proposal, and their ratio there."""
    structure = queries.structure
    centres = [np.linspace(low, high, 2 * _SIDE + 1)[1::2] for low, high in limits]
    grid = np.stack(np.meshgrid(*centres), axis=-1)
    pixels = grid.reshape(-1, len(at))[:, np.argsort(at)]
    pixels, unit = (
        (directions_at(pixels), 1)
        if structure.sphere
        else (pixels, np.ptp(limits, axis=1)[np.argsort(at)])
    )
    nearest = KDTree(stored.points / unit).query(pixels / unit)[1]
    largest = stored.log_weights.max()
    log_weights = stored.log_weights - largest
    log_weights -= np.log(np.exp(log_weights).mean())
    log_target = (log_weights + stored.log_densities + structure.log_constant)[nearest]
    log_ratio = log_target - queries.log_prob(stored.points[nearest], None, None)
    logs = log_target, queries.log_prob(pixels, None, None), log_ratio
    target, proposal, ratio = (np.exp(values).reshape(grid.shape[:-1]) for values in logs)
    return target, proposal, ratio


def _binned(
    queries: ProposalQueries, problem: Problem, stored: Draws, at: list[int], limits: Floats
) -> tuple[Floats, Floats, Floats]:
    """Histograms over the chosen dimensions, averaged over the others and over the contexts."""
    structure, rng = queries.structure, np.random.default_rng(0)
    weights = np.exp(stored.log_weights - stored.log_weights.max())
    if stored.contexts.size:
        group = np.unique(stored.contexts, axis=0, return_inverse=True)[1].ravel()
        weights *= (np.bincount(group) / np.maximum(np.bincount(group, weights), 1e-300))[group]
        given = Encoded(rng.choice(stored.contexts, _DRAWS))
        draws = queries.sample(None, given, rng, None, with_log_probs=False)[0]
    else:
        draws = queries.sample(_DRAWS, None, rng, None, with_log_probs=False)[0]

    def histogram(points: Floats, weights: Floats | None) -> Floats:
        places = places_of(points, structure.sphere)[:, at]
        return np.histogramdd(places, _BINS, limits.tolist(), True, weights)[0].T

    target, proposal = histogram(stored.points, weights), histogram(draws, None)
    enough = proposal > 10 * proposal.sum() / _DRAWS
    return target, proposal, np.where(enough, target / np.where(enough, proposal, 1), np.nan)
