"""DXC turns the HLSL of every kernel, and of exports, into valid DXIL. `.ci/with-dxc` gets one."""

import shutil
import subprocess
from dataclasses import replace

import pytest
from exports import EVERY_KIND, export_kernel
from support import ROOT
from test_targets import some_kernels

from tsnn_lab.runtime._backend import PORTABLE
from tsnn_lab.runtime._compiler import Toolchain, build, kernel_job
from tsnn_lab.runtime._device import KernelSpec
from tsnn_lab.runtime.backends.graphics._guards import with_guards

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("dxc"), reason="dxc is not on the path: see .ci/with-dxc"),
]


def complaint(hlsl, entry, folder):
    """What DXC, which also validates its output, finds wrong."""
    source, output = folder / "kernel.hlsl", folder / "kernel.dxil"
    source.write_bytes(hlsl)
    output.unlink(missing_ok=True)
    command = ["dxc", "-T", "cs_6_0", "-E", entry, "-no-warnings", "-Fo", output.name, source.name]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=300, check=False
    )
    if done.returncode:
        return done.stderr[:2000] or f"status {done.returncode}"
    container = output.read_bytes()
    assert container.startswith(b"DXBC") and b"DXIL" in container
    return None


def assert_compile(specs, folder):
    specs = [replace(spec, modules=with_guards(spec.modules)) for spec in specs]
    jobs = [kernel_job(s.for_backend(PORTABLE, False)[0], Toolchain("hlsl", "", {})) for s in specs]
    complaints = [
        f"{spec.entry} of {spec.path}: {found}"
        for spec, (entry, _) in zip(specs, build(jobs), strict=True)
        if (found := complaint(entry.binary.read_bytes(), spec.entry, folder))
    ]
    assert not complaints, "\n".join(complaints)


def test_dxc_refuses_bad_hlsl(tmp_path):
    assert "missing" in complaint(
        b"[numthreads(1, 1, 1)] void run() { missing(); }", "run", tmp_path
    )


def test_kernels_compile_to_dxil(tmp_path, pytestconfig):
    assert_compile(some_kernels(pytestconfig, 1, 5), tmp_path)


@pytest.mark.parametrize("name", EVERY_KIND)
def test_an_export_compiles_to_dxil(name, tmp_path):
    assert_compile([export_kernel(tmp_path, name)], tmp_path)


def test_the_standalone_example_compiles_to_dxil(tmp_path):
    path = str(ROOT / "examples/standalone/pattern.slang")
    entries = ("describe", "initialize", "train", "optimize", "infer")
    assert_compile([KernelSpec(path, entry) for entry in entries], tmp_path)
