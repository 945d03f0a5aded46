"""examples/standalone learns its picture with the Slang library and bare slangpy."""

import shutil

import numpy as np
import pytest
from support import ROOT, run_python, skip_unless_slangpy_runs

import tsnn_lab as tl


@pytest.mark.slow
@pytest.mark.software_gpu
def test_the_example_learns_without_tsnn_lab(device, tmp_path):
    skip_unless_slangpy_runs(device)
    # Only the library is on its include path.
    shutil.copytree(tl.shader_path() / "tsnn", tmp_path / "tsnn")
    output, host = tmp_path / "pattern.png", ROOT / "examples/standalone/host.py"
    arguments = ["--device", device, "--shaders", str(tmp_path), "--output", str(output)]
    run_python(f"""
        import runpy, sys
        sys.modules["tsnn_lab"] = None  # so that importing it fails
        sys.argv[1:] = {arguments!r}
        runpy.run_path({str(host)!r})
    """)
    v, u = (np.indices((128, 128))[..., None] + 0.5) / 128
    truth = 0.5 + 0.5 * np.cos(14 * np.hypot(u - 0.4, v - 0.55) + 3 * u + [0, 2, 4])
    assert tl.metrics.psnr(tl.read_image(output)[:, :128], truth) > 30
