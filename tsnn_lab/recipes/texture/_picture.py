"""A texture's natural picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tsnn_lab import metrics
from tsnn_lab.data._image import Pixels
from tsnn_lab.plot._fields import comparison, image
from tsnn_lab.plot._style import add_panel, figure
from tsnn_lab.recipes.texture._mips import mip_chain
from tsnn_lab.recipes.texture._quality import comparable
from tsnn_lab.recipes.texture._structure import TextureStructure


def draw(
    model: Any,
    structure: TextureStructure,
    maps: Mapping[str, Pixels] | None,
    name: str | None,
    mip: int,
    fig: Any,
) -> Any:
    if name is None:
        name = max(structure.maps, key=lambda part: part.srgb).name
    decoded = comparable(structure, model.decode(mip, name), name)
    floor, shown = min(decoded.min(), 0), slice(3 if decoded.shape[2] > 2 else 1)
    if maps is None:
        fig = figure(fig, (5.0, 5.0))
        image(decoded[..., shown] - floor, title=name, ax=add_panel(fig, 1, 1, 1))
        return fig
    srgb = next(part.srgb for part in structure.maps if part.name == name)
    *_, original = mip_chain(maps[name], structure.shape.mip_sizes[: mip + 1], srgb)
    original = comparable(structure, original, name)
    title = f"decoded, {metrics.psnr(original, decoded):.1f} dB"
    pictures = {
        f"{name}, original": original[..., shown] - floor,
        title: decoded[..., shown] - floor,
    }
    return comparison(pictures, np.abs(decoded - original).mean(axis=2), "mean absolute error", fig)
