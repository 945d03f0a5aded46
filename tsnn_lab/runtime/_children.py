"""Child processes that a timeout or an interrupt can stop."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tsnn_lab.base import immediate


@contextlib.contextmanager
def python_child(arguments: Sequence[str], log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """A Python process that writes its output to `log`, and is ended when the block ends.

    It stays in our process group, which Ctrl-C and Jupyter's Stop signal as a whole. So those end
    it even if the thread that waits for it is not the main one.
    """
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        process.terminate()  # unlike a kill, this lets it end its own children
        if not ends_by(process, time.monotonic() + 0.5):
            process.kill()
        process.wait()


def ends_by(process: "subprocess.Popen[bytes]", deadline: float) -> bool:
    """Wait for the process to end. False if `time.monotonic()` passes the deadline first."""
    # Popen.wait would hold an interrupt back for a quarter of a second.
    with immediate():
        while process.poll() is None:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
    return True
