"""How the summary networks see the data, and which data they know."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tsnn_lab.base import AnyArray, Arrays, Data, Floats, Floats32, InputError, Mask, check_int
from tsnn_lab.data import Names, Table, open_table, query_table, require_finite, row_chunks
from tsnn_lab.flows.internals import MARGINAL_ROWS, Marginals

MAX_DATA = 1000
_LIMIT = 8
"""Inputs grow only slowly beyond this, so that no observation can overflow a network."""
_LANDMARKS, _LANDMARK_VALUES, _JUDGES = 1000, 200_000, 5000
_MARGIN = 1.2


@dataclass(frozen=True)
class Inputs:
    names: Names
    maps: Marginals
    landmarks: Floats32
    """Some of the simulations' inputs."""
    limits: Floats
    """The lowest and the highest value of each input, (2, columns), with a margin."""
    reach: float
    """Hardly any simulation is further than this from every landmark."""

    @classmethod
    def of(cls, x: Table, rng: np.random.Generator) -> Self:
        columns = x.values.shape[1]
        some = rng.choice(x.values, min(len(x.values), MARGINAL_ROWS), replace=False)
        maps = Marginals.for_context(some, [False] * columns)
        inputs = _encoded(maps, some)
        count = min(_LANDMARKS, _LANDMARK_VALUES // columns, len(inputs) // 2)
        landmarks, judges = inputs[:count], inputs[count : count + _JUDGES]
        low, high = inputs.min(axis=0), inputs.max(axis=0)
        # The fewer the rows, the further a new one may lie beyond them.
        margin = 1 + 10 / np.sqrt(len(inputs))
        reach = _MARGIN * float(_distances(judges, landmarks).max()) + (margin - 1) / 2
        return cls(x.names, maps, landmarks, np.array([low - margin, high + margin], float), reach)

    @property
    def columns(self) -> int:
        return len(self.maps.centre)

    def read(self, observed: Data, name: str = "observed") -> tuple[Floats, bool]:
        """Checked rows of data, and whether they were given as a single observation."""
        return read_observed(observed, self.columns, self.names, name)

    def encode(self, x: AnyArray) -> Floats32:
        return _encoded(self.maps, x)

    def are_unfamiliar(self, x: Floats) -> Mask:
        """Which rows of data are unlike every simulation."""
        inputs = self.encode(x)
        is_beyond = ((inputs < self.limits[0]) | (inputs > self.limits[1])).any(axis=1)
        return np.asarray(is_beyond | (_distances(inputs, self.landmarks) > self.reach))

    def to_saved(self) -> Arrays:
        return {
            "data_maps": self.maps.to_array(),
            "landmarks": self.landmarks,
            "limits": self.limits,
            "reach": np.array([self.reach]),
        }

    @classmethod
    def from_saved(cls, names: Names, arrays: Arrays) -> Self:
        maps = Marginals.from_array(arrays["data_maps"].astype(np.float64))
        landmarks = arrays["landmarks"].astype(np.float32).reshape(-1, len(maps.centre))
        columns = checked_data(Table(landmarks)).values.shape[1]
        if not len(landmarks) or (names and len(names) != columns):
            raise ValueError("its record of the data is incomplete.")
        limits = arrays["limits"].astype(np.float64).reshape(2, columns)
        return cls(names, maps, landmarks, limits, float(arrays["reach"].item()))


def checked_data(x: Table) -> Table:
    check_int("The number of values in a simulation's data", x.values.shape[1], 1, MAX_DATA)
    return x


def read_observed(observed: Data, columns: int, names: Names, name: str) -> tuple[Floats, bool]:
    source = open_table(observed)
    table = query_table(source, name, columns, names)
    require_complete(table, name)
    if not len(table.values):
        raise InputError(f"{name} has no rows.")
    return table.values.astype(np.float64), len(table.values) == 1


def require_complete(table: Table, name: str) -> None:
    require_finite(table, name, "An observation must be complete.")


def _encoded(maps: Marginals, x: AnyArray) -> Floats32:
    inputs = np.empty(x.shape, np.float32)
    for rows in row_chunks(*x.shape):
        normal = maps.compressed(x[rows])
        near = np.clip(normal, -_LIMIT, _LIMIT)
        inputs[rows] = near + np.arcsinh(normal - near)
    return inputs


def _distances(inputs: Floats32, landmarks: Floats32) -> Floats:
    """From each row to the nearest landmark."""
    halves, nearest = (landmarks**2).sum(axis=1) / 2, np.empty(len(inputs))
    for rows in row_chunks(len(inputs), len(landmarks)):
        nearest[rows] = (halves - inputs[rows] @ landmarks.T).min(axis=1)
    return np.asarray(np.sqrt(np.maximum(2 * nearest + (inputs**2).sum(axis=1), 0)))
