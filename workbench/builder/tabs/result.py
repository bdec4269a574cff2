"""The answer: a table that pages and sorts, a chart, and ways to save it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import ipywidgets as widgets

from workbench.builder.model import inputs, results
from workbench.builder.model.columns import Column, Sheet
from workbench.builder.model.messages import worded
from workbench.builder.model.runner import Outcome
from workbench.builder.panel import button, div, element, span
from workbench.builder.session import Session
from workbench.builder.tabs.slow import Slow
from workbench.builder.tabs.tables import sheet
from workbench.builder.widgets import control, push_button, row, show_if, stack
from workbench.core.errors import UsageError
from workbench.core.wording import counted, show
from workbench.display import html
from workbench.display.html import Html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = 16
_VIEWS = ("Table", "Bar", "Histogram", "Line")


class ResultTab:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._outcome: Outcome | None = None
        self._page, self._view = 0, "Table"
        self._order: tuple[Column, bool] | None = None
        """The sort that was last asked for, which may be still under way."""
        self._sorting, self._saving = session.lane(), session.lane()
        self._head = session.panel(
            view=self._set_view, skew=lambda: setattr(session, "tab", "Skew")
        )
        self._table = session.panel(page=self._turn, sort=self._sort)
        self._chart = Slow(session)
        self._across = control(widgets.Dropdown, "Labels", "wb-inline")
        self._up = control(widgets.Dropdown, "Values", "wb-inline")
        self._filling = False
        self._unsaved: list[tuple[Outcome, Path, str]] = []
        for axis in (self._across, self._up):
            axis.observe(lambda _change: None if self._filling else session.redraw(), "value")
        self._axes = row(self._across, self._up)
        self._name = control(widgets.Text, "Save as", "wb-typed wb-short", value="result")
        saves = [
            push_button(kind, session.action(partial(self._save, ending)))
            for kind, ending in results.FORMATS.items()
        ]
        self._saved = session.panel()
        saving = row(self._name, *saves, self._saved)
        self.widget = stack(self._head, self._axes, self._chart.widget, self._table, saving)

    def draw(self, outcome: Outcome) -> None:
        if outcome is not self._outcome:
            self._outcome, self._page, self._order = outcome, 0, outcome.sheet.sorted_by
            self._saved.show()
            self._offer_axes()
        self._head.show(div("wb-stack wb-column", *self._heading(outcome)))
        plotted = self._view != "Table" and len(outcome.sheet) > 0
        show_if(self._axes, plotted)
        show_if(self._across, self._view != "Histogram")
        self._across.description = "Across" if self._view == "Line" else "Labels"
        if plotted:
            self._table.show()
            chosen = self._view, self._across.value, self._up.value
            key = outcome, chosen, outcome.sheet.sorted_by
            self._chart.show(key, lambda _cancel: html.image(_figure(outcome, *chosen)))
        else:
            self._chart.clear()
            self._table.show(*self._rows(outcome.sheet))

    def _heading(self, outcome: Outcome) -> Iterator[Html]:
        run = outcome.run
        views = (
            button(("view", view), view, css="wb-chip", aria_pressed=view == self._view or "false")
            for view in _VIEWS
        )
        yield div(
            "wb-line",
            span("wb-name", counted(len(outcome.sheet), "record")),
            span("wb-soft wb-grow", f"in {run.seconds:.2f} s"),
            *views,
        )
        if cause := next(filter(None, (shuffle.skew.cause for shuffle in run.shuffles)), None):
            see = button(("skew",), "See why, and what would help", css="wb-plain wb-link")
            yield div("wb-line", html.badge(f"skewed: {cause}", "warn"), see)
        for join in run.joins[:6]:
            yield div("wb-soft", "Join: ", join.sentence)
        yield from run.remarks()
        if trapped := run.measurements.trapped_count:
            rows = [
                (show(t.record, 100), str(t.location or ""), worded(t.error), t.step)
                for t in run.trapped[:50]
            ]
            title = html.join([html.badge("trapped", "warn"), counted(trapped, "record")])
            listing = div("wb-limited", html.grid(("record", "where", "error", "step"), rows))
            yield element("details", element("summary", title, " set aside"), listing)

    def _set_view(self, view: str) -> None:
        self._view = view

    def _offer_axes(self) -> None:
        """Keep the chosen columns if they are still there; else a label, and the last number."""
        assert self._outcome
        held = self._outcome.sheet
        numbers = [column for column in held.columns if held.profile(column).numeric]
        texts = [column for column in held.columns if column not in numbers]
        texts.sort(key=lambda column: held.profile(column).type not in ("date", "datetime"))
        self._filling = True
        for axis, offered, usual in (
            (self._across, held.columns, (texts or held.columns)[:1]),
            (self._up, numbers or held.columns, (numbers or held.columns)[-1:]),
        ):
            chosen = axis.value
            axis.options = [(column.name, column) for column in offered]
            axis.value = chosen if chosen in offered else next(iter(usual), None)
        self._filling = False

    def _rows(self, held: Sheet) -> Iterator[Html]:
        if not len(held):
            return
        start, last = self._page * PAGE, (len(held) - 1) // PAGE
        rows = held.rows(start, start + PAGE)

        def header(_index: int, column: Column) -> Html:
            by, descending = held.sorted_by or (None, False)
            arrow = (" ↓" if descending else " ↑") * (by == column)
            name = span("wb-name", column.name, arrow)
            sort = "sort", column.expression
            return button(sort, name, css="wb-plain", title=f"Sort by {column.name}")

        yield sheet(held.columns, rows, header, label="Result")
        if last:
            turns = {"First": 0, "Previous": self._page - 1, "Next": self._page + 1, "Last": last}
            pager = (
                button(("page", name), name, disabled=page == self._page or not 0 <= page <= last)
                for name, page in turns.items()
            )
            where = span("wb-soft", f"{start + 1:,} to {start + len(rows):,} of {len(held):,}")
            yield div("wb-line wb-pager", *pager, where)

    def _turn(self, name: str) -> None:
        assert self._outcome
        last = (len(self._outcome.sheet) - 1) // PAGE
        turns = {"First": 0, "Previous": self._page - 1, "Next": self._page + 1, "Last": last}
        self._page = max(0, min(turns[name], last))

    def _sort(self, expression: str) -> None:
        assert self._outcome
        held = self._outcome.sheet
        column = next((each for each in held.columns if each.expression == expression), None)
        if column is None:
            return
        descending = self._order == (column, False)
        self._order, self._page = (column, descending), 0

        def sort(_cancel: threading.Event) -> None:
            held.sort(column, descending=descending)
            self._session.redraw()

        self._sorting.start(sort)

    def _save(self, ending: str) -> None:
        assert self._outcome
        name = self._name.value.strip()
        if not name:
            raise UsageError("Give the file a name.")
        self._saved.show(span("wb-soft", "Saving…"))
        path = Path(name.removesuffix(ending) + ending).expanduser()
        self._unsaved.append((self._outcome, path, ending))
        self._saving.start(self._write_all)

    def _write_all(self, _cancel: threading.Event) -> None:
        while self._unsaved:
            self._write(*self._unsaved.pop(0))

    def _write(self, outcome: Outcome, wanted: Path, ending: str) -> None:
        """Save the records as they are shown. A file that exists is never replaced."""
        self._sorting.wait()
        try:
            path = inputs.free_path(wanted)
            results.save(outcome, path, ending)
            taken = f", since {wanted.name} exists" * (path != wanted)
            said = div("", html.badge("saved", "good"), f"{path}{taken}", role="status")
        except Exception as error:
            said = div("wb-notice wb-error", worded(error), role="alert")
        with self._session.lock:
            self._saved.show(said)


def _figure(outcome: Outcome, view: str, across: Column, up: Column) -> Figure:
    from workbench.display.plots import charts

    held = outcome.sheet
    batch = held.in_order()
    xs, ys = (charts.Series(column.name, column.values(batch)) for column in (across, up))
    if view == "Histogram":
        return charts.histogram(ys)
    sorts = any(link.step.name == "Pipe.sort_by" for link in outcome.built.links.values())
    draw = charts.line if view == "Line" else charts.bar
    return draw(xs, ys, keep_order=sorts or held.sorted_by is not None)
