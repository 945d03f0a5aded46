"""The commands that turn images into neural textures, and models back into images."""

import argparse
import re
import warnings
from pathlib import Path

from tsnn_lab.base import DECODED_MAP, MAX_SIDE, DataWarning, InputError, Record, save_file, warn
from tsnn_lab.cli import _options, _outputs
from tsnn_lab.cli._messages import show_error, show_status, shows_progress
from tsnn_lab.data import WRITTEN, encode_image, has_image_suffix, is_image_file
from tsnn_lab.files import is_model_file
from tsnn_lab.recipes import load
from tsnn_lab.recipes.field import NeuralField
from tsnn_lab.recipes.texture import BITS_PER_TEXEL, NeuralTexture, compress_textures
from tsnn_lab.runtime import get_device

_SETTINGS = ("bits_per_texel", "target_psnr", "mips", "wrap", "steps", "seed", "device")


def _compress_arguments(parser: argparse.ArgumentParser) -> None:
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


def _compress(options: argparse.Namespace) -> int:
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
        _outputs.save_plot(texture.plot, options.plot, options.force)
    if options.report:
        print(texture.evaluate())
    else:
        print(_describe(output, texture.nbytes, texture.psnr()))
    return 0


def _images(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    return list(filter(is_image_file, source.iterdir())) if source.is_dir() else [source]


def _describe(path: Path, size: int, decibels: float) -> str:
    return f"{path}: {size:,} bytes, {decibels:.2f} dB"


def _into_folder(options: argparse.Namespace, settings: Record, inputs: list[Path]) -> int:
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


COMPRESS = _options.Command(
    "compress",
    "Compress images, or folders of a material's maps, to neural textures.",
    _compress,
    _compress_arguments,
    (
        "compress photo.png -o photo.tsnn --target-psnr 36",
        "compress Bricks102/ -o bricks.tsnn --mips --wrap --report --plot check.png",
        "compress materials/* -o compressed/ --bits-per-texel 3",
    ),
)


def _decompress_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, _options.path
    parser.usage = "%(prog)s FILE -o OUTPUT [options]"
    add("file", type=path, metavar="FILE", help="a .tsnn file, or a MiniDXNN network file")
    add(
        "-o",
        "--output",
        type=path,
        required=True,
        help=f"an image ({' '.join(WRITTEN)}), or a folder for all of a texture's maps",
    )
    add("--map", metavar="NAME", help="the map of a material to write as an image")
    add("--mip", type=_options.whole_number(0), metavar="N", help="the mip level (default: 0)")
    add(
        "--size",
        type=_size,
        metavar="WIDTHxHEIGHT",
        help="at which to render a MiniDXNN network or a field; one number gives a square",
    )
    add(
        "--format",
        choices=("png", "dds"),
        default="png",
        help="of the maps in a folder; dds is block-compressed, with mips (default: png)",
    )
    add("--bits", type=int, choices=(8, 16), default=8, help="of a PNG's values (default: 8)")
    _options.add_force(parser)
    _options.add_device(parser)
    _options.add_trust_code(parser)


def _size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)(?:x(\d+))?", text, re.IGNORECASE)
    if not found:
        raise argparse.ArgumentTypeError(f"expected a size such as 640x480 or 512, got {text!r}")
    side = _options.whole_number(1, MAX_SIDE)
    return side(found[1]), side(found[2] or found[1])


def _decompress(options: argparse.Namespace) -> None:
    file, output = options.file, options.output
    one_image = has_image_suffix(output) and not output.is_dir()
    if one_image:
        _outputs.check_file(output, DECODED_MAP, WRITTEN, [file], options.force)
    else:
        _outputs.check_folder(output)
    if has_image_suffix(file):
        raise InputError(f"{file} is an image already. Give a .tsnn or MiniDXNN network file.")
    foreign = file.suffix.lower() != _outputs.MODEL_SUFFIX and not is_model_file(file)
    if not foreign:
        model = load(file, device=options.device, trust_code=options.trust_code)
    else:
        model = NeuralField.from_minidxnn(file, device=options.device)

    # What a model can do decides, so that a user's own recipe is served too.
    has_maps = hasattr(model, "write_maps")
    if not (has_maps or hasattr(model, "predict_image")):
        raise InputError(f"{file} holds a {type(model).__name__}, which is not an image.")
    if has_maps and options.size:
        raise InputError(f"{file} is a texture, which has its own size. --mip gives smaller ones.")
    if not has_maps and (options.map is not None or options.mip is not None):
        raise InputError(f"{file} has no maps or mips. Choose its size with --size.")
    mip = options.mip or 0
    if has_maps and not one_image and options.map is None:
        more = {"format": "dds"} if options.format == "dds" else {}
        written = model.write_maps(
            output, mip=mip, bits=options.bits, overwrite=options.force, **more
        )
        print(*written, sep="\n")
        return
    if options.format == "dds":
        raise InputError("--format dds writes all the maps of a texture. Give a folder as -o.")
    if not one_image:
        raise InputError(f"The result is one image, so -o must end in {' or '.join(WRITTEN)}.")
    if has_maps and options.map is None and len(model.maps) > 1:
        raise InputError(
            f"{file} has the maps {list(model.maps)}. Choose one with --map, or give a "
            "folder as -o."
        )
    pixels = model.decode(mip, options.map) if has_maps else model.predict_image(options.size)
    if foreign and pixels.shape[2] == 2:  # MiniDXNN gives a grey image a second, unused output
        pixels = pixels[..., :1]
    # A field overshoots a little, which is no reason to warn.
    if output.suffix.lower() != ".exr" and (pixels.min() < -0.25 or pixels.max() > 1.25):
        message = f"Values from {pixels.min():.3g} to {pixels.max():.3g} were clipped to 0-1."
        warn(f"{message} An .exr file keeps them.", DataWarning)
    save_file(output, [encode_image(output, pixels, options.bits)], DECODED_MAP, options.force)
    print(output)


DECOMPRESS = _options.Command(
    "decompress",
    "Write a texture's maps as images, or render a MiniDXNN network or a field.",
    _decompress,
    _decompress_arguments,
    (
        "decompress bricks.tsnn -o maps/",
        "decompress bricks.tsnn -o engine/ --format dds",
        "decompress bricks.tsnn -o small.png --map Color --mip 2",
        "decompress texture-mlp-data.bin -o image.ppm --size 1024x512",
    ),
)
