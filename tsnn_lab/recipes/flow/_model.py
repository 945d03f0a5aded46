"""SplineFlow."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import Seed, check_choice, check_flag
from tsnn_lab.base._errors import InputError
from tsnn_lab.base._report import Report
from tsnn_lab.data import _samples, _split
from tsnn_lab.data._columns import open_table
from tsnn_lab.flows import Flow, Normal, SplineLayers, Uniform
from tsnn_lab.flows._marginals import Support
from tsnn_lab.nn._encodings import Encoding
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.flow import _data, _defaults
from tsnn_lab.runtime._device import KernelSpec
from tsnn_lab.slang._function import Slang
from tsnn_lab.train._batches import Rows
from tsnn_lab.train._callbacks import Validation
from tsnn_lab.train._fit import Fit
from tsnn_lab.train.flow_objectives import MaximumLikelihood, ScaledRows


class SplineFlow(Recipe[Flow]):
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
        steps: The length of the training schedule.
        batch_size: The rows drawn for each step.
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
    bounds: Any = None
    periodic: Any = None
    layers: int | None = None
    bins: int | None = None
    hidden: tuple[int, ...] | None = None
    coupling: str | Slang = "rational_quadratic"
    mixing: str | None = None
    prior: str = "normal"
    encoding: Encoding | Slang | None = None
    dequantize: bool = True
    early_stopping: bool | None = None

    version_1_kind = Flow

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        columns: Any = None,
        context: Any = None,
        weights: Any = None,
        validation: Any = _split.DEFAULT_SHARE,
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
        choice = None if _samples.is_separate(validation) else validation
        schema, samples = _samples.read_for_fit(x, columns, context, weights, choice, missing)
        _data.check_fit(samples)
        support = Support.from_settings(self.bounds, self.periodic, samples.x)
        uniform = check_choice("prior", self.prior, ("normal", "uniform")) == "uniform"
        rows = _data.effective_rows(samples)
        sizes = rows, schema.dims, schema.context.features
        chosen = _defaults.default_shape(*sizes, uniform)
        chosen |= {name: value for name in chosen if (value := getattr(self, name)) is not None}
        layers = SplineLayers(coupling=self.coupling, **chosen)
        plan = self.plan(*_defaults.default_training(*sizes, layers))
        rng = np.random.default_rng([plan.seed, 0])
        dequantize = check_flag("dequantize", self.dequantize)
        marginals = _data.fit_marginals(schema, samples, support, uniform, dequantize, rng)
        validation = validation if validation is not None else 0
        share = float(validation) if _split.is_share(validation) else _split.DEFAULT_SHARE
        flow = Flow.assembled(layers, Uniform() if uniform else Normal(), schema, marginals, rng)
        flow.weights, flow.notes = flow.initial_weights(rng), {"validation_share": share}
        data = _data.prepare(flow, samples, validation, missing, plan.seed)
        return self.start(flow, plan, data, progress=progress, live=live)

    def train(
        self,
        steps: int | None = None,
        data: Any = None,
        *,
        context: Any = None,
        weights: Any = None,
        validation: Any = None,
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
            choice = None if _samples.is_separate(validation) else validation
            samples = _samples.read(flow.schema, data, "data", context, weights, choice, missing)
            if not len(samples):
                raise InputError("data has no rows.")
            data = _data.prepare(flow, samples, validation, missing, self.fitted.plan.seed)
        elif any(given is not None for given in (context, weights, validation)):
            raise InputError("context=, weights= and validation= describe data=, so pass that too.")
        return self.resume(steps, data, progress, live)

    @property
    def density(self) -> Flow:
        """The `flows.Flow` beneath the recipe, in the units of the data. It is not a copy."""
        return self.fitted.model

    def log_prob(self, x: Any, context: Any = None, *, out: Any = None) -> Any:
        """The log density of each row, of shape (n,), in the units of the data.

        `context` is one context or one for each row. A DataFrame is matched by name, and may hold
        the context columns too. Outside the bounds the result is -inf.
        """
        return self.density.log_prob(x, context, out=out)

    def grad_log_prob(self, x: Any, context: Any = None, *, out: Any = None) -> Any:
        """The gradient of `log_prob` with respect to `x`, of shape (n, d); 0 outside the bounds."""
        return self.density.grad_log_prob(x, context, out=out)

    def sample(
        self, n: int | None = None, context: Any = None, *, seed: Seed = None, out: Any = None
    ) -> Any:
        """Draws of shape (n, d), or (m, n, d) for m contexts. `n=None` draws one for each."""
        return self.density.sample(n, context, seed=seed, out=out)

    def sample_and_log_prob(
        self, n: int | None = None, context: Any = None, *, seed: Seed = None, out: Any = None
    ) -> tuple[Any, Any]:
        """`sample`, and the draws' log densities from the same launch. `out` is a pair."""
        return self.density.sample_and_log_prob(n, context, seed=seed, out=out)

    def to_latent(self, x: Any, context: Any = None, *, out: Any = None) -> Any:
        """The rows in the prior's space: standard normal, or uniform from 0 to 1."""
        return self.density.to_latent(x, context, out=out)

    def from_latent(self, z: Any, context: Any = None, *, out: Any = None) -> Any:
        """The inverse of `to_latent`."""
        return self.density.from_latent(z, context, out=out)

    def trace(self, z: Any, context: Any = None) -> NDArray[np.float64]:
        """Latent points, then after each layer, then in the data's units: (layers + 2, n, d)."""
        return self.density.trace(z, context)

    def score_samples(self, x: Any, context: Any = None) -> Any:
        """`log_prob`, by scikit-learn's name."""
        return self.log_prob(x, context)

    def score(self, x: Any, y: Any = None, *, context: Any = None) -> float:
        """The mean log density of the rows. Higher is better."""
        log_probs = self.log_prob(x, context)
        if not len(log_probs):
            raise InputError("A score needs at least one row.")
        return float(log_probs.mean())

    def evaluate(
        self,
        test: Any,
        *,
        context: Any = None,
        weights: Any = None,
        true_log_prob: Any = None,
        train: Any = None,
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
        samples = _samples.read(schema, test, "test", context, weights, None, missing)
        seen = None if fitted.data is None else fitted.data.shown
        if train is not None:
            seen = _samples.read_tuple(schema, train, "train", missing)
        return evaluate(fitted.model, samples, seen, true_log_prob, seed)

    def plot(self, data: Any = None, *, context: Any = None, ax: Any = None, **options: Any) -> Any:
        """The density over the data: a curve in 1-D, a heat map in 2-D, and a corner plot beyond.

        `data` defaults to some training rows. A conditional flow is shown at `context`, or else
        averaged over the data's contexts. `options` go to the function of `tsnn_lab.plot`.
        Returns the Axes, or the Figure of a corner plot.
        """
        from tsnn_lab.recipes.flow._evaluate import FlowDensity
        from tsnn_lab.recipes.flow._picture import draw

        fitted = self.fitted
        schema = fitted.model.schema
        seen = None if fitted.data is None or context is not None else fitted.data.shown
        averaged = bool(schema.context.features) and context is None
        if averaged and (seen is None or (data is not None and schema.context.names)):
            seen = _samples.read(schema, data, "data") if data is not None else None
            if seen is None:
                raise InputError("To plot a loaded conditional flow, pass context= or its data.")
        points = None if seen is None else seen.x.values
        if data is not None:
            points = schema.points(open_table(data), "data").values
        density = FlowDensity(self.density)
        return draw(self, density, points, seen if averaged else None, context, ax, options)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the modelled columns, if the data had any."""
        return self.fitted.model.schema.names

    @property
    def context_columns(self) -> tuple[str, ...] | None:
        return self.fitted.model.schema.context.names

    @property
    def support(self) -> NDArray[np.float64]:
        """The bounds as an array of shape (d, 2), with infinities for open sides."""
        return self.density.support

    @property
    def latent_support(self) -> NDArray[np.float64]:
        """The same for the latent space."""
        return self.density.latent_support

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="density_estimator", target_tags=TargetTags(required=False))

    def view(self) -> Any:
        from tsnn_lab.recipes.flow._view import FlowView

        return FlowView(self)

    @classmethod
    def default_kernels(cls) -> list[KernelSpec]:
        return _defaults.default_kernels()

    def task(self, fit: Fit[Flow]) -> Task:
        training, held = fit.data.training, fit.data.validation
        count = len(held.values)
        weights = None if held.weights is None else held.weights[:count]
        checks = [Validation(ScaledRows(held.values), weights=weights)] if count else []
        return Task(
            MaximumLikelihood(), Rows(ScaledRows(training.values), weights=training.weights), checks
        )
