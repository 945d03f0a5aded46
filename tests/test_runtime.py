"""Devices, the kernel cache, and what running the package leaves alone."""

import concurrent.futures
import io
import logging
import os
import signal
import sys
import threading
import time
from unittest import mock

import numpy as np
import pytest
from support import output_of, run_python, start_python

import tsnn_lab as tl
from tsnn_lab.base._errors import warn
from tsnn_lab.base._interrupts import deferred
from tsnn_lab.base._status import silence
from tsnn_lab.runtime import _cache, _compiler, _selection
from tsnn_lab.runtime._device import KernelSpec, NoHardwareError
from tsnn_lab.runtime._job._guards import with_guards
from tsnn_lab.runtime.backends.cpu._compile import compile_code
from tsnn_lab.runtime.backends.cpu._device import CpuDevice

SOURCE = """
import tsnn.backends.launch;
struct Arguments { RWStructuredBuffer<float> result; }
[shader("compute")]
[numthreads(kGroupThreads, 1, 1)]
void fill(uint3 thread: SV_DispatchThreadID, uniform Arguments args)
{
    args.result[beginThread(thread)] = VALUE;
}
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A small kernel, with an empty cache."""
    monkeypatch.setenv("TSNN_LAB_CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "fill.slang"
    path.write_text(SOURCE)
    return path


def run_fill(source, value=3, device=None):
    """The kernel's result, and how it was found. A new device has nothing in memory."""
    device, before = device or CpuDevice(), tl.kernel_stats()
    [kernel] = device.kernels(KernelSpec.of(str(source), "fill", {"VALUE": value}, False))
    result = device.allocate(4)
    kernel.bind({"result": result}).run(1)
    [how] = [name for name, count in vars(tl.kernel_stats()).items() if count > vars(before)[name]]
    return result.read()[0], how


def test_the_cache_is_keyed_by_content_and_survives_damage(source, caplog):
    device = CpuDevice()
    with caplog.at_level(logging.DEBUG, "tsnn_lab"):
        assert run_fill(source, device=device) == (3, "compiled")
        assert run_fill(source, device=device) == (3, "reused")
        assert run_fill(source) == (3, "loaded")
    assert "miss" in caplog.text and "hit on disk" in caplog.text
    assert run_fill(source, value=4) == (4, "compiled")
    source.write_text(SOURCE.replace("VALUE", "-VALUE"))
    assert run_fill(source) == (-3, "compiled")
    for pattern in ("*.json", "*.bin"):
        for path in _cache.cache_folder().glob(pattern):
            content = path.read_bytes()
            path.replace(path.with_suffix(f".old{time.time_ns()}"))  # this process has it mapped
            path.write_bytes(content[: len(content) // 2])
        assert run_fill(source) == (-3, "compiled")


def test_the_key_has_the_compiler_and_its_options(source):
    spec = KernelSpec.of(str(source), "fill", {}, False)
    variants = [("cpp", "a", {}), ("cpp", "b", {}), ("cpp", "a", {"x": 1}), ("cuda", "a", {})]
    keys = {_compiler.kernel_job(spec, _compiler.Toolchain(*fields)).key for fields in variants}
    assert len(keys) == len(variants)


def test_the_key_covers_the_files_that_a_kernel_reaches_and_no_others(source):
    files = {"near.slang": '#include "far.h"', "far.h": "", "other.slang": ""}
    for name, text in files.items():
        source.with_name(name).write_text(text)
    source.write_text("import near;" + SOURCE)
    spec, toolchain = KernelSpec(str(source), "fill"), _compiler.Toolchain("cpp", "", {})
    for name, text in files.items():
        before = _compiler.kernel_job(spec, toolchain).key
        source.with_name(name).write_text(text + "\n// an edit")
        assert (_compiler.kernel_job(spec, toolchain).key == before) == (name == "other.slang")


def test_an_edit_of_emitted_code_that_does_not_match_is_an_error():
    with pytest.raises(SystemExit, match="Batch"):
        compile_code({"entry": "fill", "include": "."}, "class Batch_0 {};")
    with pytest.raises(SystemExit, match="fill"):
        compile_code({"entry": "fill", "include": "."}, "void renamed() {}")
    function = '#line 1 "your Slang user_a"\nstatic void f()\n{\n    %s\n}\n'
    with pytest.raises(SystemExit, match="loop that cannot be guarded"):
        with_guards(function % "while(true) {}", ["user_a"], False)
    with pytest.raises(SystemExit, match="no struct FixedArray"):
        with_guards(function % "return;", ["user_a"], False)


def test_a_terminal_is_told_of_a_compile_while_it_lasts(source, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    with silence():
        run_fill(source)
    assert run_fill(source)[1] == "loaded" and not terminal.getvalue()
    run_fill(source, value=4)
    _, shown, wiped, rest = terminal.getvalue().split("\r")
    assert shown.startswith("Compiling") and wiped == " " * len(shown) and not rest


@pytest.mark.skipif(os.name != "posix", reason="cannot send one process an interrupt")
def test_an_interrupt_of_the_process_group_ends_another_threads_compile(source, monkeypatch):
    def interrupting(process, deadline, ends_by=_compiler.ends_by):
        process.send_signal(signal.SIGINT)
        return ends_by(process, deadline)

    monkeypatch.setattr(_compiler, "ends_by", interrupting)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert "an interrupt stopped it" in str(pool.submit(run_fill, source).exception())


def test_a_wait_for_another_threads_work_can_be_interrupted():
    device, is_held, is_done = CpuDevice(), threading.Event(), threading.Event()

    def hold():
        with device.lock:
            is_held.set()
            is_done.wait(30)

    threading.Thread(target=hold).start()
    is_held.wait()
    with pytest.raises(KeyboardInterrupt), deferred():
        signal.raise_signal(signal.SIGINT)
        with device.lock:
            is_held.clear()
    assert is_held.is_set()
    is_done.set()


def test_a_cache_that_cannot_be_written_only_costs_time(source, monkeypatch, caplog):
    monkeypatch.setenv("TSNN_LAB_CACHE_DIR", str(source / "under a file"))
    assert run_fill(source) == (3, "compiled") and "cannot be written" in caplog.text


def test_two_processes_fill_the_cache_at_once(source):
    code = f"import test_runtime; print(test_runtime.run_fill({str(source)!r})[0])"
    assert [output_of(process) for process in [start_python(code), start_python(code)]] == [
        "3.0"
    ] * 2
    assert run_fill(source) == (3, "loaded")


def test_a_relative_xdg_cache_home_is_ignored(monkeypatch):
    monkeypatch.delenv("TSNN_LAB_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    usual = _cache.cache_folder()
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert _cache.cache_folder() == usual and usual.is_absolute()


def test_a_compile_error_or_timeout_is_a_shader_error(source, monkeypatch):
    with pytest.raises(tl.ShaderError, match="undefined identifier"):
        run_fill(source, value="nonsense")
    monkeypatch.setenv("TSNN_LAB_COMPILE_SECONDS", "0")
    with pytest.raises(tl.ShaderError, match="had not compiled"):
        run_fill(source)


def test_kernels_need_no_program_from_the_path(source):
    code = f"import test_runtime; print(test_runtime.run_fill({str(source)!r}))"
    assert "compiled" in run_python(code, PATH=source.parent, CXX="no-such-compiler")


def test_an_unknown_processor_is_named(monkeypatch):
    monkeypatch.setenv("TSNN_LAB_PROCESSOR", "abacus")
    with pytest.raises(tl.DeviceError, match=r"abacus.*TSNN_LAB_PROCESSOR"):
        CpuDevice()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_workers_of_its_own():
    code = """
        import os, numpy as np, tsnn_lab as tl
        double = tl.Slang("float twice(float x) { return 2 * x; }")
        x = np.arange(9999.0)
        double(x, device="cpu")
        if not os.fork():
            os._exit(7 * np.array_equal(double(x, device="cpu"), 2 * x))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code, TSNN_LAB_THREADS=3) == "7"


@pytest.mark.software_gpu
def test_every_device_keeps_its_kernels_on_disk_and_sees_an_edit(device, tmp_path):
    source = tmp_path / "fill.slang"
    source.write_text("import near;" + SOURCE)
    code = f"""
        import test_runtime as t, tsnn_lab as tl
        device = t._selection.get_device({device!r})
        print(*t.run_fill({str(source)!r}, "kNear + 0 * {time.time_ns() % 10**9}", device))
        before = tl.kernel_stats().loaded
        tl.Slang("float twice(float x) {{ return 2 * x; }}")([1.0], device={device!r})
        print(tl.kernel_stats().loaded - before)
    """
    printed = []
    for value in (3, 3, 4):
        source.with_name("near.slang").write_text(f"static const float kNear = {value};")
        printed.append(run_python(code).split())
    assert printed[0][:2] == ["3.0", "compiled"]
    assert printed[1:] == [["3.0", "loaded", "1"], ["4.0", "compiled", "1"]]


@pytest.mark.software_gpu
def test_a_kernel_that_the_driver_refuses_names_a_cure(device, source, monkeypatch):
    if device in ("cpu", "cuda"):
        pytest.skip("these devices make no pipelines")
    target = _selection.get_device(device)
    handle = mock.Mock(wraps=target.handle, shader_cache_stats=target.handle.shader_cache_stats)
    handle.create_compute_pipeline.side_effect = RuntimeError("createComputePipeline failed: -13")
    monkeypatch.setattr(target, "handle", handle)
    with pytest.raises(tl.ShaderError, match=r"(?s)narrower layers.*-13"):
        run_fill(source, device=target)


def test_devices_lists_every_kind_with_a_reason():
    found = {info.kind: info for info in tl.devices()}
    assert set(found) == {"cuda", "vulkan", "d3d12", "metal", "cpu"} and found["cpu"].available
    for info in found.values():
        assert bool(info.reason) != info.available
        if not info.available:
            with pytest.raises(tl.DeviceError, match=info.kind):
                tl.to_device([1], info.kind)


@pytest.mark.parametrize("fault", [NoHardwareError, tl.DeviceError])
def test_auto_warns_only_when_it_passes_over_a_broken_gpu(monkeypatch, recwarn, fault):
    def opener(kind):
        if kind != "cpu":
            raise (fault if kind == "cuda" else NoHardwareError)("Install NVRTC.")
        return CpuDevice()

    monkeypatch.setattr(_selection, "_open_hardware", opener)
    assert _selection._choose().kind == "cpu"
    messages = [str(warning.message) for warning in recwarn]
    assert any("Install NVRTC" in text for text in messages) == (fault is tl.DeviceError)


def test_arrays_round_trip(device):
    x = np.random.default_rng(0).normal(size=(7, 3))
    assert np.array_equal(tl.to_device(x.T, device).numpy(), x.T.astype("f4"))
    assert tl.to_device(x[:0], device).numpy().shape == (0, 3)
    with pytest.raises(tl.InputError, match="float32"):
        tl.to_device([1e300], device)


def test_the_process_is_left_as_it_was():
    run_python("""
        import sys
        import numpy as np
        state = np.random.get_state()[1].copy()
        import tsnn_lab as tl
        assert not {"matplotlib", "pandas", "scipy", "slangpy"} & set(sys.modules)

        import matplotlib, recipes
        matplotlib.use("Agg")
        settings = dict(matplotlib.rcParams)
        for recipe in recipes.RECIPES:
            recipe.fitted("cpu").plot()
        assert np.float32(1e-40) * np.float32(2) > 0
        assert np.array_equal(np.random.get_state()[1], state)
        assert dict(matplotlib.rcParams) == settings
    """)


@pytest.mark.slow
def test_precompile_covers_the_defaults(tmp_path):
    run_python(
        """
        import tsnn_lab as tl
        from support import banana
        compiled = tl.precompile("cpu").compiled
        for dims in (1, 2, 3, 4, 9, 20, 64):
            flow = tl.SplineFlow(steps=1, device="cpu").fit(banana(200, dims))
            flow.log_prob(flow.sample(1))
        tl.NeuralField(steps=1, device="cpu").fit_image(banana(9, 7)).predict_image()
        assert tl.kernel_stats().compiled == compiled
        """
    )


def test_a_warning_names_a_script_whose_path_begins_as_the_packages_does():
    script = os.path.dirname(tl.__file__) + "_study.py"
    with pytest.warns(tl.DataWarning) as caught:
        exec(compile("warn('odd', tl.DataWarning)", script, "exec"), {"warn": warn, "tl": tl})
    assert caught[0].filename == script
