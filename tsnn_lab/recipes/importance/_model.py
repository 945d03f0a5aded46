"""ImportanceSampler."""

import math
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import KW_ONLY, replace
from typing import TYPE_CHECKING, NoReturn, Self, SupportsFloat

import numpy as np

from tsnn_lab.base import (
    Data,
    Floats,
    InputError,
    PathLike,
    Report,
    Seed,
    TrainingWarning,
    check_flag,
    check_float,
    check_int,
    explained,
    generator,
    warn,
)
from tsnn_lab.data import ContextColumns, EnvironmentMap, Schema
from tsnn_lab.flows import SplineLayers
from tsnn_lab.flows.internals import DensityQueries, SciPyPrior
from tsnn_lab.nn import Encoding
from tsnn_lab.recipes._catalogue import LAST
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.importance import _setup
from tsnn_lab.recipes.importance._evaluator import Evaluator
from tsnn_lab.recipes.importance._integral import Functions, Integral
from tsnn_lab.recipes.importance._journal import Journal
from tsnn_lab.recipes.importance._proposal import BLOCK, LOSSES, Proposal
from tsnn_lab.recipes.importance._rounds import Problem, Rounds
from tsnn_lab.recipes.importance._targets import Target
from tsnn_lab.runtime import KernelSpec
from tsnn_lab.slang import Slang
from tsnn_lab.train.flow_objectives import LogDensityRegression
from tsnn_lab.train.internals import Fit, Plan

if TYPE_CHECKING:
    from tsnn_lab.plot.parts import AnyFigure
    from tsnn_lab.recipes.importance._integrate import Goal
    from tsnn_lab.recipes.importance._start import Explorer
    from tsnn_lab.widgets import View


class ImportanceSampler(DensityQueries, Recipe[Proposal]):
    """Learns a proposal for an unnormalised target, to integrate it or to sample from it.

    The proposal is a spline flow (Mueller et al., 2019), mixed with a broad density. A setting left
    as None is chosen from the problem; `config` shows what was used.

    Args:
        evals: The most evaluations of the target that `fit` may make.
        error: `fit` stops once the standard error of its log evidence is this small.
        ess: `fit` stops once its estimate has this many effective points.
        loss: "kl", or "chi2" for the variance of the weights.
        defensive: The broad density's share of the draws.
        layers: The number of coupling layers, up to 64.
        bins: The pieces of each spline, from 2 to 64.
        hidden: The widths of each layer's network.
        encoding: A part of `tsnn_lab.nn` whose features the networks see beside their inputs.
        steps: The length of the training schedule. More steps reuse each evaluation more often.
        batch_size: The stored evaluations drawn for each step.
        lr: The peak learning rate.
        optimizer: A part of `tsnn_lab.nn`.
        seed: Fixes the initial weights and training's draws.
        precision: "auto" trains on half operands where the device has them and answers in float32;
            "half" also answers with them; "float32" never uses them.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".

    >>> import tsnn_lab as tl
    >>> sampler = tl.ImportanceSampler(evals=20_000)
    >>> sampler = sampler.fit(lambda x: x.prod(axis=1), [(0, 1), (0, 2)], progress=False)
    >>> round(sampler.integrate(10_000, seed=0).value, 2)
    1.0
    """

    _: KW_ONLY
    evals: int | None = None
    error: float | None = None
    ess: int | None = None
    loss: str | None = None
    defensive: float = _setup.DEFENSIVE
    layers: int | None = None
    bins: int | None = None
    hidden: tuple[int, ...] | None = None
    encoding: Encoding | Slang | None = None

    version_1_kind = Proposal

    # Training

    def fit(
        self,
        target: object,
        bounds: Data = None,
        *,
        prior: object = None,
        dim: int | None = None,
        periodic: Data = None,
        log: bool = False,
        sphere: bool | None = None,
        context: Data = None,
        init: Data = None,
        vectorized: bool = True,
        executor: Executor | None = None,
        checkpoint: PathLike | None = None,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Learn a proposal afresh, and return the model.

        Args:
            target: A function from points (n, d) to values (n,), a `Slang` function, an
                `EnvironmentMap`, or an image or its path.
            bounds: A `(lower, upper)` pair for each dimension. None is an open side.
            prior: A list of SciPy's distributions, a dict of them by name, or one object with `rvs`
                and `logpdf`. The function is then a likelihood, and its integral the evidence.
            dim: The number of dimensions, for all of R^d or with one pair of bounds for all.
            periodic: The parameters, by name or number, that wrap around at their bounds.
            log: Whether the function returns the target's log.
            sphere: Whether points are unit directions (n, 3). An image is then an environment map,
                as an HDR or EXR file is by default.
            context: Example contexts, (m, c). The function is then called as `target(x, context)`,
                with a row of context for each point.
            init: Samples or a fitted flow that show roughly where the target's mass is.
            vectorized: False for a function that takes one point, (d,), at a time.
            executor: A `concurrent.futures` executor that evaluates the function.
            checkpoint: A file that keeps every evaluation. If the fit is killed, the same call
                goes on where it was.
            progress: Whether to show a progress bar.
            live: Whether to show the picture and the training curve as they change.
        """
        from tsnn_lab.recipes.importance._start import Explorer

        self.pause_panel()
        sphere = None if sphere is None else check_flag("sphere", sphere)
        function = replace(
            Target.of(target, sphere, executor),
            prior=None if prior is None else SciPyPrior.of(prior),
            vectorized=check_flag("vectorized", vectorized),
            device=self.device,
        )
        on_sphere = bool(sphere) or isinstance(function.function, EnvironmentMap)
        if function.is_image and (log or context is not None):
            raise InputError("An image as the target takes neither log= nor context=.")
        is_plain = not (on_sphere or function.is_image or context is not None)
        options = {"prior": prior, "periodic": periodic, "checkpoint": checkpoint}
        options |= {"error": self.error, "ess": self.ess}
        asked = [name for name, value in options.items() if value is not None]
        if asked and not is_plain:
            raise InputError(f"{asked[0]}= is not for an image, the sphere or a context.")
        columns = ContextColumns.of(context)
        contexts = _setup.read_contexts(columns, context)
        evals = check_int("evals", _setup.EVALS if self.evals is None else self.evals, 2 * BLOCK)
        plan, goal = self.plan(*_setup.default_training(evals, columns.features)), self._goal()
        if self.evals is None and self.steps is not None and not asked:
            evals = max(min(evals, 2 * plan.steps * plan.batch_size), 2 * BLOCK)
        rng = np.random.default_rng([plan.seed, 0])
        given = _setup.read_start(init, rng)
        if function.prior is None:
            support = _setup.read_support(
                bounds, dim, given, on_sphere, function.is_image, periodic
            )
            names = None if given is None or on_sphere else given.names
        else:
            support = _setup.prior_support(function.prior, bounds, dim, given, periodic)
            names = function.prior.names
        schema = Schema(len(support.lower), names, columns)

        def shape(boxed: bool) -> SplineLayers:
            return _setup.default_shape(schema.dims, columns.features, boxed).with_settings_of(self)

        samples = None if given is None else given.values
        explorer = Explorer(
            *(function, support, schema, contexts, samples, shape),
            *(on_sphere, log, self.defensive, self.loss, evals, rng),
        )
        explorer.check()
        # A panel should open at once, so it gets only what its target cannot do without.
        needs_search = log or not explorer.boxed
        if not (plan.steps and is_plain and (asked or (needs_search and not self._holds_back))):
            explores = plan.steps > 0 and (needs_search or not self._holds_back)
            proposal, problem, _ = explorer.for_rounds(explores)
            self.start(proposal, plan, problem, progress=progress, live=live)
        elif checkpoint is None:
            self._fit_by_levels(explorer, plan, goal, progress, live)
        else:
            with closing(Journal(checkpoint)) as journal:
                journal.check(function.own_values, schema.dims)
                explorer.target = replace(function, journal=journal)
                self._fit_by_levels(explorer, plan, goal, progress, live)
        self._warn_of_zeros()
        return self

    def _goal(self) -> "Goal":
        from tsnn_lab.recipes.importance._integrate import Goal

        error = None if self.error is None else check_float("error", self.error)
        ess = None if self.ess is None else check_int("ess", self.ess, 1)
        return Goal(error, ess or (None if error else _setup.ESS))

    def _fit_by_levels(
        self, explorer: "Explorer", plan: Plan, goal: "Goal", progress: bool, live: bool
    ) -> None:
        from tsnn_lab.recipes.importance._members import Learner

        target, journal = explorer.target, explorer.target.journal
        shared = explorer.shape(False), explorer.schema, self.device, self.precision, plan.seed
        proposal, problem, is_interrupted = explorer.by_levels(
            Learner(*shared, journal), goal.effective, not (self.error or self.ess), progress
        )
        try:
            if is_interrupted:
                self._keep_interrupted(Fit(proposal, plan, problem))
            if problem.rows is not None and self.steps is None:
                plan = replace(plan, steps=_setup.final_steps(proposal.members))
            self.start(proposal, plan, problem, progress=progress, live=live)
            if problem.rows is None or self.fitted.state.remaining:
                return
            if journal is not None:  # so that a second run draws the same points
                assert proposal.landmarks is not None
                inputs = proposal.landmarks, np.array(proposal.weights.shape)
                proposal.weights = journal.weights(inputs, lambda: proposal.weights)
            self._estimate(target, explorer.evals - proposal.evals_used)
        finally:
            problem.target = replace(target, journal=None)

    def _keep_interrupted(self, fit: Fit[Proposal]) -> NoReturn:
        if not self.is_fitted:
            self.fitted = fit
        LAST.keep(self if self.fitted is fit else self.with_fit(fit))
        raise explained(
            f"The fit stopped after {fit.model.evals_used:,} evaluations. tsnn_lab.last_model() "
            "returns a sampler with the proposal of the last level."
        )

    def _estimate(self, target: Target, most: int) -> Integral:
        from tsnn_lab.recipes.importance._integrate import REPLICATES, integrate

        proposal, goal, seed = self.density, self._goal(), self.fitted.plan.seed
        evaluator, rng = Evaluator.of(proposal, target), np.random.default_rng([seed, 5])
        context = self._one_context(None)
        found = integrate(evaluator, max(most, REPLICATES), context, "sobol", None, rng, goal)
        proposal.evidence, notes = found, list(found.warnings)
        if (self.error or self.ess) and not goal.is_met(found):
            notes.append(
                f"The evaluations ran out at an error of {found.log_error:.2g} and "
                f"{found.ess:,.0f} effective points. Allow more evals."
            )
        if notes:
            warn(" ".join(notes), TrainingWarning)
        return found

    def evidence(self) -> Integral:
        """The fit's own estimate of the integral, with draws of the posterior. It is saved too.

        A fit by levels ends with it. For any other sampler, the first call makes the evaluations.
        """
        if (found := self.density.evidence) is not None:
            return found
        return self._estimate(self._target(None, None, None), self.evals or _setup.EVALS)

    def _warn_of_zeros(self) -> None:
        replay = self.fitted.data.replay
        if replay is not None and replay.rounds_of_zeros:
            never = replay.rounds_of_zeros == replay.rounds
            outcome = "the proposal has learnt nothing" if never else "parts of it may be missing"
            warn(
                f"The target was zero at {'every point' if never else 'all the first points'}, so "
                f"{outcome}. Narrow the bounds, pass init=, return its log with log=True, or allow "
                "more evals.",
                TrainingWarning,
            )

    def train(
        self,
        steps: int | None = None,
        data: Data = None,
        *,
        prior: object = None,
        context: Data = None,
        executor: Executor | None = None,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Go on with an interrupted schedule for up to `steps`, or else run a new one of `steps`.

        A new schedule makes as many evaluations a step as `fit` did. `data` is the target, which a
        loaded model needs, with its `prior` or `context` if it has one.
        """
        self.pause_panel()
        fitted = self.fitted
        if context is None and fitted.data is not None:
            contexts = fitted.data.contexts
        else:
            contexts = _setup.read_contexts(fitted.model.schema.context, context)
        problem = Problem(self._target(data, prior, executor), contexts)
        is_same = data is None and prior is None
        if fitted.data is not None:
            problem.start, problem.rows = fitted.data.start, fitted.data.rows if is_same else None
            problem.replay = None if problem.rows is None else fitted.data.replay
        try:
            return self.resume(steps, problem, progress, live)
        finally:
            # A saved sampler must not go on to integrate the target that this one replaced.
            if self.fitted.data is problem:
                proposal = self.fitted.model
                proposal.code = problem.target.code
                proposal.has_prior = problem.target.prior is not None
                if not is_same and steps != 0:
                    proposal.evidence = proposal.landmarks = None

    def _target(self, given: object, prior: object, executor: Executor | None) -> Target:
        fitted, model = self.fitted, self.fitted.model
        held = None if fitted.data is None else fitted.data.target
        if given is None and held is not None:
            given, executor = held.function, executor or held.executor
        elif given is None and model.code:
            given = Slang(model.code.get("source", ""), model.code.get("target", ""))
        elif given is None:
            raise InputError(
                "This sampler does not hold its target. Pass it again: integrate(n, target=f), or "
                "train(steps, f)."
            )
        own = (held and held.prior) if prior is None else SciPyPrior.of(prior)
        if own is None and model.has_prior:
            raise InputError("This sampler does not hold its prior. Pass it again, as prior=.")
        if own is not None and len(own.bounds) != model.point_size:
            raise InputError(
                f"The prior needs {model.point_size} parameters, not {len(own.bounds)}."
            )
        target = Target.of(given, model.sphere, executor)
        vectorized = model.vectorized or target.is_image
        return replace(target, prior=own, vectorized=vectorized, device=self.device)

    @property
    def evals_used(self) -> int:
        """Every evaluation of the target since `fit` began, by any method."""
        return self.fitted.model.evals_used

    # Using the proposal

    @property
    def density(self) -> Proposal:
        """The proposal: the `flows.Distribution` that `sample` draws from. It is not a copy."""
        return self.fitted.model

    def integrate(
        self,
        n: int = 100_000,
        *,
        context: Data = None,
        method: str = "sobol",
        expect: Functions | None = None,
        target: object = None,
        prior: object = None,
        executor: Executor | None = None,
        seed: Seed = None,
    ) -> Integral:
        """Estimate the target's integral from at most `n` fresh evaluations.

        Args:
            n: At least 24. The error comes from the spread of 24 or more independent replicates.
            context: One context, for a conditional target.
            method: "sobol" for scrambled Sobol points in the latent space, or "random".
            expect: Functions of the points, by name, whose means under the target to estimate.
            target: What to integrate, if not the target of the fit. A loaded model needs it.
            prior: The prior of the fit, which a loaded model needs too.
            executor: By default, that of the fit.
            seed: Fixes the draws.
        """
        from tsnn_lab.recipes.importance._integrate import integrate

        evaluator, given = self._evaluator(target, prior, executor), self._one_context(context)
        integral = integrate(evaluator, n, given, method, expect, generator(seed))
        if integral.warnings:
            warn(" ".join(integral.warnings), TrainingWarning)
        return integral

    def resample(
        self,
        n: int,
        *,
        draws: int | None = None,
        context: Data = None,
        target: object = None,
        prior: object = None,
        executor: Executor | None = None,
        seed: Seed = None,
    ) -> Floats:
        """Unweighted samples, (n, d), in proportion to |target|, chosen among weighted `draws`.

        `draws` is 10 n by default, and costs as many evaluations. The rest is as for `integrate`.
        """
        from tsnn_lab.recipes.importance._integrate import resample

        evaluator, given = self._evaluator(target, prior, executor), self._one_context(context)
        return resample(evaluator, n, draws, given, generator(seed))

    def evaluate(
        self,
        n: int = 100_000,
        *,
        context: Data = None,
        target: object = None,
        prior: object = None,
        seed: Seed = 0,
    ) -> Report:
        """Integrals from `n` Sobol points and `n` independent ones, beside uniform sampling."""
        from tsnn_lab.recipes.importance._integrate import integrate

        evaluator, given = self._evaluator(target, prior, None), self._one_context(context)
        rng, rows, warnings = generator(seed), dict[str, dict[str, SupportsFloat]](), list[str]()
        for method, label in (("sobol", "Sobol"), ("random", "independent")):
            integral = integrate(evaluator, n, given, method, None, rng)
            figures = integral.figures() | {"relative error": integral.log_error}
            for name, value in figures.items():
                rows.setdefault(name, {})[label] = value
            warnings += integral.warnings * (not warnings)
        if math.isfinite(integral.uniform_error) and integral.value:
            rows["relative error"]["uniform"] = integral.uniform_error / abs(integral.value)
        note = "Errors are one standard error. That of uniform points is estimated from the others."
        return Report(f"ImportanceSampler on {integral.n:,} points", rows, [note], warnings)

    def plot(self, *, columns: Data = None, fig: "AnyFigure | None" = None) -> "AnyFigure":
        """The target beside the proposal beside their ratio, from stored evaluations.

        `columns` are the one or two dimensions to show. The others, and any context, are averaged
        over. Returns the Figure.
        """
        from tsnn_lab.recipes.importance._picture import draw

        return draw(self.fitted.model, self.fitted.data, columns, fig)

    def _evaluator(self, target: object, prior: object, executor: Executor | None) -> Evaluator:
        return Evaluator.of(self.density, self._target(target, prior, executor))

    def _one_context(self, context: Data) -> Floats:
        contexts = _setup.read_contexts(self.fitted.model.schema.context, context)
        if len(contexts) != 1:
            raise InputError(f"context must be one context here, but has {len(contexts):,} rows.")
        return contexts

    def view(self) -> "View[ImportanceSampler]":
        from tsnn_lab.recipes.importance._view import SamplerView

        return SamplerView(self)

    @classmethod
    def default_kernels(cls) -> list[KernelSpec]:
        return _setup.default_kernels()

    def task(self, fit: Fit[Proposal]) -> Task:
        state = fit.state
        if fit.data.rows is not None and state.remaining and not state.start:
            rows, validation = fit.data.rows
            return Task(LogDensityRegression(), rows, [validation])
        return Task(LOSSES[fit.model.loss](), Rounds(fit.data, fit.plan.steps))
