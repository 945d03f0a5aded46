"""A compressed texture as it is stored: its shape, its maps, and the scale of each channel."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import (
    Arrays,
    Floats,
    Floats32,
    InputError,
    Record,
    check_choice,
    check_flag,
    check_int,
    suggestion,
)
from tsnn_lab.data import Pixels
from tsnn_lab.files import Export
from tsnn_lab.nn import Model
from tsnn_lab.recipes.texture import _corrections
from tsnn_lab.recipes.texture._corrections import Plane
from tsnn_lab.recipes.texture._decoder import Decoder, packed_buffers
from tsnn_lab.recipes.texture._mips import ALPHA_MODES, Map, mip_chain
from tsnn_lab.recipes.texture._shape import TextureShape
from tsnn_lab.runtime import Device, get_device

_Real = TypeVar("_Real", bound=np.floating)
_HIGH_RANGE = 8
"""A map beyond 0-1 is HDR if its peak is this many times its typical value."""


class Channels(NamedTuple):
    """The fields of `ChannelMap`, for each channel."""

    mean: Floats32
    spread: Floats32
    lowest: Floats32
    highest: Floats32
    knee: Floats32

    @classmethod
    def of(cls, maps: Mapping[str, Pixels]) -> "Channels":
        rows = []
        for pixels in maps.values():
            some = pixels[:: len(pixels) // 512 + 1, :: pixels.shape[1] // 512 + 1].astype(float)
            peak = max(pixels.max(), -pixels.min())
            typical = float(np.median(np.abs(some[some != 0]))) if some.any() else 1.0
            knee = max(typical, peak * 1e-30) * bool(peak > max(1, _HIGH_RANGE * typical))
            for i in range(pixels.shape[2]):
                values = companded(some[..., i], knee)
                ends = companded(np.array([pixels[..., i].min(), pixels[..., i].max()]), knee)
                rows.append((values.mean(), max(values.std(), np.ptp(ends) / 32), *ends, knee))
        return cls(*np.array(rows, np.float32).T)

    def with_twins(self, shape: TextureShape) -> "Channels":
        """A twin has the fields of its source. A negative spread turns its green over."""
        mean, spread, lowest, highest, knee = (field[shape.sources] for field in self)
        for green in (own + 1 for own, _ in shape.twins):
            mean[green], spread[green] = 1 - mean[green], -spread[green]
            lowest[green], highest[green] = 1 - highest[green], 1 - lowest[green]
        return Channels(mean, spread, lowest, highest, knee)

    def coded(self, pixels: Pixels, part: slice) -> Pixels:
        return companded(pixels, float(self.knee[part][0]))

    def fraction(self, coded: Pixels, channel: int) -> tuple[Pixels, float]:
        """A channel as a share of `ChannelMap.range`, and the length of that range."""
        low, high = self.lowest[channel], self.highest[channel]
        if low >= 0 and high <= 1:
            return coded, 1.0
        return (coded - low) / max(high - low, 1e-30), float(high - low)

    def peak(self, part: slice) -> float:
        """The range of a map's coded values, which its errors are measured against."""
        low, high = float(self.lowest[part].min()), float(self.highest[part].max())
        return 1.0 if low >= 0 and high <= 1 else high - low or 1.0


def companded(values: NDArray[_Real], knee: float) -> NDArray[_Real]:
    """HDR values are coded as an asinh, so that their errors are relative."""
    return np.arcsinh(values / knee) if knee else values


class Original(NamedTuple):
    """What a texture is trained on, and its corrections are worked out from."""

    maps: Mapping[str, Pixels]
    weights: Floats
    """The weight of each channel's squared error."""


class TextureStructure(Model):
    """The model beneath a NeuralTexture.

    Its corrections are worked out from the weights and the original when they are first needed.
    """

    deflates_header = True
    original: Original | None = None
    _corrected: tuple[int, NDArray[np.uint8], int] | None = None
    """A checksum of packed weights, their corrections, and the reserve that their mips need."""

    def __init__(
        self,
        shape: TextureShape,
        maps: list[Map],
        channels: Channels,
        alpha: str = "data",
        source: int | None = None,
    ) -> None:
        self.shape, self.maps, self.channels = shape, maps, channels
        self.alpha = check_choice("alpha", alpha, ALPHA_MODES)
        self.source = source
        """The checksum of the material that was compressed."""
        self.layout = shape.layout
        ends = np.cumsum([part.channels for part in maps]).tolist()
        self.parts = {
            m.name: slice(end - m.channels, end) for m, end in zip(maps, ends, strict=True)
        }
        """The channels of each map."""
        normals = {part.start for part in self.parts.values() if part.stop - part.start == 3}
        is_whole = {ends[-1], len(channels.mean)} == {shape.channels}
        if not (is_whole and np.isfinite(channels).all() and normals >= set(np.ravel(shape.twins))):
            raise ValueError("its maps do not match its channels.")

    def part(self, name: str | None) -> slice:
        if name is None:
            return slice(0, self.shape.channels)
        if not isinstance(name, str) or name not in self.parts:
            known = list(self.parts)
            raise InputError(
                f"There is no map {name!r}.{suggestion(name, known)} There are {known}."
            )
        return self.parts[name]

    def chain(self, maps: Mapping[str, Pixels], name: str) -> Iterator[Pixels]:
        """The mips of one map of the original."""
        return mip_chain(maps, self.maps, name, self.shape.mip_sizes, self.alpha)

    def chains(self, maps: Mapping[str, Pixels]) -> Iterator[tuple[Pixels, ...]]:
        """For each mip of the original, its maps."""
        return zip(*(self.chain(maps, name) for name in self.parts), strict=True)

    # Stored bits

    def settled(self, weights: Floats32) -> Floats32:
        return self.shape.unpack(self.shape.pack(weights))

    def weights_to_saved(self, weights: Floats32) -> Arrays:
        arrays = self.shape.pack(weights)
        return arrays | {"corrections": self._correct(arrays)[0]} if self.shape.reserve else arrays

    def weights_from_saved(self, arrays: Arrays) -> Floats32:
        shape, weights = self.shape, self.shape.unpack(arrays)
        if shape.reserve:
            stored = arrays["corrections"].astype(np.uint8, casting="no").ravel()
            _corrections.device_words(stored, shape.mip_sizes, shape.sources)  # checks them
            self._corrected = _checksum(shape.pack(weights)), stored, 0
        return weights

    def decoder(self) -> Decoder:
        def make(device: Device) -> Decoder:
            return Decoder(device, self.shape, self.channels, self.weights_to_saved(self.weights))

        return self.derived("decoder", make)

    def uncorrected(self, channels: Channels, packed: Arrays) -> Decoder:
        """A decoder of the network alone."""
        none = {"corrections": np.zeros(2 * len(self.shape.mip_sizes), np.uint8)}
        return Decoder(get_device(self.device), self.shape, channels, packed | none)

    def decode(self, mip: int = 0, name: str | None = None) -> Pixels:
        return np.asarray(self.decoder().decode(mip, self.part(name), None, self.uses_half))

    def decoded_chains(self, first: int) -> Iterator[tuple[str, list[Pixels], bool]]:
        """Each map's name, its mips from `first` down to one texel, and whether it is sRGB.

        A texture without mips has them filtered from its mip 0.
        """
        top, sizes = self.decode(first), replace(self.shape, mips=True).mip_sizes[first:]
        maps = {name: top[..., part] for name, part in self.parts.items()}
        for name, _, is_srgb, _ in self.maps:
            if self.shape.mips:
                chain = [maps[name], *(self.decode(first + i, name) for i in range(1, len(sizes)))]
            else:
                chain = list(mip_chain(maps, self.maps, name, sizes, self.alpha))
            yield name, chain, is_srgb

    # Corrections

    def needed_reserve(self) -> int:
        """The bytes of corrections that would make every mip as good as it should be."""
        shape = self.shape
        return self._correct(shape.pack(self.weights))[1] if shape.mips and shape.reserve else 0

    def error(self) -> float:
        """The weighted squared error of a texel of mip 0."""
        total = 0.0
        for name, part in self.parts.items():
            decoded = self.channels.coded(self.decode(0, name), part)
            for wanted, found, weight in self._planes(part, self._original.maps[name], decoded):
                total += weight * np.square(wanted - found).mean(dtype=float)
        return total

    def error_without_network(self, bits: float) -> float:
        """An estimate of `error` with no network, and corrections of `bits` for each value."""
        planes = []
        for name, part in self.parts.items():
            pixels = self._original.maps[name]
            some = pixels[:: len(pixels) // 257 + 1, :: pixels.shape[1] // 257 + 1]
            planes += self._planes(part, some, 0 * some + self.channels.mean[part])
        return _corrections.least_error(planes, bits) / planes[0].target.size

    @property
    def _original(self) -> Original:
        if self.original is None:
            raise InputError("A texture's weights can change only in training on its original.")
        return self.original

    def _correct(self, arrays: Arrays) -> tuple[NDArray[np.uint8], int]:
        shape, known, key = self.shape, self._corrected, _checksum(arrays)
        if known is not None and known[0] == key:
            return known[1:]
        decoder = self.uncorrected(self.channels._replace(knee=0 * self.channels.knee), arrays)
        mips, parts = list(self.chains(self._original.maps)), list(self.parts.values())

        def planes(mip: int, number: int) -> list[Plane]:
            predicted = np.asarray(decoder.decode(mip, parts[number], None, self.uses_half))
            return self._planes(parts[number], mips[mip][number], predicted)

        counts = [part.channels for part in self.maps]
        found = _corrections.encode(planes, shape.mip_sizes, counts, shape.reserve)
        self._corrected = key, *found
        return found

    def _planes(self, part: slice, pixels: Pixels, predicted: Pixels) -> list[Plane]:
        """The channels of a map, each beside a prediction of its coded values."""
        channels, target, planes = self.channels, self.channels.coded(pixels, part), []
        for i, channel in enumerate(range(part.start, part.stop)):
            wanted, length = channels.fraction(target[..., i], channel)
            weight = self._original.weights[channel] * (length / channels.peak(part)) ** 2
            planes.append(Plane(wanted, channels.fraction(predicted[..., i], channel)[0], weight))
        return planes

    # Description

    def config(self) -> dict[str, object]:
        names = ("mips", "wrap", "hidden", "features", "bits", "reserve")
        starting = {part.start: name for name, part in self.parts.items()}
        return {
            **{name: getattr(self.shape, name) for name in names},
            "twins": {starting[own]: starting[other] for own, other in self.shape.twins},
            "srgb": [part.name for part in self.maps if part.srgb],
            "alpha": self.alpha,
        }

    def summary(self) -> list[tuple[str, str]]:
        shape = self.shape
        mips = f", {len(shape.mip_sizes)} mips" * shape.mips
        return [
            ("size", f"{shape.width}x{shape.height}{mips}"),
            ("maps", ", ".join(f"{part.name} ({part.channels})" for part in self.maps)),
            ("grids", f"{shape.features} features in {shape.bits} bits a vertex"),
            ("network", f"hidden {shape.hidden}"),
            ("corrections", f"up to {shape.reserve:,} bytes"),
        ]

    def to_saved(self) -> tuple[Record, Arrays]:
        shape = asdict(self.shape)
        record = {"shape": shape, "maps": self.maps, "alpha": self.alpha, "source": self.source}
        return record, {"channels": np.array(self.channels)}

    @classmethod
    def from_saved(cls, record: Record, arrays: Arrays) -> "TextureStructure":
        maps = []
        for name, count, *flags in record["maps"]:
            checked = (check_flag("A map's flag", flag) for flag in flags)
            maps.append(Map(str(name), check_int("A map's channels", count, 1), *checked))
        rows = arrays["channels"].astype(np.float32).reshape(len(Channels._fields), -1)
        more = {name: record[name] for name in ("alpha", "source") if name in record}
        return cls(TextureShape(**record["shape"]), maps, Channels(*rows), **more)

    def initial_weights(self, rng: np.random.Generator) -> Floats32:
        return self.shape.initial_weights(rng)

    def export(self) -> Export:
        shape, stored = self.shape, self.weights_to_saved(self.weights)
        buffers = {
            "weights": shape.layout.networks.pad(shape.whole_network(stored)),
            **packed_buffers(shape, stored),
            "channels": np.column_stack(self.channels),
        }
        maps = [{**part._asdict(), "first": self.parts[part.name].start} for part in self.maps]
        macros = {
            "EXPORT_WIDTH": shape.width,
            "EXPORT_HEIGHT": shape.height,
            "EXPORT_MIPS": len(shape.mip_sizes),
            "EXPORT_WRAPS": str(shape.wrap).lower(),
        }
        kernel = shape.kernel("filter", half=False)
        return Export("texture", kernel, buffers, {"maps": maps}, macros)


def _checksum(arrays: Arrays) -> int:
    return zlib.crc32(arrays["features"].data, zlib.crc32(arrays["network"].data))
