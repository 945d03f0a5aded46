"""Write a texture's maps as images, or render a MiniDXNN network or a field."""

import argparse
import re
from typing import Any

from tsnn_lab.base._checks import MAX_SIDE
from tsnn_lab.base._errors import DataWarning, InputError, warn
from tsnn_lab.base._files import DECODED_MAP, save_file
from tsnn_lab.cli import _options, _outputs
from tsnn_lab.data._image import WRITTEN, Pixels, encode_image
from tsnn_lab.data._material import has_image_suffix
from tsnn_lab.files._model_file import is_model_file
from tsnn_lab.recipes._recipe import load
from tsnn_lab.recipes.field._model import NeuralField
from tsnn_lab.recipes.texture._model import NeuralTexture

EXAMPLES = (
    "decompress bricks.tsnn -o maps/",
    "decompress bricks.tsnn -o small.png --map Color --mip 2",
    "decompress texture-mlp-data.bin -o image.ppm --size 1024x512",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def run(options: argparse.Namespace) -> None:
    file, output = options.file, options.output
    one_image = has_image_suffix(output) and not output.is_dir()
    if one_image:
        _outputs.check_file(output, DECODED_MAP, WRITTEN, [file], options.force)
    else:
        _outputs.check_folder(output)
    if has_image_suffix(file):
        raise InputError(f"{file} is an image already. Give a .tsnn or MiniDXNN network file.")
    foreign = file.suffix.lower() != _outputs.MODEL_SUFFIX and not is_model_file(file)
    if foreign:
        model = NeuralField.from_minidxnn(file, device=options.device)
    else:
        model = load(file, device=options.device, trust_code=options.trust_code)

    if not isinstance(model, NeuralTexture | NeuralField):
        raise InputError(f"{file} holds a {type(model).__name__}, which is not an image.")
    if isinstance(model, NeuralTexture) and options.size:
        raise InputError(f"{file} is a texture, which has its own size. --mip gives smaller ones.")
    if isinstance(model, NeuralField) and (options.map is not None or options.mip is not None):
        raise InputError(f"{file} has no maps or mips. Choose its size with --size.")
    if isinstance(model, NeuralTexture) and not one_image and options.map is None:
        mip, bits = options.mip or 0, options.bits
        print(*model.write_maps(output, mip=mip, bits=bits, overwrite=options.force), sep="\n")
        return
    if not one_image:
        raise InputError(f"The result is one image, so -o must end in {' or '.join(WRITTEN)}.")
    if isinstance(model, NeuralTexture):
        pixels = _decode(model, options)
    else:
        pixels = _render(model, options, foreign)
    # A field overshoots a little, which is no reason to warn.
    if output.suffix.lower() != ".exr" and (pixels.min() < -0.25 or pixels.max() > 1.25):
        message = f"Values from {pixels.min():.3g} to {pixels.max():.3g} were clipped to 0-1."
        warn(f"{message} An .exr file keeps them.", DataWarning)
    save_file(output, [encode_image(output, pixels, options.bits)], DECODED_MAP, options.force)
    print(output)


def _decode(texture: NeuralTexture, options: argparse.Namespace) -> Any:
    if options.map is None and len(texture.maps) > 1:
        raise InputError(
            f"{options.file} has the maps {list(texture.maps)}. Choose one with --map, or give a "
            "folder as -o."
        )
    return texture.decode(options.mip or 0, options.map)


def _render(field: NeuralField, options: argparse.Namespace, foreign: bool) -> Pixels:
    structure = field.fitted.model
    if structure.shape.inputs == 2 and not (options.size or structure.columns.image_size):
        raise InputError(f"{options.file} has no size of its own. Give one, such as --size 512.")
    pixels: Pixels = field.predict_image(options.size)
    # MiniDXNN gives a grey image a second, unused output.
    return pixels[..., :1] if foreign and pixels.shape[2] == 2 else pixels
