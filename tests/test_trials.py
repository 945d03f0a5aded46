"""A device is tried in a child process before it is used."""

import pytest
from support import run_python

import tsnn_lab as tl
from tsnn_lab import _trial
from tsnn_lab.cli import main
from tsnn_lab.runtime import _selection, _verdicts
from tsnn_lab.runtime._verdicts import Trial

PASS = "import sys; open(sys.argv[3], 'w').write('{\"error\": 0}')"
WRONG = "import sys; open(sys.argv[3], 'w').write('{\"failure\": \"gave wrong numbers.\"}')"
CRASH = "import ctypes, os; os.abort()"
HANG = "import time; time.sleep(600)"


@pytest.fixture
def child_runs(monkeypatch, tmp_path):
    """Sets the program that stands in for the trial, with an empty cache."""
    monkeypatch.setenv("TSNN_LAB_CACHE_DIR", str(tmp_path))
    return lambda code: monkeypatch.setattr(_verdicts, "_RUN", code)


@pytest.mark.software_gpu
def test_a_sound_device_passes(device):
    half = _selection.get_device(device).half_backend.half
    assert _trial.largest_error(device, "float32") < 1e-5
    assert not half or _trial.largest_error(device, "half") < 1e-2


@pytest.mark.parametrize("fault", [1.01, float("nan")])
@pytest.mark.parametrize("part", [0, 1], ids=["query", "gradient"])
def test_wrong_numbers_fail(monkeypatch, part, fault):
    def reference(*arguments, right=_trial.reference):
        return [value * (fault if i == part else 1) for i, value in enumerate(right(*arguments))]

    monkeypatch.setattr(_trial, "reference", reference)
    monkeypatch.setattr(_trial, "open_untried", lambda kind, _: _selection.get_device(kind))
    assert "wrong numbers" in _trial.verdict("cpu", True)["failure"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [(WRONG, "wrong numbers"), (CRASH, "signal|crashed|status 3"), (HANG, "not ended after 1 s")],
    ids=["wrong", "crash", "hang"],
)
def test_a_failure_is_kept_for_its_driver_alone(child_runs, monkeypatch, code, cause):
    monkeypatch.setenv("TSNN_LAB_TRIAL_SECONDS", "1" if code == HANG else "99")
    for program in (code, PASS):
        child_runs(program)
        with pytest.raises(tl.DeviceError, match=f"({cause}).*tsnn-lab doctor"):
            Trial("cuda", "old driver").run()
    monkeypatch.delenv("TSNN_LAB_TRIAL_SECONDS")
    assert not Trial("cuda", "new driver").run().failure
    assert not Trial("cuda", "old driver", ignores_cache=True).run().failure
    child_runs(CRASH)
    assert not Trial("cuda", "old driver").run().failure


@pytest.mark.parametrize(("kind", "code"), [("cpu", WRONG), ("cuda", "raise MemoryError")])
def test_the_cpu_and_a_passing_trouble_get_another_chance(child_runs, kind, code):
    child_runs(code)
    with pytest.raises(tl.DeviceError):
        Trial(kind, "").run()
    child_runs(PASS)
    assert not Trial(kind, "").run().failure


def test_a_driver_that_crashes_only_with_kernels_on_disk_goes_without(child_runs):
    child_runs(f"import os, sys; sys.argv[2] == '1' and os.abort(); {PASS}")
    assert not Trial("vulkan", "").run().keeps_kernels


def test_auto_passes_over_a_gpu_that_crashes_and_naming_it_is_an_error(child_runs, monkeypatch):
    child_runs(CRASH)
    monkeypatch.setattr(_selection, "KINDS", ("cuda", "cpu"))
    monkeypatch.setattr(_selection, "_opened", {})
    monkeypatch.setattr(_selection, "cuda_identity", lambda: "a GPU")
    with pytest.warns(tl.DeviceWarning, match="Running on cpu.*A trial of cuda"):
        assert _selection._choose().kind == "cpu"
    with pytest.raises(tl.DeviceError, match="A trial of cuda"):
        tl.to_device([1], "cuda")


def test_no_kernel_runs_on_a_cpu_that_fails(tmp_path):
    code = f"""
        import tsnn_lab as tl
        tl.runtime._verdicts._RUN = {WRONG!r}
        try:
            tl.Slang("float twice(float x) {{ return 2 * x; }}")([1.0], device="cpu")
        except tl.DeviceError as error:
            print(error)
    """
    assert "wrong numbers" in run_python(code, TSNN_LAB_CACHE_DIR=tmp_path)


def test_the_doctor_reports_versions_and_every_device(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert all(word in report for word in ("slangpy 0.", "ziglang 0.", "cpu: works", "metal: "))
