"""Chooses when Ctrl-C, or a notebook's Stop, becomes a `KeyboardInterrupt`.

Python handles signals only in the main thread, so in any other these do nothing.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


class _Holder:
    """Stands in for the handler of SIGINT, and passes an interrupt on unless it `holds`."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler
        self.holds = False
        self.is_pending = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.is_pending = True
        self.set(self.holds)

    def set(self, holds: bool) -> None:
        self.holds = holds
        if self.is_pending and not holds:
            self.is_pending = False
            self.handler(signal.SIGINT, None)


_holders: list[_Holder] = []


def in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def _holding(holds: bool) -> Iterator[None]:
    holder = _holders[-1]
    before = holder.holds
    try:
        holder.set(holds)
        yield
    finally:
        holder.set(before)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Hold any number of interrupts until the block ends, and then raise one."""
    handler = signal.getsignal(signal.SIGINT)
    with contextlib.ExitStack() as stack:
        if in_main_thread() and callable(handler):
            if not isinstance(handler, _Holder):
                _holders.append(_Holder(handler))
                stack.callback(_holders.pop)
                stack.callback(signal.signal, signal.SIGINT, handler)
                signal.signal(signal.SIGINT, _holders[-1])
            stack.enter_context(_holding(True))
        yield


def immediate() -> contextlib.AbstractContextManager[None]:
    """Inside `deferred`, let interrupts through, and first any that is being held."""
    return _holding(False) if _holders and in_main_thread() else contextlib.nullcontext()


def explained(message: str) -> KeyboardInterrupt:
    """An interrupt that a notebook shows as one line, in place of a traceback.

    A traceback is slow to make, and a second press of Stop would erase it.
    """
    interrupt = KeyboardInterrupt(message)
    vars(interrupt)["_render_traceback_"] = lambda: [f"KeyboardInterrupt: {message}"]
    return interrupt
