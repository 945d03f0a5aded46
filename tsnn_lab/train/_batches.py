"""Where a trainer's batches come from. The kernels' side is `TrainingRows` of step.slang."""

import contextlib
import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsnn_lab.base import AnyArray, Data, Floats, Floats32, InputError, check_int
from tsnn_lab.data import check_aligned, real_array
from tsnn_lab.runtime import Arguments, Buffer, Launch, rows_arguments
from tsnn_lab.train._program import Setup

UNIFORM, WEIGHTED, GIVEN = range(3)
"""The values of `RowOrder` in tsnn/optimizers/step.slang."""
WINDOW_BYTES = 256 << 20
"""The most of a table that is on the device at once."""
WINDOW_ROWS = 1 << 20
"""Chunks are gathered until there are this many rows, and shuffled together."""
_VISITS = 8
"""How often a schedule comes back to each part of a table that does not fit in the window."""

Encoded = Mapping[str, Floats32]
"""Arrays of shape (rows, columns), by the names of the kernel's `InputRows`."""
Encoder = Callable[["Rows"], Encoded]
"""An objective's check of the user's rows, and their conversion to what its kernel reads."""
RowWeights = Floats | None


class Feed:
    """Holds rows on the device, and points the training kernel at them.

    This base class holds none until `hold` is called.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._buffers: dict[str, Buffer] = {}
        self._changes: dict[str, Arguments] = {}

    def prepare_chunk(self, step: int) -> float:
        """As `Program.prepare_chunk`."""
        return math.inf

    def prepare_step(self, step: int, launch: Launch) -> None:
        if self._changes:
            launch.update(self._changes)
            self._changes = {}

    def hold(self, arrays: Encoded, weights: RowWeights = None, order: int = UNIFORM) -> None:
        """Let the next steps draw from these rows, in proportion to any weights."""
        for name, array in arrays.items():
            self._changes[name] = rows_arguments(self.write(name, array), array.shape[1])
        self.choose_among(_count(arrays), weights, order)

    def choose_among(self, count: int, weights: RowWeights, order: int = UNIFORM) -> None:
        thresholds = self.setup.device.placeholder(written=False)
        if weights is not None:
            if not (totals := np.cumsum(weights))[-1] > 0:
                raise InputError("The weights of the rows to train on are all zero.")
            words = (totals / totals[-1] * (2**32 - 1)).astype(np.uint32)
            thresholds, order = self.write("thresholds", words), WEIGHTED
        self._changes["table"] = {"count": count, "order": order, "thresholds": thresholds}

    def write(self, name: str, array: AnyArray, offset: int = 0) -> Buffer:
        """Write to the buffer of that name, which is first replaced if it is too small."""
        if name not in self._buffers or self._buffers[name].nbytes < offset + array.nbytes:
            self._buffers[name] = self.setup.device.allocate(offset + array.nbytes)
        self._buffers[name].write(np.ascontiguousarray(array), offset)
        return self._buffers[name]


class Batches(ABC):
    """A source of batches. It knows nothing of models: the objective supplies `encode`."""

    @abstractmethod
    def open(self, setup: Setup, encode: Encoder) -> Feed: ...


class Rows(Batches):
    """Batches drawn at random from a table.

    Args:
        x: Points or inputs, (n, d): an array or a data frame. For data that do not fit in memory,
            an iterator of chunks, or a function that returns one for each pass over the data. A
            chunk is an `x`, a pair `(x, y)`, or a `Rows`.
        y: The rows' targets, (n, outputs), for an objective that has any.
        context: What each row is conditioned on, (n, c).
        weights: How often each row is drawn, (n,). Only their ratios matter.

    Chunks are shuffled about a million rows at a time, so store larger data in random order.

    >>> import numpy as np
    >>> from tsnn_lab import train
    >>> len(train.Rows(np.zeros((100, 2)), weights=np.ones(100)))
    100
    """

    def __init__(
        self, x: Data, y: Data = None, *, context: Data = None, weights: Data = None
    ) -> None:
        check_aligned({"x": x, "y": y, "context": context, "weights": weights})
        self.x, self.y, self.context = x, y, context
        self._chunks = _Chunks(x) if isinstance(x, Iterator) or callable(x) else None
        if self._chunks is not None and not (y is None and context is None and weights is None):
            raise InputError("Give each chunk its own y, context or weights, by making it a Rows.")
        self.weights = None if weights is None else _checked_weights(weights, len(self))

    def __len__(self) -> int:
        if self._chunks is not None:
            raise InputError("These rows must be in memory, but are an iterator of chunks.")
        given = self.context if self.x is None else self.x
        column = next(iter(given.values()), None) if isinstance(given, Mapping) else given
        with contextlib.suppress(TypeError):  # an array without axes refuses `len`
            if isinstance(column, Sized):
                return len(column)
        raise InputError(f"Rows must be an array or a data frame, got {given!r}.")

    def open(self, setup: Setup, encode: Encoder) -> Feed:
        if self._chunks is not None:
            return _ChunkFeed(setup, encode, self._chunks)
        return TableFeed(setup, encode(self), self.weights)


def _checked_weights(given: Data, rows: int) -> Floats:
    weights = real_array(given, "weights").astype(np.float64)
    if weights.shape != (rows,):
        raise InputError(f"weights must have the shape ({rows},), got {weights.shape}.")
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InputError(
            f"weights must be finite and at least 0, but row {bad[0]} has {weights[bad[0]]}."
        )
    return weights


def _count(arrays: Encoded) -> int:
    return len(next(iter(arrays.values())))


def _as_rows(chunk: Data) -> Rows:
    if isinstance(chunk, Rows):
        return chunk
    return Rows(*chunk) if isinstance(chunk, tuple) and len(chunk) == 2 else Rows(chunk)


class TableFeed(Feed):
    """Holds all the rows if they fit in the window, or else one random part after another."""

    def __init__(self, setup: Setup, arrays: Encoded, weights: RowWeights = None) -> None:
        super().__init__(setup)
        if not (count := _count(arrays)):
            raise InputError("There are no rows to train on.")
        self._arrays, self._weights, self._held = arrays, weights, -1
        parts = -(-sum(array.nbytes for array in arrays.values()) // WINDOW_BYTES)
        self._parts: list[slice | NDArray[np.int64]] = [slice(None)]
        if parts > 1:
            # Dealt out in order of weight, every part has about the same total.
            order = np.random.default_rng([setup.seed, 4]).permutation(count)
            order = order if weights is None else order[np.argsort(weights[order], kind="stable")]
            self._parts = [np.sort(order[part::parts]) for part in range(parts)]
        self._stay = max(setup.state.pace.length // (_VISITS * len(self._parts)), 8)

    def prepare_chunk(self, step: int) -> float:
        part = step // self._stay % len(self._parts)
        if part != self._held:
            rows = self._parts[part]
            weights = None if self._weights is None else self._weights[rows]
            self.hold({name: array[rows] for name, array in self._arrays.items()}, weights)
            self._held = part
        return math.inf if len(self._parts) == 1 else self._stay - step % self._stay


class _Chunks:
    """A place in the user's chunks. It outlasts a run, so that an interrupt loses no rows."""

    def __init__(self, source: Iterator[Data] | Callable[[], Iterable[Data]]) -> None:
        self._restart = None if isinstance(source, Iterator) else source
        self._iterator = source if isinstance(source, Iterator) else None
        self._windows = 0
        self._gathered: list[Rows] = []
        self.window: list[Rows] = []
        self.is_whole = False
        """Whether `window` is all of the data."""
        self.steps_left = 0
        self.weight_seen, self.rows_seen = 0.0, 0

    def move_on(self, rows: int) -> bool:
        """Gather a window of at least so many rows, or the rest of a pass. False at the end."""
        count = sum(map(len, self._gathered))
        if self._iterator is None and self._restart is not None:
            self._iterator, self._windows = iter(self._restart()), 0
        for chunk in map(_as_rows, self._iterator or ()):
            self._gathered += [chunk] * bool(len(chunk))
            if (count := count + len(chunk)) >= rows:
                break
        else:
            if not (count or self._windows):
                raise InputError("There are no rows to train on: the iterator gave none.")
            if self._windows and not (self.weight_seen or _joined_weights(self._gathered).any()):
                raise InputError("The weights of the rows to train on are all zero.")
            self._iterator, self.is_whole = None, not self._windows
            if not count:
                return self._restart is not None and self.move_on(rows)
        self.window, self._gathered = self._gathered, []
        self._windows += 1
        return True


class _ChunkFeed(Feed):
    """Trains once on each row of a window, in random order, and then gathers the next."""

    def __init__(self, setup: Setup, encode: Encoder, chunks: _Chunks) -> None:
        super().__init__(setup)
        self._encode, self._chunks = encode, chunks
        self._held: list[Rows] | None = None
        self._names: list[str] = []
        self._count = 0

    def prepare_chunk(self, step: int) -> float:
        chunks, setup = self._chunks, self.setup
        while not (chunks.steps_left or chunks.is_whole):
            needed = max(setup.state.remaining, 256) * setup.batch_size
            if not chunks.move_on(max(min(WINDOW_ROWS, needed), setup.batch_size)):
                return 0
            # A window gets steps by its weight, so that weights count across windows too.
            total = float(_joined_weights(chunks.window).sum())
            chunks.weight_seen += total
            chunks.rows_seen += sum(map(len, chunks.window))
            worth = total and total / chunks.weight_seen * chunks.rows_seen
            chunks.steps_left = math.ceil(worth / setup.batch_size - 1e-9)
        if self._held is not chunks.window:
            self._hold_window(chunks.window)
        return math.inf if chunks.is_whole else chunks.steps_left

    def _hold_window(self, window: list[Rows]) -> None:
        pieces = [self._encode(chunk) for chunk in window]
        count = sum(map(_count, pieces))
        rng = np.random.default_rng([self.setup.seed, 4, self._chunks.rows_seen])
        order = rng.permutation(count)
        arrays = {name: np.concatenate([p[name] for p in pieces])[order] for name in pieces[0]}
        weighted = any(chunk.weights is not None for chunk in window)
        in_turn = not (weighted or self._chunks.is_whole or count < self.setup.batch_size)
        weights = _joined_weights(window)[order] if weighted else None
        self.hold(arrays, weights, GIVEN if in_turn else UNIFORM)
        self._held, self._count, self._names = window, count, list(arrays) * in_turn

    def prepare_step(self, step: int, launch: Launch) -> None:
        super().prepare_step(step, launch)
        chunks, batch = self._chunks, self.setup.batch_size
        first = max(self._count - chunks.steps_left * batch, 0)
        for name in self._names:
            launch.update({name: {"first": first}, "table": {"count": batch}})
        chunks.steps_left = max(chunks.steps_left - 1, 0)


def _joined_weights(pieces: list[Rows]) -> Floats:
    weights = [np.ones(len(piece)) if piece.weights is None else piece.weights for piece in pieces]
    return np.concatenate([np.empty(0), *weights])


class Draws(Batches):
    """No table: the kernel draws its own points, such as a flow's samples.

    Args:
        context: For a conditional model, the contexts to draw among, (m, c).
    """

    def __init__(self, *, context: Data = None) -> None:
        self.context = context

    def open(self, setup: Setup, encode: Encoder) -> Feed:
        if self.context is None:
            return Feed(setup)
        return Rows(None, context=self.context).open(setup, encode)


class Replay(Batches):
    """A ring that keeps the latest rows, for data that arrive while the model trains.

    Args:
        capacity: The most rows that it keeps. New ones replace the oldest.
        refill: A function that returns new rows, as for a chunk of `Rows`. It is called with the
            model, which then has its newest weights.
        every: The steps between two calls of `refill`.

    >>> import numpy as np
    >>> from tsnn_lab import train
    >>> ring = train.Replay(150)
    >>> ring.add(np.zeros((100, 2)))
    >>> ring.add(np.ones((100, 2)))
    >>> len(ring)
    150
    """

    def __init__(
        self, capacity: int, *, refill: Callable[[Any], Data] | None = None, every: int = 50
    ) -> None:
        self.capacity = check_int("capacity", capacity, 1, 2**28)
        self.refill, self.every = refill, check_int("every", every, 1)
        self._pieces: deque[tuple[int, Rows]] = deque()
        """The pieces still in the ring, each with the number of rows that were added before it."""
        self._added = 0
        self._check: Encoder | None = None
        """Once an objective reads the ring, rows that it would refuse are refused by `add`."""

    def add(self, x: Data, y: Data = None, *, context: Data = None, weights: Data = None) -> None:
        """Add a copy of the rows, which are as for `Rows`."""
        rows = x if isinstance(x, Rows) else Rows(x, y, context=context, weights=weights)
        if self._check is not None:
            self._check(rows)
        if len(rows):
            self._pieces.append((self._added, copy.deepcopy(rows)))
            self._added += len(rows)
        while len(self._pieces) > 1 and self._pieces[1][0] <= self._added - self.capacity:
            self._pieces.popleft()

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def open(self, setup: Setup, encode: Encoder) -> Feed:
        self._check = encode
        return _RingFeed(setup, encode, self)


class _RingFeed(Feed):
    def __init__(self, setup: Setup, encode: Encoder, ring: Replay) -> None:
        super().__init__(setup)
        self._encode, self._ring = encode, ring
        self._written = 0
        self._refilled: int | None = None
        self._weights: RowWeights = None

    def prepare_chunk(self, step: int) -> float:
        ring = self._ring
        due = step % ring.every == 0 or not len(ring)
        if ring.refill is not None and due and self._refilled != step:
            ring.add(_as_rows(ring.refill(self.setup.newest())))
            self._refilled = step
        if not len(ring):
            raise InputError("The Replay is empty. Add rows to it, or give it refill=.")
        if self._written < ring._added:
            for piece in [piece for piece in ring._pieces if piece[0] >= self._written]:
                self._put(*piece)
            weights = None if self._weights is None else self._weights[: len(ring)]
            self.choose_among(len(ring), weights)
        return math.inf if ring.refill is None else ring.every - step % ring.every

    def _put(self, start: int, rows: Rows) -> None:
        capacity, count = self._ring.capacity, len(rows)
        arrays = self._encode(rows)
        first = max(count - capacity, 0)
        wrap = min(first + capacity - (start + first) % capacity, count)
        for name, array in arrays.items():
            if name not in self._buffers:
                self._buffers[name] = self.setup.device.allocate(capacity * array[0].nbytes)
                self._changes[name] = rows_arguments(self._buffers[name], array.shape[1])
            for low, high in itertools.pairwise((first, wrap, count)):
                self.write(name, array[low:high], (start + low) % capacity * array[0].nbytes)
        if rows.weights is not None and self._weights is None:
            self._weights = np.ones(capacity)
        if self._weights is not None:
            places = (start + np.arange(first, count)) % capacity
            self._weights[places] = _joined_weights([rows])[first:]
        self._written = start + count


class Given(Batches):
    """The batch of `Trainer.step(batch)`: a step takes each of `rows` once."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def open(self, setup: Setup, encode: Encoder) -> Feed:
        return _GivenFeed(setup, encode, self)


class _GivenFeed(Feed):
    def __init__(self, setup: Setup, encode: Encoder, given: Given) -> None:
        super().__init__(setup)
        self._encode, self._given = encode, given

    def prepare_chunk(self, step: int) -> float:
        self.hold(self._encode(self._given.rows), self._given.rows.weights, GIVEN)
        return math.inf
