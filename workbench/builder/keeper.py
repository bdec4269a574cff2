"""Keeps the last edit in the notebook's cell, and offers it when that cell is run again."""

from __future__ import annotations

import threading
from functools import partial
from pathlib import Path

import anywidget
import traitlets

from workbench.builder.model.saving import draft, legible, restored
from workbench.builder.model.steps import Steps
from workbench.builder.panel import button, div, element, span
from workbench.builder.session import Session
from workbench.builder.widgets import classed
from workbench.display import html

PAUSE_SECONDS = 0.1
"""So that the preview of an edit comes first."""


class Cell(anywidget.AnyWidget):
    """The cell that shows the widget with the id `root`. It sends the draft that it holds."""

    _esm = Path(__file__).with_name("keeper.js").read_text(encoding="utf-8")
    root = traitlets.Unicode().tag(sync=True)
    outputs = traitlets.List[object]().tag(sync=True)
    """The data and metadata of the outputs that follow the widget."""
    draft = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    """`None` leaves the cell's own."""
    shown = traitlets.Bool().tag(sync=True)
    """False once the cell has been run again or cleared."""


class Keeper:
    def __init__(self, session: Session) -> None:
        self._session, self._lane = session, session.lane()
        self._opened = self._kept = session.state.steps
        self._earlier: str | None = None
        """The draft that the cell held, until it is restored or discarded."""
        self.cell = classed(Cell(), "wb-hidden")
        self.cell.on_msg(lambda _cell, text, _buffers: session.action(self._found)(text))
        self.offer = classed(session.panel(restore=self._restore, discard=self._drop), "wb-status")

    def _found(self, text: str) -> None:
        if self._earlier is None:  # after that, it is this builder's own
            self._earlier = text

    def _restore(self) -> None:
        if self._earlier:
            state = self._session.state
            state.open(restored(self._earlier, state.variables, self._opened))
            self._session.show_step()
            self._earlier = ""

    def _drop(self) -> None:
        self._earlier = ""
        if self._kept == self._opened:
            self.cell.draft = ""

    def draw(self) -> None:
        if (steps := self._session.state.steps) != self._kept and self._earlier is not None:
            self._kept = steps
            self._lane.start(partial(self._keep, steps))
        if not self._earlier:
            self.offer.show()
            return
        line = div(
            "wb-line",
            span("wb-grow", "You had edited this chain before the cell was run again."),
            button(("restore",), "Restore", css="wb-button wb-primary"),
            button(("discard",), "Discard"),
        )
        code = (
            element("summary", "The code that Restore runs"),
            html.code_block(legible(self._earlier)),
        )
        self.offer.show(div("wb-notice", line, element("details", *code)))

    def _keep(self, steps: Steps, cancel: threading.Event) -> None:
        if cancel.wait(PAUSE_SECONDS):
            return
        edited = steps and steps != self._opened
        variables = self._session.state.variables
        self.cell.draft = draft(steps, self._opened, variables) if edited else self._earlier
