"""What a fit leaves in a model: its plan, its structure and its weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import check_flag, check_int
from tsnn_lab.base._errors import InputError
from tsnn_lab.files._model_file import Arrays
from tsnn_lab.nn._layout import Layout
from tsnn_lab.nn._optimizers import Optimizer
from tsnn_lab.runtime._device import Device
from tsnn_lab.train._state import TrainingState

MAX_STEPS = 10**9
MAX_BATCH_SIZE = 1 << 20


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
        optimizer = self.optimizer
        if not isinstance(optimizer, Optimizer) or None in (optimizer.lr, optimizer.schedule):
            raise InputError(f"The optimizer {optimizer!r} is incomplete.")


class Structure(ABC):
    """All that a fit fixes before its first step: the network's shape and the data's scaling."""

    layout: Layout
    deflates_header = False
    code: Mapping[str, str] = MappingProxyType({})
    """The user's own Slang, and the names in it that the model calls."""

    @abstractmethod
    def to_saved(self) -> tuple[dict[str, Any], Arrays]: ...

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """The settings that shaped it."""

    @abstractmethod
    def summary(self) -> list[tuple[str, str]]: ...

    def settled(self, weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """The weights as a file would give them back."""
        return weights

    def weights_to_saved(self, weights: NDArray[np.float32]) -> Arrays:
        return {"weights": weights}

    def weights_from_saved(self, arrays: Arrays) -> NDArray[np.float32]:
        return arrays["weights"]


StructureT = TypeVar("StructureT", bound=Structure)


@dataclass
class Fitted(Generic[StructureT]):
    structure: StructureT
    plan: Plan
    weights: NDArray[np.float32]
    state: TrainingState
    data: Any = None
    """What `train` goes on with. It is never saved."""
    uploaded: tuple[Device, Any] | None = None
    """The weights on a device, in the form that the recipe's queries read."""
    scratch: Any = None
    """Device memory that queries keep between calls."""
    online: Any = None
    """Online training, which holds newer weights and state on a device until its `write_back`."""

    @property
    def stops_early(self) -> bool:
        """Only a first schedule does."""
        return self.plan.early_stopping and self.state.start == 0

    def end_online(self) -> None:
        """Bring the weights back from the device, and free its memory."""
        if self.online is not None:
            self.online.write_back()
        self.online = self.uploaded = None
