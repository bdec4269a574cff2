"""Undo, the partition counts and Run; under them, any message."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import ipywidgets as widgets

from workbench.builder.model.spelling import spelled
from workbench.builder.panel import button, div, span
from workbench.builder.session import Session
from workbench.builder.widgets import classed, control, push_button, row, show_only
from workbench.core.arguments import partition_count
from workbench.core.errors import UsageError
from workbench.display.html import Html


class Toolbar:
    def __init__(self, session: Session) -> None:
        self._session = session
        state, action = session.state, session.action
        self._history = session.panel(undo=state.undo, redo=state.redo, clear=self._clear)
        self._run = push_button(
            "Run", action(session.run), "wb-run wb-primary", tooltip="Ctrl+Enter"
        )
        self._cancel = push_button("Cancel", action(session.cancel), "wb-run")
        self._partitions, self._reducers = (
            control(widgets.Text, label, "wb-inline") for label in ("Partitions", "Reducers")
        )
        self._typing: Any = None
        self._drawing = False
        self._drawn: object = None
        for box in (self._partitions, self._reducers):
            box.observe(partial(self._typed, box), "value")
        brand = classed(widgets.HTML("Workbench"), "wb-brand")
        self.widget = row(
            brand,
            self._history,
            *(self._partitions, self._reducers),
            *(self._run, self._cancel),
            css="wb-toolbar",
        )
        self.status = classed(session.panel(dismiss=lambda: None), "wb-status")

    def _clear(self) -> None:
        if self._session.state.steps:
            self._session.state.open(())

    def _targets(self, box: Any) -> list[int]:
        """The source, or every step that shuffles."""
        steps = self._session.state.steps
        able = [i for i, step in enumerate(steps) if "partitions" in step.parameters]
        return [i for i in able if (i == 0) == (box is self._partitions)]

    def _typed(self, box: Any, _change: object) -> None:
        if not self._drawing:
            self._typing = box
            self._session.action(self._set)(box)
            self._typing = None

    def _set(self, box: Any) -> None:
        text = box.value.strip()
        if text and not text.isdecimal():
            raise UsageError(f"{box.description} takes a whole number, or nothing for automatic.")
        count = partition_count(int(text)) if text else None
        if targets := self._targets(box):
            self._session.state.set_partitions(targets, count)

    def draw(self) -> None:
        session = self._session
        state, running = session.state, session.runner.progress is not None
        history = (
            button(("undo",), "Undo", title="Ctrl+Z", disabled=not state.can_undo),
            button(("redo",), "Redo", title="Ctrl+Shift+Z", disabled=not state.can_redo),
            button(("clear",), "Clear", title="Start again", disabled=not state.steps),
        )
        self._history.show(div("wb-line", *history))
        show_only({"run": self._run, "cancel": self._cancel}, "cancel" if running else "run")
        if self._drawn is not state.built:
            self._drawn, self._drawing = state.built, True
            for box in (self._partitions, self._reducers):
                self._show_count(box)
            self._drawing = False
        self.status.show(*self._status())

    def _show_count(self, box: Any) -> None:
        steps = self._session.state.steps
        given = [steps[i].arguments.get("partitions") for i in self._targets(box)]
        counts = {"" if count is None else spelled(count) for count in given}
        box.disabled = not counts
        box.placeholder = "mixed" if len(counts) > 1 else "auto"
        if box is not self._typing:
            box.value = counts.pop() if len(counts) == 1 else ""

    def _status(self) -> Iterator[Html]:
        session = self._session
        if message := session.message:
            line = div("wb-line", span("wb-grow", message.text), button(("dismiss",), "Dismiss"))
            yield div("wb-notice" + " wb-error" * message.is_error, line, role="alert")
