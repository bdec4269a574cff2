"""Small helpers over ipywidgets."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as widgets


def classed(widget: Any, css: str) -> Any:
    widget._dom_classes = (*widget._dom_classes, *css.split())
    return widget


def control(kind: Any, label: str, css: str = "", **options: Any) -> Any:
    return kind(description=label, _dom_classes=("wb-control", *css.split()), **options)


def push_button(label: str, act: Callable[[], None], css: str = "", **options: Any) -> Any:
    button = widgets.Button(description=label, _dom_classes=css.split(), **options)
    button.on_click(lambda _button: act())
    return button


def row(*children: Any, css: str = "") -> Any:
    return widgets.Box(children, _dom_classes=("wb-row", *css.split()))


def stack(*children: Any, css: str = "") -> Any:
    return widgets.VBox(children, _dom_classes=("wb-stack", *css.split()))


def show_if(widget: Any, visible: object) -> None:
    (widget.remove_class if visible else widget.add_class)("wb-hidden")


def show_only(choices: Mapping[str, Any], chosen: str | None) -> None:
    """Hides first, so that two are never on the page together."""
    for name in sorted(choices, key=lambda name: name == chosen):
        show_if(choices[name], name == chosen)


def replace_children(box: Any, children: Sequence[Any]) -> None:
    old, box.children = box.children, tuple(children)
    for child in old:
        if child not in children:
            discard(child)


def discard(widget: Any) -> None:
    """Close a widget and all that it owns. ipywidgets keeps every widget alive until then."""
    owned = [getattr(widget, name, None) for name in ("layout", "style")]
    for part in (*getattr(widget, "children", ()), *owned):
        if isinstance(part, widgets.Widget):
            discard(part)
    widget.close()
