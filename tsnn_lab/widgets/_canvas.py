"""Paints tiles side by side, with Pillow.

A frame must cost milliseconds and come from any thread. A matplotlib figure does neither.
"""

import functools
import importlib.util
import io
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tsnn_lab.base import Floats, InputError
from tsnn_lab.train import History
from tsnn_lab.train.internals import TrainingState
from tsnn_lab.widgets.tiles import BLUE, GREY, ORANGE, SIDE, Mark, Tile

_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 8, 28, 46
_SLOT = _LEFT + SIDE + _RIGHT
WIDTH = 3 * _SLOT + 2 * _RIGHT
_INK, _RULE = "#222222", "#BBBBBB"
_SMOOTHING = 2
"""Lines are drawn this many times too large, and scaled down."""
_POINTS = 128
_LOG_SPAN = 100
"""A positive loss that falls by this factor gets a logarithmic axis."""


def paint(tiles: Tile | Sequence[Tile], state: TrainingState) -> Image.Image:
    """One wide picture or two square ones, then the training curve."""
    pictures = tiles if isinstance(tiles, Sequence) else [tiles]
    if len(pictures) > 2 or not all(isinstance(tile, Tile) for tile in pictures):
        raise InputError(
            "A picture must be one or two tiles from tsnn_lab.widgets: image, heat_map or points."
        )
    canvas = Image.new("RGB", (WIDTH, _TOP + SIDE + _BOTTOM), "white")
    width = SIDE if len(pictures) > 1 else SIDE + _SLOT
    for slot, tile in enumerate(pictures):
        _paint_tile(canvas, tile, slot * _SLOT + _LEFT, width)
    curve, left = curve_tile(state.history, state.step, state.end), 2 * _SLOT * bool(pictures)
    _paint_tile(canvas, curve, left + _LEFT, SIDE + 2 * _SLOT - left)
    return canvas


def encode(frame: Image.Image, kind: str) -> bytes:
    """The frame as a "png" file, or as a "jpeg" file, which is five times quicker to make."""
    file = io.BytesIO()
    frame.save(file, kind, compress_level=1, quality=90, subsampling=0)
    return file.getvalue()


def curve_tile(history: History, step: int, end: int) -> Tile:
    """The training curve at `step` of a schedule that runs to `end`."""
    title = f"step {step:,}" + f" of {end:,}" * (end > step)
    title += f", {history.status}" * (history.status in ("stopped early", "diverged"))
    # A model that was saved without its history has a record of only its latest steps.
    first = step - history.steps
    training = _averaged(history.loss) + np.array([first, 0])
    if not len(training):
        return Tile(title, note="The training curve will be here.")
    validation = np.column_stack([history.validation_steps, history.validation_loss])
    validation = validation[np.isfinite(validation[:, 1])]
    curves = [("training", BLUE, training), ("validation", ORANGE, validation)]
    labels = [f"{name} {points[-1, 1]:.4g}" if len(points) else "" for name, _, points in curves]
    # Validation begins before the first step, where the loss dwarfs all that follows.
    values = np.concatenate([training[:, 1], validation[1:, 1]])
    log = bool(values.min() > 0 and values.max() > _LOG_SPAN * values.min())
    if log:
        values = np.log10(values)
        for _, _, points in curves:
            points[:, 1] = np.log10(np.maximum(points[:, 1], 1e-300))
    low, high = values.min(), values.max() if log else np.quantile(values, 0.97)
    span = high - low or max(abs(high), 1.0)
    # The axis grows in jumps, so that the start of a long schedule is not a sliver.
    last = min(max(end, step), first + 2 ** history.steps.bit_length())
    limits = np.array([(first, last), (low - 0.05 * span, high + 0.25 * span)])
    marks = [
        Mark(points, colour, 1.5 * (len(points) > 1), label=label)
        for (_, colour, points), label in zip(curves, labels, strict=True)
        if len(points)
    ]
    return Tile(title, limits=limits, labels=("step", "loss"), marks=marks, log_y=log)


def _averaged(loss: Floats) -> Floats:
    """(step, mean loss) over equal runs of steps, without those that were skipped."""
    steps = np.flatnonzero(np.isfinite(loss))
    runs = steps * _POINTS // max(len(loss), 1)
    counts = np.bincount(runs)
    sums = np.column_stack([np.bincount(runs, steps + 1), np.bincount(runs, loss[steps])])
    return np.asarray(sums[counts > 0] / counts[counts > 0, None], np.float64)


def _paint_tile(canvas: Image.Image, tile: Tile, left: int, width: int) -> None:
    middle = left + width // 2
    _write(canvas, tile.title, (middle, _TOP // 2), size=13, room=width + 2 * _RIGHT)
    area = Image.new("RGB", (width, SIDE), "#F4F4F4" if tile.note else "white")
    if tile.image is not None:
        _paint_image(area, Image.fromarray(tile.image), stretch=tile.limits is not None)
    lines = textwrap.wrap(tile.note, width // 8)
    for i, line in enumerate(lines):
        _write(area, line, (width // 2, SIDE // 2 + 9 * (2 * i + 1 - len(lines))), GREY, size=12)
    if tile.limits is not None:
        for mark in tile.marks:
            _paint_mark(area, mark, tile.limits)
    for i, mark in enumerate(mark for mark in tile.marks if mark.label):
        length, y = _lettering(mark.label, 10, width).width, 12 + 15 * i
        area.paste("white", (width - 8 - length, y - 7, width - 4, y + 8))
        _write(area, mark.label, (width - 6, y), mark.colour, align=1)
    canvas.paste(area, (left, _TOP))
    if tile.limits is not None:
        _paint_axes(canvas, tile, tile.limits, left, width)


def _paint_image(area: Image.Image, image: Image.Image, stretch: bool) -> None:
    scale = min(area.width / image.width, area.height / image.height)
    width, height = area.size if stretch else (max(round(scale * n), 1) for n in image.size)
    shows_texels = scale > 2 and not stretch
    method = Image.Resampling.NEAREST if shows_texels else Image.Resampling.BILINEAR
    corner = (area.width - width) // 2, (area.height - height) // 2
    area.paste(image.resize((width, height), method), corner)


def _paint_mark(area: Image.Image, mark: Mark, limits: Floats) -> None:
    with np.errstate(all="ignore"):
        shares = (mark.points - limits[:, 0]) / (limits[:, 1] - limits[:, 0])
    places = (np.clip(shares, -20, 20) * [1, -1] + [0, 1]) * area.size
    if mark.width:
        mask = _lines(places.reshape(-1, *places.shape[-2:]), area.size, mark)
    else:
        mask = _dots(places, area.size, mark.opacity)
    area.paste(mark.colour, None, mask)


def _lines(lines: Floats, size: tuple[int, int], mark: Mark) -> Image.Image:
    mask = Image.new("L", (_SMOOTHING * size[0], _SMOOTHING * size[1]))
    pen, ink = ImageDraw.Draw(mask), round(255 * mark.opacity)
    for line in lines * _SMOOTHING:
        for piece in np.split(line, np.flatnonzero(np.isnan(line).any(axis=1))):
            whole = piece[~np.isnan(piece).any(axis=1)]
            if len(whole) > 1:
                pen.line(whole.ravel().tolist(), ink, round(_SMOOTHING * mark.width))
    return mask.reduce(_SMOOTHING)


def _dots(places: Floats, size: tuple[int, int], opacity: float) -> Image.Image:
    """A mask with a dot of 2x2 pixels at each place."""
    x, y = places[((places >= 0) & (places < size)).all(axis=1)].astype(np.intp).T
    counts = np.bincount(y * size[0] + x, minlength=size[0] * size[1]).reshape(size[::-1])
    counts[:-1] += counts[1:]
    counts[:, :-1] += counts[:, 1:]
    covers = (255 * (1 - (1 - opacity) ** np.arange(32))).astype(np.uint8)
    return Image.fromarray(covers[np.minimum(counts, len(covers) - 1)])


def _paint_axes(canvas: Image.Image, tile: Tile, limits: Floats, left: int, width: int) -> None:
    pen, bottom = ImageDraw.Draw(canvas), _TOP + SIDE
    pen.rectangle((left - 1, _TOP - 1, left + width, bottom), outline=_RULE)
    ticks = _ticks(limits[0], log=False, most=width // 50)
    longest = max((_lettering(text, 10, width).width for _, text in ticks), default=0)
    for share, text in ticks[:: 1 + len(ticks) * longest // width]:
        x = left + round(share * (width - 1))
        pen.line((x, bottom, x, bottom + 4), GREY)
        _write(canvas, text, (x, bottom + 13), GREY)
    ticks = _ticks(limits[1], log=tile.log_y, most=6)
    longest = max((_lettering(text, 10, width).width for _, text in ticks), default=0)
    turned = longest > _LEFT - 7 - _lettering(tile.labels[1], 12, SIDE).height
    for share, text in ticks[:: 1 + turned * len(ticks) * (longest + 8) // SIDE]:
        y = bottom - 1 - round(share * (SIDE - 1))
        pen.line((left - 5, y, left - 1, y), GREY)
        _write(canvas, text, (left - 7, y), GREY, align=1, turned=turned)
    _write(canvas, tile.labels[0], (left + width // 2, bottom + 33), size=12, room=width)
    place = (left - _LEFT + 2, _TOP + SIDE // 2)
    _write(canvas, tile.labels[1], place, size=12, align=0, room=SIDE, turned=True)


def _ticks(ends: Floats, log: bool, most: int) -> list[tuple[float, str]]:
    """Round values, as how far along the axis each is and what it says."""
    first, last = ends.tolist()
    low, high = sorted((first, last))
    if not 0 < high - low < math.inf:
        return []
    rough = (high - low) / most
    decade = 10.0 ** math.floor(math.log10(rough))
    step = decade * next(factor for factor in (1, 2, 5, 10, 20) if factor * decade >= rough)
    step = max(step, 1) if log else step
    values = [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
    digits = min(int(math.log10(max(-low, high) / step + 1)) + 2, 15)
    texts = [f"{10.0**value:g}" if log else f"{value:.{max(digits, 5)}g}" for value in values]
    return [
        ((value - first) / (last - first), text.replace("e+0", "e").replace("e-0", "e-"))
        for value, text in zip(values, texts, strict=True)
    ]


def _write(
    image: Image.Image,
    text: str,
    place: tuple[int, int],
    colour: str = _INK,
    *,
    size: int = 10,
    align: float = 0.5,
    room: int = 2 * _SLOT,
    turned: bool = False,
) -> None:
    mask = _lettering(text, size, room).rotate(90 * turned, expand=True)
    image.paste(colour, (place[0] - round(align * mask.width), place[1] - mask.height // 2), mask)


@functools.lru_cache(512)
def _lettering(text: str, size: int, room: int) -> Image.Image:
    """A mask of a line of text, or of two smaller lines if it is wider than `room`."""
    font, text = _font(size), " ".join(str(text).split())
    if font.getlength(text[:200]) > room:
        from tsnn_lab.plot.parts import fit_label

        size = 10
        font, text = _font(size), fit_label(text, 0.95 * room, size, lines=2)
    lines = text.split("\n")
    width = math.ceil(max(map(font.getlength, lines))) + 1
    pen = ImageDraw.Draw(mask := Image.new("L", (width, (size + 1) * len(lines) + 3)))
    for i, line in enumerate(lines):
        pen.text(((width - font.getlength(line)) // 2, i * (size + 1)), line, 255, font)
    return mask


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """The font of matplotlib's plots, found without the cost of importing matplotlib."""
    spec = importlib.util.find_spec("matplotlib")
    folder = Path(spec.origin or "").parent if spec else Path()
    try:
        path = folder / "mpl-data/fonts/ttf/DejaVuSans.ttf"
        return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
    except OSError:  # a system's package of matplotlib may keep its fonts elsewhere
        return ImageFont.load_default(size)
