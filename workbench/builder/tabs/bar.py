"""The tabs. Only the one on show is drawn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from workbench.builder.model.catalog import form_of
from workbench.builder.panel import button, div, element, span
from workbench.builder.session import Session
from workbench.builder.tabs.insight import CodeTab, CompareTab, TraceTab
from workbench.builder.tabs.preview import PreviewTab
from workbench.builder.tabs.result import ResultTab
from workbench.builder.tabs.shuffle import ShuffleTab, SkewTab
from workbench.builder.widgets import classed, show_only, stack
from workbench.display.html import Html
from workbench.engine.options import Progress

_AFTER_A_RUN = {
    "Result": "Run the chain on all of its input to see the answer.",
    "Shuffle": "Run the chain to see what each mapper sends to each reducer.",
    "Skew": "Run the chain to see whether some reducer gets too much, and why.",
    "Compare": "Run the chain to check its answer against one machine's.",
}


class Tabs:
    def __init__(self, session: Session, screens: Sequence[Any]) -> None:
        """`screens` are the widgets that the Preview tab has above its records."""
        self._session = session
        self._makers: dict[str, Callable[[Session], Any]] = {
            "Preview": PreviewTab,
            "Result": ResultTab,
            "Shuffle": ShuffleTab,
            "Skew": SkewTab,
            "Compare": CompareTab,
            "Trace": TraceTab,
            "Code": CodeTab,
        }
        self._pages: dict[str, Any] = {}
        self._bar = session.panel(tab=self._turn_to)
        self._notice = session.panel(run=session.run, select=session.on_step(session.show_step))
        self._page = stack(self._notice, *screens, css="wb-page")
        self.widget = stack(self._bar, self._page, css="wb-tabs")

    def _turn_to(self, name: str) -> None:
        self._session.screen, self._session.tab = "step", name

    def draw(self) -> None:
        session, name = self._session, self._session.tab
        if not session.state.steps:
            self._notice.show()
            self._show(None)
            return
        outcome = session.runner.outcome
        outdated = outcome is not None and not session.runner.current(session.state.built)
        self._bar.show(
            div("wb-tabbar", *(self._tab(n, outdated) for n in self._makers), role="tablist")
        )
        measured = name in _AFTER_A_RUN
        if (stages := session.runner.progress) is not None:
            self._notice.show(_progress(list(stages.values())))
        else:
            self._notice.show(self._state_of_run(name, outdated) if measured else "")
        ready = outcome is not None or not measured
        if ready:
            if name not in self._pages:
                self._pages[name] = self._makers[name](session)
                self._page.children += (classed(self._pages[name].widget, "wb-hidden"),)
            self._pages[name].draw(*[outcome] * measured)
        for other, each in self._pages.items():
            faded = outdated and other in _AFTER_A_RUN
            (each.widget.add_class if faded else each.widget.remove_class)("wb-faded")
        self._show(name if ready and session.screen == "step" else None)

    def _show(self, name: str | None) -> None:
        show_only({other: page.widget for other, page in self._pages.items()}, name)

    def _tab(self, name: str, outdated: bool) -> Html:
        stale = outdated and name in _AFTER_A_RUN
        return button(
            ("tab", name),
            name,
            span("wb-dot") if stale else "",
            css="wb-tab",
            role="tab",
            title="Out of date" if stale else None,
            aria_selected=name == self._session.tab or "false",
        )

    def _state_of_run(self, name: str, outdated: bool) -> Html:
        runner, state = self._session.runner, self._session.state
        if problem := runner.problem(state.built):
            step = state.steps[problem.at]
            words = span("wb-grow", f"The last run failed at {form_of(step.name).title}.")
            see = button(("select", step.identity), "See the error")
            return div("wb-notice wb-error", div("wb-line", words, see), role="status")
        if runner.outcome and not outdated:
            return Html()
        said = None
        if runner.outcome:
            changed = state.built.changed_since(runner.outcome.built)
            verb = "have" if len(changed) > 1 else "has"
            said = f"Out of date: {' and '.join(changed)} {verb} changed since this run."
        line = div(
            "wb-line", span("wb-grow", said or _AFTER_A_RUN[name]), button(("run",), "Run now")
        )
        return div("wb-notice" + " wb-caution" * outdated, line, role="status")


def _progress(stages: list[Progress]) -> Html:
    rows = [
        div(
            "wb-line",
            element("progress", value=done, max=max(total, 1), aria_label=f"Stage {stage + 1}"),
            span("wb-name", f"Stage {stage + 1}"),
            span("", f"{done:,} of {total:,}"),
            span("wb-soft wb-grow wb-clipped", label),
        )
        for stage, label, done, total in stages[-4:]
    ]
    starting = div("wb-line", element("progress", aria_label="Starting"), "Starting…")
    return div("wb-notice wb-progress", *rows or [starting])
