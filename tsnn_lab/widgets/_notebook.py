"""The notebook's kernel and cells, and pictures that need no widgets."""

import base64
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL.Image import Image

from tsnn_lab.base import deferred, in_main_thread, running_shell
from tsnn_lab.widgets._canvas import encode

if TYPE_CHECKING:
    from matplotlib.image import AxesImage


def notebook_shell() -> Any:
    """IPython's shell if it runs in a notebook's kernel, and otherwise None."""
    shell = running_shell()
    return shell if getattr(shell, "kernel", None) is not None else None


class CellPicture:
    """One output, replaced in place. A saved notebook keeps the last picture."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, frame: Image, fine: bool = True) -> None:
        from IPython.display import display

        kind = "png" if fine else "jpeg"
        encoded = base64.b64encode(encode(frame, kind)).decode()
        bundle = {f"image/{kind}": encoded, "text/plain": "<A model and its training curve>"}
        if self._handle is None:
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)


class FigurePicture:
    """One figure of pyplot's, which `plt.show` and `plt.savefig` then find."""

    def __init__(self) -> None:
        self._image: AxesImage | None = None

    def show(self, frame: Image, fine: bool = True) -> None:
        import matplotlib.pyplot as plt

        if self._image is None:
            figure = plt.figure(figsize=(frame.width / 100, frame.height / 100), dpi=100)
            axes = figure.add_axes((0, 0, 1, 1))
            axes.set_axis_off()
            self._image = axes.imshow(np.asarray(frame))
        else:
            self._image.set_data(np.asarray(frame))


class Request(NamedTuple):
    """Where the cell or the click that the kernel is handling came from."""

    page: str
    """It changes when the page is loaded again."""
    cell: str
    """The cell's id, or its source if the front end sends none."""
    deleted: Collection[str] | None
    """The cells deleted since the last request, which only JupyterLab and Notebook report."""


def current_request(shell: Any) -> Request:
    header, about, content = (
        shell.parent_header.get(part, {}) for part in ("header", "metadata", "content")
    )
    cell = about.get("cellId") or about.get("colab", {}).get("cell_id") or content.get("code", "")
    return Request(header.get("session", ""), cell, about.get("deletedCells"))


def answer_widgets(kernel: Any, ids: Collection[str]) -> None:
    """From inside a cell, handle the clicks and drags that wait for these widgets.

    ipykernel reads no message while a cell runs, and has no public way to. All other messages join
    its queue as usual, so cells keep their order and an interrupt still cancels them.
    """
    try:
        if thread := getattr(kernel, "shell_channel_thread", None):  # ipykernel 7
            stream = thread.manager.get_shell_channel_to_subshell_pair(None).to_stream
        else:
            stream = kernel.shell_stream
        usual, session = stream._recv_callback, kernel.session
    except AttributeError:  # in another kernel, the clicks wait for the cell
        return

    def receive(frames: list[Any]) -> Any:
        sender, parts = session.feed_identities(frames, copy=False)
        if len(parts) < 5 or session.unpack(parts[4].bytes).get("comm_id") not in ids:
            return usual(frames)
        message = session.deserialize(parts, copy=False)
        kernel.shell_handlers[message["msg_type"]](stream, sender, message)
        # A widget sends nothing more until it hears "idle", but the cell is still busy.
        for state, parent in (("idle", message), ("busy", kernel.get_parent("shell"))):
            session.send(kernel.iopub_socket, "status", {"execution_state": state}, parent)
        return None

    if in_main_thread():
        with deferred():
            stream.on_recv(receive, copy=False)
            try:
                stream.flush()
            finally:
                stream.on_recv(usual, copy=False)
