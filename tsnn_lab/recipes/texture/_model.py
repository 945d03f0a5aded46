"""The recipe that compresses textures."""

from dataclasses import KW_ONLY, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import (
    MAX_STEPS,
    Data,
    InputError,
    PathLike,
    Report,
    as_path,
    check_choice,
    check_float,
)
from tsnn_lab.data import Pixels, checksum, read_material, write_dds_material, write_material
from tsnn_lab.files import (
    encode_model,
)
from tsnn_lab.recipes._recipe import Recipe, Task
from tsnn_lab.recipes.texture import _budget, _quality, _search
from tsnn_lab.recipes.texture._decoder import tracer_words
from tsnn_lab.recipes.texture._mips import Srgb, describe_maps
from tsnn_lab.recipes.texture._normals import find_twins
from tsnn_lab.recipes.texture._objective import ChannelWeights, TextureLoss, channel_weights
from tsnn_lab.recipes.texture._shape import TextureShape
from tsnn_lab.recipes.texture._structure import Channels, Original, TextureStructure
from tsnn_lab.runtime import Output, get_device, takes_cuda_arrays
from tsnn_lab.train import Draws
from tsnn_lab.train.internals import Fit, Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

    from tsnn_lab.widgets import View

_HEADER_MARGIN = 56
"""Bytes for the digits of the rate, the shape and the sizes, which the header will gain."""


class NeuralTexture(Recipe[TextureStructure]):
    """Compresses an image, or a material's maps together, so that any texel decodes on its own.

    A small network decodes grids of quantised features (Vaidyanathan et al., 2023). A setting left
    as None is chosen from the texture; `config` shows what was used.

    Args:
        bits_per_texel: A bound on the whole saved file, per texel of mip 0. By default 4.5.
        target_psnr: In place of that, the PSNR of mip 0 to find the smallest file for, in dB.
        mips: Whether to keep a whole mip chain.
        wrap: Whether the texture tiles. Otherwise its edges are clamped.
        channel_weights: How much each channel's squared error counts: a number for each, or a dict
            by map.
        srgb: The names of the maps whose mips are filtered in linear light, or True or False for
            all. By default, those whose names suggest a colour, and a lone colour image.
        alpha: What a colour's alpha and an opacity map are for. With "test" and "blend", mips leave
            out the colour of transparent texels. With "test", the share of texels with an alpha of
            0.5 or more also stays the same in every mip. With "data", it is a channel like others.
        hidden: The widths of the network's hidden layers.
        steps: The length of the training schedule. By default it is longer on a GPU.
        batch_size: The 2x2 blocks drawn for each step.
        lr: The peak learning rate.
        optimizer: A part of `tsnn_lab.nn`.
        seed: Fixes the initial weights and the batches.
        precision: "auto" and "half" use half operands where the device has them; "float32" never.
        device: "auto", "cuda", "vulkan", "d3d12", "metal" or "cpu".

    >>> import tsnn_lab as tl
    >>> wall = tl.datasets.load("brick_wall", size=(96, 64))
    >>> texture = tl.NeuralTexture(bits_per_texel=12, mips=True).fit(wall, progress=False)
    >>> texture.decode(mip=1, map="color").shape
    (32, 48, 3)
    """

    _: KW_ONLY
    bits_per_texel: float | None = None
    target_psnr: float | None = None
    mips: bool = False
    wrap: bool = False
    channel_weights: ChannelWeights = None
    srgb: Srgb = None
    alpha: str = "test"
    hidden: tuple[int, ...] | None = None

    version_1_kind = TextureStructure

    # Training

    def fit(self, source: Data, *, progress: bool = True, live: bool = False) -> Self:
        """Compress an image file, a folder of maps, an array, or a dict of arrays or files by name.

        A folder's maps are in the order of their file names, and named without the extension.
        `live` shows the picture and the training curve as they change.
        """
        self.pause_panel()
        if self.bits_per_texel is not None and self.target_psnr is not None:
            raise InputError("Give bits_per_texel or target_psnr, not both.")
        target = None if self.target_psnr is None else check_float("target_psnr", self.target_psnr)
        rate = _budget.BITS_PER_TEXEL if self.bits_per_texel is None else self.bits_per_texel
        rate = check_float("bits_per_texel", rate, below=1e12)
        pixels = read_material(source)
        height, width, _ = next(iter(pixels.values())).shape
        maps, channels = describe_maps(pixels, self.srgb, self.alpha), Channels.of(pixels)
        on_cpu = get_device(self.device).kind == "cpu"
        plan = self.plan(*_budget.default_training(width * height, on_cpu))
        least = _budget.smallest_shape(
            width, height, len(channels.mean), self.mips, self.wrap, self.hidden
        )
        allowed = _budget.negligible_error(rate, target, least.channels - 3)
        least = replace(least, twins=find_twins(pixels, allowed))
        described = maps, channels.with_twins(least), self.alpha, checksum(pixels)
        sketch = TextureStructure(least, *described)
        original = Original(pixels, channel_weights(sketch, self.channel_weights))
        record, arrays = sketch.pack(with_weights=False)
        record |= {**self._describe(plan), "plan": plan.to_saved(), "step": MAX_STEPS}
        record["settings"]["bits_per_texel"] = None  # so that the smallest rate is one number
        arrays |= {"network": np.empty(0, np.float16), "features": np.empty(0, np.uint8)}
        arrays["corrections"] = arrays["features"]
        header = len(encode_model(record, arrays, deflate_header=True)) + _HEADER_MARGIN
        budget = _budget.Budget(least, header, fixed_network=self.hidden is not None)

        def fit_at(rate: float, plan: Plan) -> Fit[TextureStructure]:
            def fit_shape(shape: TextureShape) -> Fit[TextureStructure]:
                model = TextureStructure(shape, *described)
                model.weights = model.initial_weights(np.random.default_rng([plan.seed, 0]))
                model.original = original
                return self.start(model, plan, pixels, progress=progress, live=live).fitted

            return _search.fit_within(fit_shape, budget, rate)

        if target is not None and self._holds_back:
            raise InputError("target_psnr takes a search over several fits, so call fit first.")
        from tsnn_lab.widgets.live import one_picture

        with one_picture():
            if target is None:
                self.fitted = fit_at(rate, plan)
            else:
                self.fitted = _search.search(fit_at, plan, budget.limits(), target)
                self.train(0, progress=False, live=live)  # the fit kept need not be the last
        return self

    def training_data(self, data: Data) -> dict[str, Pixels]:
        return self._original(data)

    def _original(self, source: Data) -> dict[str, Pixels]:
        """The texture that was compressed, as this model's maps."""
        fitted = self.fitted
        if source is None and fitted.data is None:
            raise InputError("This model does not hold the original texture. Pass it again.")
        if source is None:
            return dict(fitted.data)
        structure, maps = fitted.model, read_material(source)
        if set(maps) == set(structure.parts):
            maps = {name: maps[name] for name in structure.parts}
        shape, whole = structure.shape, np.dstack(list(maps.values()))
        if whole.shape != (shape.height, shape.width, shape.channels):
            raise InputError(
                f"The texture must be {shape.width}x{shape.height} with {shape.channels} channels, "
                f"as in the fit, but has the shape {whole.shape}."
            )
        return {name: whole[..., part] for name, part in structure.parts.items()}

    # Using the texture

    @property
    def maps(self) -> dict[str, int]:
        """The number of channels of each map, in the order that `decode` gives them."""
        return {part.name: part.channels for part in self.fitted.model.maps}

    @property
    def mip_sizes(self) -> list[tuple[int, int]]:
        """The (width, height) of each mip."""
        return self.fitted.model.shape.mip_sizes

    @property
    def nbytes(self) -> int:
        """The size of the file that `save` writes."""
        return len(self._encode(training_state=False))

    @takes_cuda_arrays
    def decode(self, mip: int = 0, map: str | None = None, *, out: Output | None = None) -> Output:
        """All the channels, or one map's, as (height, width, channels) float32."""
        model = self.fitted.model
        return model.decoder().decode(mip, model.part(map), out, model.uses_half)

    @takes_cuda_arrays
    def sample(
        self,
        uv: Data,
        lod: Data = 0,
        *,
        map: str | None = None,
        filter: str = "linear",
        out: Output | None = None,
    ) -> Output:
        """Filtered values, (n, channels), at places (n, 2) that run from 0 to 1 from the top left.

        `lod` is the mip, or one for each place; fractions blend two. `filter` is "linear" or
        "nearest".
        """
        model = self.fitted.model
        return model.decoder().sample(uv, lod, filter, model.part(map), out, model.uses_half)

    def tracer_words(self) -> NDArray[np.uint32] | None:
        """The texture as a `PBRMaterial` takes it. None if the tracer cannot decode its shape."""
        model = self.fitted.model
        return tracer_words(model.shape, model.channels, model.weights_to_saved(model.weights))

    def write_maps(
        self,
        folder: PathLike,
        *,
        format: str = "png",
        mip: int = 0,
        bits: int = 8,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write each map to a PNG of 8 or 16 bits, or to an EXR if it leaves 0-1.

        With `format="dds"`, each is block-compressed for an engine, with its mips from `mip` on.
        Returns the paths. Maps that it wrote earlier are replaced. If any other file is in the way,
        such as an original, nothing is written without `overwrite=True`.
        """
        model, target = self.fitted.model, as_path(folder)
        if check_choice("format", format, ("png", "dds")) == "dds":
            if bits != 8:
                raise InputError("bits is for PNG files. A DDS file's depth follows from its map.")
            return write_dds_material(model.decoded_chains(mip), target, overwrite)
        decoded = model.decode(mip)
        maps = {name: decoded[..., part] for name, part in model.parts.items()}
        return write_material(maps, target, bits, overwrite)

    def psnr(self, original: Data = None) -> float:
        """Of all the maps at mip 0, in dB. It is quicker than `evaluate`."""
        return _quality.psnr(self.fitted.model, self._original(original))

    def evaluate(self, original: Data = None) -> Report:
        """PSNR, SSIM and FLIP for each map and mip, and the file's true size.

        FLIP needs `flip-evaluator`. A loaded model needs the `original`.
        """
        return _quality.report(self.fitted.model, self._original(original), self.nbytes)

    def plot(
        self,
        original: Data = None,
        *,
        map: str | None = None,
        mip: int = 0,
        fig: "Figure | SubFigure | None" = None,
    ) -> "Figure | SubFigure":
        """The original, the decoded map and their difference, with zoomed crops, as a Figure.

        `map` is by default the first colour map. Without an original, only the decoded one shows.
        """
        fitted = self.fitted
        maps = None if original is None and fitted.data is None else self._original(original)
        return _quality.draw(fitted.model, maps, map, mip, fig)

    def summary(self) -> list[tuple[str, str]]:
        rows = super().summary()
        if self.is_fitted:
            size, (width, height) = self.nbytes, self.mip_sizes[0]
            rows.append(("file", f"{size:,} bytes, {8 * size / (width * height):.3f} bits a texel"))
        return rows

    def view(self) -> "View[NeuralTexture]":
        from tsnn_lab.recipes.texture._view import TextureView

        return TextureView(self)

    def task(self, fit: Fit[TextureStructure]) -> Task:
        return Task(TextureLoss(fit.data, self.channel_weights), Draws())
