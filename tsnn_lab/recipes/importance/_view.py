"""A sampler's target beside its proposal. The target is never called for a picture."""

import numpy as np

from tsnn_lab.base import Floats
from tsnn_lab.data import Encoded
from tsnn_lab.recipes.importance._evaluator import Draws
from tsnn_lab.recipes.importance._model import ImportanceSampler
from tsnn_lab.recipes.importance._proposal import SPHERE_LABELS
from tsnn_lab.widgets import pictures
from tsnn_lab.widgets.tiles import BLUE, ORANGE, RATIOS, Mark, Tile, centres, coloured
from tsnn_lab.widgets.views import Values, View, chosen_columns, column_names

_SHOW = "show"
_PROPOSAL, _RATIO, _DRAWS = "proposal", "target / proposal", "draws"
_KEPT = 60_000
"""The most evaluations that the target's picture is made from."""
_GROWTH = 2
"""That picture is remade when the evaluations have grown by this factor."""
_FAINTEST = 1e-6
_NO_TARGET = "The target shows once training has found where it is not zero."


class SamplerView(View[ImportanceSampler]):
    def __init__(self, model: ImportanceSampler) -> None:
        super().__init__()
        self.proposal, self.data = model.fitted.model, model.fitted.data
        proposal = self.proposal
        names = SPHERE_LABELS if proposal.sphere else proposal.schema.names
        self._names = column_names(names, proposal.dim, "x")
        self.offer(_SHOW, (_PROPOSAL, _RATIO, _DRAWS))
        if len(self._names) > 2:
            self.offer_columns(self._names)
        self._evaluations: Draws | None = None
        self.data_argument = "target" + ", context=..." * bool(proposal.context)
        self._rounds = 0
        self._limits: Floats | None = None
        self._targets: dict[tuple[int, ...], Floats] = {}

    def tiles(self, model: ImportanceSampler, values: Values, fine: bool) -> list[Tile]:
        dims = len(self._names)
        self._take_evaluations(fine)
        at = chosen_columns(self._names, values) if dims > 2 else list(range(dims))
        if self._limits is None:
            places = self._draws(model, 5000)
            self._limits = self.proposal.limits_of(places, np.ones(len(places)))
        limits, names = self._limits[at], [self._names[i] for i in at]
        if self.data is not None and self.data.target.is_image and not self.proposal.sphere:
            limits = np.array([limits[0], limits[1, ::-1]])  # an image's v runs downwards
        pointwise = len(at) == dims and not self.proposal.context
        cells = 48 if not pointwise else 128 if fine or dims == 1 else 64
        target = self._target(at, limits, cells, pointwise)
        if pointwise:
            grid = centres(limits, cells)
            logs = np.asarray(model.log_prob(self.proposal.points_at(grid)))
            proposal = np.exp(np.minimum(logs, 690)).reshape((cells,) * dims)
        else:
            draws = self._draws(model, 24_000 if fine else 6000)[:, at]
            proposal = pictures.of_draws(draws, limits, cells)
        if values[_SHOW] == _DRAWS:
            draws = self._draws(model, 3000)[:, at]
            spread = np.random.default_rng(0).random((len(draws), 2 - len(at)))
            box = np.vstack([limits, [(0, 1)]])[:2]
            marks = [Mark(np.hstack([draws, spread]), BLUE, opacity=0.4)]
            second = Tile("3,000 draws from the proposal", None, box, [*names, ""], marks)
        elif values[_SHOW] == _RATIO:
            ratio = None
            if pointwise and self._evaluations is not None:
                ratio = self._weights_now(model, self._evaluations, limits, cells)
            elif target is not None:
                ratio = _quotient(target, proposal)
            second = _ratio_tile(ratio, limits, names)
        elif len(at) == 2:
            scale = proposal if target is None else target
            second = Tile(_PROPOSAL, pictures.heat(proposal, scale), limits, names)
        else:
            return [_curves_tile(target, proposal, limits, names[0])]
        if len(at) == 1:
            return [_curves_tile(target, proposal, limits, names[0]), second]
        if target is None:
            note = _NO_TARGET if self.data else "It needs the target."
            return [Tile("target", note=note), second]
        return [Tile("target", pictures.heat(target, target), limits, names), second]

    def _draws(self, model: ImportanceSampler, count: int) -> Floats:
        """Draws at the contexts of training, or at a typical one if the model has none stored."""
        typical = self.proposal.context_marginals.centre[None]
        contexts = typical if self.data is None else self.data.contexts
        given = Encoded(np.random.default_rng(0).choice(contexts, count)) if contexts.size else None
        draws = model.sample(count if given is None else None, given, seed=0)
        return self.proposal.places_of(np.asarray(draws))

    def _take_evaluations(self, fine: bool) -> None:
        replay = None if self.data is None else self.data.replay
        if replay is None or replay.rounds < max(self._rounds * (1 if fine else _GROWTH), 1):
            return
        if replay.rounds == self._rounds:
            return
        stored = replay.stored()
        if stored.log_weights.max() == -np.inf:
            return
        stride = len(stored.points) // _KEPT + 1 | 1  # odd, to keep Sobol points evenly spread
        if stored.log_weights[::stride].max() == -np.inf:
            stride = 1
        self._evaluations = kept = Draws(*(array[::stride] for array in stored))
        self._rounds, self._targets = replay.rounds, {}
        places = self.proposal.places_of(kept.points)
        self._limits = self.proposal.limits_of(places, kept.weights())

    def _target(self, at: list[int], limits: Floats, cells: int, pointwise: bool) -> Floats | None:
        """The normalised target's mean over each cell."""
        kept, key = self._evaluations, (*at, cells)
        if kept is None or key in self._targets:
            return self._targets.get(key)
        places = self.proposal.places_of(kept.points)[:, at]
        if pointwise:
            target = _cell_means(places, self._target_values(kept), limits, cells)
        else:
            target = pictures.of_draws(places, limits, cells, kept.balanced_weights())
        self._targets[key] = target
        return target

    def _target_values(self, kept: Draws) -> Floats:
        """The target at the stored points, scaled so that it integrates to 1."""
        weights = kept.weights()
        densities = np.exp(np.minimum(kept.log_densities + self.proposal.log_constant, 600))
        return np.asarray(weights / weights.mean() * densities)

    def _weights_now(
        self, model: ImportanceSampler, kept: Draws, limits: Floats, cells: int
    ) -> Floats:
        """Target over proposal at the same points, so that the cells' size cannot distort it."""
        proposal = np.exp(np.clip(np.asarray(model.log_prob(kept.points)), -600, 600))
        places = self.proposal.places_of(kept.points)
        return _cell_means(places, self._target_values(kept) / proposal, limits, cells)


def _cell_means(places: Floats, values: Floats, limits: Floats, cells: int) -> Floats:
    """A cell with no point takes the geometric mean of the smallest larger cell that has one.

    Points crowd where values are high, so a plain mean would make the gaps glow.
    """
    logs = np.log(np.maximum(values, _FAINTEST * values.mean() + 1e-300))
    sums, log_sums, counts = (
        pictures.histogram(places, limits, cells, w) for w in (values, logs, None)
    )
    return np.where(counts, sums / np.maximum(counts, 1), np.exp(_filled(log_sums, counts)))


def _filled(sums: Floats, counts: Floats) -> Floats:
    if counts.all() or len(counts) == 1:
        return np.asarray(sums / np.maximum(counts, 1))
    pairs, within = (len(sums) // 2, 2) * sums.ndim, tuple(range(1, 2 * sums.ndim, 2))
    coarse = _filled(sums.reshape(pairs).sum(within), counts.reshape(pairs).sum(within))
    return np.where(
        counts, sums / np.maximum(counts, 1), np.kron(coarse, np.ones((2,) * sums.ndim))
    )


def _curves_tile(target: Floats | None, proposal: Floats, limits: Floats, name: str) -> Tile:
    marks = [] if target is None else [pictures.curve(target, limits, ORANGE, "target")]
    marks.append(pictures.curve(proposal, limits, BLUE, _PROPOSAL))
    return pictures.curves_tile("target and proposal", marks, limits, (name, "density"))


def _quotient(target: Floats, proposal: Floats) -> Floats:
    """One histogram over another. It is NaN where the proposal's is too faint to divide by."""
    enough = proposal > 1e-2 * np.quantile(proposal, 0.99)
    return np.where(enough, target / np.where(enough, proposal, 1), np.nan)


def _ratio_tile(ratio: Floats | None, limits: Floats, names: list[str]) -> Tile:
    if ratio is None:
        return Tile(_RATIO, note=_NO_TARGET)
    colours = np.log2(np.maximum(ratio, _FAINTEST)) / 4 + 0.5
    if len(names) == 2:
        return Tile(f"{_RATIO}: blue ¼, red 4", coloured(colours, RATIOS), limits, names)
    marks = [pictures.curve(ratio, limits, BLUE)]
    return Tile(_RATIO, None, np.array([limits[0], (0, 3)]), (names[0], "ratio"), marks)
