"""How close a texture's stored bits come to the original, in figures and as a picture."""

import importlib.util
import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tsnn_lab.base import Report
from tsnn_lab.data import Pixels
from tsnn_lab.recipes.texture._normals import is_normal_map
from tsnn_lab.recipes.texture._structure import TextureStructure

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure


def comparable(structure: TextureStructure, pixels: Pixels, name: str) -> Pixels:
    """A map on the scale that its errors are measured on, where the peak is 1."""
    part = structure.parts[name]
    return structure.channels.coded(pixels, part) / np.float32(structure.channels.peak(part))


def _pair(structure: TextureStructure, original: Pixels, name: str, mip: int) -> list[Pixels]:
    """One mip of a map as it was and as it decodes, both `comparable`."""
    return [comparable(structure, p, name) for p in (original, structure.decode(mip, name))]


def _squared_error(a: Pixels, b: Pixels) -> float:
    return float(np.square(a - b).mean(dtype=np.float64))


def _mean_angle(a: Pixels, b: Pixels) -> float:
    """Between the normals of two maps. They run from 0 to 1, unless they have negative values."""
    zero = np.float32(0.5 * (a.min() >= 0))
    a, b = a - zero, b - zero
    sines, cosines = np.linalg.norm(np.cross(a, b), axis=2), (a * b).sum(axis=2)
    return math.degrees(np.arctan2(sines, cosines).mean(dtype=np.float64))


def _decibels(squared_error: float) -> float:
    return -10 * math.log10(squared_error) if squared_error else math.inf


def psnr(structure: TextureStructure, maps: Mapping[str, Pixels]) -> float:
    """The PSNR of all the channels of mip 0, in dB."""
    errors = [_squared_error(*_pair(structure, pixels, name, 0)) for name, pixels in maps.items()]
    return _decibels(float(np.average(errors, weights=[m.channels for m in structure.maps])))


def report(structure: TextureStructure, maps: Mapping[str, Pixels], size: int) -> Report:
    from tsnn_lab import metrics

    has_flip = importlib.util.find_spec("flip_evaluator") is not None
    counts, rows = [part.channels for part in structure.maps], {}
    for mip, originals in enumerate(structure.chains(maps)):
        suffix, errors, parts = f", mip {mip}" * bool(mip), [], {}
        for name, original in zip(structure.parts, originals, strict=True):
            pair = _pair(structure, original, name, mip)
            errors.append(_squared_error(*pair))
            figures = {"PSNR, dB": _decibels(errors[-1]), "SSIM": metrics.ssim(*pair)}
            if has_flip and original.shape[2] <= 4:
                floor = min(pair[0].min(), 0)
                figures["FLIP"] = metrics.flip(*(np.clip(p - floor, 0, 1) for p in pair))
            if is_normal_map(name, original.shape[2]):
                figures["angle, degrees"] = _mean_angle(*pair)
            parts[name + suffix] = figures
        whole = {
            "PSNR, dB": _decibels(float(np.average(errors, weights=counts))),
            "SSIM": float(np.average([row["SSIM"] for row in parts.values()], weights=counts)),
        }
        rows["all" + suffix] = whole if len(parts) > 1 else figures
        if len(parts) > 1:
            rows |= {name + " (map)" * (name in rows): row for name, row in parts.items()}
    shape = structure.shape
    rate = 8 * size / (shape.width * shape.height)
    rows["all"] |= {"bytes": size, "bits a texel": rate}
    notes = ["Every figure is from the saved bits. For FLIP, lower is better."]
    if not has_flip:
        notes.append("For FLIP: pip install flip-evaluator.")
    channels = structure.channels
    if channels.lowest.min() < 0 or channels.highest.max() > 1 or channels.knee.any():
        notes.append("Maps beyond 0-1 are measured against their range, HDR ones as an asinh.")
    return Report(f"NeuralTexture, {shape.width}x{shape.height}", rows, notes)


def draw(
    structure: TextureStructure,
    maps: Mapping[str, Pixels] | None,
    name: str | None,
    mip: int,
    fig: "Figure | SubFigure | None",
) -> "Figure | SubFigure":
    from tsnn_lab import metrics
    from tsnn_lab.plot import image
    from tsnn_lab.plot.parts import add_panel, figure
    from tsnn_lab.recipes.texture._plots import comparison

    if name is None:
        name = max(structure.maps, key=lambda part: part.srgb).name
    decoded = comparable(structure, structure.decode(mip, name), name)
    floor, shown = min(decoded.min(), 0), slice(3 if decoded.shape[2] > 2 else 1)
    if maps is None:
        fig = figure(fig, (5.0, 5.0))
        image(decoded[..., shown] - floor, title=name, ax=add_panel(fig, 1, 1, 1))
        return fig
    original = next(itertools.islice(structure.chain(maps, name), mip, None))
    original = comparable(structure, original, name)
    title = f"decoded, {metrics.psnr(original, decoded):.1f} dB"
    pictures = {
        f"{name}, original": original[..., shown] - floor,
        title: decoded[..., shown] - floor,
    }
    return comparison(pictures, np.abs(decoded - original).mean(axis=2), "mean absolute error", fig)
