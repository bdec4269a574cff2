"""The chain as cards, in stages with the shuffles between them."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.builder.model.building import Built, Unfinished
from workbench.builder.model.catalog import form_of
from workbench.builder.model.crossings import Crossing, crossings
from workbench.builder.model.spelling import gist, variables_read
from workbench.builder.model.steps import Step
from workbench.builder.panel import button, div, element, icon, span
from workbench.builder.session import Session
from workbench.core.wording import counted
from workbench.display.html import Html


class ChainView:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._built: Built | None = None
        self._crossings: dict[int, Crossing] = {}
        self._gists: dict[Step, str] = {}
        self._values: dict[int, str] = {}
        state, on_step = session.state, session.on_step
        self.widget = session.panel(
            select=on_step(session.show_step),
            move=on_step(state.move),
            toggle=on_step(state.toggle),
            remove=on_step(state.remove),
            insert=on_step(lambda _index: session.show("palette", focus=True)),
            append=self._append,
        )

    def _append(self) -> None:
        if steps := self._session.state.steps:
            self._session.state.select(len(steps) - 1)
            self._session.show("palette", focus=True)

    def draw(self) -> None:
        state = self._session.state
        if not state.steps:
            return self.widget.show()
        if state.built is not self._built:
            self._built, self._crossings = state.built, crossings(state.built)
            self._gists = {step: self._gists.get(step) or gist(step) for step in state.steps}
            self._values = {i: variables_read(link) for i, link in state.built.links.items()}
        measured = self._session.runner.current(state.built)
        samples = map(self._session.previews.sample, state.built.links.values())
        partial = any(sample is not None and sample.basis for sample in samples)
        counts = "Counts are of the last run." if measured else "Counts are of a sample." * partial
        self.widget.show(
            div("wb-steps", *self._stages(), role="group", aria_label="Steps"),
            button(("append",), icon("plus"), " Add step", css="wb-button wb-add"),
            element("p", counts, css="wb-soft", style="margin:6px 2px 0"),
        )

    def _stages(self) -> Iterator[Html]:
        state, stage = self._session.state, 1
        yield div("wb-caps", "Stage 1")
        for index in range(len(state.steps)):
            crossing = self._crossings.get(index)
            if crossing:
                yield _marker(crossing)
            if crossing and crossing.shuffles:
                stage += 1
                yield div("wb-caps", f"Stage {stage}")
            yield self._card(index)

    def _card(self, index: int) -> Html:
        session = self._session
        step, problem = session.state.steps[index], session.problem
        selected = index == session.state.selected
        stops = problem is not None and problem.at == index
        failed = stops and problem is not None and not isinstance(problem.error, Unfinished)
        status = "error" if failed else "to fill in" if stops else self._count(index)
        face = button(
            ("select", step.identity),
            span("wb-name", form_of(step.name).title),
            span("wb-soft wb-count", status if step.enabled else "off"),
            span("wb-mono", self._gists[step]),
            span("wb-mono wb-values", values) if (values := self._values.get(index)) else "",
            css="wb-plain",
            aria_current="step" if selected else None,
        )
        marks = {"wb-selected": selected, "wb-failed": failed, "wb-off": not step.enabled}
        css = " ".join(["wb-step", *(mark for mark, holds in marks.items() if holds)])
        return div(css, face, self._tools(index) if selected else "")

    def _count(self, index: int) -> str:
        session = self._session
        link = session.state.built.links.get(index)
        if link is None:
            return ""
        if outcome := session.runner.current(session.state.built):
            by_step = {ran.step: count for ran, count in outcome.counts.items()}
            return f"{by_step[link.step]:,}" if link.step in by_step else ""
        sample = session.previews.sample(link)
        if sample is None or sample.searching:
            return "" if session.previews.problem(session.state.built) else "…"
        return f"{len(sample):,}" if link.gives_pipe else counted(len(sample), "group")

    def _tools(self, index: int) -> Html:
        state = self._session.state

        def tool(action: tuple[object, ...], picture: str, label: str, able: bool = True) -> Html:
            action = (action[0], state.step.identity, *action[1:])
            look = {"title": label, "aria_label": label}
            return button(action, icon(picture), css="wb-tool", disabled=not able, **look)

        tools = [tool(("insert",), "plus", "Insert a step after this")]
        if index:
            tools += [
                tool(("move", -1), "up", "Move up", state.can_move(index, -1)),
                tool(("move", 1), "down", "Move down", state.can_move(index, 1)),
                tool(("toggle",), "power", "Switch off" if state.step.enabled else "Switch on"),
                tool(("remove",), "remove", "Remove step"),
            ]
        return div("wb-tools", *tools)


def _marker(crossing: Crossing) -> Html:
    return div("wb-shuffle", icon("shuffle"), crossing.words, title=crossing.help)
