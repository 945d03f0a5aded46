"""Encodings without weights, and composition. Their kernels are in shaders/tsnn/encodings/."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tsnn_lab.base._checks import check_int
from tsnn_lab.base._errors import InputError
from tsnn_lab.nn import _custom
from tsnn_lab.nn._layout import CellTable
from tsnn_lab.nn._part import Part
from tsnn_lab.slang._function import Slang

MAX_OCTAVES = 24
"""Float32 inputs have no finer detail."""


class GridLevel(NamedTuple):
    """As in encodings/encoding.slang."""

    table: CellTable
    scale: float
    resolution: int
    mask: int


@dataclass
class EncodingPlan:
    """What an encoding comes to for a number of columns."""

    features: int = 0
    types: list[str] = field(default_factory=list)
    levels: list[GridLevel] = field(default_factory=list)
    level_features: list[int] = field(default_factory=list)
    grid_columns: list[int] = field(default_factory=list)
    direction_columns: list[int] = field(default_factory=list)
    periodic_columns: list[int] = field(default_factory=list)
    """Those whose features repeat outside [0, 1]."""
    is_stepped: bool = False
    """Whether some features are constant between jumps."""

    @classmethod
    def of(cls, encoding: "Encoding | Slang", columns: int) -> "EncodingPlan":
        plan = cls()
        plan.add(encoding, range(columns))
        return plan

    def add(self, encoding: "Encoding | Slang", columns: range) -> None:
        if isinstance(encoding, Slang):
            slang_type, features = _custom.encoding_type(encoding, columns, self.features)
            self.types.append(slang_type)
            self.features += features
        elif (own := _custom.definition_of(encoding, Encoding | Slang, len(columns))) is not None:
            self.add(own, columns)
        else:
            encoding._add_to(self, columns)

    @property
    def slang_type(self) -> str:
        return functools.reduce(lambda first, second: f"Both<{first}, {second}>", self.types)


@dataclass(frozen=True)
class Encoding(Part):
    """Turns columns in [0, 1] into a network's inputs. To add one, write `definition`."""

    def definition(self, columns: int) -> "Slang | Encoding | None":
        """`float[K] f(float x[columns])`, `float[K] f(float x)` for each, or other encodings."""
        return None

    def _add_to(self, plan: EncodingPlan, columns: range) -> None:
        _custom.undefined(self)


class ScalarEncoding(Encoding):
    """Encodes each column on its own."""

    @property
    def _features(self) -> int:
        raise NotImplementedError

    @property
    def _scalar_type(self) -> str:
        raise NotImplementedError

    def _add_to(self, plan: EncodingPlan, columns: range) -> None:
        where = f"{columns.start}, {len(columns)}, {plan.features}"
        plan.types.append(f"PerColumn<{where}, {self._features}, {self._scalar_type}>")
        plan.features += len(columns) * self._features
        plan.periodic_columns += [] if isinstance(self, Identity) else columns


@dataclass(frozen=True)
class Identity(ScalarEncoding):
    """The columns as they are."""

    @property
    def _features(self) -> int:
        return 1

    @property
    def _scalar_type(self) -> str:
        return "Unencoded"


@dataclass(frozen=True)
class Frequency(ScalarEncoding):
    """The sine and cosine of 2^k pi x for k below `frequencies` (Mildenhall et al., 2020)."""

    frequencies: int = 12

    def __post_init__(self) -> None:
        self._store(frequencies=check_int("frequencies", self.frequencies, 1, MAX_OCTAVES))

    @property
    def _features(self) -> int:
        return 2 * self.frequencies

    @property
    def _scalar_type(self) -> str:
        return "Frequency"


@dataclass(frozen=True)
class TriangleWave(ScalarEncoding):
    """A triangle wave for each of `frequencies` octaves (Mueller et al., 2021)."""

    frequencies: int = 12

    def __post_init__(self) -> None:
        self._store(frequencies=check_int("frequencies", self.frequencies, 1, MAX_OCTAVES))

    @property
    def _features(self) -> int:
        return self.frequencies

    @property
    def _scalar_type(self) -> str:
        return "TriangleWave"


@dataclass(frozen=True)
class OneBlob(ScalarEncoding):
    """A soft one-hot code over `bins` bins, which wraps around (Mueller et al., 2019)."""

    bins: int = 16

    def __post_init__(self) -> None:
        self._store(bins=check_int("bins", self.bins, 3, 128))

    @property
    def _features(self) -> int:
        return self.bins

    @property
    def _scalar_type(self) -> str:
        return f"OneBlob<{self.bins}>"


@dataclass(frozen=True)
class SphericalHarmonics(Encoding):
    """The `degree` squared real spherical harmonics of a direction, given as three columns."""

    degree: int = 4

    def __post_init__(self) -> None:
        self._store(degree=check_int("degree", self.degree, 1, 8))

    def _add_to(self, plan: EncodingPlan, columns: range) -> None:
        if len(columns) != 3:
            raise InputError(f"SphericalHarmonics encodes 3 columns, got {len(columns)}.")
        count = self.degree**2
        plan.types.append(
            f"SphericalHarmonics<{columns.start}, {plan.features}, {self.degree}, {count}>"
        )
        plan.features += count
        plan.direction_columns += columns


@dataclass(frozen=True)
class Composite(Encoding):
    """Encodings of consecutive columns, such as `Composite([(3, HashGrid()), (None, Identity())])`.

    Each part is a number of columns and their encoding. One number may be None, for the rest.
    """

    parts: Sequence[tuple[int | None, Encoding | Slang]]

    def __post_init__(self) -> None:
        valid = isinstance(self.parts, tuple | list) and all(
            isinstance(part, tuple | list)
            and len(part) == 2
            and isinstance(part[1], Encoding | Slang)
            for part in self.parts
        )
        if not valid or not self.parts or [count for count, _ in self.parts].count(None) > 1:
            raise InputError(
                "Composite takes a list of (number of columns, encoding) pairs, with None for at "
                f"most one number; got {self.parts!r}."
            )
        parts = [
            (n if n is None else check_int("A part's columns", n, 1), part)
            for n, part in self.parts
        ]
        self._store(parts=tuple(parts))

    def _add_to(self, plan: EncodingPlan, columns: range) -> None:
        counts = [count for count, _ in self.parts]
        rest = len(columns) - sum(count or 0 for count in counts)
        if rest < 0 or (rest and None not in counts):
            raise InputError(
                f"The parts of Composite cover {len(columns) - rest} columns, but there are "
                f"{len(columns)}."
            )
        for count, encoding in self.parts:
            taken, columns = columns[: count or rest], columns[count or rest :]
            if taken:
                plan.add(encoding, taken)
