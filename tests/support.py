"""Helpers that several test files share."""

import contextlib
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tsnn_lab.nn._layout import Weights
from tsnn_lab.runtime._device import Accumulator
from tsnn_lab.runtime._selection import get_device
from tsnn_lab.train.flow_program import FlowProgram

TESTS = Path(__file__).parent
ROOT = TESTS.parent


def relative_error(found, expected):
    return np.linalg.norm(np.ravel(found - expected)) / np.linalg.norm(np.ravel(expected))


def tolerance(device, half):
    """The documented bound on the relative error against float64."""
    return 2e-2 if get_device(device).backend(half).half else 1e-4


def skip_repeat(device, half):
    """Half precision is the same code as float32 on a device without matrix units."""
    if half and not get_device(device).half_backend.half:
        pytest.skip("no half-precision back end")


def skip_unless_slangpy_runs(device):
    """For tests of what a user would run through slangpy's own devices, without tsnn_lab."""
    if device == "cuda":
        pytest.skip("slangpy's own CUDA device needs the CUDA toolkit")
    if device == "cpu" and not any(map(shutil.which, ("g++", "clang++", "cl"))):
        pytest.skip("slangpy's own CPU device needs a C++ compiler")


def marked(cases, **names_by_marker):
    """The names of `cases` as parameters, each with the markers that list it."""
    return [
        pytest.param(
            case,
            marks=[
                getattr(pytest.mark, m) for m, names in names_by_marker.items() if case in names
            ],
        )
        for case in cases
    ]


def banana(rows, dims=2, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, dims))
    x[:, 1:] = 0.5 * x[:, 1:] + x[:, :1] ** 2 / 2
    return x


@contextlib.contextmanager
def changed_weights(model):
    """A copy of the model's weights to change in place, which the model then takes."""
    weights = model.weights.copy()
    yield weights
    model.weights = weights


def program_of(recipe):
    """The program that would take the recipe's next steps."""
    return recipe.trainer(recipe.fitted).begin(1).program


def step_gradient(objective, weights, step=0):
    """The summed loss and gradient that one launch of an objective's training kernel leaves."""
    device, layout, batch = objective.device, objective.layout, objective.batch_size
    gradients, losses = Accumulator(device, layout.size, batch), Accumulator(device, 1, batch)
    [kernel] = device.kernels(objective.kernels[0])
    settings = {"key": objective.key, "batchSize": batch, "index": step, "lossSlot": 0}
    settings |= {"gradients": gradients.arguments, "losses": losses.arguments}
    arguments = objective.arguments(Weights(device, layout, weights).arguments, {})
    launch = kernel.bind({**arguments, "step": settings})
    objective.prepare_chunk(step)
    objective.prepare_step(step, launch)
    launch.run(batch)
    padded = gradients.take()
    gradient = layout.unpad(padded)
    assert np.array_equal(layout.pad(gradient), padded), "the padding must get no gradient"
    return losses.take()[0], gradient / (
        objective.loss_scale if isinstance(objective, FlowProgram) else 1
    )


def start_python(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join(
                [str(ROOT), str(TESTS), os.environ.get("PYTHONPATH", "")]
            ),
            **{name: str(value) for name, value in environment.items()},
        },
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    out, errors = process.communicate(timeout=500)
    assert process.returncode == 0, errors
    return out.strip()


def run_python(code, **environment):
    """What a new process prints."""
    return output_of(start_python(code, **environment))
