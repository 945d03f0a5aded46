"""The contract that every recipe keeps: settings, training, files, pickling and display."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import Seed, check_choice, check_flag, check_int
from tsnn_lab.base._display import html_table, text_table
from tsnn_lab.base._errors import InputError, TrainingWarning, warn
from tsnn_lab.base._files import PathLike, save_file
from tsnn_lab.files import _model_file
from tsnn_lab.files._model_file import Arrays
from tsnn_lab.nn._optimizers import Optimizer, resolve_optimizer
from tsnn_lab.nn._part import from_json, holds_code, reject_unknown, to_json
from tsnn_lab.nn._schedules import Constant
from tsnn_lab.nn._weights import Weights
from tsnn_lab.recipes._fitted import MAX_STEPS, Fitted, Plan, Structure, StructureT
from tsnn_lab.runtime._device import Arguments, Device
from tsnn_lab.runtime._selection import get_device, requested_kind
from tsnn_lab.train import _loop
from tsnn_lab.train._history import History
from tsnn_lab.train._objective import Objective
from tsnn_lab.train._state import TrainingState
from tsnn_lab.train._watcher import Watcher

if TYPE_CHECKING:
    from tsnn_lab.widgets import Panel

PRECISIONS = ("auto", "float32", "half")
_RECIPES: dict[str, type["Recipe[Any]"]] = {}


class Recipe(ABC, Generic[StructureT]):
    steps: int | None
    batch_size: int | None
    lr: float | None
    optimizer: Optimizer | None
    early_stopping: bool | None
    seed: Seed
    precision: str | None
    device: str | None

    _saved_name: ClassVar[str]
    _fitted: Fitted[StructureT] | None = None
    _pause: Callable[[], None] | None = None
    """Stops the panel that last started to train the model."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_saved_name" in vars(cls):
            _RECIPES[cls._saved_name] = cls

    @classmethod
    @abstractmethod
    def _load_structure(cls, record: dict[str, Any], arrays: Arrays) -> StructureT: ...

    @abstractmethod
    def _objective(self, fitted: Fitted[StructureT], device: Device) -> Objective: ...

    # Settings

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
        return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as given."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **settings: Any) -> Self:
        """Change settings. `device` and `precision` apply at once, the others at the next `fit`."""
        reject_unknown(type(self).__name__, settings, list(self._defaults()))
        vars(self).update(settings)
        return self

    def _precision(self) -> str:
        return check_choice("precision", self.precision or "auto", PRECISIONS)

    def _uses_half(self) -> bool:
        """Whether training may use half operands."""
        return self._precision() != "float32"

    def _seed(self) -> int:
        """The training seed as a number. None and a Generator give a new one at each fit."""
        if self.seed is None or isinstance(self.seed, np.random.Generator):
            return int(np.random.default_rng(self.seed).integers(2**53))
        return check_int("seed", self.seed, 0)

    def _plan(self, seed: int, steps: int, batch_size: int, optimizer: Optimizer) -> Plan:
        """The training settings, with the given values for those left out."""
        self._precision()
        requested_kind(self.device)
        return Plan(
            steps=steps if self.steps is None else self.steps,
            batch_size=batch_size if self.batch_size is None else self.batch_size,
            optimizer=resolve_optimizer(self.optimizer, self.lr, optimizer),
            seed=seed,
            early_stopping=self.steps is None
            if self.early_stopping is None
            else self.early_stopping,
        )

    # What a fit leaves

    def _require_fit(self) -> Fitted[StructureT]:
        if self._fitted is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted. Call fit first, or load a saved model."
            )
        return self._fitted

    def _current_fit(self) -> Fitted[StructureT]:
        """The fit, with its weights and state up to date on the host."""
        fitted = self._require_fit()
        if fitted.online is not None:
            fitted.online.write_back()
        return fitted

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    @property
    def config(self) -> dict[str, Any]:
        """The settings that the fit used, with those that it chose from the data."""
        fitted, device = self._require_fit(), get_device(self.device)
        return {
            **fitted.structure.config(),
            **_fields_of(fitted.plan),
            "lr": fitted.plan.optimizer.lr,
            "precision": self._precision(),
            "device": device.kind,
            "backend": device.backend(self._uses_half()).name,
        }

    @property
    def history(self) -> History:
        """The training curves, and how training ended."""
        fitted = self._require_fit()
        if fitted.online is not None:
            fitted.online.record_history()
        return fitted.state.history

    def _weight_arguments(self, half: bool) -> tuple[Device, Arguments]:
        """The newest weights, for a kernel of this precision."""
        online, device = self._require_fit().online, get_device(self.device)
        if online is not None and online.device is device and online.half >= half:
            return device, online.weights(half)
        return device, self._device_weights()[1].arguments

    def _online_optimizer(self, fitted: Fitted[StructureT]) -> Optimizer:
        """The rate is constant, unless the user's optimiser names a schedule."""
        scheduled = self.optimizer is not None and self.optimizer.schedule is not None
        optimizer = fitted.plan.optimizer
        return optimizer if scheduled else replace(optimizer, schedule=Constant())

    def _device_weights(self) -> tuple[Device, Weights]:
        fitted, device = self._current_fit(), get_device(self.device)
        if fitted.uploaded is None or fitted.uploaded[0] is not device:
            fitted.uploaded = device, Weights(device, fitted.structure.layout, fitted.weights)
        return fitted.uploaded

    # Training

    def explore(self, data: Any = None, **options: Any) -> "Panel":
        """Open a panel that trains the model in the background, with controls for its picture.

        For a fitted model, `data` and `options` are those of `train`, and only a loaded model needs
        them. For an unfitted one they are those of `fit`, and the panel opens before the first
        step. A field's `data` is `(x, y)` or an image.
        """
        from tsnn_lab.widgets._panel import explore

        return explore(self, data, options)

    def _pause_panel(self) -> None:
        """Whatever changes the weights calls this before it reads them."""
        if (pause := self._pause) is not None:
            pause()
            self._pause = None

    def _watcher(self, progress: bool, live: bool | Watcher) -> Watcher:
        """What `fit` and `train` begin with."""
        self._pause_panel()
        if isinstance(live, Watcher):
            return live
        if not check_flag("live", live):
            return Watcher(progress)
        from tsnn_lab.widgets._live import LiveWatcher

        return LiveWatcher(self, progress)

    def _start(
        self,
        structure: StructureT,
        plan: Plan,
        weights: NDArray[np.float32],
        data: Any,
        watcher: Watcher,
    ) -> Self:
        """Train from scratch. A failure leaves the model as it was."""
        state = TrainingState(history=History(status="finished"))
        if not watcher.trains:
            state = TrainingState.before(plan.steps, weights)
        fitted = Fitted(structure, plan, weights, state, data)
        get_device(self.device)
        if self._fitted is not None:
            self._fitted.uploaded = None  # frees device memory
        self._advance(fitted, plan.steps * watcher.trains, watcher)
        return self

    def _resume(self, steps: int | None, data: Any, watcher: Watcher) -> Self:
        old = self._current_fit()
        if steps is None:
            steps = old.state.remaining or max(old.plan.steps // 10, 1)
        steps = check_int("steps", steps, 0, MAX_STEPS)
        if data is None and old.data is None:
            raise InputError(
                "This model does not hold its data. Pass it again: train(steps, data)."
            )
        state = TrainingState(**_fields_of(old.state))
        data = old.data if data is None else data
        self._advance(Fitted(old.structure, old.plan, old.weights, state, data), steps, watcher)
        return self

    def _advance(self, fitted: Fitted[StructureT], steps: int, watcher: Watcher) -> None:
        weights, warnings = None, list[str]()
        watcher.begin(fitted)
        if steps:
            if not fitted.state.remaining:
                fitted.state.begin_schedule(steps, fitted.weights)
            weights, warnings = _loop.train(
                self._objective(fitted, get_device(self.device)),
                fitted.plan.optimizer,
                fitted.state,
                steps,
                early_stopping=fitted.stops_early,
                label=type(self).__name__,
                watcher=watcher,
            )
        fitted.weights = fitted.structure.settled(fitted.weights if weights is None else weights)
        self._pause_panel()  # its button may have been pressed meanwhile
        self._fitted = fitted
        watcher.finish()
        # Last, so that a filter that turns warnings into errors loses no training.
        if warnings:
            warn(" ".join(warnings), TrainingWarning)

    # Files

    def save(
        self, path: PathLike, *, training_state: bool = False, overwrite: bool = False
    ) -> None:
        """Write the model to one file, which `tsnn_lab.load` reads on any device.

        `training_state=True` adds the optimiser's state and the history. An earlier model file
        is replaced, and any other file only with `overwrite=True`.
        """
        save_file(path, [self._encode(training_state)], _model_file.MODEL_FILE, overwrite)

    def export_slang(self, folder: PathLike, *, name: str | None = None) -> Path:
        """Write the weights and a Slang module, `name`, that runs the model in your own shader.

        Returns the module's path.
        """
        from tsnn_lab.export import export_slang

        return export_slang(self, folder, name)

    def _encode(self, training_state: bool) -> bytes:
        fitted = self._current_fit()
        record, arrays = self._describe(fitted.structure, fitted.plan, fitted.state.step)
        if fitted.structure.code:
            record["code"] = fitted.structure.code
        arrays = {**arrays, **fitted.structure.weights_to_saved(fitted.weights)}
        if training_state:
            record["training"], more = fitted.state.to_saved()
            arrays |= {f"training.{name}": array for name, array in more.items()}
        return _model_file.encode(record, arrays, fitted.structure.deflates_header)

    def _describe(
        self, structure: Structure, plan: Plan, step: int
    ) -> tuple[dict[str, Any], Arrays]:
        """What a file holds beside the weights."""
        settings = {name: value for name, value in self.get_params().items() if name != "device"}
        if isinstance(self.seed, np.random.Generator):
            settings["seed"] = plan.seed
        saved, arrays = structure.to_saved()
        record = {
            "recipe": self._saved_name,
            "settings": {name: to_json(value) for name, value in settings.items()},
            "plan": {name: to_json(value) for name, value in _fields_of(plan).items()},
            "structure": saved,
            "step": step,
        }
        return record, arrays

    @classmethod
    def _decode_fit(cls, record: dict[str, Any], arrays: Arrays) -> Fitted[StructureT]:
        structure = cls._load_structure(record["structure"], arrays)
        structure.code = {str(name): str(text) for name, text in record.get("code", {}).items()}
        count, weights = structure.layout.count, structure.weights_from_saved(arrays)
        if (
            weights.shape != (count,)
            or weights.dtype != np.float32
            or not np.isfinite(weights).all()
        ):
            raise ValueError(f"the model needs {count:,} finite float32 weights.")
        plan = Plan(**{name: from_json(value) for name, value in record["plan"].items()})
        if "training" in record:
            saved = {
                name.partition(".")[2]: array
                for name, array in arrays.items()
                if name.startswith("training.")
            }
            state = TrainingState.from_saved(record["training"], saved, structure.layout)
        else:
            step = check_int("step", record["step"], 0, 2**31)
            state = TrainingState(step=step, start=step, end=step)
        return Fitted(structure, plan, weights, state)

    def __getstate__(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self).items() if name != "_pause"}
        return {**settings, "_fitted": self._fitted and self._encode(training_state=True)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        encoded = state["_fitted"]
        vars(self).update({**self._defaults(), **state})
        if encoded is not None:
            self._fitted = self._decode_fit(*_model_file.decode(encoded, "The pickled model"))

    # Display

    def _call_text(self) -> str:
        given = [
            f"{name}={value!r}"
            for name, default in self._defaults().items()
            if repr(value := getattr(self, name)) != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(given)})"

    def _summary(self) -> list[tuple[str, str]]:
        if self._fitted is None:
            return [("state", "not fitted")]
        history = self.history
        rows = [*self._fitted.structure.summary(), ("weights", f"{len(self._fitted.weights):,}")]
        if history.steps:
            outcome = f"{history.steps:,} steps in {history.seconds:.1f} s, {history.status}"
            rows.append(("training", f"{outcome}; weights from step {history.best_step:,}"))
        if len(history.validation_loss):
            rows.append(("best validation loss", f"{history.validation_loss.min():.5g}"))
        return rows

    def __repr__(self) -> str:
        return self._call_text()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(text_table(self._call_text(), self._summary()))

    def _repr_html_(self) -> str:
        return html_table(self._call_text(), self._summary())


class NotFittedError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` and tab completion work on an unfitted model."""


def _fields_of(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def load(path: PathLike, *, device: str | None = None, trust_code: bool = False) -> Any:
    """Read a model that `save` wrote.

    Args:
        path: The file.
        device: Where the model will run. It need not be where it was trained.
        trust_code: Allows a file that holds Slang source, which runs with your privileges.
    """
    requested_kind(device)
    record, arrays = _model_file.decode(_model_file.read(path), str(path))
    if ("code" in record or holds_code(record)) and trust_code is not True:
        raise InputError(
            f"{path} holds Slang source, which can do anything that a program can. If you trust "
            "where the file came from, pass trust_code=True."
        )
    try:
        recipe = _RECIPES[record["recipe"]]
        settings = {name: from_json(value) for name, value in record["settings"].items()}
        model = recipe(**settings).set_params(device=device)
        model._fitted = recipe._decode_fit(record, arrays)
    except KeyError as error:
        raise InputError(
            f"{path} is damaged or from a newer tsnn-lab: {error} is missing or unknown."
        ) from error
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} does not hold a valid model: {error}") from error
    return model
