"""The user's side of a training run: the progress bar and the interrupt key."""

import contextlib
import importlib.util
import signal
import threading
from collections.abc import Iterator
from typing import Any


def progress_bar(label: str, done: int, total: int, shown: bool, unit: str = "step") -> Any:
    # tqdm.auto warns in a notebook that has no ipywidgets.
    if shown and importlib.util.find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm
    return tqdm(
        desc=label, initial=done, total=total, unit=unit, disable=not shown, mininterval=0.25
    )


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into an event, so that training stops between two steps."""
    requested = threading.Event()
    ours_to_catch = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if not ours_to_catch:
        yield requested
        return

    def note(*_: Any) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        requested.set()

    signal.signal(signal.SIGINT, note)
    try:
        yield requested
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextlib.contextmanager
def immediate_interrupt() -> Iterator[None]:
    """Let Ctrl-C raise at once inside `deferred_interrupt`, for work that is safe to abandon."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGINT)
    if not on_main_thread or getattr(handler, "__module__", None) != __name__:
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
