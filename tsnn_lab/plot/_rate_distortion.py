"""Quality against size, beside other codecs."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from tsnn_lab.base import Data, Floats32, InputError
from tsnn_lab.data import rates_and_errors, read_material
from tsnn_lab.metrics import psnr
from tsnn_lab.plot.parts import PALETTE, label_axes, legend, panel

_SEQUENTIAL = ("JPEG", "AVIF")


class _Texture(Protocol):
    @property
    def nbytes(self) -> int: ...
    def decode(self) -> Floats32: ...


def rate_distortion(
    original: Data, textures: _Texture | Sequence[_Texture] = (), *, ax: Axes | None = None
) -> Axes:
    """The PSNR of mip 0 against bits a texel, for fitted textures and for other codecs.

    `original` is what `NeuralTexture.fit` was given. The other codecs really run: JPEG, AVIF if
    Pillow has it, BC with `ispc-texcomp`, and ASTC with `astc-encoder-py`.
    """
    maps = read_material(original)
    whole = np.dstack(list(maps.values()))
    if whole.min() < 0 or whole.max() > 1:
        raise InputError("The other codecs take values from 0 to 1, which this texture leaves.")
    texels = whole.shape[0] * whole.shape[1]
    ours = [
        (8 * texture.nbytes / texels, psnr(texture.decode(), whole))
        for texture in (textures if isinstance(textures, Sequence) else [textures])
    ]
    curves = {"neural": np.array(sorted(ours)).reshape(-1, 2).T}
    for name, rows in rates_and_errors(maps).items():
        curves[name] = np.array([rows[:, 0], -10 * np.log10(np.maximum(rows[:, 1], 1e-10))])
    axes, entries = panel(ax), []
    for (name, curve), colour in zip(curves.items(), PALETTE, strict=False):
        if curve.size:
            sequential = name in _SEQUENTIAL
            [line] = axes.semilogx(*curve, ".--" if sequential else "o-", color=colour)
            entries.append((line, name + " (no random access)" * sequential))
    axes.xaxis.set_major_locator(LogLocator(2))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    label_axes(axes, "bits a texel", "PSNR, dB")
    legend(axes, entries)
    return axes
