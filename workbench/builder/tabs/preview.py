"""The records before and after the selected step, and the steps that a column suggests."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.builder.model.building import Link, Unfinished
from workbench.builder.model.catalog import form_of
from workbench.builder.model.columns import Column
from workbench.builder.model.fields import Field
from workbench.builder.model.hints import Hint, hints
from workbench.builder.model.preview import Census, Sample, census
from workbench.builder.model.steps import Step, Steps, leaves
from workbench.builder.model.suggestions import suggestions
from workbench.builder.panel import button, div, element, span
from workbench.builder.session import Session
from workbench.builder.tabs.tables import byte_size, described, sheet
from workbench.builder.widgets import stack
from workbench.core.wording import counted
from workbench.display import html
from workbench.display.html import Html
from workbench.plan import nodes
from workbench.plan.stages import partitions_of

ROWS = 8
ROWS_BEFORE = 4
_FILTERS = ("Pipe.filter", "Pipe.drop_missing", "Pipe.sample")


class PreviewTab:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._panel = session.panel(
            pick=self._pick,
            suggest=session.on_step(self._suggest),
            hint=session.on_step(self._take_hint),
            census=self._count_all,
        )
        self._content, self._working = stack(self._panel), session.panel()
        self.widget = stack(self._content, self._working)
        self._picked: tuple[Sample, Column] | None = None
        self._hints: dict[str, Hint] = {}
        self._drawn: object = None
        self._lane = session.lane()
        self._census: Census | None = None

    def _shown(self) -> tuple[Link, Sample] | None:
        """The selected step's sample, or else that of the last step before it that has one."""
        session = self._session
        link = session.state.built.up_to(session.state.selected)
        while link and session.previews.sample(link) is None:
            link = link.before
        sample = session.previews.sample(link)
        return (link, sample) if link and sample is not None else None

    def _pick(self, expression: str) -> None:
        if shown := self._shown():
            named = (column for column in shown[1].columns if column.expression == expression)
            picked = next(((shown[1], column) for column in named), None)
            self._picked = None if picked == self._picked else picked

    def _suggest(self, _index: int, title: str) -> None:
        picked, self._picked = self._picked, None
        shown = self._shown()
        if picked and shown and title in (offers := _suggested(shown[0], *picked)):
            self._session.add(offers[title])
            state = self._session.state
            state.select(state.selected + len(offers[title]) - 1)

    def _take_hint(self, index: int, title: str) -> None:
        state, hint = self._session.state, self._hints.pop(title, None)
        if hint and hint.goes_before:
            state.insert(state.block(index).start, hint.step, select=index + 1)
        elif hint:
            self._session.add((hint.step,))

    def _count_all(self) -> None:
        if not (shown := self._shown()):
            return
        link, sample = shown

        def count(cancel: threading.Event) -> None:
            try:
                self._census = census(link, sample, cancel)
            except Exception:
                self._census = None
                raise
            self._session.redraw()

        self._census = Census(sample)
        self._lane.start(count)

    def _census_line(self, sample: Sample) -> Html:
        if self._census is None or self._census.sample is not sample:
            return div(
                "",
                button(("census",), "Count missing values in all records", css="wb-plain wb-link"),
            )
        if self._census.records is None:
            return div("wb-soft", "Counting…")
        return div(
            "wb-soft", f"The shares missing are of all {counted(self._census.records, 'record')}."
        )

    def draw(self) -> None:
        session, shown = self._session, self._shown()
        state, problem = session.state, session.problem
        drawn, self._drawn = self._drawn, (shown, state.step, self._picked, problem, self._census)
        if drawn == self._drawn:
            return
        own = shown is not None and shown[0] is state.built.links.get(state.selected)
        stopped = problem is not None and problem.at <= state.selected
        if own and shown:
            parts = list(self._own(*shown))
            if problem and stopped and isinstance(problem.error, Unfinished):
                parts.insert(0, div("wb-notice", problem.error))
        elif state.step.enabled and not stopped and session.previews.lane.busy and shown:
            # The table stays for the moment that an edit takes, and fades if it takes longer.
            self._content.add_class("wb-waiting")
            self._working.show(div("wb-soft wb-late", "Working…"))
            return
        else:
            parts = list(self._earlier(shown, problem.error if problem and stopped else None))
        self._panel.show(div("wb-stack wb-column", *parts))
        self._content.remove_class("wb-waiting")
        self._working.show()

    def _earlier(self, shown: tuple[Link, Sample] | None, error: Any) -> Iterator[Html]:
        problem = self._session.problem
        if isinstance(error, Unfinished) and problem and problem.at == self._session.state.selected:
            example = html.code_block(error.example) if error.example else ""
            yield div("wb-notice", div("", error), example)
        if shown:
            link, sample = shown
            yield div("wb-soft", f"The records up to {form_of(link.step.name).title}.")
            yield self._table(link, sample, pickable=False)
        elif error is None:
            yield div("wb-soft", "Reading…")

    def _own(self, link: Link, sample: Sample) -> Iterator[Html]:
        earlier = link.before
        before = self._session.previews.sample(earlier)
        yield _counts(link, sample, before)
        if link.step.is_source:
            yield _how_read(link)
            if sample.basis:
                yield self._census_line(sample)
        given = self._session.previews.sample(link.input)
        self._hints = {hint.title: hint for hint in hints(link, given, sample)}
        for title, hint in self._hints.items():
            take = button(("hint", link.step.identity, title), title)
            yield div("wb-notice", div("wb-line", span("wb-grow", hint.words), take))
        if earlier is None or before is None:
            yield self._table(link, sample)
        else:
            yield div(
                "wb-pair",
                div("", div("wb-caps", "Before"), _before(link, earlier, before, sample)),
                div("", div("wb-caps", "After"), self._table(link, sample, before)),
            )
        if self._picked and self._picked[0] is sample:
            yield _offers(link, *self._picked)
        elif sample and link.gives_pipe:
            yield div("wb-soft", "Pick a column's heading to filter, count or sort by it.")

    def _table(
        self, link: Link, sample: Sample, before: Sample | None = None, pickable: bool = True
    ) -> Html:
        if not sample:
            return div("wb-soft", "Looking further…" if sample.searching else "No records.")
        if not link.gives_pipe:
            return _groups(sample, ROWS, "After")
        picked = self._picked[1] if self._picked and self._picked[0] is sample else None

        def header(_index: int, column: Column) -> Html:
            found = sample.profile(column)
            if self._census and self._census.sample is sample:
                found = replace(found, missing=self._census.missing.get(column, found.missing))
            if not pickable:
                return div("", described(column, found), title=found.summary)
            look: dict[str, Any] = {
                "title": found.summary,
                "aria_pressed": column == picked or "false",
            }
            pick = "pick", column.expression
            return button(pick, described(column, found), css="wb-plain", **look)

        old = set(before.columns) if before else set()
        new = [c for c in sample.columns if c not in old] if old & set(sample.columns) else []
        reveal = picked or next(iter(new), None) or _named(link.step, sample)
        rows = sample.rows[:ROWS]
        return sheet(sample.columns, rows, header, label="After", new=new, reveal=reveal)


def _plain(_index: int, column: Column) -> Html:
    return span("wb-name", column.name)


def _named(step: Step, sample: Sample) -> Column | None:
    texts = [value for value in leaves(step) if isinstance(value, str)]
    mentioned = [c for c in sample.columns if any(c.name in text for text in texts)]
    return max(mentioned, key=lambda column: len(column.name), default=None)


def _groups(sample: Sample, most: int, label: str) -> Html:
    rows = [(key, len(values), values[:20]) for key, values in sample.rows[:most]]
    columns = [Column(name, "position", i) for i, name in enumerate(("key", "records", "values"))]
    return sheet(columns, rows, _plain, label=label)


def _before(link: Link, earlier: Link, before: Sample, after: Sample) -> Html:
    if not before:
        return div("wb-soft", "No records.")
    if not earlier.gives_pipe:
        return _groups(before, ROWS_BEFORE, "Before")
    rows, kept, dropped = before.rows[:ROWS_BEFORE], 0, []
    for index, row in enumerate(rows if link.step.name in _FILTERS else ()):
        if kept < len(after) and repr(row) == repr(after.rows[kept]):
            kept += 1
        else:
            dropped.append(index)
    left = set(after.columns)
    gone = [c for c in before.columns if c not in left] if left & set(before.columns) else []
    reveal = _named(link.step, before)
    look: dict[str, Any] = {"gone": gone, "gone_rows": dropped, "reveal": reveal}
    return sheet(before.columns, rows, _plain, label="Before", **look)


def _counts(link: Link, sample: Sample, before: Sample | None) -> Html:
    def amount(of: Link, held: Sample) -> str:
        return counted(len(held), "record" if of.gives_pipe else "group")

    words = amount(link, sample)
    if link.before and before is not None and not sample.further:
        words = f"{amount(link.before, before)} → {words}"
    basis = f"Made from {sample.basis}. Run uses everything." if sample.basis else ""
    if sample.further and not basis:
        basis = "The sample had none, so the whole input was searched."
    return div(
        "wb-line",
        span("wb-name", words),
        html.badge("sample", "warn") if sample.basis else html.badge("all records", "good"),
        html.badge(f"{sample.trapped:,} trapped", "bad") if sample.trapped else "",
        span("wb-soft", basis),
    )


def _how_read(link: Link) -> Html:
    node, facts = link.result.node, []
    if isinstance(node, nodes.Read):
        with suppress(Exception):  # the preview reports a source that cannot be read
            chunks = partitions_of(node)
            facts = [*node.source.decisions()]
            each = byte_size(node.source.size() / chunks)
            facts.append(("chunks", f"{counted(chunks, 'partition')} of about {each}"))
    columns = [fact for fact in facts if fact[0].startswith("column ")]
    whole = (span("", span("wb-soft", f"{t}: "), w) for t, w in facts if (t, w) not in columns)
    cells = (part for topic, words in columns for part in (span("wb-soft", topic), span("", words)))
    typed = element("details", element("summary", "Column types"), div("wb-facts", *cells))
    return div("", div("wb-read", *whole), typed if columns else "", aria_label="How it is read")


def _suggested(link: Link, sample: Sample, column: Column) -> dict[str, Steps]:
    if not link.gives_pipe:
        return {}
    return suggestions(Field(column, sample, link.result.node), sample.profile(column))


def _offers(link: Link, sample: Sample, column: Column) -> Html:
    step, found, titles = link.step, sample.profile(column), _suggested(link, sample, column)
    chips = (button(("suggest", step.identity, title), title, css="wb-chip") for title in titles)
    about = div("", span("wb-name", column.name), " ", span("wb-soft", found.summary))
    return div("wb-notice", about, div("wb-line", *chips), role="group", aria_label="Next step")
