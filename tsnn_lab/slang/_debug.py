"""Debug mode: work done in a child process, on kernels that check the user's Slang."""

import pickle
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tsnn_lab.base import InputError, ShaderError, check_float, warn
from tsnn_lab.runtime import cause_of_end, ends_by, python_child, use_checked_cpu

Result = TypeVar("Result")
_SERVE = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from tsnn_lab.slang._debug import serve; serve(sys.argv[1])"
)


def debug(
    function: Callable[..., Result], /, *arguments: object, timeout: float = 600, **keywords: object
) -> Result:
    """Return `function(*arguments, **keywords)`, run in another process with your Slang checked.

    The first NaN or index out of range raises a `ShaderError` that gives your line and the values
    that led to it. So do a crash and a run of more than `timeout` seconds. Everything runs on one
    CPU thread and on copies: `debug(model.fit, x)` returns a fitted model, and leaves yours alone.

    >>> tl.debug(tl.Slang("float root(float x) { return sqrt(x); }"), [4.0, -1.0])
    Traceback (most recent call last):
    tsnn_lab.base._errors.ShaderError: The first NaN arises at your Slang:1
    ...
    """
    import cloudpickle

    if not callable(function):
        raise InputError(
            f"debug takes a function and then its arguments, as in debug(model.fit, x); got a "
            f"{type(function).__name__}."
        )
    seconds = check_float("timeout", timeout)
    try:
        task = cloudpickle.dumps((function, arguments, keywords))
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise InputError(f"The work cannot be copied to another process: {error}") from error
    with tempfile.TemporaryDirectory(prefix="tsnn-lab-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "task").write_bytes(task)
        with python_child(["-u", "-c", _SERVE, name, *map(str, sys.path)], folder / "log") as child:
            ended = ends_by(child, time.monotonic() + seconds)
        sys.stdout.write((folder / "log").read_text(encoding="utf-8", errors="replace"))
        if not ended:
            raise ShaderError(
                f"The work had not ended after {seconds:g} s, and was stopped. Look for a loop "
                "that never ends, or raise timeout."
            )
        if not (folder / "outcome").exists():
            raise ShaderError(f"The process that did the work {cause_of_end(child.returncode)}.")
        result: Result
        result, failure, warned = pickle.loads((folder / "outcome").read_bytes())
    for message, category in warned:
        warn(message, category)
    if failure is not None:
        raise failure
    return result


def serve(folder: str) -> None:
    """Run in the child process: do the task in `folder`, and leave the outcome there."""
    import cloudpickle

    result = failure = None
    with warnings.catch_warnings(record=True) as caught:
        try:
            use_checked_cpu()
            function, arguments, keywords = pickle.loads(Path(folder, "task").read_bytes())
            result = function(*arguments, **keywords)
        except Exception as error:
            failure = error
            if not isinstance(error, ShaderError | InputError):
                frames = "".join(traceback.format_tb(error.__traceback__))
                error.add_note(f"In debug mode:\n{frames}")
    warned = [(str(warning.message), warning.category) for warning in caught]
    try:
        outcome = cloudpickle.dumps((result, failure, warned))
        pickle.loads(outcome)
    except Exception as error:
        lost = InputError(f"The work's {failure or 'result'} cannot be copied back: {error}")
        outcome = pickle.dumps((None, lost, []))
    Path(folder, "outcome").write_bytes(outcome)
