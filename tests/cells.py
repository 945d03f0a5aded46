"""Stands in for a notebook, for tests that look at a cell's outputs without a kernel."""

import base64
import io
from types import SimpleNamespace

import numpy as np
from PIL import Image


def decode(data):
    data = base64.b64decode(data) if isinstance(data, str) else bytes(data)
    return np.asarray(Image.open(io.BytesIO(data)))


class Output:
    def __init__(self, bundle):
        self.versions = [bundle]

    def update(self, bundle, raw):
        self.versions.append(bundle)

    @property
    def pictures(self):
        return [decode(data.get("image/png") or data["image/jpeg"]) for data in self.versions]


def pretend_notebook(monkeypatch):
    """Returns the shell, whose `outputs` are what has been displayed."""
    import IPython.display
    from IPython.core.events import EventManager, available_events

    shell = SimpleNamespace(kernel=object(), execution_count=1, outputs=[], parent_header={})
    shell.events = EventManager(shell, available_events, print_on_error=False)

    def display(bundle, raw, display_id=None):
        shell.outputs.append(Output(bundle))
        return shell.outputs[-1]

    monkeypatch.setattr(IPython, "get_ipython", lambda: shell)
    monkeypatch.setattr(IPython.display, "display", display)
    return shell


def without_curve(picture):
    return picture[:, : 2 * picture.shape[1] // 3 - 10]
