"""Tests that take `device` run on every device that opens, or on those that --devices names."""

import signal

import matplotlib
import pytest
from hypothesis import settings
from recipes import RECIPES

import tsnn_lab as tl

matplotlib.use("Agg")
# A shell has its background jobs ignore interrupts, and some tests send them.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--devices", help="comma-separated kinds, which must open; software ones too")
    parser.addoption("--cuda-as", type=int, help="run an older GPU's kernels, such as 75 for a T4")
    parser.addoption("--every-kernel", action="store_true", help="compile all for every target")


def pytest_configure(config):
    if architecture := config.getoption("--cuda-as"):
        from tsnn_lab.runtime.backends.cuda import _device

        class OlderDriver(_device.Driver):
            def __init__(self):
                super().__init__()
                self.architecture = architecture

        # For an architecture that NVRTC does not know, it gives PTX for the one before.
        toolchain = _device.nvrtc_toolchain(architecture + 1, 99)
        _device.Driver, _device.nvrtc_toolchain = OlderDriver, lambda *_: toolchain


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("--devices")
        present = [info.kind for info in tl.devices() if info.available and not info.software]
        metafunc.parametrize("device", chosen.split(",") if chosen else present, scope="session")


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("--devices")
    if chosen and "cpu" not in chosen.split(","):
        items[:] = [item for item in items if "device" in item.fixturenames]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(params=RECIPES, ids=lambda recipe: recipe.name)
def recipe(request):
    return request.param


@pytest.fixture
def dask_executor():
    """That of a real cluster of two local processes."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0}
    with distributed.Client(**options, dashboard_address="127.0.0.1:0") as client:
        yield client.get_executor()
