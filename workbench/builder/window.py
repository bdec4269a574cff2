"""The builder: its views, laid out."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython

from workbench.api.pipe import Pipe
from workbench.builder.chain_view import ChainView
from workbench.builder.forms.editor import Editor
from workbench.builder.forms.pickers import Palette, Sources
from workbench.builder.inbox import Inbox
from workbench.builder.keeper import Keeper
from workbench.builder.session import Session
from workbench.builder.snapshot import Snapshot
from workbench.builder.tabs.bar import Tabs
from workbench.builder.toolbar import Toolbar
from workbench.builder.widgets import classed, discard, show_only
from workbench.core.errors import UsageError, brief
from workbench.display import html

_CSS = Path(__file__).with_name("builder.css").read_text(encoding="utf-8")


class Workbench(widgets.VBox):  # type: ignore[misc]
    """Build, run and explain a chain with forms, starting from nothing or from `pipe`.

    >>> builder = wb.Workbench(wb.from_records([1, 2]).map("_ * 10"))
    >>> builder.pipe.collect()
    [10, 20]

    `variables` are what expressions and the list of sources can name; by default, the notebook's.
    Holds a sample of each step's records, and the last run's result.
    """

    def __init__(
        self, pipe: Pipe[Any] | None = None, *, variables: Mapping[str, Any] | None = None
    ) -> None:
        if pipe is not None and not isinstance(pipe, Pipe):
            super().__init__()
            self.close()
            raise UsageError(
                f"Workbench opens a Pipe, not {brief(pipe)}. Finish a group_by with count() or "
                "aggregate(), and start from other data with wb.from_records or wb.read."
            )
        session = Session(sys._getframe(1).f_globals if variables is None else variables, pipe)
        self.session = session
        self._editor = Editor(session)
        self._palette = Palette(session)
        self._sources = Sources(session)
        keeper = Keeper(session)
        self._cell = keeper.cell
        self._snapshot = Snapshot(session, keeper.cell)
        toolbar, chain = Toolbar(session), ChainView(session)
        self._screens = {
            "step": self._editor.widget,
            "palette": self._palette.widget,
            "sources": self._sources.widget,
        }
        tabs = Tabs(session, list(self._screens.values()))
        self._body = classed(
            widgets.Box([classed(chain.widget, "wb-side"), tabs.widget]), "wb-body"
        )
        styles = classed(widgets.HTML(f"{html.STYLE}<style>{_CSS}</style>"), "wb-hidden")
        inbox = Inbox(session, self, lambda: self._screens[session.screen])
        super().__init__(
            [styles, inbox, keeper.cell, toolbar.widget, toolbar.status, keeper.offer, self._body],
            _dom_classes=["wb-builder"],
        )
        keeper.cell.root = self.model_id
        # A screen is drawn before it is shown, so that its old content is never there to click.
        views = (self._editor, self._palette, self._sources, tabs)
        session.views += [*(view.draw for view in views), self._arrange]
        session.views += [view.draw for view in (chain, toolbar, keeper, self._snapshot)]
        session.redraw()
        if shell := get_ipython():
            shell.events.register("post_run_cell", self._cell_ran)

    def _cell_ran(self, result: Any) -> None:
        if self._cell.shown:  # one that has been left behind does no more work
            self.session.refresh(result.info.raw_cell if result else "")

    @property
    def pipe(self) -> Pipe[Any] | None:
        """The current chain; `None` before a source is chosen. Raises if a step cannot be made."""
        return self.session.pipe

    def _arrange(self) -> None:
        empty = not self.session.state.steps
        screen = (
            "sources" if empty else self.session.screen if self.session.tab == "Preview" else ""
        )
        (self._body.add_class if empty else self._body.remove_class)("wb-bare")
        show_only(self._screens, screen)

    def close(self) -> None:
        """Stop any work, and free the widgets. `pipe` stays."""
        if (session := getattr(self, "session", None)) and session.views:
            if shell := get_ipython():
                shell.events.unregister("post_run_cell", self._cell_ran)
            session.views.clear()
            for lane in session.lanes:
                lane.cancel()
            for child in (*self.children, self.layout):
                discard(child)
        super().close()

    def __repr__(self) -> str:
        return "Workbench: run this cell to use the builder."

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(self._repr_mimebundle_(), raw=True)  # type: ignore[no-untyped-call]
        self._snapshot.display()
