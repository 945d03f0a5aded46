"""Compress images, or folders of a material's maps, to neural textures."""

import argparse
import warnings
from pathlib import Path
from typing import Any

from tsnn_lab.base._errors import InputError
from tsnn_lab.cli import _options, _outputs
from tsnn_lab.cli._messages import show_error, show_status, shows_progress
from tsnn_lab.data._material import has_image_suffix, is_image_file
from tsnn_lab.recipes.texture._batch import compress_textures
from tsnn_lab.recipes.texture._budget import BITS_PER_TEXEL
from tsnn_lab.recipes.texture._model import NeuralTexture
from tsnn_lab.recipes.texture._quality import psnr
from tsnn_lab.runtime._selection import get_device

EXAMPLES = (
    "compress photo.png -o photo.tsnn --target-psnr 36",
    "compress Bricks102/ -o bricks.tsnn --mips --wrap --report --plot check.png",
    "compress materials/* -o compressed/ --bits-per-texel 3",
)
_SETTINGS = ("bits_per_texel", "target_psnr", "mips", "wrap", "steps", "seed", "device")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, _options.path
    parser.usage = "%(prog)s SOURCE [SOURCE ...] -o OUTPUT [options]"
    add(
        "sources",
        nargs="+",
        type=path,
        metavar="SOURCE",
        help="an image, or a folder whose images are the maps of one material",
    )
    add(
        "-o",
        "--output",
        type=path,
        required=True,
        help="a .tsnn file, or a folder for a NAME.tsnn of each source; there, a file that is up "
        "to date is kept",
    )
    size = parser.add_mutually_exclusive_group().add_argument
    size(
        "--bits-per-texel",
        type=_options.positive_number,
        metavar="BITS",
        help=f"a bound on the whole file (default: {BITS_PER_TEXEL})",
    )
    size(
        "--target-psnr",
        type=_options.positive_number,
        metavar="DB",
        help="search for a small file of this quality, which takes several fits",
    )
    add("--mips", action="store_true", help="keep a whole mip chain")
    add("--wrap", action="store_true", help="the texture tiles")
    add("--report", action="store_true", help="print PSNR, SSIM and FLIP for each map and mip")
    add("--plot", type=path, metavar="FILE", help="draw original, decoded and error in this file")
    _options.add_training(parser)


def run(options: argparse.Namespace) -> int:
    inputs = [file for source in options.sources for file in _images(source)]
    settings = {name: getattr(options, name) for name in _SETTINGS}
    output = options.output
    if output.suffix.lower() != _outputs.MODEL_SUFFIX:
        return _into_folder(options, settings, inputs)
    if len(options.sources) > 1:
        raise InputError(
            f"{output} can hold one source, not {len(options.sources)}. Give a folder as -o; or to "
            "compress them together, put them in one folder and give that."
        )
    _outputs.check_model_and_plot(options, inputs)
    [source] = options.sources
    if options.plot and source.is_dir() and options.plot.absolute().parent.samefile(source):
        raise InputError(f"Cannot write {options.plot}: it would become a map of {source}.")

    show_status(options, f"Compressing {source}, on {get_device(options.device).kind} ...")
    texture = NeuralTexture(**settings).fit(source, progress=shows_progress(options))
    texture.save(output, overwrite=options.force)
    if options.plot:
        _outputs.save_plot(texture, options.plot, options.force)
    if options.report:
        print(texture.evaluate())
    else:
        fitted = texture.fitted
        print(_describe(output, texture.nbytes, psnr(texture, fitted.model, fitted.data)))
    return 0


def _images(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    return list(filter(is_image_file, source.iterdir())) if source.is_dir() else [source]


def _describe(path: Path, size: int, decibels: float) -> str:
    return f"{path}: {size:,} bytes, {decibels:.2f} dB"


def _into_folder(options: argparse.Namespace, settings: dict[str, Any], inputs: list[Path]) -> int:
    folder, sources = options.output, options.sources
    if has_image_suffix(folder) and not folder.is_dir():
        raise InputError(f"Cannot write {folder}: -o takes a .tsnn file or a folder.")
    if options.report or options.plot:
        raise InputError("--report and --plot describe one texture. Give a .tsnn file as -o.")
    _outputs.check_folder(folder)
    if folder.is_dir():
        # A shell's `*` takes in the folder that an earlier run made.
        sources = [s for s in sources if not s.samefile(folder) or _images(s)] or sources
        for source in sources:
            name = source.absolute().name if source.is_dir() else source.stem
            target = folder / f"{name}.tsnn"
            if any(target.exists() and target.samefile(file) for file in inputs):
                raise InputError(f"Cannot write {target}: that would overwrite an input.")

    kind = get_device(options.device).kind
    show_status(options, f"Compressing into {folder}, on {kind} ...")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ failed\.")  # each gets an error of its own
        table = compress_textures(
            sources, folder, progress=shows_progress(options), overwrite=options.force, **settings
        )
    for source, row in zip(sources, table.itertuples(), strict=True):
        if row.status == "failed":
            show_error(row.error, about=source)
        elif row.status == "skipped":
            print(f"{row.path}: up to date")
        else:
            print(_describe(row.path, int(row.bytes), row.psnr))
    return int((table["status"] == "failed").any())
