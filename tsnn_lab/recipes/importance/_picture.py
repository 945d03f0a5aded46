"""A sampler's natural picture, from evaluations that training has made already."""

import numpy as np
from scipy.spatial import KDTree

from tsnn_lab.base import Data, Floats, InputError
from tsnn_lab.data import Encoded, as_list, position
from tsnn_lab.plot.parts import AnyFigure
from tsnn_lab.recipes.importance._evaluator import Draws
from tsnn_lab.recipes.importance._plots import curves, maps
from tsnn_lab.recipes.importance._proposal import SPHERE_LABELS, Proposal
from tsnn_lab.recipes.importance._rounds import Problem

_SIDE = 320
_BINS = 48
_DRAWS = 200_000


def draw(
    proposal: Proposal, problem: Problem | None, columns: Data, fig: AnyFigure | None
) -> AnyFigure:
    if problem is None or problem.replay is None or not problem.replay.rounds:
        raise InputError(
            "The picture needs the evaluations of fit or train, which this sampler does not hold. "
            "Plot its draws with tsnn_lab.plot.corner(sampler.sample(20_000))."
        )
    stored = problem.replay.stored()
    if stored.log_weights.max() == -np.inf:
        raise InputError("The target was zero at every point, so there is nothing to draw.")
    dims, names = proposal.dim, proposal.schema.names
    shown = range(min(dims, 2)) if columns is None else as_list(columns)
    at = [position(key, names, dims, "columns") for key in shown]
    if not 1 <= len(at) <= 2:
        raise InputError(f"columns must name one or two dimensions, got {columns!r}.")
    limits = proposal.limits_of(proposal.places_of(stored.points), stored.weights())
    exact = len(at) == dims and not proposal.context
    panels = (_pointwise if exact else _binned)(proposal, stored, at, limits[at])
    known = SPHERE_LABELS if proposal.sphere else names
    labels = [known[i] if known else f"x{i}" for i in at]
    if len(at) == 1:
        return curves(*panels, limits[at[0]], labels[0], fig)
    upside_down = problem.target.is_image and not proposal.sphere
    return maps(*panels, limits[at], labels, upside_down, fig)


def _pointwise(
    proposal: Proposal, stored: Draws, at: list[int], limits: Floats
) -> tuple[Floats, Floats, Floats]:
    """The target at each pixel's nearest evaluation, the proposal, and their ratio there."""
    centres = [np.linspace(low, high, 2 * _SIDE + 1)[1::2] for low, high in limits]
    grid = np.stack(np.meshgrid(*centres), axis=-1)
    pixels = proposal.points_at(grid.reshape(-1, len(at))[:, np.argsort(at)])
    unit = 1 if proposal.sphere else np.ptp(limits, axis=1)[np.argsort(at)]
    nearest = KDTree(stored.points / unit).query(pixels / unit)[1]
    log_weights = stored.log_weights - stored.log_weights.max()
    log_weights -= np.log(np.exp(log_weights).mean())
    log_target = (log_weights + stored.log_densities + proposal.log_constant)[nearest]
    log_ratio = log_target - np.asarray(proposal.log_prob(stored.points[nearest]))
    logs = log_target, np.asarray(proposal.log_prob(pixels)), log_ratio
    target, density, ratio = (np.exp(values).reshape(grid.shape[:-1]) for values in logs)
    return target, density, ratio


def _binned(
    proposal: Proposal, stored: Draws, at: list[int], limits: Floats
) -> tuple[Floats, Floats, Floats]:
    """Histograms over the chosen dimensions, averaged over the others and over the contexts."""
    rng = np.random.default_rng(0)
    given = Encoded(rng.choice(stored.contexts, _DRAWS)) if stored.contexts.size else None
    draws = np.asarray(proposal.sample(_DRAWS if given is None else None, given, seed=rng))

    def histogram(points: Floats, weights: Floats | None) -> Floats:
        places = proposal.places_of(points)[:, at]
        return np.histogramdd(places, _BINS, limits.tolist(), True, weights)[0].T

    target, density = histogram(stored.points, stored.balanced_weights()), histogram(draws, None)
    enough = density > 10 * density.sum() / _DRAWS
    return target, density, np.where(enough, target / np.where(enough, density, 1), np.nan)
