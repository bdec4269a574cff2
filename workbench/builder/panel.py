"""HTML with real buttons in it: one widget, however many steps, columns or reducers it shows."""

from __future__ import annotations

import json
from collections.abc import Callable
from html import escape as escape_attribute
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from workbench.display.html import Html, join


class Panel(anywidget.AnyWidget):
    """Shows `html`, and calls `actions[name](*arguments)` when one of its buttons is pressed.

    Its classes are fixed once it is displayed, so to hide one, hide a box around it.
    """

    _esm = Path(__file__).with_name("panel.js").read_text(encoding="utf-8")
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, actions: dict[str, Callable[..., None]]) -> None:
        super().__init__()
        self._actions = actions
        self.on_msg(self._received)

    def _received(self, _panel: object, content: list[Any], buffers: list[memoryview]) -> None:
        self.press(*content, *map(bytes, buffers))
        if buffers:
            self.send("received")  # an upload sends its next piece only now

    def press(self, action: str, *arguments: Any) -> None:
        self._actions[action](*arguments)

    def show(self, *parts: object) -> None:
        self.html = str(join(parts))


def element(name: str, *parts: object, css: str = "", **attributes: object) -> Html:
    """An element with attributes, whose `_` become `-`. `None` and `False` leave one out.

    >>> element("th", "<b>", aria_sort="ascending", title=None)
    '<th aria-sort="ascending">&lt;b&gt;</th>'
    """
    spelled = "".join(
        f' {key.replace("_", "-")}="{_attribute("true" if value is True else value)}"'
        for key, value in {"class": css or None, **attributes}.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{spelled}>{join(parts)}</{name}>")


def _attribute(value: object) -> str:
    return escape_attribute(str(value).encode(errors="backslashreplace").decode())


def div(css: str, *parts: object, **attributes: object) -> Html:
    return element("div", *parts, css=css, **attributes)


def span(css: str, *parts: object, **attributes: object) -> Html:
    return element("span", *parts, css=css, **attributes)


def button(
    action: tuple[Any, ...],
    *parts: object,
    css: str = "wb-button",
    disabled: bool = False,
    **attributes: object,
) -> Html:
    """A button of a `Panel`. `action` is a name, then arguments that JSON can hold.

    A `disabled` one only looks it, since the page may be behind the kernel. Its action must check.
    """
    attributes |= {"data_action": json.dumps(action), "aria_disabled": disabled}
    return element("button", *parts, css=css, type="button", **attributes)


_ICONS = {
    "up": "M8 13V3M3.5 7.5 8 3l4.5 4.5",
    "down": "M8 3v10M3.5 8.5 8 13l4.5-4.5",
    "power": "M8 2v6M4.6 4.4a5.2 5.2 0 1 0 6.8 0",
    "plus": "M8 3v10M3 8h10",
    "remove": "M4 4l8 8M12 4l-8 8",
    "shuffle": "M2 2c0 7 12 5 12 12M14 2c0 7-12 5-12 12M8 2v12",
    "folder": "M2 4h4l1.5 1.5H14V13H2z",
    "file": "M4 2h5l3 3v9H4zM9 2v3h3",
}


def icon(name: str) -> Html:
    path = element("path", d=_ICONS[name])
    return element("svg", path, css="wb-icon", viewBox="0 0 16 16", aria_hidden=True)
