"""Child processes that a timeout or an interrupt can stop."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path


@contextlib.contextmanager
def python_child(arguments: Sequence[str], log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """It writes its output to `log`, and ends with the block, as do its own children."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def ends_by(process: "subprocess.Popen[bytes]", deadline: float) -> bool:
    """Wait for it, until `time.monotonic()` passes the deadline."""
    # Popen.wait would hold an interrupt back for a quarter of a second.
    while process.poll() is None:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
