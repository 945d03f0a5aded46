"""The contract that every recipe keeps: settings, training, files, pickling and display."""

import contextlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    Self,
    TypeVar,
    dataclass_transform,
)

import numpy as np

from tsnn_lab.base import (
    MAX_STEPS,
    Arrays,
    Data,
    InputError,
    PathLike,
    Record,
    Seed,
    check_flag,
    check_int,
    deferred,
    explained,
    html_table,
    immediate,
    save_file,
    seed_number,
    suggestion,
    text_table,
)
from tsnn_lab.files import (
    MODEL_FILE,
    decode_model,
    encode_model,
)
from tsnn_lab.nn import Constant, Model, Optimizer
from tsnn_lab.nn.internals import (
    MODELS,
    check_precision,
    reject_unknown,
    resolve_optimizer,
    to_json,
)
from tsnn_lab.recipes._catalogue import LAST, RECIPES
from tsnn_lab.runtime import KernelSpec, get_device, requested_kind
from tsnn_lab.train import (
    Batches,
    Callback,
    EarlyStopping,
    History,
    Objective,
    Progress,
    Trainer,
    Validation,
)
from tsnn_lab.train.internals import Fit, Plan, TrainingState

if TYPE_CHECKING:
    from tsnn_lab.widgets import Panel, View

ModelT = TypeVar("ModelT", bound=Model)


class Task(NamedTuple):
    """What a recipe gives the `Trainer`."""

    objective: Objective
    batches: Batches
    callbacks: Sequence[Callback] = ()
    """With a `Validation` among them, the recipe's `early_stopping` applies."""
    batch_size: int | None = None
    """This and `optimizer` replace those of the plan, for a later stage of a fit."""
    optimizer: Optimizer | None = None


@dataclass_transform(eq_default=False)
class _Settings:
    """Makes each subclass a dataclass whose fields are its settings."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__init__" not in vars(cls) and inspect.get_annotations(cls):
            dataclass(eq=False, repr=False)(cls)

    def __new__(cls, *_: object, **settings: object) -> Self:
        parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            reject_unknown(cls.__name__, settings, [p.name for p in parameters])
        return super().__new__(cls)


class Recipe(_Settings, ABC, Generic[ModelT]):
    """A preset over the public parts: it chooses a model from the data, trains it, and reports.

    To write one, list its settings as annotated attributes, as in a dataclass. Its `fit` builds a
    model and ends in `start`, and its `task` names the objective and the batches. It can then
    `train`, `save`, be loaded, `explore` and export. Add a `view` to give it a picture.

    Args:
        steps: The length of the training schedule.
        batch_size: The rows in a step.
        lr: The peak learning rate.
        optimizer: A part of `tsnn_lab.nn`.
        seed: Fixes the initial weights and the batches.
        precision: "auto", "float32" or "half".
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".
    """

    _: KW_ONLY
    steps: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    optimizer: Optimizer | None = None
    seed: Seed = 0
    precision: str | None = None
    device: str | None = None

    version_1_kind: ClassVar[type[Model]]
    """What reads the model in a file of format version 1, which does not name its class."""
    _fit: Fit[ModelT] | None = field(default=None, init=False)
    _holds_back: bool = field(default=False, init=False)
    _pause: Callable[[], None] | None = field(default=None, init=False)
    """Stops the panel that last started to train the model."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        RECIPES.add(cls)

    # What a subclass provides

    @abstractmethod
    def task(self, fit: Fit[ModelT]) -> Task:
        """How to train `fit.model` on `fit.data`."""

    def view(self) -> "View[Self]":
        """What `live=True` and `explore` show beside the training curve."""
        from tsnn_lab.widgets import View

        return View()

    def training_data(self, data: Data) -> object:
        """The `data` of `train`, as `fit` would have passed it to `start`."""
        return data

    def next_stage(self, fit: Fit[ModelT]) -> Fit[ModelT] | None:
        """For a fit in stages: the next one, with its schedule begun, if `fit` has ended one."""
        return None

    def first_stage(self, model: ModelT) -> ModelT:
        """For a fit in stages: the model that it began with, given that of any stage."""
        return model

    @classmethod
    def default_kernels(cls) -> list[KernelSpec]:
        """The kernels of its usual models, which `tsnn_lab.precompile` compiles."""
        return []

    # Settings

    @classmethod
    def _defaults(cls) -> dict[str, object]:
        parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
        return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as given."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **settings: object) -> Self:
        """Change settings. `device` and `precision` apply at once, the others at the next `fit`."""
        reject_unknown(type(self).__name__, settings, list(self._defaults()))
        vars(self).update(settings)
        return self

    def plan(self, steps: int, batch_size: int, optimizer: Optimizer) -> Plan:
        """The training settings, with the given values for those that the user left out."""
        check_precision(self.precision)
        requested_kind(self.device)
        stops = getattr(self, "early_stopping", False)
        return Plan(
            steps=steps if self.steps is None else self.steps,
            batch_size=batch_size if self.batch_size is None else self.batch_size,
            optimizer=resolve_optimizer(self.optimizer, self.lr, optimizer),
            seed=seed_number(self.seed),
            early_stopping=self.steps is None if stops is None else stops,
        )

    # What a fit leaves

    @property
    def fitted(self) -> Fit[ModelT]:
        """The model beneath the recipe, with its plan, its data and its training state."""
        if self._fit is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted. Call fit first, or load a saved model."
            )
        return self._placed(self._fit)

    @fitted.setter
    def fitted(self, fit: Fit[ModelT]) -> None:
        self._fit = fit

    def _placed(self, fit: Fit[ModelT]) -> Fit[ModelT]:
        fit.model.device, fit.model.precision = self.device, self.precision
        return fit

    @property
    def is_fitted(self) -> bool:
        return self._fit is not None

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def with_fit(self, fit: Fit[ModelT]) -> Self:
        """Another recipe with these settings, which answers from `fit`."""
        twin = type(self)(**self.get_params())
        twin.fitted = fit
        return twin

    @property
    def config(self) -> dict[str, object]:
        """The settings that the fit used, with those that it chose from the data."""
        fit, device = self.fitted, get_device(self.device)
        return {
            **fit.model.config(),
            **vars(fit.plan),
            "lr": fit.plan.optimizer.lr,
            "precision": check_precision(self.precision),
            "device": device.kind,
            "backend": device.backend(fit.model.uses_half).name,
        }

    @property
    def history(self) -> History:
        """The training curves, and how training ended."""
        return self.fitted.history

    # Training

    def start(
        self, model: ModelT, plan: Plan, data: Data, *, progress: bool = True, live: bool = False
    ) -> Self:
        """Train this new model, as the last part of `fit`. A failure leaves the recipe as it
        was."""
        get_device(self.device)
        model.weights = model.weights if plan.steps else model.settled(model.weights)
        fit = Fit(model, plan, data, TrainingState.before(plan.steps, model))
        return self._advance(fit, 0 if self._holds_back else plan.steps, progress, live, True)

    def prepare(self, data: Data, **options: object) -> Self:
        """`fit`, up to the first step. `train` or a panel then takes the steps."""
        self._holds_back = True
        try:
            self._fit_to(data, options)
        finally:
            self._holds_back = False
        return self

    def _fit_to(self, data: Data, options: dict[str, object]) -> None:
        """Call `fit` with `data` in the form that `train` takes."""
        call_with_options(self.fit, (data,), options)  # type: ignore[attr-defined]

    def train(
        self,
        steps: int | None = None,
        data: Data = None,
        *,
        progress: bool = True,
        live: bool = False,
    ) -> Self:
        """Go on with an interrupted schedule for up to `steps`, or else run a new one of `steps`.

        Without `steps`, an interrupted schedule is finished and a new one is a tenth of the first.
        `data` is as for `fit`, and a loaded model needs it.
        """
        data = None if data is None else self.training_data(data)
        return self.resume(steps, data, progress, live)

    def resume(self, steps: int | None, data: Data, progress: bool, live: bool) -> Self:
        """What `train` does once its data are read. With None, it keeps the data of the fit."""
        self.pause_panel()
        old, to_the_end = self.fitted, steps is None
        if steps is None:
            steps = old.state.remaining or max(old.plan.steps // 10, 1)
        steps = check_int("steps", steps, 0, MAX_STEPS)
        if data is None and old.data is None:
            raise InputError(
                "This model does not hold its data. Pass it again: train(steps, data)."
            )
        fit = Fit(old.model, old.plan, old.data if data is None else data, old.state)
        return self._advance(fit, steps, progress, live, to_the_end)

    def trainer(self, fit: Fit[ModelT], callbacks: Sequence[Callback] = ()) -> Trainer:
        """A trainer that continues `fit` as its plan says. Give `fit` its state afterwards."""
        task, state = self.task(self._placed(fit)), fit.state
        validates = any(isinstance(callback, Validation) for callback in task.callbacks)
        is_first = state.start == 0 if state.remaining else state.step == 0
        stops = [EarlyStopping()] * (validates and is_first and fit.plan.early_stopping)
        callbacks = [*task.callbacks, *stops, *callbacks]
        trainer = fit.make_trainer(task.objective, task.batches, callbacks)
        trainer.batch_size = task.batch_size or trainer.batch_size
        trainer.optimizer = task.optimizer or trainer.optimizer
        return trainer

    def online(self, fit: Fit[ModelT], objective: Objective, batches: Batches | None) -> Trainer:
        """A trainer for single steps, which `fit` keeps. The rate is constant unless the user's
        optimiser names a schedule."""
        trainer = self._placed(fit).make_trainer(objective, batches)
        if self.optimizer is None or self.optimizer.schedule is None:
            trainer.optimizer = replace(trainer.optimizer, schedule=Constant())
        fit.online = trainer
        return trainer

    def _advance(
        self, fit: Fit[ModelT], steps: int, progress: bool, live: bool, to_the_end: bool
    ) -> Self:
        """Take `steps` steps. With `to_the_end`, also take all those of any later stages."""
        callbacks: list[Callback] = [Progress(type(self).__name__)] * bool(progress)
        display = None
        if check_flag("live", live):
            from tsnn_lab.widgets.live import RecipeLive

            callbacks.append(display := RecipeLive(self, fit))
        self.pause_panel()
        if not steps:
            self._fit = fit
            if display is not None:
                display.show_last(fit.model, fit.state)
            return self
        trainer, first = self.trainer(fit, callbacks), fit.state.step
        try:
            with deferred():
                self._train(fit, trainer, steps)
                while fit.state.step > first and self.fitted is not fit:
                    fit = self.fitted
                    left = fit.state.remaining if to_the_end else first + steps - fit.state.step
                    if left > 0:
                        self._train(fit, self.trainer(fit, callbacks), left)
        except KeyboardInterrupt:
            LAST.keep(self)
            raise explained(self._after_interrupt(fit.state.step > first)) from None
        return self

    def _train(self, fit: Fit[ModelT], trainer: Trainer, steps: int) -> None:
        first, failure = fit.state.step, None
        try:
            with immediate():
                trainer.run(steps)
        except Exception as error:
            failure = None if isinstance(error, Warning) else error
            raise
        finally:
            fit.state = trainer.state
            has_learnt = fit.state.step > first
            is_in_place = self._fit is not None and self._fit.model is fit.model
            if failure is None or is_in_place:
                self.pause_panel()  # its button may have been pressed meanwhile
                if has_learnt or self._fit is None:
                    self._fit = self.next_stage(fit) or fit
                LAST.notice(self)
            elif has_learnt:
                LAST.keep(self.with_fit(fit))
                failure.add_note("tsnn_lab.last_model() returns what this fit had learnt.")

    def _after_interrupt(self, has_learnt: bool) -> str:
        state, name = self.fitted.state, type(self).__name__
        if not has_learnt and state.step:
            return f"Training had not begun, so the {name} is as it was."
        more = f" Its train() takes the {state.remaining:,} that are left." * bool(state.remaining)
        return (
            f"Training stopped after {state.step:,} steps. The {name} is usable, and "
            f"tsnn_lab.last_model() returns it.{more}"
        )

    def explore(self, data: Data = None, **options: object) -> "Panel":
        """Open a panel that trains the model in the background, with controls for its picture.

        For a fitted model, `data` and `options` are those of `train`, and only a loaded model needs
        them. For an unfitted one they are those of `fit`, and the panel opens before the first
        step. A field's `data` is `(x, y)` or an image.
        """
        from tsnn_lab.widgets import Panel

        self.pause_panel()
        if self._fit is None and data is None:
            raise InputError(
                f"This {type(self).__name__} is not fitted. Call fit, or pass explore the data."
            )
        if self._fit is None:
            self.prepare(data, **options)
        elif data is not None or options:
            call_with_options(self.train, (0, data), options)
        elif self._fit.data is None:
            with contextlib.suppress(InputError):  # a sampler may hold its target's Slang source
                self.train(0)
        return Panel(self)

    def pause_panel(self, successor: Callable[[], None] | None = None) -> None:
        """Pause any panel that is training the model. Call it before you change the weights.

        A panel that starts to train passes the function that pauses it.
        """
        if (pause := self._pause) is not None and pause != successor:
            pause()
        self._pause = successor

    # Files

    def save(
        self, path: PathLike, *, training_state: bool = False, overwrite: bool = False
    ) -> None:
        """Write the model to one file, which `tsnn_lab.load` reads on any device.

        `training_state=True` adds the optimiser's state and the history. An earlier model file
        is replaced, and any other file only with `overwrite=True`.
        """
        save_file(path, [self._encode(training_state)], MODEL_FILE, overwrite)

    def export_slang(self, folder: PathLike, *, name: str | None = None) -> Path:
        """Write the weights and a Slang module, `name`, that runs the model in your own shader.

        Returns the module's path.
        """
        return self.fitted.model.export_as(type(self).__name__, folder, name)

    def _encode(self, training_state: bool) -> bytes:
        fit = self.fitted
        record, arrays = fit.pack(training_state)
        return encode_model(self._describe(fit.plan) | record, arrays, fit.model.deflates_header)

    def _describe(self, plan: Plan) -> Record:
        settings = {name: value for name, value in self.get_params().items() if name != "device"}
        if isinstance(self.seed, np.random.Generator):
            settings["seed"] = plan.seed
        return {
            "recipe": RECIPES.name_of(type(self)),
            "settings": {name: to_json(value) for name, value in settings.items()},
        }

    def _unpack(self, record: Record, arrays: Arrays) -> None:
        if "kind" not in record:
            record = {**record, "kind": MODELS.name_of(self.version_1_kind)}
        self._fit = Fit.unpack(record, arrays)

    def __getstate__(self) -> dict[str, object]:
        state = {name: kept for name, kept in vars(self).items() if name not in ("_pause", "_fit")}
        if self._fit is not None:  # the model's class travels too, so that a worker registers it
            state["_fitted"] = encode_model(*self._fit.pack(training_state=True))
            state["_kind"] = type(self._fit.model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in state.keys() - {"_fitted", "_kind"}})
        if state.get("_fitted") is not None:
            self._unpack(*decode_model(state["_fitted"], "The pickled model"))

    # Display

    def __repr__(self) -> str:
        given = [
            f"{name}={value!r}"
            for name, default in self._defaults().items()
            if repr(value := getattr(self, name)) != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(given)})"

    def summary(self) -> list[tuple[str, str]]:
        """The rows of the table that a notebook shows."""
        if self._fit is None:
            return [("state", "not fitted")]
        history, model = self.history, self._fit.model
        rows = [*model.summary(), ("weights", f"{model.layout.count:,}")]
        if history.steps:
            outcome = f"{history.steps:,} steps in {history.seconds:.1f} s, {history.status}"
            rows.append(("training", f"{outcome}; weights from step {history.best_step:,}"))
        if len(history.validation_loss):
            rows.append(("best validation loss", f"{history.validation_loss.min():.5g}"))
        return rows

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(text_table(repr(self), self.summary()))

    def _repr_html_(self) -> str:
        return html_table(repr(self), self.summary())


class NotFittedError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` and tab completion work on an unfitted model."""


def call_with_options(
    method: Callable[..., object], arguments: tuple[object, ...], options: dict[str, object]
) -> None:
    """Call `fit` or `train` with the options that `explore` was given, once they are checked."""
    names = list(inspect.signature(method).parameters)[1:]
    known = [name for name in names if name not in ("y", "data", "progress", "live")]
    for name in options.keys() - known:
        raise InputError(
            f"Here explore goes on as {method.__name__} does, which takes no {name}=."
            f"{suggestion(name, known)}"
        )
    method(*arguments, **options)
