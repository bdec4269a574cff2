"""Takes the page's edits and shortcuts in the order that they were made, and answers each.

ipywidgets holds a control's new value back while an earlier one is unanswered, so that a click can
overtake it, and drops it if the control closes meanwhile. So `inbox.js` reports the values.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget

from workbench.builder.session import Message, Session
from workbench.builder.widgets import address_of, controls_in, step_at


class Inbox(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("inbox.js").read_text(encoding="utf-8")

    def __init__(self, session: Session, root: Any, screen: Callable[[], Any]) -> None:
        """`screen` gives the widget whose first control takes the focus when that is wanted."""
        super().__init__()
        self._session, self._root, self._screen = session, root, screen
        self._handlers: dict[str, Callable[..., None]] = {
            "edit": self._edit,
            "enter": lambda address: self._find(address).on_enter(),
            "undo": session.action(session.state.undo),
            "redo": session.action(session.state.redo),
            "run": session.action(session.run),
            "ping": lambda: None,
        }
        self.on_msg(self._received)

    def _received(self, _inbox: object, content: list[Any], _buffers: object) -> None:
        page, number, kind, *arguments = content
        session = self._session
        with session.lock:
            try:
                self._handlers[kind](*arguments)
            except Exception as error:
                session.report(error)
            wanted, session.wants_focus = session.wants_focus, False
            shown = list(controls_in(self._screen(), shown=True)) if wanted else []
            first = min(shown, key=lambda one: "wb-first" not in one._dom_classes, default=None)
            self.send([page, number, first and address_of(first)])

    def _find(self, address: str) -> Any:
        return next((c for c in controls_in(self._root) if address_of(c) == address), None)

    def _edit(self, address: str, value: object) -> None:
        """A value belongs to the form that was on the page, which the kernel may have left."""
        session, identity = self._session, step_at(address)
        index = session.state.index(identity)
        if index is not None and index != session.state.selected:
            session.action(session.show_step)(index)
        if (index is not None or not identity) and (control := self._find(address)):
            control.take(value)
        else:
            session.message = Message("That box had just gone, so what you entered was not used.")
            session.redraw()
