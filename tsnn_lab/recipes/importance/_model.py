"""ImportanceSampler."""

import math
from concurrent.futures import Executor
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Self, SupportsFloat

import numpy as np

from tsnn_lab.base import (
    Data,
    Floats,
    InputError,
    Report,
    Seed,
    TrainingWarning,
    check_flag,
    check_int,
    generator,
    warn,
)
from tsnn_lab.data import ContextColumns, EnvironmentMap, Schema
from tsnn_lab.flows import Flow, Normal, Uniform
from tsnn_lab.flows.internals import DensityQueries, Marginals
from tsnn_lab.nn import Encoding
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.importance import _setup
from tsnn_lab.recipes.importance._evaluator import Evaluator
from tsnn_lab.recipes.importance._integral import Functions, Integral
from tsnn_lab.recipes.importance._proposal import BLOCK, LOSSES, Proposal
from tsnn_lab.recipes.importance._rounds import Problem, Rounds
from tsnn_lab.recipes.importance._targets import Target, logs_and_signs
from tsnn_lab.runtime import KernelSpec
from tsnn_lab.slang import Slang, call_on_rows
from tsnn_lab.train.internals import Fit

if TYPE_CHECKING:
    from tsnn_lab.plot.parts import AnyFigure
    from tsnn_lab.widgets import View


class ImportanceSampler(DensityQueries, Recipe[Proposal]):
    """Learns a proposal for an unnormalised target, to integrate it or to sample from it.

    The proposal is a spline flow (Mueller et al., 2019), mixed with a broad density. A setting left
    as None is chosen from the problem; `config` shows what was used.

    Args:
        evals: The most evaluations of the target that `fit` may make.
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
        dim: int | None = None,
        log: bool = False,
        sphere: bool | None = None,
        context: Data = None,
        init: Data = None,
        executor: Executor | None = None,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Learn a proposal afresh, and return the model.

        Args:
            target: A function from points (n, d) to values (n,), a `Slang` function, an
                `EnvironmentMap`, or an image or its path.
            bounds: A `(lower, upper)` pair for each dimension. None is an open side.
            dim: The number of dimensions, for all of R^d or with one pair of bounds for all.
            log: Whether the function returns the target's log.
            sphere: Whether points are unit directions (n, 3). An image is then an environment map,
                as an HDR or EXR file is by default.
            context: Example contexts, (m, c). The function is then called as `target(x, context)`,
                with a row of context for each point.
            init: Samples or a fitted flow that show roughly where the target's mass is.
            executor: A `concurrent.futures` executor that evaluates the function.
            progress: Whether to show a progress bar.
            live: Whether to show the picture and the training curve as they change.
        """
        self.pause_panel()
        sphere = None if sphere is None else check_flag("sphere", sphere)
        goal = Target.of(target, sphere, executor)
        on_sphere = bool(sphere) or isinstance(goal.function, EnvironmentMap)
        if goal.is_image and (log or context is not None):
            raise InputError("An image as the target takes neither log= nor context=.")
        columns = ContextColumns.of(context)
        contexts = _setup.read_contexts(columns, context)
        evals = check_int("evals", _setup.EVALS if self.evals is None else self.evals, 2 * BLOCK)
        plan = self.plan(*_setup.default_training(evals, columns.features))
        if self.evals is None and self.steps is not None:
            evals = max(min(evals, 2 * plan.steps * plan.batch_size), 2 * BLOCK)
        rng = np.random.default_rng([plan.seed, 0])
        given = _setup.read_start(init, rng)
        support = _setup.read_support(bounds, dim, given, on_sphere, goal.is_image)
        dims, start = len(support.lower), None if given is None else given.values
        schema = Schema(dims, None if given is None or on_sphere else given.names, columns)
        boxed = bool(np.isfinite(support.upper - support.lower).all())

        def proposal_for(start: Floats | None, boxed: bool, evals: int) -> Proposal:
            layers = _setup.default_shape(dims, columns.features, boxed).with_settings_of(self)
            marginals = _setup.marginals_for(support, start, boxed)
            of_context = Marginals.for_context(contexts, columns.indicators)
            prior = Uniform() if boxed else Normal()
            flow = Flow.assembled(layers, prior, schema, (marginals, of_context), rng)
            loss = self.loss or _setup.default_loss(columns.features, boxed)
            return Proposal(
                flow, sphere=on_sphere, log=log, defensive=self.defensive, loss=loss, evals=evals
            )

        proposal = proposal_for(start, boxed and (on_sphere or not log or start is None), evals)
        if isinstance(goal.function, Slang):
            proposal.target_kernel(False, goal.function)  # checks its form
        searches = start is None and (log or not boxed)
        climbs = start is None and not (columns.features or goal.is_image)
        if (searches or climbs) and not on_sphere and plan.steps:
            from tsnn_lab.recipes.importance._survey import survey

            def log_target(x: Floats, is_strict: bool) -> Floats:
                at = rng.choice(contexts, len(x))
                proposal.evals_used += len(x)
                if isinstance(goal.function, Slang):
                    values = call_on_rows(goal.function, np.hstack([x, at]), self.device)
                else:
                    values = goal.values(x, at)
                if not is_strict:
                    values = np.where(np.isfinite(values), values, -np.inf if log else 0)
                return logs_and_signs(values, log, x, at)[0]

            found = survey(log_target, support, evals, rng, searches=searches, climbs=climbs)
            start, used = found.start, proposal.evals_used
            proposal = proposal_for(start, boxed and (start is None or not log), evals - used)
            proposal.evals_used, proposal.landmarks = used, found.landmarks
        proposal.code = goal.code
        proposal.weights = proposal.initial_weights(rng)
        self.start(proposal, plan, Problem(goal, contexts, start), progress=progress, live=live)
        self._warn_of_zeros()
        return self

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
        context: Data = None,
        executor: Executor | None = None,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Go on with an interrupted schedule for up to `steps`, or else run a new one of `steps`.

        A new schedule makes as many evaluations a step as `fit` did. `data` is the target, which a
        loaded model needs, with `context` if it has one.
        """
        self.pause_panel()
        fitted = self.fitted
        if context is None and fitted.data is not None:
            contexts = fitted.data.contexts
        else:
            contexts = _setup.read_contexts(fitted.model.schema.context, context)
        start = None if fitted.data is None else fitted.data.start
        problem = Problem(self._target(data, executor), contexts, start)
        try:
            return self.resume(steps, problem, progress, live)
        finally:
            # A saved sampler must not go on to integrate the target that this one replaced.
            if self.fitted.data is problem:
                self.fitted.model.code = problem.target.code

    def _target(self, given: object, executor: Executor | None) -> Target:
        fitted = self.fitted
        if given is None and fitted.data is not None:
            given = fitted.data.target.function
            executor = executor or fitted.data.target.executor
        elif given is None and fitted.model.code:
            code = fitted.model.code
            given = Slang(code.get("source", ""), code.get("target", ""))
        elif given is None:
            raise InputError(
                "This sampler does not hold its target. Pass it again: integrate(n, target=f), or "
                "train(steps, f)."
            )
        return Target.of(given, fitted.model.sphere, executor)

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
            executor: By default, that of the fit.
            seed: Fixes the draws.
        """
        from tsnn_lab.recipes.importance._integrate import integrate

        evaluator, given = self._evaluator(target, executor), self._one_context(context)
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
        executor: Executor | None = None,
        seed: Seed = None,
    ) -> Floats:
        """Unweighted samples, (n, d), in proportion to |target|, chosen among weighted `draws`.

        `draws` is 10 n by default, and costs as many evaluations. The rest is as for `integrate`.
        """
        from tsnn_lab.recipes.importance._integrate import resample

        evaluator, given = self._evaluator(target, executor), self._one_context(context)
        return resample(evaluator, n, draws, given, generator(seed))

    def evaluate(
        self, n: int = 100_000, *, context: Data = None, target: object = None, seed: Seed = 0
    ) -> Report:
        """Integrals from `n` Sobol points and `n` independent ones, beside uniform sampling."""
        from tsnn_lab.recipes.importance._integrate import integrate

        evaluator, given = self._evaluator(target, None), self._one_context(context)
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

    def _evaluator(self, target: object, executor: Executor | None) -> Evaluator:
        return Evaluator.of(self.density, self._target(target, executor))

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
        return Task(LOSSES[fit.model.loss](), Rounds(fit.data, fit.plan.steps))
