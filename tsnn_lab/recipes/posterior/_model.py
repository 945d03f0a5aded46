"""NeuralPosterior."""

from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tsnn_lab.base import (
    Data,
    DataWarning,
    Floats,
    InputError,
    Seed,
    check_flag,
    check_int,
    generator,
    seed_number,
    warn,
)
from tsnn_lab.data import as_table, check_aligned, open_table, query_table, require_finite
from tsnn_lab.flows.internals import MAX_MEMBERS, SciPyPrior
from tsnn_lab.recipes._catalogue import LAST
from tsnn_lab.recipes._recipe import NotFittedError, Recipe, Task
from tsnn_lab.recipes.posterior import _defaults
from tsnn_lab.recipes.posterior._answers import Answers
from tsnn_lab.recipes.posterior._inputs import read_observed, require_complete
from tsnn_lab.recipes.posterior._network import Network, Origin
from tsnn_lab.recipes.posterior._pairs import FEWEST, Pairs
from tsnn_lab.recipes.posterior._rounds import next_parameters
from tsnn_lab.recipes.posterior._setup import Start, Training, new_network
from tsnn_lab.recipes.posterior._simulator import Simulator
from tsnn_lab.recipes.posterior._training import PosteriorLikelihood
from tsnn_lab.runtime import get_device
from tsnn_lab.train import Validation
from tsnn_lab.train.internals import Fit

if TYPE_CHECKING:
    from tsnn_lab.plot.parts import AnyFigure
    from tsnn_lab.recipes.posterior._calibration import Calibration
    from tsnn_lab.widgets import View

_MOST_SIMULATIONS = _MOST_DRAWS = 100_000_000
_PLOTTED = 10_000


class NeuralPosterior(Recipe[Network]):
    """The posterior of a simulator's parameters given its data, where there is no likelihood.

    It is an ensemble. Each member has a network that sums up the data, and a spline flow over the
    parameters (Papamakarios and Murray, 2016). A setting left as None is chosen from the problem;
    `config` shows what was used.

    Args:
        simulations: How often `fit` runs a simulator. By default 10,000.
        rounds: How many rounds share those, if there is an observation. With 1, the posterior
            holds for any observation.
        members: How many train side by side, up to 64.
        layers: The number of coupling layers in each flow, up to 64.
        bins: The pieces of each spline, from 2 to 64.
        hidden: The widths of each layer's network.
        steps: The length of the training schedule. Earlier rounds take a part of it.
        batch_size: The simulations drawn for each step, and for each member.
        lr: The peak learning rate.
        optimizer: A part of `tsnn_lab.nn`.
        early_stopping: Whether to stop once validation has stalled. On unless `steps` is given.
        seed: Fixes the parameters that are simulated, the initial weights and the batches.
        precision: "auto" trains on half operands where the device has them and answers in float32;
            "half" also answers with them; "float32" never uses them.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".

    >>> import tsnn_lab as tl
    >>> from scipy import stats
    >>> def simulator(theta, rng):
    ...     return rng.normal(theta, 0.1)
    >>> posterior = tl.NeuralPosterior(simulations=1000, steps=100)
    >>> posterior = posterior.fit(simulator, prior=[stats.norm()] * 2, progress=False)
    >>> posterior.sample(500, observed=[0.5, -1], seed=0).shape
    (500, 2)
    """

    _: KW_ONLY
    simulations: int | None = None
    rounds: int | None = None
    members: int | None = None
    layers: int | None = None
    bins: int | None = None
    hidden: tuple[int, ...] | None = None
    early_stopping: bool | None = None

    _pairs: Pairs | None = field(default=None, init=False)

    # Training

    def fit(
        self,
        theta: Data,
        x: Data = None,
        *,
        prior: object = None,
        observed: Data = None,
        bounds: Data = None,
        vectorized: bool = True,
        executor: Executor | None = None,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Learn the posterior afresh, and return the model.

        Args:
            theta: Parameters drawn from the prior, (n, d). Or the simulator: a function from
                parameters (n, d) to data (n, m). If it has an argument `rng`, that gets a
                NumPy generator.
            x: The data that those parameters gave, (n, m), with m up to 1,000. A row with a NaN
                is a failed simulation.
            prior: A list of SciPy's distributions, a dict of them by name, or one object with `rvs`
                and `logpdf`. A simulator needs it.
            observed: The data to explain, (m,). A simulator then runs in rounds, ever nearer to
                them, and the posterior holds for them alone.
            bounds: A `(lower, upper)` pair for each parameter, if the prior does not give them.
            vectorized: False for a simulator that takes one row of parameters, (d,), at a time.
            executor: A `concurrent.futures` executor that runs the simulator.
            progress: Whether to show progress bars.
            live: Whether to show the picture and the training curve as they change.
        """
        self.pause_panel()
        own = None if prior is None else SciPyPrior.of(prior)
        self._check_settings()
        rng = np.random.default_rng([seed_number(self.seed), 7])
        if callable(theta):
            if own is None or x is not None:
                raise InputError("With a simulator, pass prior=, and any data as observed=.")
            vectorized = check_flag("vectorized", vectorized)
            simulator = Simulator(theta, own.names, vectorized, executor, bool(progress))
            start = Start.of(own, bounds, rng)
            with _one_picture(live):
                return self._fit_simulator(simulator, start, observed, rng, live)
        if x is None:
            raise InputError("Pass parameters and their data, as fit(theta, x), or a simulator.")
        if executor is not None or self.rounds not in (None, 1):
            raise InputError("Rounds and executor= need a simulator, in place of theta and x.")
        if own is None:
            pairs = Pairs.read(theta, x, None, None)
            start = Start.of_draws(pairs, bounds, rng)
        else:
            pairs, start = (
                Pairs.read(theta, x, len(own.bounds), own.names),
                Start.of(own, bounds, rng),
            )
            start.check_draws(pairs)
        return self._fit_pairs(pairs, start, observed, 1, progress, live)

    def _fit_to(self, data: Data, options: dict[str, object]) -> None:
        if isinstance(data, tuple) and len(data) == 2:
            data, options = data[0], {**options, "x": data[1]}
        super()._fit_to(data, options)

    def _check_settings(self) -> None:
        """Refuse bad ones before anything is simulated."""
        check_int("members", 1 if self.members is None else self.members, 1, MAX_MEMBERS)
        _defaults.default_shape(1).with_settings_of(self)
        self.plan(*_defaults.default_training(1))
        get_device(self.device)

    def _round_sizes(self, observed: Data) -> list[int]:
        total = _defaults.SIMULATIONS if self.simulations is None else self.simulations
        total = check_int("simulations", total, FEWEST, _MOST_SIMULATIONS)
        if observed is None and self.rounds not in (None, 1):
            raise InputError("Rounds need the observation. Pass observed=.")
        count = 1 if observed is None else _defaults.default_rounds(total)
        count = check_int(
            "rounds", count if self.rounds is None else self.rounds, 1, total // FEWEST
        )
        return [total // count + (number < total % count) for number in range(count)]

    def _fit_simulator(
        self,
        simulator: Simulator,
        start: Start,
        observed: Data,
        rng: np.random.Generator,
        live: bool,
    ) -> Self:
        assert start.prior is not None
        sizes, progress = self._round_sizes(observed), simulator.progress
        if observed is not None:
            require_complete(as_table(open_table(observed), "observed"), "observed")
        theta = start.prior.draws_inside(start.support, sizes[0], rng)
        twin = type(self)(**self.get_params())  # so that a failure leaves this model as it was
        try:
            for number, size in enumerate(sizes[1:], 1):
                pairs = simulator.run(theta, rng, f"Round {number} of {len(sizes)}")
                twin._fit_pairs(pairs, start, observed, number, progress, live, is_early=True)
                theta = next_parameters(twin.fitted.model, start, size, rng)
            label = f"Round {len(sizes)} of {len(sizes)}" if sizes[1:] else "Simulating"
            pairs, twin._holds_back = simulator.run(theta, rng, label), self._holds_back
            twin._fit_pairs(pairs, start, observed, len(sizes), progress, live)
        except BaseException as error:
            if simulator.pairs is not None:
                twin._pairs, twin._holds_back = simulator.pairs, False
                LAST.keep(twin)
                error.add_note(f"tsnn_lab.last_model().pairs has {len(twin._pairs):,} simulations.")
            raise
        self.fitted, self._pairs = twin.fitted, pairs
        LAST.notice(self)
        return self

    def _fit_pairs(
        self,
        pairs: Pairs,
        start: Start,
        observed: Data,
        rounds: int,
        progress: bool,
        live: bool,
        is_early: bool = False,
    ) -> Self:
        sound = pairs.sound()
        plan = self.plan(*_defaults.default_training(len(sound)))
        plan = replace(plan, steps=_defaults.early_steps(plan.steps)) if is_early else plan
        layers = _defaults.default_shape(len(start.support.lower)).with_settings_of(self)
        counts = len(pairs), len(pairs) - len(sound), rounds
        origin = Origin(start.draws, start.has_holes, *counts, _one_observation(observed, pairs))
        rng, members = np.random.default_rng([plan.seed, 0]), self.members or _defaults.MEMBERS
        network = new_network(sound, start.support, layers, members, origin, rng)
        data = Training.of(sound, network, start.prior, plan.seed)
        try:
            self.start(network, plan, data, progress=progress and not is_early, live=live)
        finally:
            if self._fit is not None and self._fit.model is network:
                self._pairs = pairs
        if not is_early:
            self._warn_of_failures(origin)
            if observed is not None:
                self._observations(None)
        return self

    @staticmethod
    def _warn_of_failures(origin: Origin) -> None:
        if origin.failures:
            warn(
                f"{origin.failures:,} of the {origin.simulations:,} simulations gave data that are "
                "not finite. They count as failed: the posterior is that for data which did not "
                "fail.",
                DataWarning,
            )

    def training_data(self, data: Data) -> Training:
        network, old = self.fitted.model, self.fitted.data
        if not (isinstance(data, tuple) and len(data) == 2):
            raise InputError("data must be a pair, (theta, x).")
        pairs = Pairs.read(*data, network.dim, network.names, network.inputs)
        prior = None if old is None else old.prior
        return Training.of(pairs.sound(), network, prior, self.fitted.plan.seed)

    def task(self, fit: Fit[Network]) -> Task:
        held = [Validation(fit.data.rows(only_held=True))] if (fit.data.folds >= 0).any() else []
        return Task(PosteriorLikelihood(), fit.data.rows(), held)

    @property
    def pairs(self) -> tuple[Floats, Floats]:
        """The simulations of `fit`, as `(theta, x)`, with those that failed. They are not saved."""
        if self._pairs is None:
            raise NotFittedError("This posterior holds no simulations. Only `fit` leaves any.")
        return self._pairs.theta.values, self._pairs.x.values

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the parameters, if they have any."""
        return self.fitted.model.names

    # Answers

    def _answers(self, prior: object) -> Answers:
        network, data = self.fitted.model, self.fitted.data
        own = (data and data.prior) if prior is None else SciPyPrior.of(prior)
        if own is not None and len(own.bounds) != network.dim:
            raise InputError(f"The prior needs {network.dim} parameters, not {len(own.bounds)}.")
        if own is None and network.origin.has_holes:
            raise InputError(
                "This posterior does not hold its prior, which is zero in places within its "
                "bounds. Pass it again, as prior=."
            )
        return Answers(network, own if network.origin.has_holes else None)

    def _observations(self, observed: Data) -> tuple[Floats, bool]:
        """The rows of data, and whether they are one observation. It warns of unfamiliar ones."""
        network = self.fitted.model
        own = network.origin.observed
        if observed is not None:
            x, is_single = network.inputs.read(observed)
        elif own is not None:
            x, is_single = own, True
        else:
            raise InputError("Pass the data to explain, as observed=.")
        if network.origin.rounds > 1 and not np.allclose(x, own, 1e-6, 0):  # type: ignore[arg-type]
            raise InputError(
                "This posterior was fitted in rounds, and holds only for its own observation. For "
                "others, fit it without observed=."
            )
        if (odd := network.inputs.are_unfamiliar(x)).any():
            which = "The observation is" if is_single else f"{odd.sum():,} of the observations are"
            warn(
                f"{which} unlike all the simulations, so the posterior is not to be trusted there. "
                "The simulator may be unable to give such data, or the prior too narrow.",
                DataWarning,
            )
        return x, is_single

    def sample(
        self, n: int, observed: Data = None, *, seed: Seed = None, prior: object = None
    ) -> Floats:
        """Draws of the parameters, (n, d), or (k, n, d) for k observations.

        `observed` is by default that of the fit. A loaded model needs its `prior` only if that is
        zero in places within its bounds.
        """
        (x, is_single), answers = self._observations(observed), self._answers(prior)
        n = check_int("n", n, 0, _MOST_DRAWS // len(x))
        draws = answers.sample(n, x, generator(seed))
        return draws[0] if is_single else draws

    def log_prob(self, theta: Data, observed: Data = None, *, prior: object = None) -> Floats:
        """The log posterior density of each row of parameters, (n,). It is -inf where the prior is
        zero. `observed` is one observation, or one for each row."""
        network, x = self.fitted.model, self._observations(observed)[0]
        table = query_table(open_table(theta), "theta", network.dim, network.names)
        require_finite(table, "theta")
        if len(x) not in (1, len(table.values)):
            raise InputError(
                f"observed must have one row, or one for each of the {len(table.values):,} rows of "
                f"theta, but has {len(x):,}."
            )
        check_aligned({"theta": theta, "observed": observed if len(x) > 1 else None})
        return self._answers(prior).log_prob(table.values.astype(np.float64), x)

    def summaries(self, x: Data) -> Floats:
        """What each member's network makes of rows of data: (members, n, features)."""
        network = self.fitted.model
        rows = network.inputs.read(x, "x")[0]
        return np.array([network.summaries(rows, member) for member in range(network.members)])

    def evaluate(self, theta: Data = None, x: Data = None, *, seed: Seed = 0) -> "Calibration":
        """Whether the true parameters of simulations fall where their posteriors say.

        `theta` and `x` are simulations from the prior that the fit has not seen. Without them, it
        takes the twentieth of its own that it held back. The result's `plot` shows the rank
        histograms and the expected coverage.
        """
        from tsnn_lab.recipes.posterior._calibration import Calibration

        network, data, rng = self.fitted.model, self.fitted.data, generator(seed)
        if theta is None and x is None:
            if data is None:
                raise InputError("This posterior does not hold its simulations. Pass theta and x.")
            return Calibration(network, data.unseen, rng)
        if theta is None or x is None:
            raise InputError("Pass both theta and x, or neither.")
        if network.origin.rounds > 1:
            raise InputError(
                "A posterior in rounds holds for one observation, so other simulations cannot "
                "judge it. Call evaluate without them."
            )
        pairs = Pairs.read(theta, x, network.dim, network.names, network.inputs)
        return Calibration(network, pairs.sound(), rng)

    def plot(
        self,
        observed: Data = None,
        *,
        truth: Data = None,
        prior: object = None,
        fig: "AnyFigure | None" = None,
        **options: Any,
    ) -> "AnyFigure":
        """A corner plot of the posterior for one observation, over the prior. Returns the Figure.

        `truth` marks parameters, (d,). `options` go to `tsnn_lab.plot.corner`, such as `columns`.
        With no observation, it shows a simulation that the fit held back.
        """
        from tsnn_lab.recipes.posterior._picture import draw

        data, own = self.fitted.data, self.fitted.model.origin.observed
        if (
            all(given is None for given in (observed, own, truth))
            and data
            and data.unseen.x.values.size
        ):
            x, theta = data.unseen.x.values[-1], data.unseen.theta.values[-1]
            figure = self.plot(x, truth=theta, prior=prior, fig=fig, **options)
            figure.suptitle("a simulation held back", x=0.03, ha="left", fontsize="medium")
            return figure
        draws = self.sample(_PLOTTED, observed, seed=0, prior=prior)
        if draws.ndim != 2:
            raise InputError(f"A plot takes one observation, but observed has {len(draws):,}.")
        return draw(self.fitted.model, draws, truth, fig, options)

    def view(self) -> "View[NeuralPosterior]":
        from tsnn_lab.recipes.posterior._view import PosteriorView

        return PosteriorView(self)

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_pairs": None}


def _one_picture(live: bool) -> AbstractContextManager[None]:
    """The rounds of a live fit share one output."""
    if not live:
        return nullcontext()
    from tsnn_lab.widgets.live import one_picture

    return one_picture()


def _one_observation(observed: Data, pairs: Pairs) -> Floats | None:
    if observed is None:
        return None
    x = read_observed(observed, pairs.x.values.shape[1], pairs.x.names, "observed")[0]
    if len(x) != 1:
        raise InputError(f"fit takes one observation, but observed has {len(x):,}.")
    return x
