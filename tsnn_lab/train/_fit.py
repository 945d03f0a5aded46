"""What a recipe's `fit` leaves: a model, and all that is needed to train it further."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

from tsnn_lab.base import MAX_STEPS, Arrays, InputError, Record, check_flag, check_int
from tsnn_lab.nn import Model, Optimizer
from tsnn_lab.nn.internals import from_json, to_json
from tsnn_lab.train._batches import Batches
from tsnn_lab.train._program import ModelT, Objective
from tsnn_lab.train._run import Callback, Run
from tsnn_lab.train._state import History, TrainingState
from tsnn_lab.train._trainer import MAX_BATCH_SIZE, Trainer


@dataclass(frozen=True)
class Plan:
    """The training settings that a fit used."""

    steps: int
    batch_size: int
    optimizer: Optimizer
    seed: int
    early_stopping: bool

    def __post_init__(self) -> None:
        for name, value in {
            "steps": check_int("steps", self.steps, 0, MAX_STEPS),
            "batch_size": check_int("batch_size", self.batch_size, 1, MAX_BATCH_SIZE),
            "seed": check_int("seed", self.seed, 0),
            "early_stopping": check_flag("early_stopping", self.early_stopping),
        }.items():
            object.__setattr__(self, name, value)
        if not isinstance(self.optimizer, Optimizer) or self.optimizer.lr is None:
            raise InputError(f"The optimizer {self.optimizer!r} needs a learning rate.")

    def to_saved(self) -> Record:
        return {name: to_json(value) for name, value in vars(self).items()}


class Fit(Generic[ModelT]):
    """A model with its plan, its data and its training state."""

    def __init__(
        self, model: ModelT, plan: Plan, data: Any = None, state: TrainingState | None = None
    ) -> None:
        self.model, self.plan = model, plan
        self.data = data
        """What `train` goes on with. It is never saved."""
        self.online: Trainer | None = None
        """The trainer of single steps, which has the newest state."""
        self._state = state or TrainingState(revision=model.revision)

    @property
    def state(self) -> TrainingState:
        return self._state.for_model(self.model) if self.online is None else self.online.state

    @state.setter
    def state(self, state: TrainingState) -> None:
        self._state, self.online = state, None

    @property
    def history(self) -> History:
        return self._state.history if self.online is None else self.online.history

    @property
    def steps_taken(self) -> int:
        """The step count. Unlike `state`, it reads nothing from the device."""
        return (self._state if self.online is None else self.online._state).step

    def copy(self) -> "Fit[ModelT]":
        """A copy that can be trained without changing this fit."""
        state, model = self.state, self.model.with_weights(self.model.weights)
        return Fit(model, self.plan, self.data, replace(state, revision=model.revision))

    def during(self, run: Run) -> "Fit[Model]":
        """A copy to look at, with the weights of the run's latest step."""
        model = run.newest()
        state = replace(run.state, history=run.history(), revision=model.revision)
        return Fit(model, self.plan, self.data, state)

    def make_trainer(
        self, objective: Objective, batches: Batches | None, callbacks: Sequence[Callback] = ()
    ) -> Trainer:
        plan = self.plan
        trainer = Trainer(
            self.model,
            objective,
            batches,
            optimizer=plan.optimizer,
            batch_size=plan.batch_size,
            steps=plan.steps,
            callbacks=callbacks,
            seed=plan.seed,
        )
        trainer.state = self.state
        return trainer

    def pack(self, training_state: bool) -> tuple[Record, Arrays]:
        """The record and the arrays that describe this fit in a model file."""
        state, (record, arrays) = self.state, self.model.pack()
        training, more = state.pack() if training_state else ({}, {})
        return record | training | {"plan": self.plan.to_saved(), "step": state.step}, arrays | more

    @classmethod
    def unpack(cls, record: Record, arrays: Arrays) -> "Fit[Any]":
        model = Model.unpack(record, arrays)
        plan = Plan(**{name: from_json(value) for name, value in record["plan"].items()})
        if "training" in record:
            return Fit(model, plan, None, TrainingState.unpack(record, arrays, model))
        step = check_int("step", record["step"], 0, 2**31)
        return Fit(model, plan, None, TrainingState(step, step, step, revision=model.revision))
