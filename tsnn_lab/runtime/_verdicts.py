"""Tries a device in a child process before this one relies on it, and remembers the verdict.

The child runs tsnn_lab/_trial.py. A driver that crashes or hangs there costs the user nothing.
"""

import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from tsnn_lab.base import VERSION, DeviceError, Record, environment_int, status
from tsnn_lab.runtime import _cache
from tsnn_lab.runtime._children import cause_of_end, ends_by, python_child, was_stopped
from tsnn_lab.runtime._compiler import slang_library
from tsnn_lab.runtime._device import portable_forced

_RUN = "import sys; sys.path[:] = sys.argv[4:]; from tsnn_lab._trial import main; main()"
_SECONDS = 180
_AGAIN = "After changing anything, run `tsnn-lab doctor` to try it again."


@dataclass(frozen=True)
class Verdict:
    """What became of a device's trial."""

    failure: str = ""
    """Empty if it passed."""
    error: float | None = None
    """Its largest relative error against float64, if it got that far."""
    crashed: bool = False
    is_lasting: bool = True
    """False if the cause may pass, such as a lack of memory. Then the verdict is not kept."""
    keeps_kernels: bool = True
    """Whether it ran with its kernels kept on disk, which crashes some Vulkan drivers."""


@dataclass
class Trial:
    """Of one kind of device with one driver, which `driver` describes."""

    kind: str
    driver: str
    ignores_cache: bool = False
    verdict: Verdict | None = None

    @contextlib.contextmanager
    def meanwhile(self) -> Iterator[None]:
        """Run the trial, if one is needed, while the block runs. A failure is a DeviceError."""
        key = _cache.digest(
            [self.kind, self.driver, VERSION, slang_library()[1], portable_forced()]
        )
        if self.verdict is None and not self.ignores_cache and (entry := _cache.find(key)):
            self.verdict = Verdict(**json.loads(entry.binary.read_bytes()))
        if self.verdict is not None:
            yield
            verdict = self.verdict
        else:
            with _child(self.kind, keeps_kernels=True) as verdicts:
                yield
            if verdicts[0].crashed and self.kind not in ("cpu", "cuda"):
                with _child(self.kind, keeps_kernels=False) as verdicts:
                    pass
            [verdict] = verdicts
            # There is nothing to fall back on from the CPU, so it always gets another chance.
            if not verdict.failure or (verdict.is_lasting and self.kind != "cpu"):
                _cache.store(key, json.dumps(asdict(verdict)).encode(), {})
                self.verdict = verdict
        if verdict.failure:
            raise DeviceError(f"A trial of {self.kind} {verdict.failure} {_AGAIN}")

    def run(self) -> Verdict:
        with self.meanwhile():
            pass
        assert self.verdict is not None
        return self.verdict


@contextlib.contextmanager
def _child(kind: str, keeps_kernels: bool) -> Iterator[list[Verdict]]:
    """The list gets the verdict when the block ends."""
    seconds = environment_int("TSNN_LAB_TRIAL_SECONDS", 0, 10**6, _SECONDS)
    verdicts: list[Verdict] = []
    with tempfile.TemporaryDirectory(prefix="tsnn-lab-", ignore_cleanup_errors=True) as name:
        result, log = Path(name, "verdict"), Path(name, "log")
        arguments = [kind, str(int(keeps_kernels)), str(result), *map(str, sys.path)]
        with python_child(["-c", _RUN, *arguments], log) as process:
            yield verdicts
            with status(f"Trying the device {kind} ... (once for each driver)"):
                has_ended = ends_by(process, time.monotonic() + seconds)
        if not has_ended:
            found: Record = {"failure": f"had not ended after {seconds} s."}
        elif result.exists():
            found = json.loads(result.read_bytes())
        else:
            last = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
            failure = " ".join([f"{cause_of_end(process.returncode)}.", *last])
            is_own_fault = process.returncode != 1 and not was_stopped(process.returncode)
            found = {"failure": failure, "crashed": is_own_fault, "is_lasting": is_own_fault}
        verdicts.append(Verdict(**found, keeps_kernels=keeps_kernels))
