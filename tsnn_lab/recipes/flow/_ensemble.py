"""The two stages of a fit with several members: they train side by side, then teach one flow."""

from dataclasses import replace

import numpy as np

from tsnn_lab.flows import DistilledFlow, Flow, Mixture
from tsnn_lab.recipes._recipe import Task
from tsnn_lab.recipes.flow import _defaults
from tsnn_lab.recipes.flow._teacher import Teacher
from tsnn_lab.train import Draws, Rows, Validation
from tsnn_lab.train.flow_ensembles import Distillation, MemberLikelihood
from tsnn_lab.train.flow_program import ScaledRows
from tsnn_lab.train.internals import Fit


def flow_of(model: Flow | Mixture) -> Flow:
    """The flow that answers queries. While the members train, it is a copy of the first."""
    if isinstance(model, Flow):
        return model
    flow = model.derived("flow", lambda _: _student(model))
    flow.precision = model.precision
    return flow


def _student(ensemble: Mixture) -> DistilledFlow:
    return DistilledFlow.starting_from(ensemble, ensemble.members[0].notes["final_layers"])


def ensemble_of(model: Flow | Mixture) -> Mixture | None:
    """The members, set to run where the model does."""
    if isinstance(model, DistilledFlow):
        model.ensemble.device, model.ensemble.precision = model.device, model.precision
        return model.ensemble
    return model if isinstance(model, Mixture) else None


def members_task(fit: Fit[Flow | Mixture]) -> Task:
    training, held = fit.data.training, fit.data.validation
    folds = np.full(len(training.values), -1) if training.folds is None else training.folds
    batches = Rows(ScaledRows(training.values), folds, weights=training.weights)
    if not len(held.values):
        return Task(MemberLikelihood(), batches)
    check = Validation(ScaledRows(held.values), held.folds, weights=held.weights)
    return Task(MemberLikelihood(), batches, [check])


def distilling_stage(fit: Fit[Flow | Mixture]) -> Fit[Flow | Mixture] | None:
    """What follows once the members have ended their schedule."""
    state, history = fit.state, fit.history
    has_ended = state.step > 0 and not state.remaining and history.status != "diverged"
    if not (isinstance(fit.model, Mixture) and has_ended):
        return None
    flow, length = _student(fit.model), max(fit.plan.steps, state.step - state.start)
    flow.notes |= {"taught_from": state.step, "members_reach": min(history.best_step / length, 1)}
    state = replace(state, history=replace(history, status="interrupted"), revision=flow.revision)
    state.begin_schedule(_defaults.distilling_steps(length), flow.weights)
    return Fit(flow, fit.plan, fit.data, state)


def distilling_task(fit: Fit[Flow | Mixture]) -> Task | None:
    """None unless the fit is in that stage."""
    flow, state, ensemble = flow_of(fit.model), fit.state, ensemble_of(fit.model)
    if ensemble is None or not state.remaining or state.start != flow.notes.get("taught_from"):
        return None
    batch_size, optimizer = _defaults.distilling(fit.plan)
    rows, samples = len(fit.data.training.values), state.pace.length * batch_size
    share = _defaults.real_share(flow, rows / samples, flow.notes["members_reach"])
    objective = Distillation(Teacher(ensemble, fit.data, share))
    return Task(objective, Draws(), batch_size=batch_size, optimizer=optimizer)
