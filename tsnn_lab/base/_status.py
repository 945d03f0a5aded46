"""What the user sees while waiting: a progress bar, or a line that says what the wait is for."""

import contextlib
import contextvars
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

from tsnn_lab.base._interrupts import in_main_thread

_is_silent = contextvars.ContextVar("is_silent", default=False)


def running_shell() -> Any:
    """IPython's shell, or None outside IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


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
    shell = running_shell()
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


def progress_bar(label: str, done: int, total: int, shown: bool, unit: str = "step") -> Any:
    # tqdm.auto warns in a notebook that has no ipywidgets.
    if shown and importlib.util.find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm
    return tqdm(
        desc=label, initial=done, total=total, unit=unit, disable=not shown, mininterval=0.25
    )
