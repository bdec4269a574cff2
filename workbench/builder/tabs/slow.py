"""A panel whose content takes a while to make."""

from __future__ import annotations

import threading
from collections.abc import Callable

from workbench.builder.model.messages import worded
from workbench.builder.panel import Panel, div
from workbench.builder.session import Session


class Slow:
    """Makes the content in the background, once for each key. An error shows in its place."""

    def __init__(self, session: Session, panel: Panel | None = None) -> None:
        self.widget = panel or session.panel()
        self._session, self._lane = session, session.lane()
        self._key: object = None

    def show(
        self, key: object, make: Callable[[threading.Event], object], waiting: object = None
    ) -> None:
        if key == self._key:
            return
        self._key = key
        self.widget.show(div("wb-soft wb-late", "Drawing…") if waiting is None else waiting)

        def task(cancel: threading.Event) -> None:
            try:
                content = make(cancel)
            except Exception as error:
                content = div("wb-notice wb-error", worded(error), role="alert")
            with self._session.lock:
                if not cancel.is_set():
                    self.widget.show(content)

        self._lane.start(task)

    def clear(self, *parts: object) -> None:
        self._lane.cancel()
        self._key = None
        self.widget.show(*parts)
