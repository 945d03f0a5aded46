"""Encodings without weights, and composition. Their kernels are in shaders/tsnn/encodings/."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tsnn_lab.base import InputError, check_int
from tsnn_lab.nn._layout import CellTable
from tsnn_lab.nn._part import Part
from tsnn_lab.slang import Slang, function_type, signature_as

MAX_OCTAVES = 24
"""Float32 inputs have no finer detail."""


class GridLevel(NamedTuple):
    """One level of a grid, laid out as `GridLevel` in encodings/encoding.slang."""

    table: CellTable
    scale: float
    resolution: int
    mask: int


@dataclass
class EncodingPlan:
    """The features, Slang types and grid levels that an encoding has for some columns."""

    features: int = 0
    types: list[str] = field(default_factory=list)
    levels: list[GridLevel] = field(default_factory=list)
    level_features: list[int] = field(default_factory=list)
    grid_columns: list[int] = field(default_factory=list)
    direction_columns: list[int] = field(default_factory=list)
    periodic_columns: list[int] = field(default_factory=list)
    """The columns whose features repeat outside [0, 1]."""
    is_stepped: bool = False
    """Whether some features are constant between jumps."""

    @classmethod
    def of(cls, encoding: "Encoding | Slang", columns: int) -> "EncodingPlan":
        plan = cls()
        plan.add(encoding, range(columns))
        return plan

    def add(self, encoding: "Encoding | Slang", columns: range) -> None:
        own = encoding if isinstance(encoding, Slang) else encoding.defined(len(columns))
        if isinstance(own, Encoding):
            own.add_to(self, columns)
            return
        signature = signature_as(
            own,
            f"An encoding of {len(columns)} column{'s' * (len(columns) > 1)}",
            f"float[K] f(float x[{len(columns)}]), or float[K] f(float x) for each alone",
            lambda given, _: given in ([1], [len(columns)]),
        )
        width, each = signature.values[0].count, signature.result.count
        groups, function = len(columns) // width, function_type(own.source, signature, True, True)
        sizes = f"{columns.start}, {groups}, {width}, {self.features}, {each}"
        self.types.append(f"CustomEncoding<{sizes}, {function}>")
        self.features += groups * each

    @property
    def slang_type(self) -> str:
        return functools.reduce(lambda first, second: f"Both<{first}, {second}>", self.types)


@dataclass(frozen=True)
class Encoding(Part):
    """Turns columns in [0, 1] into a network's inputs. To add one, write `definition`."""

    def definition(self, columns: int) -> "Slang | Encoding | None":
        """Return other encodings, or a Slang function that gives K features.

        It is `float[K] f(float x[columns])`, or `float[K] f(float x)` for each column alone.
        """
        return None

    def defined(self, columns: int) -> "Slang | Encoding":
        """The built-in encoding or the Slang function that the definitions lead to."""
        own = self._checked(self.definition(columns), Encoding | Slang)
        return own.defined(columns) if isinstance(own, Encoding) else own or self

    def add_to(self, plan: EncodingPlan, columns: range) -> None:
        self._undefined()


class ScalarEncoding(Encoding):
    """Encodes each column on its own."""

    def scalar_type(self) -> tuple[str, int]:
        """Its `IScalarEncoding` in Slang, and the number of features of one column."""
        raise NotImplementedError

    def add_to(self, plan: EncodingPlan, columns: range) -> None:
        (name, each), where = self.scalar_type(), f"{columns.start}, {len(columns)}"
        plan.types.append(f"PerColumn<{where}, {plan.features}, {each}, {name}>")
        plan.features += len(columns) * each
        plan.periodic_columns += [] if isinstance(self, Identity) else columns


@dataclass(frozen=True)
class Identity(ScalarEncoding):
    """The columns as they are."""

    def scalar_type(self) -> tuple[str, int]:
        return "Unencoded", 1


@dataclass(frozen=True)
class Frequency(ScalarEncoding):
    """The sine and cosine of 2^k pi x for k below `frequencies` (Mildenhall et al., 2020)."""

    frequencies: int = 12

    def __post_init__(self) -> None:
        self._store(frequencies=check_int("frequencies", self.frequencies, 1, MAX_OCTAVES))

    def scalar_type(self) -> tuple[str, int]:
        return "Frequency", 2 * self.frequencies


@dataclass(frozen=True)
class TriangleWave(ScalarEncoding):
    """A triangle wave for each of `frequencies` octaves (Mueller et al., 2021)."""

    frequencies: int = 12

    def __post_init__(self) -> None:
        self._store(frequencies=check_int("frequencies", self.frequencies, 1, MAX_OCTAVES))

    def scalar_type(self) -> tuple[str, int]:
        return "TriangleWave", self.frequencies


@dataclass(frozen=True)
class OneBlob(ScalarEncoding):
    """A soft one-hot code over `bins` bins, which wraps around (Mueller et al., 2019)."""

    bins: int = 16

    def __post_init__(self) -> None:
        self._store(bins=check_int("bins", self.bins, 3, 128))

    def scalar_type(self) -> tuple[str, int]:
        return f"OneBlob<{self.bins}>", self.bins


@dataclass(frozen=True)
class SphericalHarmonics(Encoding):
    """The `degree` squared real spherical harmonics of a direction, given as three columns."""

    degree: int = 4

    def __post_init__(self) -> None:
        self._store(degree=check_int("degree", self.degree, 1, 8))

    def add_to(self, plan: EncodingPlan, columns: range) -> None:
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

    def add_to(self, plan: EncodingPlan, columns: range) -> None:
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


def scalar_encoding_type(encoding: Encoding | Slang) -> tuple[str, int]:
    """For a flow, which encodes each value alone: the Slang type, and the number of features."""
    own = encoding.defined(1) if isinstance(encoding, Encoding) else encoding
    if isinstance(own, ScalarEncoding):
        return own.scalar_type()
    if not isinstance(own, Slang):
        raise InputError(
            "A flow's encoding must be Identity, Frequency, TriangleWave or OneBlob from "
            "tsnn_lab.nn, a Slang function of one float, or an Encoding whose definition(1) "
            f"returns one of those; got {encoding!r}."
        )
    signature = signature_as(
        own, "A flow's encoding", "float[K] f(float x)", lambda given, _: given == [1]
    )
    each = signature.result.count
    return f"CustomScalarEncoding<{each}, {function_type(own.source, signature, True)}>", each
