"""A line that says what a wait is for, and goes when the wait ends."""

import contextlib
import contextvars
import sys
from collections.abc import Iterator

from tsnn_lab.base._interrupts import in_main_thread

_is_silent = contextvars.ContextVar("is_silent", default=False)


@contextlib.contextmanager
def silence(wanted: bool = True) -> Iterator[None]:
    """No status is shown inside the block."""
    token = _is_silent.set(wanted or _is_silent.get())
    try:
        yield
    finally:
        _is_silent.reset(token)


@contextlib.contextmanager
def status(text: str) -> Iterator[None]:
    """Show the text during the block, if someone is watching a notebook or a terminal."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    # A program that runs a whole notebook offers the kernel no input.
    in_notebook = getattr(shell, "parent_header", {}).get("content", {}).get("allow_stdin")
    with contextlib.ExitStack() as stack:
        if in_main_thread() and not _is_silent.get():
            if in_notebook:
                from IPython.display import display

                shown = display({"text/plain": text}, raw=True, display_id=True)
                stack.callback(shown.update, {"text/plain": "", "text/html": ""}, raw=True)
            elif sys.stderr is not None and sys.stderr.isatty():
                stack.callback(print, f"\r{' ' * len(text)}\r", end="", file=sys.stderr, flush=True)
                print(f"\r{text}", end="", file=sys.stderr, flush=True)
        with silence():
            yield
