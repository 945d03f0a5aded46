"""All of a compressed texture but its weights."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base._checks import check_flag, check_int, suggestion
from tsnn_lab.base._errors import InputError
from tsnn_lab.data._image import Pixels
from tsnn_lab.files._export import Export
from tsnn_lab.files._model_file import Arrays
from tsnn_lab.nn._model import Model
from tsnn_lab.recipes.texture import _packing
from tsnn_lab.recipes.texture._shape import TextureShape

_HIGH_RANGE = 8
"""A map beyond 0-1 is HDR if its peak is this many times its typical value."""


class Map(NamedTuple):
    name: str
    channels: int
    srgb: bool


class Channels(NamedTuple):
    """The fields of `ChannelMap`, for each channel."""

    mean: NDArray[np.float32]
    spread: NDArray[np.float32]
    lowest: NDArray[np.float32]
    highest: NDArray[np.float32]
    knee: NDArray[np.float32]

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

    def coded(self, pixels: Pixels, part: slice) -> Pixels:
        return companded(pixels, float(self.knee[part][0]))

    def peak(self, part: slice) -> float:
        """The range of a map's coded values, which its errors are measured against."""
        low, high = float(self.lowest[part].min()), float(self.highest[part].max())
        return 1.0 if low >= 0 and high <= 1 else high - low or 1.0


def companded(values: NDArray[Any], knee: float) -> NDArray[Any]:
    """HDR values are coded as an asinh, so that their errors are relative."""
    return np.arcsinh(values / knee) if knee else values


class TextureStructure(Model):
    deflates_header = True

    def __init__(self, shape: TextureShape, maps: list[Map], channels: Channels) -> None:
        self.shape, self.maps, self.channels = shape, maps, channels
        self.layout = shape.layout
        ends = np.cumsum([part.channels for part in maps]).tolist()
        self.parts = {
            m.name: slice(end - m.channels, end) for m, end in zip(maps, ends, strict=True)
        }
        """The channels of each map."""
        if {ends[-1], len(channels.mean)} != {shape.channels} or not np.isfinite(channels).all():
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

    def settled(self, weights: NDArray[np.float32]) -> NDArray[np.float32]:
        return self.weights_from_saved(self.weights_to_saved(weights))

    def weights_to_saved(self, weights: NDArray[np.float32]) -> Arrays:
        return _packing.pack(self.shape, weights)

    def weights_from_saved(self, arrays: Arrays) -> NDArray[np.float32]:
        return _packing.unpack(self.shape, arrays)

    def config(self) -> dict[str, Any]:
        shape = self.shape
        return {
            **{
                name: getattr(shape, name)
                for name in ("mips", "wrap", "hidden", "features", "bits")
            },
            "srgb": [part.name for part in self.maps if part.srgb],
        }

    def summary(self) -> list[tuple[str, str]]:
        shape = self.shape
        return [
            (
                "size",
                f"{shape.width}x{shape.height}" + f", {len(shape.mip_sizes)} mips" * shape.mips,
            ),
            ("maps", ", ".join(f"{part.name} ({part.channels})" for part in self.maps)),
            ("grids", f"{shape.features} features in {shape.bits} bits a vertex"),
            ("network", f"hidden {shape.hidden}"),
        ]

    def to_saved(self) -> tuple[dict[str, Any], Arrays]:
        shape = {field.name: getattr(self.shape, field.name) for field in fields(self.shape)}
        return {"shape": shape, "maps": self.maps}, {"channels": np.array(self.channels)}

    @classmethod
    def from_saved(cls, record: dict[str, Any], arrays: Arrays) -> "TextureStructure":
        maps = [
            Map(str(name), check_int("A map's channels", count, 1), check_flag("srgb", srgb))
            for name, count, srgb in record["maps"]
        ]
        channels = Channels(
            *arrays["channels"].astype(np.float32).reshape(len(Channels._fields), -1)
        )
        return cls(TextureShape(**record["shape"]), maps, channels)

    def initial_weights(self, rng: np.random.Generator) -> NDArray[np.float32]:
        return self.shape.initial_weights(rng)

    def export(self) -> Export:
        shape, stored = self.shape, self.weights_to_saved(self.weights)
        packed = stored["features"]
        buffers = {
            "weights": shape.layout.networks.pad(stored["network"]),
            "grids": np.array(shape.grids, np.uint32),
            "features": np.pad(packed, (0, -len(packed) % 4 + 4)),  # whole words, and a spare one
            "channels": np.column_stack(self.channels),
        }
        maps = [{**part._asdict(), "first": self.parts[part.name].start} for part in self.maps]
        macros = {
            "EXPORT_WIDTH": shape.width,
            "EXPORT_HEIGHT": shape.height,
            "EXPORT_MIPS": len(shape.mip_sizes),
            "EXPORT_WRAPS": str(shape.wrap).lower(),
        }
        return Export(
            "texture", shape.kernel("filter", half=False), buffers, {"maps": maps}, macros
        )
