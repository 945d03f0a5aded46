"""Spends a texture's reserve of bytes on correcting what its network gets wrong.

Each channel of each mip is cut into tiles, and a tile gives each of its texels from 0 to 24 bits.
shaders/tsnn/textures/corrections.slang applies them, and docs/file-format.md has their layout.
"""

import bisect
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import Floats, Floats32, Indices
from tsnn_lab.data import Pixels

TILE = 16
MAX_BITS = 24
LEAST_BITS = 0.2
"""The fewest bits for each value with which mip 0 is corrected. With fewer, the tiles' records
would take too large a share."""
_OUTRIGHT, _FIRST_STEP = 0, 3
_EXACT = {1: 255, 2: 65535}
"""The kinds of tile that restore the integers of an 8-bit or 16-bit source."""
_EXACT_STEP = 0.875
"""The step of an exact tile, as a share of one level of the source. It is under 1 to allow for
devices that round the network's output differently."""
_NEAR_MIPS_ALLOWANCE, _FAR_MIPS_ALLOWANCE = 1.55, 0.98
"""How large a map's squared error may be in mips 1 and 2, and in coarser mips, against mip 0."""

_BAND_TEXELS = 1 << 17
_THREADS = 4

T = TypeVar("T")
Integers = NDArray[np.int64]


class Plane(NamedTuple):
    """One channel of one mip, on a scale where the map's values are between 0 and 1."""

    target: Pixels
    predicted: Pixels
    weight: float
    """The weight of its squared error."""


Planes = Callable[[int, int], list[Plane]]
"""A function that gives the planes of a mip and a map, from their numbers."""


def most_bytes(sizes: Sequence[tuple[int, int]], channels: int) -> int:
    """The size of the corrections if every texel has the most bits."""
    return sum(2 + channels * int((2 + _tile_sizes(*size) * MAX_BITS // 8).sum()) for size in sizes)


def _most_bits(mean: float) -> int:
    """The most bits worth trying in a tile, where there are `mean` bits for each value."""
    return min(int(1.5 * mean) + 6, MAX_BITS)


def _tile_sizes(width: int, height: int) -> Integers:
    down, across = (np.minimum(side - np.arange(0, side, TILE), TILE) for side in (height, width))
    return np.outer(down, across).ravel()


class _Tiles:
    """A band of a plane as (tiles, 256), with zeros past its edges."""

    def __init__(self, target: Pixels, predicted: Pixels, first_row: int) -> None:
        height, width = target.shape

        def cut(values: NDArray[np.generic]) -> Floats32:
            padded = np.pad(values, [(0, -height % TILE), (0, -width % TILE)])
            rows = padded.reshape(-1, TILE, padded.shape[1] // TILE, TILE)
            return rows.swapaxes(1, 2).reshape(-1, TILE * TILE).astype(np.float32, copy=False)

        self.target, self.inside = cut(target), cut(np.ones((height, width), bool))
        self.error = cut(target - predicted)
        self.sizes = _tile_sizes(width, height)
        self.first = first_row * -(-width // TILE)
        self.squares = self._squares(self.error)
        self.peak = np.abs(self.error).max(axis=1)

    def _squares(self, errors: Pixels) -> Floats:
        return np.asarray(np.einsum("ij,ij,ij->i", errors, errors, self.inside), float)

    def codes(self, bits: Integers, kinds: Integers) -> tuple[Pixels, Floats]:
        """For one width and kind a tile: the texels' codes, and each tile's squared error."""
        steps = 2 * np.exp2((_FIRST_STEP - kinds) / 32)
        for kind, levels in _EXACT.items():
            steps[kinds == kind] = _EXACT_STEP / levels
        top, outright = 2.0**bits - 1, kinds == _OUTRIGHT
        steps = np.where(outright, 1 / np.maximum(top, 1), steps)
        step, top, middle = (
            x.astype(np.float32)[:, None] for x in (steps, top, top / 2 * ~outright)
        )
        wanted = np.where(outright[:, None], self.target, self.error) / step
        codes = np.clip(np.rint(wanted + middle), 0, top)
        return codes, self._squares(codes - middle - wanted) * steps**2

    def packed(self, bits: Integers, kinds: Integers) -> NDArray[np.uint8]:
        """This band's codes, with one bit in each element. `bits` and `kinds` cover the plane."""
        bits, kinds = (values[self.first :][: len(self.sizes)] for values in (bits, kinds))
        codes = self.codes(bits, kinds)[0][self.inside > 0].astype("<u4").view(np.uint8)
        planes = np.unpackbits(codes.reshape(-1, 4), 1, int(bits.max()), "little")
        return np.asarray(planes[np.arange(bits.max()) < np.repeat(bits, self.sizes)[:, None]])

    def options(self, most: int, outright: bool) -> tuple[Floats, Integers, int]:
        """The least squared error, and the kind that gives it, as (tiles, 0 to `most` bits); and
        the levels of the source's depth."""
        errors = np.tile(self.squares[:, None], most + 1)
        kinds = np.zeros(errors.shape, np.int64)
        spread = np.sqrt(self.squares / self.sizes)
        exact = [kind for kind, levels in _EXACT.items() if self._is_on(levels)][:1]
        for bits in range(1, most + 1):
            # About the best range for Laplace errors, unless a narrower one holds them all.
            step = np.minimum(2 * self.peak, (1.4 + 1.5 * bits) * spread) / 2**bits
            stepped = _FIRST_STEP + np.clip(np.rint(-32 * np.log2(step / 2 + 1e-18)), 0, 2000)
            tried = [stepped.astype(np.int64), *[np.full(len(step), _OUTRIGHT)] * outright]
            found = [self.codes(np.full(len(step), bits), kind)[1] for kind in tried]
            for kind in exact:
                fits = 2 * self.peak <= 2**bits * _EXACT_STEP / _EXACT[kind]
                tried, found = [np.full(len(step), kind), *tried], [~fits * 1e30, *found]
            errors[:, bits] = np.min(found, axis=0)
            kinds[:, bits] = np.choose(np.argmin(found, axis=0), tried)
        errors[errors < 1e-15 * self.sizes[:, None]] = 0  # all that float32 can tell
        return errors, kinds, _EXACT[exact[0] if exact else 2]

    def _is_on(self, levels: int) -> bool:
        """Whether all its values are whole multiples of 1 / levels."""
        scaled = self.target * levels
        return bool(np.abs(scaled - np.rint(scaled)).max() < 2e-7 * levels)


def _over_bands(work: Callable[[_Tiles], T], plane: Plane) -> list[T]:
    """Do the work on several threads, in bands of tiles that fit in the processor's cache."""
    height, width = plane.target.shape
    rows = TILE * max(_BAND_TEXELS // (TILE * width), 1)

    def run(top: int) -> T:
        band = slice(top, top + rows)
        return work(_Tiles(plane.target[band], plane.predicted[band], top // TILE))

    if height <= rows:
        return [run(0)]
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(run, range(0, height, rows)))


class _Ladder:
    """The ways to improve one mip of one map, the most useful first.

    Each rung of the ladder gives every texel of one tile one more bit.
    """

    def __init__(self, planes: list[Plane], most: int, outright: bool) -> None:
        weighted, self.kinds = [], []
        self.negligible = 0.0
        """A mean error that mips need not get below: that of rounding to the source's depth."""
        for plane in planes:
            bands = _over_bands(partial(_Tiles.options, most=most, outright=outright), plane)
            found, kinds, levels = zip(*bands, strict=True)
            weighted.append(np.vstack(found) * plane.weight)
            self.kinds.append(np.vstack(kinds))
            self.negligible += plane.weight / 12 / max(levels) ** 2
        errors = np.vstack(weighted)
        sizes = np.tile(_tile_sizes(*planes[0].target.shape[::-1]), len(planes))
        # The slopes of each tile's lower convex hull: a bit may pay only with those after it.
        slopes = np.full((len(errors), most), np.inf)
        for low in range(most):
            chords = (errors[:, low, None] - errors[:, low + 1 :]) / np.arange(1, most - low + 1)
            steepest = np.maximum.accumulate(chords[:, ::-1], axis=1)[:, ::-1]
            slopes[:, low:] = np.minimum(slopes[:, low:], steepest)
        order = np.argsort(-slopes / sizes[:, None], axis=None, kind="stable")[: (slopes > 0).sum()]
        self.tiles = order // max(most, 1)
        gains = -np.diff(errors, axis=1).ravel()[order]
        left = errors[np.arange(len(errors)), np.bincount(self.tiles, minlength=len(errors))].sum()
        self.texels = planes[0].target.size
        self.errors = np.append(np.cumsum(gains[::-1])[::-1], 0) + left
        """The summed squared error after each number of rungs."""
        self.costs = np.append(0, 16 * len(errors) + np.cumsum(sizes[self.tiles]))
        """The size in bits after each number of rungs, including the tiles' records."""
        self._best = -np.minimum.accumulate(self.errors)

    def rungs(self, price: float, allowed: float = np.inf) -> int:
        """How many rungs to take: all that save more than `price` in squared error for each bit,
        and at least enough to bring the mean error down to `allowed`."""
        needed = int(np.searchsorted(self._best, -allowed * self.texels))
        return max(int(np.argmin(self.errors + price * self.costs)), min(needed, len(self.tiles)))

    def records(self, rungs: int) -> Iterator[tuple[Integers, Integers]]:
        """For each channel, its tiles' bits and kinds."""
        counts = np.bincount(self.tiles[:rungs], minlength=len(self.kinds) * len(self.kinds[0]))
        for bits, kinds in zip(counts.reshape(len(self.kinds), -1), self.kinds, strict=True):
            yield bits, kinds[np.arange(len(bits)), bits]


def _allocate(ladders: list[list[_Ladder]], bits: int) -> tuple[list[list[int]], int]:
    """The rungs to take of each ladder, and the least bits that keep the mips as good as mip 0."""

    def choose(first_price: float, price: float, slack: float) -> list[list[int]]:
        chosen = [[ladder.rungs(first_price) for ladder in ladders[0]]]
        errors = [
            max(ladder.errors[rungs] / ladder.texels, ladder.negligible)
            for ladder, rungs in zip(ladders[0], chosen[0], strict=True)
        ]
        for mip, row in enumerate(ladders[1:], 1):
            factor = slack * (_NEAR_MIPS_ALLOWANCE if mip <= 2 else _FAR_MIPS_ALLOWANCE)
            # Coarse mips are cheap to improve, so each is worth twice the one before.
            pairs = zip(row, errors, strict=True)
            chosen.append([one.rungs(price / 2 ** (mip - 1), factor * e) for one, e in pairs])
        return chosen

    def cost(*terms: float) -> int:
        pairs = (zip(*rows, strict=True) for rows in zip(ladders, choose(*terms), strict=True))
        return sum(int(ladder.costs[rungs]) for row in pairs for ladder, rungs in row)

    def least(cost_at: Callable[[float], int], low: int) -> float:
        """The least power of two from `low` on, in fine steps, that is within the reserve."""
        steps = range(low << 20, 60 << 20)
        at = bisect.bisect_left(steps, True, key=lambda n: cost_at(2 ** (n / 2**20)) <= bits)
        return float(2 ** (low + at / 2**20))

    never = 1e30
    slack = least(lambda slack: cost(never, never, slack), 0)
    first = least(lambda price: cost(price, price, slack), -70)
    rest = least(lambda price: cost(first, price, slack), -70)
    chosen, left = choose(first, rest, slack), bits - cost(first, rest, slack)
    # A layer's records make the cost jump, so bits can be left. The map that gains most takes them.
    mip, offers = min(len(ladders) - 1, 1), []
    for i, (ladder, rungs) in enumerate(zip(ladders[mip], chosen[mip], strict=True)):
        more = int(np.argmin(ladder.errors[ladder.costs <= ladder.costs[rungs] + left]))
        offers.append((ladder.errors[rungs] - ladder.errors[more], i, more))
    _, i, more = max(offers)
    chosen[mip][i] = more
    return chosen, cost(never, never, 1)


def encode(
    planes: Planes, sizes: Sequence[tuple[int, int]], maps: Sequence[int], reserve: int
) -> tuple[NDArray[np.uint8], int]:
    """The corrections, in up to `reserve` bytes, and the reserve that the mips need.

    `maps` has the number of channels of each map.
    """
    bits, ladders = 8 * (reserve - 2 * len(sizes)), []
    for mip, (width, height) in enumerate(sizes):
        mean = bits / (width * height * sum(maps))
        most = _most_bits(mean) * (mip > 0 or mean >= LEAST_BITS)
        ladders.append([_Ladder(planes(mip, i), most, mean >= 1) for i in range(len(maps))])
    chosen, needed = _allocate(ladders, bits)

    masks, records = np.zeros(len(sizes), "<u2"), []
    stream, odd_bits = [], np.empty(0, np.uint8)
    for mip, i in np.argwhere(np.array(chosen)).tolist():
        layers = zip(planes(mip, i), ladders[mip][i].records(chosen[mip][i]), strict=True)
        for channel, (plane, (widths, kinds)) in enumerate(layers, sum(maps[:i])):
            masks[mip] |= 1 << channel
            records.append((widths | kinds << 5).astype("<u2").view(np.uint8))
            for band in _over_bands(partial(_Tiles.packed, bits=widths, kinds=kinds), plane):
                joined = np.append(odd_bits, band)
                whole, odd_bits = np.split(joined, [len(joined) // 8 * 8])
                stream.append(np.packbits(whole, bitorder="little"))
    parts = [masks.view(np.uint8), *records, *stream, np.packbits(odd_bits, bitorder="little")]
    return np.concatenate(parts), -(-needed // 8) + 2 * len(sizes)


def least_error(planes: list[Plane], bits: float) -> float:
    """The summed squared error that corrections of so many bits a value would leave."""
    ladder = _Ladder(planes, _most_bits(bits), True)
    return float(ladder.errors[ladder.costs <= bits * ladder.texels * len(planes)].min())


def device_words(
    stored: NDArray[np.uint8], sizes: Sequence[tuple[int, int]], sources: Indices
) -> NDArray[np.uint32]:
    """What `Corrections` reads: the file's records, with the place of each tile's codes.

    Each channel gets the corrections of the one that `sources` names.
    """
    masks, rest = stored[: 2 * len(sizes)].view("<u2"), stored[2 * len(sizes) :]
    present = masks.reshape(len(sizes), 1) >> np.arange(len(sources)) & 1
    texels = [_tile_sizes(*sizes[mip]) for mip in np.nonzero(present)[0].tolist()]
    counts = np.array([len(layer) for layer in texels], int)
    records, codes = rest[: 2 * counts.sum()].view("<u2"), rest[2 * counts.sum() :]
    lengths = np.concatenate([np.zeros(0, int), *texels]) * (records & 31)
    if len(codes) != -(-lengths.sum() // 8) or (records & 31 > MAX_BITS).any():
        raise ValueError("its corrections do not match its shape.")
    layers = np.zeros(present.shape, int)
    layers[present > 0] = present.size + 2 * (np.cumsum(counts) - counts)
    starts = 32 * (present.size + 2 * len(records)) + np.cumsum(lengths) - lengths
    tiles = np.column_stack([starts // 32, starts % 32 << 16 | records])
    words = np.pad(codes, (0, -len(codes) % 4)).view("<u4")
    return np.concatenate(
        [layers[:, sources], tiles, words], None, dtype=np.uint32, casting="unsafe"
    )
