"""A session's buttons, sliders and picture, in ipywidgets."""

import math
from html import escape
from typing import Any

import ipywidgets

from tsnn_lab.widgets._canvas import encode
from tsnn_lab.widgets._session import TRAINING, Session
from tsnn_lab.widgets._view import Control, Slider

_CLASS = "tsnn-panel"
_STYLE = f"""<style>
.jp-OutputArea-child:has(.{_CLASS}) + .jp-OutputArea-child:has(img) {{ display: none; }}
.{_CLASS} .widget-label {{
    white-space: normal; line-height: 14px; align-self: center; height: auto;
}}
</style>"""
"""The still picture follows the panel. It is hidden only for as long as the panel works."""
_WIDTH = "1002px"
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
        self._input_box = ipywidgets.Box(layout=_ROWS)
        top = ipywidgets.Box([*self.buttons.values(), self.message], layout=_ROWS)
        style = ipywidgets.HTML(_STYLE, layout={"display": "none"})
        self.box = ipywidgets.VBox(
            [top, self._input_box, self.image, style], layout={"max_width": _WIDTH}
        ).add_class(_CLASS)
        self._controls: Any = None
        self._frame: Any = None

    def update(self) -> None:
        session = self._session
        if session.controls is not self._controls:
            self._controls, old = session.controls, self.inputs
            self.inputs = {name: self._input(control) for name, control in session.controls.items()}
            self._input_box.children = list(self.inputs.values())
            for widget in old.values():
                widget.close()
        training = session.status == TRAINING
        self.buttons["Start"].disabled = training or not session.has_data
        self.buttons["Pause"].disabled = not training
        self.buttons["Reset"].disabled = not session.has_data
        colour = "color: var(--jp-error-color1, #C62828);" * (session.error is not None)
        # The classes stop MathJax from reading dollar signs.
        self.message.value = (
            f'<div class="tex2jax_ignore mathjax_ignore" style="line-height: 1.3; {colour}'
            f'white-space: pre-wrap">{escape(session.message)}</div>'
        )
        if session.frame is not None and session.frame is not self._frame:
            self._frame = session.frame
            self.image.value = encode(session.frame, "png")

    def close(self) -> None:
        widgets = [self.box]
        for widget in widgets:
            widgets += getattr(widget, "children", ())
            widget.close()

    def _input(self, control: Control) -> Any:
        options: dict[str, Any] = {
            # A label typesets what lies between two dollar signs. A small one looks the same.
            "description": control.name.replace("$", "\N{SMALL DOLLAR SIGN}"),
            "tooltip": control.name,
            "value": control.default,
            "layout": {"width": "326px"},
            "style": {"description_width": "104px"},
        }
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
