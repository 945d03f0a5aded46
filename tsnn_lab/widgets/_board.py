"""A session's buttons, sliders and picture. It uses only what ipywidgets 7.7 and 8 share."""

import math
from html import escape
from typing import Any

import ipywidgets
from PIL.Image import Image

from tsnn_lab.widgets._canvas import WIDTH, encode
from tsnn_lab.widgets._session import TRAINING, Session
from tsnn_lab.widgets.views import Control, Slider

_STYLE = """<style>
.jp-OutputArea-child:has(.tsnn-panel) + .jp-OutputArea-child:has(img) { display: none; }
.tsnn-panel .tsnn-ended, .tsnn-panel.jupyter-widgets-disconnected .tsnn-status { display: none; }
.tsnn-panel.jupyter-widgets-disconnected .tsnn-ended { display: block; }
:is(.tsnn-panel, .tsnn-panel *).jupyter-widgets-disconnected::before { display: none; }
.tsnn-panel.jupyter-widgets-disconnected :is(button, .tsnn-control) {
    pointer-events: none; opacity: 0.4;
}
</style>"""
"""The still picture follows the panel, which hides it. A kernel that has ended can change no
widget, but the front end then gives them the class `jupyter-widgets-disconnected`."""
_ENDED = "This panel's kernel has ended, and its training with it. Run the cell again."
_NOTCHES = 200
_ROWS = {"flex_flow": "row wrap", "align_items": "center"}


class Board:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.buttons = {
            name: ipywidgets.Button(description=name, icon=icon, layout={"width": "92px"})
            for name, icon in (("Start", "play"), ("Pause", "pause"), ("Reset", "undo"))
        }
        self.buttons["Start"].button_style = "primary"
        self.buttons["Start"].on_click(lambda _: session.start())
        self.buttons["Pause"].on_click(lambda _: session.pause())
        self.buttons["Reset"].on_click(lambda _: session.reset())
        self.message = ipywidgets.HTML(layout={"flex": "1 1 300px", "margin": "2px 2px 2px 12px"})
        self.image = ipywidgets.Image(format="png", layout={"width": "100%", "margin": "0"})
        self.inputs: dict[str, Any] = {}
        self._rows = ipywidgets.Box(layout=_ROWS)
        top = ipywidgets.Box([*self.buttons.values(), self.message], layout=_ROWS)
        style = ipywidgets.HTML(_STYLE, layout={"display": "none"})
        self._box = ipywidgets.VBox(
            [top, self._rows, self.image, style], layout={"max_width": f"{WIDTH}px"}
        ).add_class("tsnn-panel")
        view = {"version_major": 2, "version_minor": 0, "model_id": self._box.model_id}
        self.bundle = {
            "application/vnd.jupyter.widget-view+json": view,
            "text/plain": "Run this cell for the panel's controls.",
        }
        self._controls: dict[str, Control] | None = None
        self._frame: Image | None = None

    @property
    def ids(self) -> set[str]:
        """The ids of the widgets that a user can click or drag."""
        return {widget.model_id for widget in (self.buttons | self.inputs).values() if widget.comm}

    def update(self, remark: str) -> None:
        session = self._session
        if session.controls is not self._controls:
            self._controls, old = session.controls, self._rows.children
            self.inputs = {name: self._input(control) for name, control in session.controls.items()}
            self._rows.children = [_labelled(*item) for item in self.inputs.items()]
            _close(*old)
        training = session.status == TRAINING
        self.buttons["Start"].disabled = training or not session.has_data
        self.buttons["Pause"].disabled = not training
        self.buttons["Reset"].disabled = not session.has_data
        colour = "color: var(--jp-error-color1, #E53935)" * (session.error is not None)
        status = _text(session.message + remark, "tsnn-status", colour)
        self.message.value = status + _text(_ENDED, "tsnn-ended")
        if session.frame is not None and session.frame is not self._frame:
            self._frame = session.frame
            self.image.value = encode(session.frame, "png")

    def close(self) -> None:
        _close(self._box)

    def _input(self, control: Control) -> Any:
        value = self._session.values[control.name]
        options: dict[str, object] = {"value": value, "layout": {"width": "210px", "flex": "none"}}
        if not isinstance(control, Slider):
            kind = ipywidgets.SelectionSlider if control.ordered else ipywidgets.Dropdown
            widget = kind(options=[(str(o), o) for o in control.options], **options)
        elif control.log:
            low, high = math.log10(control.low), math.log10(control.high)
            step = (high - low) / _NOTCHES
            widget = ipywidgets.FloatLogSlider(min=low, max=high, step=step, **options)
        else:
            span = control.high - control.low
            decimals = max(2 - math.floor(math.log10(span)), 0)
            readout = f".{decimals}f" if 1e-3 < span < 1e6 else ".3g"
            options |= {"step": span / _NOTCHES, "readout_format": readout}
            widget = ipywidgets.FloatSlider(min=control.low, max=control.high, **options)
        widget.observe(lambda change: self._moved(control, change.new), "value")
        return widget

    def _moved(self, control: Control, value: Any) -> None:
        if self._session.controls.get(control.name) is control:
            if isinstance(control, Slider):  # a browser rounds what it sends
                value = min(max(value, control.low), control.high)
            self._session.set(control.name, value)


def _text(text: str, kind: str = "", style: str = "") -> str:
    # The classes stop MathJax from reading dollar signs.
    return (
        f'<div class="{kind} tex2jax_ignore mathjax_ignore" style="line-height: 1.25; '
        f'white-space: pre-wrap; overflow-wrap: anywhere; {style}">{escape(text)}</div>'
    )


def _labelled(name: str, widget: Any) -> Any:
    """The widget with a label beside it. Its own description would be one line high, and would be
    read as markup."""
    label = _text(name, style="text-align: right; width: 104px; margin: 2px 6px 2px 0")
    row = ipywidgets.HBox([ipywidgets.HTML(label), widget], layout={"align_items": "center"})
    return row.add_class("tsnn-control")


def _close(*widgets: Any) -> None:
    for widget in widgets:
        _close(*getattr(widget, "children", ()))
        widget.close()
