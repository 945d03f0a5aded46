"""What every device offers: buffers, kernels and launches."""

import contextlib
import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tsnn_lab.base import AnyArray, DeviceError, Floats32, immediate, status
from tsnn_lab.runtime._backend import PORTABLE, Backend, Macros, Work

log = logging.getLogger("tsnn_lab")

Modules = tuple[tuple[str, str], ...]
"""The names and sources of Slang modules that are in no file."""

Arguments = Mapping[str, object]
"""A kernel's `args` struct by field name: numbers, tuples, buffers, and mappings for structs."""


class NoHardwareError(DeviceError):
    """The machine has no such device, so nothing is lost by passing over it."""


@dataclass(frozen=True)
class KernelSpec:
    """An entry point of a Slang file, with the type names and constants that specialise it."""

    path: str
    """Relative to shaders/, or absolute."""
    entry: str
    macros: Macros = ()
    half: bool = False
    """Whether the kernel may use half-precision matrix units."""
    modules: Modules = ()
    """The user's own Slang, and what adapts it to the kernel."""
    work: Work = Work()  # noqa: RUF009 (it is frozen)
    backend: Backend = PORTABLE
    """Set by `for_backend`."""

    @classmethod
    def of(
        cls, path: str, entry: str, macros: Mapping[str, object], half: bool, modules: Modules = ()
    ) -> "KernelSpec":
        texts = tuple((name, str(value)) for name, value in macros.items())
        return cls(path, entry, texts, half, modules)

    def for_backend(self, backend: Backend, float_atomics: bool) -> list["KernelSpec"]:
        """The kernel as this back end would run it, and then as it would for other batch sizes."""
        atomics = (("TSNN_FLOAT_ATOMICS", "1"),) * float_atomics
        return [
            replace(
                self,
                macros=(*self.macros, *tuned.macros, *atomics),
                half=tuned.half,
                work=Work(),
                backend=tuned,
            )
            for tuned in backend.tuned(self.work)
        ]


class Matrix(NamedTuple):
    """A matrix of halves in a buffer, which has room for twice its size from the byte `offset`."""

    offset: int
    rows: int
    columns: int


@dataclass(frozen=True)
class KernelStats:
    """How this process came by its kernels."""

    compiled: int = 0
    """Compiled from source."""
    loaded: int = 0
    """Read from the cache on disk."""
    reused: int = 0
    """Asked for again, and found in memory."""


_stats = KernelStats()
_stats_lock = threading.Lock()
_EVENT_WORDS = {"compiled": "miss, compiled", "loaded": "hit on disk", "reused": "hit in memory"}


def kernel_stats() -> KernelStats:
    """Counts of the kernels that this process has compiled, loaded from disk and reused."""
    return _stats


def count_kernel(event: str, device: "Device", spec: KernelSpec) -> None:
    global _stats
    with _stats_lock:
        _stats = replace(_stats, **{event: getattr(_stats, event) + 1})
    log.debug(
        "kernel cache %s: %s of %s on %s", _EVENT_WORDS[event], spec.entry, spec.path, device.kind
    )


class Lock:
    """A re-entrant lock. A wait for it can be interrupted, even where interrupts are deferred."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        if self._lock.acquire(blocking=False) or self._lock.acquire(timeout=0.4):
            return
        with contextlib.ExitStack() as on_interrupt:
            with immediate(), status("Waiting for another thread's work ..."):
                while not self._lock.acquire(timeout=0.1):  # Windows cannot interrupt a wait
                    pass
                on_interrupt.callback(self._lock.release)
            on_interrupt.pop_all()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Buffer(ABC):
    """Device memory. Every operation is ordered with the device's launches."""

    nbytes: int

    @abstractmethod
    def write(self, array: AnyArray, offset: int = 0) -> None:
        """Overwrite the buffer, from the byte at `offset`, with a contiguous array."""

    @abstractmethod
    def read(self, dtype: DTypeLike = np.float32, count: int | None = None) -> AnyArray:
        """A copy of the first `count` elements, or of all."""

    @abstractmethod
    def copy_from(self, source: "Buffer") -> None:
        """Copy another buffer of the same size."""

    @abstractmethod
    def clear(self) -> None:
        """Set every byte to zero."""


class Launch(ABC):
    """A kernel with its arguments."""

    uneven = False
    """Whether some groups take far longer than others, so that the CPU hands them out one by one.
    The order is then not fixed, so such a launch must not add to an `Accumulator`."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    @abstractmethod
    def set(self, name: str, value: object) -> None:
        """Set one argument, named by its dotted path."""

    @abstractmethod
    def release(self, name: str) -> None:
        """Stop keeping a buffer alive. That argument must be set again before the next run."""

    @abstractmethod
    def _run_groups(self, groups: int) -> None: ...

    def update(self, arguments: Arguments) -> "Launch":
        for name, value in _flatten(arguments):
            self.set(name, value)
        return self

    def run(self, samples: int) -> None:
        """Queue the kernel on enough groups to cover `samples`.

        A fault in the user's Slang raises a ShaderError, and a launch with any can be interrupted.
        The CPU raises here, and a GPU at this thread's next read or wait. Whatever this launch and
        later ones have written by then is unusable.
        """
        if samples > 0:
            self._run_groups(-(-samples // self.backend.group_samples))


def _flatten(arguments: Arguments, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in arguments.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


class Kernel(ABC):
    @abstractmethod
    def bind(self, arguments: Arguments) -> Launch:
        """A launch of this kernel with these arguments. It keeps their buffers alive."""


class Device(ABC):
    kind: str
    name: str
    half_backend: Backend
    """The back end for kernels that allow half operands."""
    float_backend: Backend
    float_atomics = False
    is_software = False
    """A GPU API emulated on the CPU, which is far slower than the CPU device."""
    shares_memory = False
    """Whether its buffers have addresses, so that it has `borrow` and `shared`."""
    launch_samples: int
    """The most samples that one launch should cover."""

    def __init__(self) -> None:
        self.lock = Lock()
        """Held for each chunk of work, so that threads can share the device."""
        self._kernels: dict[KernelSpec, Kernel] = {}
        self._kernels_lock = Lock()
        self._scratch: dict[tuple[int, int], Buffer] = {}
        self._placeholders: dict[bool, Buffer] = {}
        self.trying: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        """Surrounds the building of kernels. It raises if the device cannot be relied on."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer:
        """A buffer of zeros."""

    @abstractmethod
    def wait(self) -> None:
        """Return when all queued work is done. See `Launch.run` for what it may raise."""

    @abstractmethod
    def _build(self, specs: Sequence[KernelSpec]) -> list[Kernel]: ...

    def backend(self, half: bool) -> Backend:
        return self.half_backend if half else self.float_backend

    def replicas(self, samples: int) -> int:
        """How many copies of an accumulator a launch over `samples` adds to."""
        return 1

    def upload(self, array: AnyArray) -> Buffer:
        buffer = self.allocate(array.nbytes)
        buffer.write(np.ascontiguousarray(array))
        return buffer

    def upload_for_vectors(self, halves: AnyArray, matrices: Sequence[Matrix]) -> Buffer:
        """Upload the halves, with these matrices in the driver's layout for cooperative vectors."""
        raise NotImplementedError

    def borrow(self, owner: object, address: int, nbytes: int) -> Buffer:
        """Memory that belongs to `owner`, which the buffer keeps alive."""
        raise NotImplementedError

    def shared(self, count: int) -> tuple[Buffer, Floats32]:
        """A few values that both kernels and the host can read and write, without copying."""
        raise NotImplementedError

    def go_before(self, stream: int | None) -> None:
        """Make the later work of another library's CUDA stream, or of any, wait for ours."""
        self.wait()

    def scratch(self, slot: int, nbytes: int) -> Buffer:
        """A buffer of at least this size, for as long as the caller holds `lock`."""
        key = slot, max(1 << (nbytes - 1).bit_length(), 1 << 12)
        if key not in self._scratch:
            self._scratch[key] = self.allocate(key[1])
        return self._scratch[key]

    def placeholder(self, written: bool) -> Buffer:
        """A buffer for an argument that goes unused. One launch cannot both read and write one."""
        if written not in self._placeholders:
            self._placeholders[written] = self.allocate(0)
        return self._placeholders[written]

    def kernels(self, *specs: KernelSpec) -> list[Kernel]:
        """The kernels, from memory, the disk or the compilers. Missing ones compile together.

        So do their forms for other batch sizes, so that a new batch compiles nothing.
        """
        wanted = [spec.for_backend(self.backend(spec.half), self.float_atomics) for spec in specs]
        missing = []
        for spec in dict.fromkeys(form for forms in wanted for form in forms):
            if spec in self._kernels:
                count_kernel("reused", self, spec)
            else:
                missing.append(spec)
        if missing:
            with self._kernels_lock:
                missing = [spec for spec in missing if spec not in self._kernels]
                with self.trying():
                    built = self._build(missing)
                self._kernels.update(zip(missing, built, strict=True))
        return [self._kernels[forms[0]] for forms in wanted]


def unused_accumulator(device: Device) -> Arguments:
    """The arguments of an `Accumulator`, for a backward pass that needs no weight gradients."""
    return {"sums": device.placeholder(written=True), "replicas": 0, "stride": 0}


class Accumulator:
    """`count` float32 sums that a launch over `samples` samples adds to. See storage.slang."""

    def __init__(self, device: Device, count: int, samples: int) -> None:
        self._count = count
        self._replicas = device.replicas(samples)
        self._stride = -(-count // 16) * 16  # replicas share no cache line
        self._sums = device.allocate(4 * self._stride * self._replicas)
        self.arguments: Arguments = {
            "sums": self._sums,
            "replicas": self._replicas,
            "stride": self._stride,
        }

    def take(self) -> Floats32:
        """The totals. Clears them."""
        sums = self._sums.read().reshape(self._replicas, self._stride)[:, : self._count]
        self._sums.clear()
        with np.errstate(all="ignore"):
            totals: Floats32 = sums.sum(axis=0)
        return totals


def padded_size(nbytes: int) -> int:
    """Buffers are never empty, and hold whole 16-byte elements."""
    return max(-(-nbytes // 16) * 16, 16)


def portable_forced() -> bool:
    """Whether TSNN_LAB_PORTABLE asks GPUs to leave their matrix units unused."""
    return os.environ.get("TSNN_LAB_PORTABLE", "").strip().lower() not in ("", "0", "false", "no")
