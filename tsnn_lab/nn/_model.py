"""The base of everything that has weights: fields, flows, and models of your own."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np

from tsnn_lab.base import (
    AnyArray,
    Arrays,
    Floats32,
    InputError,
    PathLike,
    Record,
    Registry,
    check_choice,
)
from tsnn_lab.files import Export, write_model, write_slang
from tsnn_lab.nn._layout import Layout, Weights
from tsnn_lab.runtime import Arguments, Device, get_device

T = TypeVar("T")
MODELS: Registry["Model"] = Registry("model")


def check_precision(precision: str | None) -> str:
    return check_choice("precision", precision or "auto", ("auto", "float32", "half"))


class LentWeights(Protocol):
    """Weights that a trainer keeps on a device from one `step` to the next."""

    def arguments(self, device: Device, half: bool) -> Arguments | None:
        """None if a kernel on that device, of that precision, cannot read them where they are."""

    def read(self) -> Floats32: ...


class Model(ABC):
    """Weights, and all that gives them meaning: the networks' shapes and the data's scaling.

    A `train.Trainer` trains any model that its objective knows. A subclass sets `layout` and
    `weights`, and registers itself, so that `tsnn_lab.load` can read what `save` wrote.
    """

    layout: Layout
    device: str | None = None
    precision: str | None = None
    code: Mapping[str, str] = MappingProxyType({})
    """Slang source that the model keeps beside its parts. A file that has any needs trust."""
    revision: object = None
    """A new object whenever `weights` are set, so that a trainer can tell."""
    deflates_header: ClassVar[bool] = False

    _weights: Floats32 | None = None
    _lent: LentWeights | None = None
    _derived: dict[tuple[Hashable, Device], Any]  # each name has a type of its own

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        MODELS.add(cls)

    @abstractmethod
    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        """Untrained weights, of shape (layout.count,)."""

    @abstractmethod
    def to_saved(self) -> tuple[Record, Arrays]:
        """All but the weights, as JSON values and arrays."""

    @classmethod
    @abstractmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> Self:
        """The inverse of `to_saved`. It raises ValueError for what it cannot accept."""

    def config(self) -> dict[str, object]:
        """The settings that shaped it."""
        return {}

    def summary(self) -> list[tuple[str, str]]:
        """Rows for the table that a notebook shows."""
        return [(name, repr(value)) for name, value in self.config().items()]

    def export(self) -> Export:
        """What `export_slang` writes."""
        raise InputError(f"A {type(self).__name__} cannot be exported: it does not define export.")

    # Weights

    @property
    def weights(self) -> Floats32:
        """All the weights, as one read-only float32 vector. Assign a new vector to change them."""
        if self._weights is None:
            assert self._lent is not None, "a model must set its weights"
            self._weights = self._frozen(self._lent.read())
        return self._weights

    @weights.setter
    def weights(self, values: AnyArray) -> None:
        is_finite = values is self._weights or np.isfinite(values).all()
        if np.shape(values) != (self.layout.count,) or not is_finite:
            raise InputError(f"The model needs {self.layout.count:,} finite weights.")
        self._weights = self._frozen(values)
        self._lent, self._derived, self.revision = None, {}, object()

    @staticmethod
    def _frozen(values: AnyArray) -> Floats32:
        """Read-only, since a change in place would never reach the copy on the device."""
        frozen = np.asarray(values, np.float32)
        owner = frozen if frozen.base is None else frozen.base
        is_fixed = (
            isinstance(owner, np.ndarray) and owner.flags.owndata and not owner.flags.writeable
        )
        frozen = frozen if is_fixed and frozen.flags.c_contiguous else frozen.copy()
        frozen.flags.writeable = False
        return frozen

    def settled(self, weights: Floats32) -> Floats32:
        """The weights as a file would give them back, for a model that rounds them to save."""
        return weights

    def with_weights(self, weights: AnyArray) -> Self:
        """A copy with other weights. It shares everything else."""
        twin = copy.copy(self)
        twin.weights = weights
        return twin

    def lend(self, weights: LentWeights) -> None:
        """A trainer calls this to say that the newest weights are now on its device."""
        self._weights, self._lent, self._derived, self.revision = None, weights, {}, object()

    @property
    def uses_half(self) -> bool:
        """Whether training may use half-precision operands."""
        return check_precision(self.precision) != "float32"

    def on_device(self, half: bool) -> tuple[Device, Arguments]:
        """The device, and the newest weights on it, for a kernel of this precision."""
        device = get_device(self.device)
        lent = None if self._lent is None else self._lent.arguments(device, half)
        return device, lent or self.uploaded().arguments

    def uploaded(self) -> Weights:
        """A copy of `weights` on the device, which lasts until they change."""
        return self.derived("weights", lambda device: Weights(device, self.layout, self.weights))

    def derived(self, name: Hashable, make: Callable[[Device], T]) -> T:
        """What `make` gives, kept until the weights or the device change."""
        device, kept = get_device(self.device), self._derived
        if (name, device) not in kept:
            kept[name, device] = make(device)
        found: T = kept[name, device]
        return found

    # Files

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model to one file, which `tsnn_lab.load` reads on any device.

        An earlier model file is replaced, and any other file only with `overwrite=True`.
        """
        record, arrays = self.pack()
        record["precision"] = self.precision
        write_model(path, record, arrays, self.deflates_header, overwrite)

    def export_slang(self, folder: PathLike, *, name: str | None = None) -> Path:
        """Write the weights and a Slang module, `name`, that runs the model in your own shader.

        Returns the module's path.
        """
        return self.export_as(type(self).__name__, folder, name)

    def export_as(self, recipe: str, folder: PathLike, name: str | None) -> Path:
        """`export_slang`, for the recipe of that name."""
        contents = self.export()
        if isinstance(contents.template, str):  # A template of the user's has its own buffers.
            halves = self.layout.for_vectors(contents.buffers["weights"])
            contents = replace(contents, halves=halves)
        return write_slang(contents, recipe, folder, name)

    def weights_to_saved(self, weights: Floats32) -> Arrays:
        return {"weights": weights}

    def weights_from_saved(self, arrays: Arrays) -> Floats32:
        return arrays["weights"]

    def pack(self, with_weights: bool = True) -> tuple[Record, Arrays]:
        """The model's part of a file."""
        structure, arrays = self.to_saved()
        record: Record = {"kind": MODELS.name_of(type(self)), "structure": structure}
        if self.code:
            record["code"] = dict(self.code)
        return record, arrays | (self.weights_to_saved(self.weights) if with_weights else {})

    @staticmethod
    def unpack(record: Record, arrays: Arrays) -> "Model":
        """The inverse of `pack`."""
        model = MODELS.find(record["kind"]).from_saved(record["structure"], arrays)
        model.code = {str(name): str(text) for name, text in record.get("code", {}).items()}
        model.weights = model.weights_from_saved(arrays)
        return model

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[object, ...]:
        # The class travels too, so that a worker registers it before the record names it.
        return _unpickle, (type(self), *self.pack(), self.device, self.precision)


def _unpickle(
    _: type[Model], record: Record, arrays: Arrays, device: str | None, precision: str | None
) -> Model:
    model = Model.unpack(record, arrays)
    model.device, model.precision = device, precision
    return model
