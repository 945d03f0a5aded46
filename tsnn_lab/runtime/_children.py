"""Child processes that a timeout or an interrupt can stop."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tsnn_lab.base import immediate

_WINDOWS_CTRL_C = 0xC000013A


@contextlib.contextmanager
def python_child(arguments: Sequence[str], log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """A Python process that writes its output to `log`, in UTF-8, and is ended when the block ends.

    It stays in our process group, which Ctrl-C and Jupyter's Stop signal as a whole. So those end
    it even if the thread that waits for it is not the main one.
    """
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, "PYTHONIOENCODING": "utf-8:backslashreplace"},
        )
    try:
        with _ending_its_children(process):
            yield process
    finally:
        process.terminate()  # unlike a kill, this lets it end its own children
        if not ends_by(process, time.monotonic() + 0.5):
            process.kill()
        process.wait()


@contextlib.contextmanager
def _ending_its_children(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Windows gives a process no chance to end its children, but it can end them all as a job."""
    if sys.platform == "win32":
        system = ctypes.WinDLL("kernel32")
        system.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(system.CreateJobObjectW(None, None))
        system.AssignProcessToJobObject(job, ctypes.c_void_p(int(vars(process)["_handle"])))
        try:
            yield
        finally:
            system.TerminateJobObject(job, 1)
            system.CloseHandle(job)
    else:
        yield


def ends_by(process: "subprocess.Popen[bytes]", deadline: float) -> bool:
    """Wait for the process to end. False if `time.monotonic()` passes the deadline first."""
    # Popen.wait would hold an interrupt back for a quarter of a second.
    with immediate():
        while process.poll() is None:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
    return True


def was_interrupted(status: int) -> bool:
    return status in (-signal.SIGINT, _WINDOWS_CTRL_C)


def was_stopped(status: int) -> bool:
    """Whether someone ended the process from outside, as the system does when memory runs out."""
    return was_interrupted(status) or status in (-signal.SIGTERM, -9)


def cause_of_end(status: int) -> str:
    """What a process's exit status means, as the rest of a sentence about it."""
    if status < 0:
        return f"was ended by the signal {signal.strsignal(-status)!r}"
    return f"crashed with the code {status:#x}" if status > 255 else f"ended with status {status}"
