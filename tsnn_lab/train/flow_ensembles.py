"""Trains the members of a mixture side by side, and then one flow to match them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tsnn_lab.base import Floats, Floats32, Indices, InputError, draw_key
from tsnn_lab.flows import Distribution, Flow, Mixture
from tsnn_lab.nn.internals import round_up
from tsnn_lab.runtime import Arguments, Buffer, KernelSpec, Stream, Work
from tsnn_lab.train._batches import Feed, Rows
from tsnn_lab.train._program import Measure, Objective, Program, Setup
from tsnn_lab.train.flow_objectives import likelihood_of
from tsnn_lab.train.flow_program import LIKELIHOOD_SCALE, log_probs_at, points_of

_ROUND_ROWS = 1 << 17
"""The most draws of a teacher that are on the device at once."""
_REUSE = 3
"""How often a step takes each of those draws, on average, before they are replaced."""
_LEEWAY = 0.003
"""Nats for each column."""


def members_kernel(flow: Flow, half: bool, batch_size: int) -> KernelSpec:
    """The kernel of both objectives, for members of this shape and their whole batch."""
    work = Work("train flow", batch_size, flow.compiled.table.head_size)
    return replace(flow.kernel("trainMembers", half, "flow_members"), work=work)


class MembersProgram(Program):
    """Runs flow_members.slang. The batch size of `setup` is that of each member."""

    loss_noise = 5.0

    def __init__(self, setup: Setup, model: Distribution, flows: Sequence[Flow], feed: Feed):
        super().__init__(setup)
        self.feed, self._model, self._flows, self._half = feed, model, flows, setup.half
        group = setup.device.backend(setup.half).group_samples
        self._batch, self._stride = setup.batch_size, round_up(setup.batch_size, group)
        self.batch_size = len(flows) * self._stride
        self.loss_scale, self.loss_offset = (
            LIKELIHOOD_SCALE * self._batch / self.batch_size,
            -model.log_constant,
        )
        # The mean of several flows goes on improving for a while after each has begun to overfit.
        self.leeway = _LEEWAY * model.dim
        self.kernels = [
            members_kernel(flows[0], setup.half, self.batch_size),
            *(flows[0].kernel(entry, half=False) for entry in ("logProb", "draw")),
        ]

    def member(self, weights: Arguments, index: int) -> Arguments:
        own = self._model.arguments(self.device, weights)
        first, end = self._model.compiled.table.spans[index]
        flow = own.get("first", own)
        assert isinstance(flow, dict)
        return {**flow, "firstLayer": first, "endLayer": end}

    def arguments(self, weights: Arguments, cell_gradients: Arguments) -> Arguments:
        return {
            "model": self.member(weights, 0),
            "tape": self._model.tape(self.device, self.batch_size, self._half),
            "batch": {"size": self._batch, "stride": self._stride},
            "isSpread": int(isinstance(self.feed, _TeacherFeed)),
        }

    def is_clearly_worse(self, loss: float, best: float) -> bool:
        return loss > best + 0.02 * self._model.dim

    def measure(self, rows: Rows) -> Measure:
        """The loss of each row under the member that has not seen it. Without `y`, none has."""
        points, members = points_of(self._model, rows), range(len(self._flows))
        folds: list[Indices] = [
            np.arange(len(points)) if rows.y is None else np.flatnonzero(rows.y == member)
            for member in members
        ]
        scorers = {
            member: log_probs_at(self._model, self.device, self.kernels[1], points[fold])
            for member, fold in enumerate(folds)
            if len(fold)
        }
        weights = None if rows.weights is None else rows.weights[np.concatenate(folds)]
        loss = likelihood_of(self._model, weights)

        def loss_of(values: Buffer) -> float:
            buffers = {"values": values, "halves": values}  # a float32 kernel never reads halves
            found = np.concatenate([at(self.member(buffers, k)) for k, at in scorers.items()])
            return loss(found) if np.isfinite(found).all() else np.inf

        return loss_of


@dataclass(frozen=True)
class MemberLikelihood(Objective):
    """Maximum likelihood for each member of a `Mixture` on its own, all in one launch.

    The members must have the same layers and fixed maps. The `y` of each row is the number of the
    member that must not train on it, or -1. Validation scores a row by that member.
    """

    def bind(self, setup: Setup) -> Program:
        mixture = setup.model_as(Mixture, self)
        members = mixture.members
        if any(flow.bijection != members[0].bijection for flow in members):
            raise InputError("Members that train side by side must have the same layers.")

        def encode(rows: Rows) -> dict[str, Floats32]:
            folds = np.asarray(rows.y, np.float32)[:, None]
            return {"points": points_of(mixture, rows), "folds": folds}

        return MembersProgram(setup, mixture, members, setup.batches.open(setup, encode))


@dataclass(frozen=True)
class Distillation(Objective):
    """Maximum likelihood for a flow, on ever new rows from `teacher`. It reads no batches.

    `teacher(count, rng)` gives about `count` rows in the form of `scaled_rows`.
    """

    teacher: Callable[[int, np.random.Generator], Floats32]

    def bind(self, setup: Setup) -> Program:
        flow = setup.model_as(Flow, self)
        return MembersProgram(setup, flow, [flow], _TeacherFeed(setup, self))


class _TeacherFeed(Feed):
    def __init__(self, setup: Setup, objective: Distillation) -> None:
        super().__init__(setup)
        self._teacher, pace = objective.teacher, setup.state.pace
        rounds = math.ceil(pace.length * setup.batch_size / (_REUSE * _ROUND_ROWS))
        self._start, self._steps, self._round = pace.start, math.ceil(pace.length / rounds), -1

    def prepare_chunk(self, step: int) -> float:
        number, taken = divmod(step - self._start, self._steps)
        if number != self._round:
            count = max(self._steps * self.setup.batch_size // _REUSE, 1024)
            rows = self._teacher(count, np.random.default_rng([self.setup.seed, 3, number]))
            self.hold({"points": rows, "folds": np.full((len(rows), 1), -1, np.float32)})
            self._round = number
        return self._steps - taken


def scaled_draws(flow: Flow, contexts: Floats32, rng: np.random.Generator) -> Floats32:
    """A draw for each of the scaled contexts, (n, c), as the training kernels take it."""
    points = Stream(np.empty((len(contexts), flow.dim), np.float32), flow.dim)
    given, key = Stream(contexts, flow.context), flow.draw_arguments(draw_key(rng))
    flow.run("draw", len(contexts), points, key, context=given, result=points)
    return np.asarray(points.array)


def scaled_log_probs(flow: Flow, rows: Floats32) -> Floats:
    """The log densities of scaled rows, in their own units."""
    points, given = Stream(rows[:, : flow.dim], flow.dim), Stream(rows[:, flow.dim :], flow.context)
    logs = flow.log_prob_stream(None, (len(rows),))
    flow.run("logProb", len(rows), points, source=points, context=given, logProbs=logs)
    return np.asarray(logs.array + np.log(flow.marginals.width).sum())
