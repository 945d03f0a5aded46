"""The two sorts of column, and their cells as the kernels see them. See tables/columns.slang."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from tsnn_lab.base import Arrays, Floats, Frame, Indices, Mask, Record, check_int
from tsnn_lab.recipes.table._labels import label_from_json, label_to_json, with_dtype
from tsnn_lab.recipes.table._scores import Bend, Rounding, ScoreMap
from tsnn_lab.recipes.table._units import FORMS, Units

UNKNOWN = -1
"""The symbol of a cell that the network is not shown."""
_NARROW = 1e-4
"""Float32 cannot tell the ends of a narrower range of scores apart."""
_MASS_SCORE_LIMIT = 3


class Encoded(NamedTuple):
    symbols: Indices
    """UNKNOWN where the cell is missing or unreadable."""
    scores: Floats
    widths: Floats
    log_factors: Floats
    """What turns the kernel's log probability of a score into that of the value."""


@dataclass(frozen=True, eq=False)
class Column(ABC):
    """Its symbols are its own values, then "another number" and "missing" if it has those."""

    name: Hashable
    kind: str
    counts: Floats
    """The training rows with each symbol."""
    has_missing: bool

    @property
    def symbols(self) -> int:
        return len(self.counts)

    @property
    def missing(self) -> int:
        """The symbol of a missing cell, or `symbols` if there is none."""
        return self.symbols - self.has_missing

    @property
    def other(self) -> int:
        """The symbol of the numbers that have none of their own, or `symbols` if there is none."""
        return self.symbols

    @property
    def tent_count(self) -> int:
        return 0

    @property
    def symbol_scores(self) -> Floats:
        return np.zeros(self.symbols)

    @abstractmethod
    def encode(self, cells: Frame) -> Encoded: ...

    @abstractmethod
    def decode(self, symbols: Indices, scores: Floats) -> Frame:
        """A Series like the source."""

    def to_saved(self) -> tuple[Record, Arrays]:
        record = {"name": label_to_json(self.name), "kind": self.kind, "missing": self.has_missing}
        return record, {"counts": self.counts}

    @staticmethod
    def from_saved(record: Record, arrays: Arrays) -> "Column":
        counts, has_missing = arrays["counts"].astype(np.float64), bool(record["missing"])
        common = label_from_json(record["name"]), str(record["kind"]), counts, has_missing
        column: Column
        if "labels" in record:
            labels = tuple(map(label_from_json, record["labels"]))
            column, own = Categories(*common, labels, dict(record["dtype"])), len(labels)
        else:
            units, rounding = Units(**record["units"]), Rounding(**record["rounding"])
            if units.form not in FORMS:
                raise ValueError(f"a column has the unknown form {units.form!r}.")
            masses, tents = arrays["masses"], check_int("tents", record["tents"], 0, 256)
            score_map = ScoreMap(Bend(**record["bend"]), *arrays["knots"])
            low, high = map(float, record["limits"])
            column = Numbers(*common, units, masses, (low, high), rounding, score_map, tents)
            own = len(masses) + 1
        if counts.shape != (own + has_missing,) or not (len(counts) and (counts >= 0).all()):
            raise ValueError(f"the column {column.name!r} needs a count for each of its symbols.")
        return column


@dataclass(frozen=True, eq=False)
class Categories(Column):
    labels: tuple[Hashable, ...]
    dtype: Record

    def encode(self, cells: Frame) -> Encoded:
        import pandas

        codes, distinct = pandas.factorize(cells)
        # Text matches too, since a file or a command line may have lost the cells' type.
        places: dict[Hashable, int] = {text_of(label): i for i, label in enumerate(self.labels)}
        places |= {f"'{text}": i for text, i in places.items()}  # as kept from being a formula
        places |= {label: i for i, label in enumerate(self.labels)}
        found = [places.get(cell, places.get(text_of(cell), UNKNOWN)) for cell in distinct]
        zeros = np.zeros(len(cells))
        return Encoded(np.array([*found, UNKNOWN])[codes], zeros, zeros, zeros)

    def decode(self, symbols: Indices, scores: Floats) -> Frame:
        import pandas

        labels = with_dtype(
            pandas.Series([*self.labels, *[None] * self.has_missing], dtype=object), self.dtype
        )
        return labels.iloc[symbols].reset_index(drop=True)

    def to_saved(self) -> tuple[Record, Arrays]:
        record, arrays = super().to_saved()
        return record | {
            "labels": list(map(label_to_json, self.labels)),
            "dtype": self.dtype,
        }, arrays


def text_of(label: object) -> str:
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


@dataclass(frozen=True, eq=False)
class Numbers(Column):
    units: Units
    masses: Floats
    """The values that have symbols of their own, in order."""
    limits: tuple[float, float]
    """The least and the greatest of the other numbers."""
    rounding: Rounding
    score_map: ScoreMap
    tents: int
    """The network's inputs for the other numbers. With 0, there were none, and none is drawn."""

    @property
    def other(self) -> int:
        return len(self.masses)

    @property
    def tent_count(self) -> int:
        return self.tents

    @property
    def symbol_scores(self) -> Floats:
        scores = self._ranges(self.masses)[0].clip(-_MASS_SCORE_LIMIT, _MASS_SCORE_LIMIT)
        return np.pad(scores, (0, self.symbols - len(scores)))

    def _ranges(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The middle and the width of the scores that round to each number, and its log factor."""
        scores, log_slopes = self.score_map.forward(x)
        if not (step := self.rounding.step):
            return scores, np.zeros(len(x)), log_slopes
        low, high = (self.score_map.forward(x + side * step / 2)[0] for side in (-1, 1))
        is_wide = high - low > _NARROW
        log_factors = (log_slopes + np.log(step)) * ~is_wide
        # A real number has a density, however it was rounded: its probability over its step.
        log_factors -= np.log(step) * (self.kind == "real")
        return (low + high) / 2, (high - low) * is_wide, log_factors

    def encode(self, cells: Frame) -> Encoded:
        x = self.units.to_numbers(cells)
        known: Mask = np.isfinite(x)
        x = np.where(known, x, self.score_map.values[0])
        place = np.searchsorted(self.masses, x)
        symbols = np.where(np.r_[self.masses, np.nan][place] == x, place, self.other)
        scores, widths, log_factors = self._ranges(x)
        is_other = known & (symbols == self.other)
        scores = np.where(is_other, scores, self.symbol_scores[symbols] * known)
        symbols = np.where(known, symbols, UNKNOWN)
        return Encoded(symbols, scores, widths * is_other, log_factors * is_other)

    def numbers_at(self, scores: Floats) -> Floats:
        """Within the column's range. Only a rounded column, whose values repeat, gives its ends."""
        x = self.score_map.inverse(scores, reflects=not self.rounding.step)
        return np.clip(self.rounding(x), *self.limits)

    def decode(self, symbols: Indices, scores: Floats) -> Frame:
        own = np.r_[self.masses, np.nan, np.nan][symbols]
        return self.units.to_cells(np.where(symbols == self.other, self.numbers_at(scores), own))

    def to_saved(self) -> tuple[Record, Arrays]:
        record, arrays = super().to_saved()
        record |= {"units": asdict(self.units), "rounding": asdict(self.rounding)}
        knots = np.array([self.score_map.values, self.score_map.scores])
        record |= {
            "bend": asdict(self.score_map.bend),
            "tents": self.tents,
            "limits": list(self.limits),
        }
        return record, arrays | {"masses": self.masses, "knots": knots}
