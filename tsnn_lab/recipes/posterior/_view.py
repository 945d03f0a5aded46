"""The posterior for one observation, beside the estimates for simulations that were held back."""

import numpy as np

from tsnn_lab.base import Floats
from tsnn_lab.recipes.posterior._model import NeuralPosterior
from tsnn_lab.recipes.posterior._picture import limits_of
from tsnn_lab.widgets import pictures
from tsnn_lab.widgets.tiles import BLUE, ORANGE, Mark, Tile
from tsnn_lab.widgets.views import Values, View, chosen_columns

_CASE, _OBSERVED = "data", "observed"
_CASES, _DOTS = 10, 300


class PosteriorView(View[NeuralPosterior]):
    data_argument = "(theta, x)"

    def __init__(self, model: NeuralPosterior) -> None:
        super().__init__()
        network, data = model.fitted.model, model.fitted.data
        self._names = network.labels
        self._theta, self._x = np.empty((0, network.dim)), np.empty((0, network.inputs.columns))
        if data is not None:
            self._theta, self._x = data.unseen.theta.values[-_DOTS:], data.unseen.x.values[-_DOTS:]
        self._cases: dict[str, tuple[Floats, Floats | None]] = {}
        if network.origin.observed is not None:
            self._cases[_OBSERVED] = network.origin.observed, None
        for i in range(min(_CASES, len(self._x)) * (network.origin.rounds == 1)):
            self._cases[f"simulation {i + 1}"] = self._x[i : i + 1], self._theta[i]
        self.offer(_CASE, list(self._cases))
        self.offer_columns(self._names)

    def tiles(self, model: NeuralPosterior, values: Values, fine: bool) -> list[Tile]:
        network, rng = model.fitted.model, np.random.default_rng(0)
        at = chosen_columns(self._names, values)
        names = [self._names[i] for i in at]
        if not self._cases:
            return [Tile("posterior", note="It needs an observation.")]
        case = values.get(_CASE, next(iter(self._cases)))
        x, truth = self._cases[case]
        draws = network.sample(24_000 if fine else 6000, x, rng)[0]
        limits = limits_of(network, draws)[at]
        density = pictures.of_draws(draws[:, at], limits, 64)
        title = f"posterior, {case}"
        if len(at) == 2:
            marks = [] if truth is None else _cross(truth[at], limits)
            first = Tile(title, pictures.heat(density, density), limits, names, marks)
        else:
            prior = pictures.of_draws(network.origin.prior_draws[:, at], limits, 24)
            curves = [
                pictures.curve(density, limits, BLUE, "posterior"),
                pictures.curve(prior, limits, ORANGE, "prior"),
            ]
            first = pictures.curves_tile(title, curves, limits, (names[0], "density"))
        if not len(self._x):
            return [first]
        medians = np.median(network.sample(31, self._x, rng), axis=1)
        title = f"{names[0]}, held back"
        return [first, pictures.parity_tile(title, self._theta[:, at[0]], medians[:, at[0]])]


def _cross(point: Floats, limits: Floats) -> list[Mark]:
    arms = 0.04 * np.diag(np.ptp(limits, axis=1))
    return [Mark(np.array([point - arm, point + arm]), ORANGE, 2) for arm in arms]
