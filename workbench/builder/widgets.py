"""Small helpers over ipywidgets."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import ipywidgets as widgets
import traitlets

_AT = "wb-at-"


def classed(widget: Any, css: str) -> Any:
    widget._dom_classes = (*widget._dom_classes, *css.split())
    return widget


class _Reported:
    """A control whose values come through the `Inbox`."""

    def set_state(self, _late: object) -> None:
        """ipywidgets' own report of a value, which may be older than what has been done since."""

    def take(self, value: object) -> None:
        name = "index" if isinstance(self, widgets.Dropdown) else "value"
        widgets.Widget.set_state(self, {name: value})


@cache
def _bare(kind: type, *mixins: type) -> type:
    """Without a layout and a style of its own, which are widgets too and take a message each."""
    own = [name for name in ("layout", "style") if hasattr(kind, name)]
    return type(
        kind.__name__, (*mixins, kind), {name: traitlets.Any().tag(sync=True) for name in own}
    )


def control(kind: Any, label: str, css: str = "", **options: Any) -> Any:
    """With the class `wb-on-enter`, a box's text applies on Enter or on leaving it."""
    classes = ("wb-control", *css.split(), _address(label))
    return _bare(kind, _Reported)(description=label, _dom_classes=classes, **options)


def checkbox(label: str, checked: bool) -> Any:
    return _bare(widgets.Checkbox, _Reported)(checked, description=label, indent=False)


def on_enter(box: Any, act: Callable[[], None]) -> None:
    classed(box, "wb-submits").on_enter = act


def _address(label: str, step: int = 0, entry: str = "") -> str:
    return _AT + re.sub(r"\W+", "-", f"{step} {entry} {label}")


def place(widget: Any, step: int, entry: str) -> None:
    """Give a control the address of its place in the form of the step with this identity."""
    others = (name for name in widget._dom_classes if not name.startswith(_AT))
    widget._dom_classes = (*others, _address(widget.description, step, entry))


def address_of(widget: Any) -> str | None:
    return next((name for name in widget._dom_classes if name.startswith(_AT)), None)


def step_at(address: str) -> int:
    """The identity of the step whose form has this address; 0 if it is in none."""
    return int(address.removeprefix(_AT).partition("-")[0])


def controls_in(widget: Any, shown: bool = False) -> Iterator[Any]:
    if shown and "wb-hidden" in widget._dom_classes:
        return
    if isinstance(widget, _Reported):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from controls_in(child, shown)


def push_button(label: str, act: Callable[[], None], css: str = "", **options: Any) -> Any:
    button = _bare(widgets.Button)(description=label, _dom_classes=css.split(), **options)
    button.on_click(lambda _button: act())
    return button


def row(*children: Any, css: str = "") -> Any:
    return _bare(widgets.Box)(children, _dom_classes=("wb-row", *css.split()))


def caption(text: str) -> Any:
    return _bare(widgets.Label)(text, _dom_classes=("wb-caption",))


def stack(*children: Any, css: str = "") -> Any:
    return _bare(widgets.VBox)(children, _dom_classes=("wb-stack", *css.split()))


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
