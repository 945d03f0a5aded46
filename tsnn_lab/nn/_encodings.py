"""Encodings without weights. Their kernels are in shaders/tsnn/encodings/."""

from dataclasses import dataclass

from tsnn_lab._checks import check_int
from tsnn_lab.nn._part import Part

MAX_OCTAVES = 24
"""Float32 inputs have no finer detail."""


class Encoding(Part):
    """Turns columns in [0, 1] into a network's inputs."""


class ScalarEncoding(Encoding):
    """Encodes each column on its own."""

    @property
    def _features(self) -> int:
        raise NotImplementedError

    @property
    def _scalar_type(self) -> str:
        return type(self).__name__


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


@dataclass(frozen=True)
class TriangleWave(ScalarEncoding):
    """A triangle wave for each of `frequencies` octaves (Mueller et al., 2021)."""

    frequencies: int = 12

    def __post_init__(self) -> None:
        self._store(frequencies=check_int("frequencies", self.frequencies, 1, MAX_OCTAVES))

    @property
    def _features(self) -> int:
        return self.frequencies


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
