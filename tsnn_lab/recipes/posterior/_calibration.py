"""Whether simulations' true parameters fall where their posteriors say."""

from typing import TYPE_CHECKING, SupportsFloat

import numpy as np
from scipy import stats

from tsnn_lab.base import Floats, InputError, Report
from tsnn_lab.data import Encoded
from tsnn_lab.metrics import Estimate
from tsnn_lab.recipes.posterior._network import Network
from tsnn_lab.recipes.posterior._pairs import Pairs

if TYPE_CHECKING:
    from tsnn_lab.plot.parts import AnyFigure

_MOST_CASES, _DRAWS = 1000, 96
_LEVELS = (0.5, 0.9, 0.95)
_CHANCE = 1e-3
_NEGLIGIBLE = 0.02
"""A smaller shortfall of coverage is not worth a warning, however certain it is."""


class Calibration(Report):
    """The `Report` of a `NeuralPosterior`.

    Attributes:
        ranks: For each simulation and parameter, the share of the posterior below the true value,
            (n, d). They are uniform if the posterior is right (Talts et al., 2018).
        levels: For each simulation, the mass of the smallest region of highest density that holds
            the true parameters, (n,). They are uniform too (Hermans et al., 2022).
        names: Those of the parameters.
    """

    def __init__(self, network: Network, pairs: Pairs, rng: np.random.Generator) -> None:
        figures = _figures(network, pairs, rng)
        dims, count = network.dim, len(figures)
        self.ranks, spreads = figures[:, :dims], figures[:, dims : 2 * dims]
        self.levels, log_probs = figures[:, -2], figures[:, -1]
        self.names = network.labels
        rows, warnings = dict[str, dict[str, SupportsFloat]](), list[str]()
        for level in _LEVELS:
            found, error = np.mean(self.levels < level), np.sqrt(level * (1 - level) / count)
            rows[f"coverage of {level:.0%}"] = {"all": Estimate(float(found), float(error))}
            if found < level - _NEGLIGIBLE - 3 * error and not warnings:
                warnings.append(
                    f"The {level:.0%} regions hold only {found:.0%} of the true parameters, so the "
                    "posteriors are too narrow or misplaced. Use more simulations or members."
                )
        error = log_probs.std() / np.sqrt(count)
        rows["log density at the truth"] = {"all": Estimate(float(log_probs.mean()), float(error))}
        widths = np.median(spreads, axis=0) / _spreads(network.origin.prior_draws)
        tests = [stats.kstest(ranks, "uniform") for ranks in self.ranks.T]
        for name, width, test in zip(self.names, widths, tests, strict=True):
            rows[f"parameter {name}"] = {"ranks' p": test.pvalue, "width over prior's": width}
            if test.pvalue < _CHANCE / dims and test.statistic > 3 * _NEGLIGIBLE:
                warnings.append(f"The ranks of {name!r} are not uniform. `plot` shows how.")
        notes = [
            "Coverage above its level means that the posteriors are wider than they need be.",
            "The prior is calibrated too, so also look at how much narrower the posteriors are.",
        ]
        super().__init__(f"NeuralPosterior on {count:,} simulations", rows, notes, warnings)

    def plot(self, *, fig: "AnyFigure | None" = None) -> "AnyFigure":
        """The expected coverage, and the ranks of up to 11 parameters. Returns the Figure."""
        from tsnn_lab.recipes.posterior._picture import draw_calibration

        return draw_calibration(self, fig)


def _figures(network: Network, pairs: Pairs, rng: np.random.Generator) -> Floats:
    """For each simulation: the ranks, the posterior's spreads, the level, and the log density."""
    if not len(pairs):
        raise InputError("The fit held no simulations back. Pass theta and x.")
    chosen = rng.permutation(len(pairs))[:_MOST_CASES]
    theta, x = pairs.theta.values[chosen], pairs.x.values[chosen]
    flows = [(flow, network.summaries(x, k)) for k, flow in enumerate(network.member_flows())]
    each = -(-_DRAWS // len(flows))
    draws = np.concatenate([flow.sample(each, Encoded(own), seed=rng) for flow, own in flows], 1)
    points = np.concatenate([theta[:, None], draws], axis=1)
    count, rows = points.shape[1], points.reshape(-1, network.dim)
    each_log = [flow.log_prob(rows, Encoded(own.repeat(count, axis=0))) for flow, own in flows]
    logs = (np.logaddexp.reduce(np.array(each_log)) - np.log(len(flows))).reshape(len(x), count)
    # The added fractions make the shares exactly uniform, though the draws are few.
    ranks = (draws < theta[:, None]).sum(axis=1) + rng.random(theta.shape)
    levels = (logs[:, 1:] > logs[:, :1]).sum(axis=1) + rng.random(len(x))
    return np.column_stack([ranks / count, _spreads(draws), levels / count, logs[:, 0]])


def _spreads(draws: Floats) -> Floats:
    """The span of the middle 68% along the last axis but one."""
    return np.asarray(np.ptp(np.quantile(draws, [0.16, 0.84], axis=-2), axis=0))
