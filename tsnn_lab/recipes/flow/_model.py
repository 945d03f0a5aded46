"""SplineFlow."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from tsnn_lab.base import (
    Data,
    Floats,
    InputError,
    PathLike,
    Report,
    Seed,
    check_choice,
    check_flag,
    check_int,
)
from tsnn_lab.data import DEFAULT_SHARE, is_separate, is_share, read, read_for_fit, read_tuple
from tsnn_lab.flows import Flow, Mixture, Normal, Uniform
from tsnn_lab.flows.internals import MAX_MEMBERS, DensityQueries, Support
from tsnn_lab.nn import Encoding
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.flow import _data, _defaults, _ensemble
from tsnn_lab.runtime import KernelSpec, Output, get_device
from tsnn_lab.slang import Slang
from tsnn_lab.train import Rows, Validation
from tsnn_lab.train.flow_objectives import MaximumLikelihood
from tsnn_lab.train.flow_program import ScaledRows
from tsnn_lab.train.internals import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tsnn_lab.plot.parts import AnyFigure
    from tsnn_lab.widgets import View


class SplineFlow(DensityQueries, Recipe[Flow | Mixture]):
    """A density over 1 to 64 columns: a neural spline flow (Durkan et al., 2019).

    A setting left as None is chosen from the data; `config` shows what was used.

    Args:
        bounds: A `(lower, upper)` pair for each column, one pair for all, or a dict of pairs by
            column name or number. None is an open side.
        periodic: The columns, by name or number, that wrap around at their bounds.
        layers: The number of coupling layers, up to 64.
        bins: The pieces of each spline, from 2 to 64.
        hidden: The widths of each layer's network, such as `(64, 64)`; each up to 256.
        coupling: "rational_quadratic", "affine", "piecewise_linear", "piecewise_quadratic", or
            your own increasing function in `Slang`.
        mixing: What comes between couplings: a "permutation", or also a learned "linear" map.
        prior: "normal" or "uniform". Periodic columns always have a uniform prior.
        encoding: A part of `tsnn_lab.nn`, or your `Slang`, whose features the networks see beside
            their inputs.
        dequantize: Whether to spread a rounded column's values over their step in training.
        point_masses: Whether a value that repeats far more often than its neighbours, such as
            the zeros of rainfall, gets a probability of its own.
        members: How many flows train side by side, up to 64, each with its own validation rows.
            One more flow then learns their mean, and answers the queries. It is 1 if `steps` is
            given or nothing validates.
        steps: The length of the training schedule; with several members, of theirs.
        batch_size: The rows drawn for each step, and for each member.
        lr: The peak learning rate.
        optimizer: A part of `tsnn_lab.nn`, such as `AdamW(weight_decay=0.1)`.
        early_stopping: Whether to stop once validation has stalled. On unless `steps` is given.
            Either way, the model keeps the weights that validated best.
        seed: Fixes the initial weights, the validation split and the batches.
        precision: "auto" trains on half operands where the device has them and answers in float32;
            "half" also answers with them; "float32" never uses them.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".

    >>> import tsnn_lab as tl
    >>> x = tl.datasets.load("moons")
    >>> flow = tl.SplineFlow(steps=100).fit(x, progress=False)
    >>> flow.sample(500, seed=0).shape, flow.log_prob(x[:10]).shape
    ((500, 2), (10,))
    """

    _: KW_ONLY
    bounds: Data = None
    periodic: Data = None
    layers: int | None = None
    bins: int | None = None
    hidden: tuple[int, ...] | None = None
    coupling: str | Slang = "rational_quadratic"
    mixing: str | None = None
    prior: str = "normal"
    encoding: Encoding | Slang | None = None
    dequantize: bool = True
    point_masses: bool = True
    members: int | None = None
    early_stopping: bool | None = None

    version_1_kind = Flow

    def fit(
        self,
        x: Data,
        y: Data = None,
        *,
        columns: Data = None,
        context: Data = None,
        weights: Data = None,
        validation: Data = DEFAULT_SHARE,
        missing: str = "raise",
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Fit the density afresh, and return the model.

        Args:
            x: An array of shape (n, d) or (n,), a DataFrame, or the path of a table.
            y: Ignored, as scikit-learn expects.
            columns: Those to model, by name or number. By default, all the numeric ones that no
                other argument names.
            context: What to condition on: names of columns of `x`, or a value or row for each row.
                Text and pandas categories are categorical.
            weights: A column's name, or a weight for each row. Only their ratios matter.
            validation: The rows that choose the best weights and stop training: a share (0 for
                none), a mask, row numbers, a group label for each row or the name of such a
                column, or separate data as `x` or `(x, context)`.
            missing: "raise" or "drop", for rows with NaN or infinite cells.
            progress: Whether to show a progress bar.
            live: Whether to show the picture and the training curve as they change.
        """
        self.pause_panel()
        choice = None if is_separate(validation) else validation
        schema, samples = read_for_fit(x, columns, context, weights, choice, missing)
        _data.check_fit(samples)
        support = Support.from_settings(self.bounds, self.periodic, samples.x)
        uniform = check_choice("prior", self.prior, ("normal", "uniform")) == "uniform"
        rows = _data.effective_rows(samples)
        sizes = rows, schema.dims, schema.context.features
        layers = _defaults.default_shape(*sizes, uniform).with_settings_of(self)
        plan = self.plan(*_defaults.default_training(*sizes, layers))
        rng = np.random.default_rng([plan.seed, 0])
        spreads = check_flag("dequantize", self.dequantize)
        has_masses = check_flag("point_masses", self.point_masses)
        marginals = _data.fit_marginals(schema, samples, support, uniform, spreads, has_masses, rng)
        validation = validation if validation is not None else 0
        share = float(validation) if is_share(validation) else DEFAULT_SHARE

        def new_flow() -> Flow:
            prior = Uniform() if uniform else Normal()
            flow = Flow.assembled(layers, prior, schema, marginals, rng)
            flow.weights, flow.notes = flow.initial_weights(rng), {"validation_share": share}
            return flow

        model: Flow | Mixture
        model = flow = new_flow()
        on_cpu = get_device(self.device).kind == "cpu"
        if self.members is not None:
            members = check_int("members", self.members, 1, MAX_MEMBERS)
        elif self.steps is None and share:
            members = _defaults.default_members(rows, flow.layout.count, on_cpu)
        else:
            members = 1
        if members > 1:
            plan = self.plan(*_defaults.member_training(rows, flow, members, on_cpu))
            flow.notes["final_layers"] = (
                _defaults.final_layers(rows, flow) if self.layers is None else flow.depth
            )
            model = Mixture([flow, *(new_flow() for _ in range(members - 1))])
        data = _data.prepare(flow, samples, validation, missing, plan.seed, members)
        return self.start(model, plan, data, progress=progress, live=live)

    def train(
        self,
        steps: int | None = None,
        data: Data = None,
        *,
        context: Data = None,
        weights: Data = None,
        validation: Data = None,
        missing: str = "raise",
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Go on with an interrupted schedule for up to `steps`, or else run a new one of `steps`.

        Without `steps`, an interrupted schedule is finished and a new one is a tenth of the first.
        `data` and the arguments that go with it are as for `fit`; a loaded model needs them.
        """
        self.pause_panel()
        flow = self.density
        if data is not None:
            validation = flow.notes["validation_share"] if validation is None else validation
            choice = None if is_separate(validation) else validation
            samples = read(flow.schema, data, "data", context, weights, choice, missing)
            if not len(samples):
                raise InputError("data has no rows.")
            seed, ensemble = self.fitted.plan.seed, _ensemble.ensemble_of(self.fitted.model)
            members = 1 if ensemble is None else len(ensemble.shares)
            data = _data.prepare(flow, samples, validation, missing, seed, members)
        elif any(given is not None for given in (context, weights, validation)):
            raise InputError("context=, weights= and validation= describe data=, so pass that too.")
        return self.resume(steps, data, progress, live)

    @property
    def density(self) -> Flow:
        """The `flows.Flow` beneath the recipe, in the units of the data. It is not a copy."""
        return _ensemble.flow_of(self.fitted.model)

    @property
    def config(self) -> dict[str, object]:
        return {"members": 1, **self.density.config(), **super().config}

    def log_prob_std(self, x: Data, context: Data = None) -> Floats:
        """How much the members disagree on `log_prob`: their standard deviation at each row, (n,).

        It is large where the rows were too few to settle the density, and 0 outside the bounds.
        """
        if (ensemble := _ensemble.ensemble_of(self.fitted.model)) is None:
            raise InputError("This flow has one member. Fit it with members=4, or more.")
        logs = np.array([member.log_prob(x, context) for member in ensemble.members])
        return np.asarray(np.where(np.isneginf(logs), 0, logs).std(axis=0, ddof=1))

    def grad_log_prob(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        """The gradient of `log_prob` with respect to `x`, of shape (n, d); 0 outside the bounds."""
        return self.density.grad_log_prob(x, context, out=out)

    def to_latent(self, x: Data, context: Data = None, *, out: Output | None = None) -> Output:
        """The rows in the prior's space, (n, d): standard normal, or uniform from 0 to 1."""
        return self.density.to_latent(x, context, out=out)

    def from_latent(self, z: Data, context: Data = None, *, out: Output | None = None) -> Output:
        """The inverse of `to_latent`: rows in the data's units, (n, d)."""
        return self.density.from_latent(z, context, out=out)

    def trace(self, z: Data, context: Data = None) -> Floats:
        """Latent points, then after each layer, then in the data's units: (layers + 2, n, d)."""
        return self.density.trace(z, context)

    def score_samples(self, x: Data, context: Data = None) -> Floats:
        """`log_prob`, of shape (n,), by scikit-learn's name."""
        return np.asarray(self.log_prob(x, context))

    def score(self, x: Data, y: Data = None, *, context: Data = None) -> float:
        """The mean log density of the rows. Higher is better."""
        log_probs = self.score_samples(x, context)
        if not len(log_probs):
            raise InputError("A score needs at least one row.")
        return float(log_probs.mean())

    def evaluate(
        self,
        test: Data,
        *,
        context: Data = None,
        weights: Data = None,
        true_log_prob: Callable[..., ArrayLike] | None = None,
        train: Data = None,
        missing: str = "raise",
        seed: Seed = 0,
    ) -> Report:
        """How good the fit is on rows that it has not seen, beside a Gaussian, a KDE and real data.

        Args:
            test: Rows kept out of `fit`, with `context`, `weights` and `missing` as there.
            true_log_prob: If the true density is known, a function that gives its log at rows
                (and their context, if any). The report then has the KL and JS divergences.
            train: The training rows, or `(x, context)`, for a loaded model. Without them the
                baselines are fitted to half of `test`, and overfitting is not checked.
            seed: Fixes the draws that the figures come from.
        """
        from tsnn_lab.recipes.flow._evaluate import evaluate

        fitted = self.fitted
        schema = fitted.model.schema
        samples = read(schema, test, "test", context, weights, None, missing)
        seen = None if fitted.data is None else fitted.data.shown
        if train is not None:
            seen = read_tuple(schema, train, "train", missing)
        return evaluate(self.density, samples, seen, true_log_prob, seed)

    def plot(
        self,
        data: Data = None,
        *,
        context: Data = None,
        ax: "Axes | None" = None,
        **options: object,
    ) -> "Axes | AnyFigure":
        """The density over the data: a curve in 1-D, a heat map in 2-D, and a corner plot beyond.

        `data` defaults to some training rows. A conditional flow is shown at `context`, or else
        averaged over the data's contexts. `options` go to the function of `tsnn_lab.plot`.
        Returns the Axes, or the Figure of a corner plot.
        """
        from tsnn_lab.recipes.flow._picture import draw

        return draw(self, data, context, ax, options)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the modelled columns, if the data had any."""
        return self.density.columns

    @property
    def context_columns(self) -> tuple[str, ...] | None:
        """The names of the context's columns, if it had any."""
        return self.density.schema.context.names

    @property
    def support(self) -> Floats:
        """The bounds as an array of shape (d, 2), with infinities for open sides."""
        return self.density.support

    @property
    def latent_support(self) -> Floats:
        """The bounds of the latent space, in the form of `support`."""
        return self.density.latent_support

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="density_estimator", target_tags=TargetTags(required=False))

    def view(self) -> "View[SplineFlow]":
        from tsnn_lab.recipes.flow._view import FlowView

        return FlowView(self)

    @classmethod
    def default_kernels(cls) -> list[KernelSpec]:
        return _defaults.default_kernels()

    def export_slang(self, folder: PathLike, *, name: str | None = None) -> Path:
        return self.density.export_as(type(self).__name__, folder, name)

    def next_stage(self, fit: Fit[Flow | Mixture]) -> Fit[Flow | Mixture] | None:
        return _ensemble.distilling_stage(fit)

    def first_stage(self, model: Flow | Mixture) -> Flow | Mixture:
        return _ensemble.ensemble_of(model) or model

    def task(self, fit: Fit[Flow | Mixture]) -> Task:
        if isinstance(fit.model, Mixture):
            return _ensemble.members_task(fit)
        if (distilling := _ensemble.distilling_task(fit)) is not None:
            return distilling
        data = fit.data.for_one_flow()
        training, held = data.training, data.validation
        batches = Rows(ScaledRows(training.values), weights=training.weights)
        if not len(held.values):
            return Task(MaximumLikelihood(), batches)
        check = Validation(ScaledRows(held.values), weights=held.weights)
        return Task(MaximumLikelihood(), batches, [check])
