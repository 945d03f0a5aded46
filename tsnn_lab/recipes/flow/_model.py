"""SplineFlow."""

from typing import Any, Self

import numpy as np

from tsnn_lab._checks import Seed
from tsnn_lab.io._model_file import Arrays
from tsnn_lab.io._table import as_table, query_table, require_finite
from tsnn_lab.nn._optimizers import Optimizer
from tsnn_lab.recipes._recipe import Fitted, Recipe
from tsnn_lab.recipes.flow import _data, _defaults
from tsnn_lab.recipes.flow._objective import LikelihoodObjective
from tsnn_lab.recipes.flow._queries import Queries
from tsnn_lab.recipes.flow._shape import FlowShape
from tsnn_lab.recipes.flow._structure import FlowStructure
from tsnn_lab.runtime._device import Device
from tsnn_lab.training._stepper import Objective


class SplineFlow(Recipe[FlowStructure]):
    _saved_name = "SplineFlow"

    def __init__(
        self,
        *,
        layers: int | None = None,
        bins: int | None = None,
        hidden: tuple[int, ...] | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        optimizer: Optimizer | None = None,
        early_stopping: bool | None = None,
        seed: Seed = 0,
        precision: str | None = None,
        device: str | None = None,
        **misspelt: Any,
    ) -> None:
        self.layers = layers
        self.bins = bins
        self.hidden = hidden
        self.steps = steps
        self.batch_size = batch_size
        self.lr = lr
        self.optimizer = optimizer
        self.early_stopping = early_stopping
        self.seed = seed
        self.precision = precision
        self.device = device
        self.set_params(**misspelt)

    def fit(self, x: Any, y: Any = None, *, validation: float = 0.1, progress: bool = True) -> Self:
        table = as_table(x, "x")
        _data.check_training_table(table)
        rows, dims = table.values.shape
        defaults = _defaults.choose_defaults(rows, dims)
        shape = FlowShape(
            dims,
            defaults.layers if self.layers is None else self.layers,
            _defaults.BINS if self.bins is None else self.bins,
            _defaults.HIDDEN if self.hidden is None else self.hidden,
        )
        plan = self._plan(self._seed(), defaults.steps, defaults.batch_size, defaults.optimizer)
        rng = np.random.default_rng([plan.seed, 0])
        marginals = _data.fit_marginals(table, rng)
        structure = FlowStructure(shape, shape.initial_order(rng), marginals, table.names, validation)
        data = _data.prepare(table, marginals, validation, plan.seed)
        return self._start(structure, plan, shape.initial_weights(structure.layout, rng), data, progress)

    def train(self, steps: int | None = None, data: Any = None, *, progress: bool = True) -> Self:
        fitted = self._require_fit()
        structure = fitted.structure
        if data is not None:
            table = query_table(data, "data", structure.shape.dims, structure.names)
            require_finite(table, "data")
            data = _data.prepare(table, structure.marginals, structure.validation, fitted.plan.seed)
        return self._resume(steps, data, progress)

    def log_prob(self, x: Any, *, out: Any = None) -> Any:
        return self._queries().log_prob(x, out)

    def sample(self, n: int, *, seed: Seed = None, out: Any = None) -> Any:
        return self._queries().sample(n, seed, out, with_log_probs=False)[0]

    def sample_and_log_prob(self, n: int, *, seed: Seed = None, out: Any = None) -> tuple[Any, Any]:
        return self._queries().sample(n, seed, out, with_log_probs=True)

    def _queries(self) -> Queries:
        structure = self._require_fit().structure
        return Queries(*self._device_weights(), structure, self._precision() == "half")

    def _objective(self, fitted: Fitted[FlowStructure], device: Device) -> Objective:
        half = self._precision() != "float32"
        return LikelihoodObjective(device, fitted.structure, fitted.plan, fitted.data, half)

    @classmethod
    def _load_structure(cls, record: dict[str, Any], arrays: Arrays) -> FlowStructure:
        return FlowStructure.from_saved(record, arrays)
