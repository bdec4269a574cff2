"""Under a join's form: the keys that would match, and the records that find no partner."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from workbench.api.pipe import Pipe
from workbench.builder.model import joins
from workbench.builder.model.building import Link, value_of
from workbench.builder.model.fields import Field, fields_of, mentions
from workbench.builder.model.preview import OTHER_SAMPLE, Sample, sample_of
from workbench.builder.model.steps import Code, Step, leaves
from workbench.builder.panel import button, div, element, span
from workbench.builder.session import Session
from workbench.builder.tabs.slow import Slow
from workbench.builder.tabs.tables import sheet
from workbench.core.wording import counted, percent
from workbench.display import html
from workbench.display.html import Html

ROWS = 4


class JoinGuide:
    def __init__(self, session: Session) -> None:
        self._session = session
        on_step = session.on_step
        panel = session.panel(
            use=on_step(self._use), keep=on_step(self._keep), whole=on_step(self._check_whole)
        )
        self._view = Slow(session, panel)
        self.widget = self._view.widget
        self._other: tuple[object, Pipe[object] | None] = None, None
        self._sampled: tuple[object, Sample, list[Field]] | None = None
        self._proposed: list[joins.Keys] = []
        self._whole: Step | None = None
        """The step whose sample is matched with all of the other side."""
        self.picks_keys = False
        """Set it to have the keys filled in, if they are plain."""

    def other(self) -> Pipe[object] | None:
        """The chain that the selected step is joined to."""
        state = self._session.state
        given, scope = state.step.arguments.get("other"), state.step.scope(state.variables)
        names = given.names if isinstance(given, Code) else ()
        key = given, {name: state.versions.of_value(scope.get(name)) for name in names}
        other = self._other[1] if self._other[0] == key else None
        with suppress(Exception):  # the step's own error will say what is wrong
            other = value_of(given if other is None else other, scope)
        self._other = key, other if isinstance(other, Pipe) else None
        return self._other[1]

    def fields(self) -> list[str]:
        other = self.other()
        if self._sampled and other and self._sampled[0] == self._version(other):
            return [field.name for field in self._sampled[2]]
        return [name for name in (other and other.fields) or () if isinstance(name, str)]

    def _version(self, other: Pipe[object]) -> object:
        return self._session.state.versions.of_value(other)

    def draw(self, lefts: list[Field]) -> None:
        state, left = self._session.state, lefts[0].sample if lefts else None
        if state.step.name != "Pipe.join" or not left or not (other := self.other()):
            return self._view.clear()
        link = state.built.links.get(state.selected)
        link = link if self._session.previews.sample(link) is not None else None
        make = partial(self._made, state.step, link, lefts, other, self._version(other))
        key = state.step, link, left, self._version(other), self._whole
        self._view.show(key, make, div("wb-soft wb-late", "Matching…"))

    def _made(
        self,
        step: Step,
        link: Link | None,
        lefts: list[Field],
        other: Pipe[object],
        version: object,
        cancel: threading.Event,
    ) -> Html:
        if not self._sampled or self._sampled[0] != version:
            try:
                sample = sample_of(other, cancel)
            except Exception:  # the step's own error will say what is wrong
                return Html()
            self._sampled = version, sample, fields_of(other.node, sample)
            self._session.redraw()
        (_, right, rights), left = self._sampled, lefts[0].sample
        self._proposed = proposed = joins.proposals(lefts, rights)
        with self._session.lock:
            if not cancel.is_set() and self.picks_keys:
                self._pick(step, proposed)
        parts = [self._proposals(step, proposed, not right.basis)]
        if link and left:
            head = None if self._whole is step else right
            parts += _matches(step, left, head, joins.unmatched(link, left, head, cancel))
        return div("wb-stack wb-column", *parts)

    def _check_whole(self, _index: int) -> None:
        self._whole = self._session.state.step

    def _pick(self, step: Step, proposed: list[joins.Keys]) -> None:
        """Only where nothing else is as likely."""
        state, self.picks_keys = self._session.state, False
        likely = [keys for keys in proposed if not keys.could_be_chance]
        plain = [keys for keys in likely if keys.same_name] or likely
        if state.step is step and len(plain) == 1 and plain[0] is proposed[0]:
            state.put(state.selected, plain[0].given_to(step), gesture="other")
            self._session.redraw()

    def _use(self, index: int, left: str, right: str) -> None:
        state = self._session.state
        for keys in self._proposed:
            if (keys.left.name, keys.right.name) == (left, right):
                state.put(index, keys.given_to(state.step))

    def _keep(self, index: int) -> None:
        state = self._session.state
        state.put(index, state.step.with_argument("how", "left"))

    def _proposals(self, step: Step, proposed: list[joins.Keys], is_whole: bool) -> Html:
        if not proposed:
            none = "No field has values in common with one of the other side's, in these samples."
            return div("wb-soft", none * ("on" not in step.arguments))
        chips = (
            button(
                ("use", step.identity, keys.left.name, keys.right.name),
                f"{keys.left.name} = {keys.right.name}" + f" ({percent(keys.share)})" * is_whole,
                css="wb-chip wb-whole",
                aria_pressed=keys.given_to(step).arguments == step.arguments or "false",
            )
            for keys in proposed
        )
        label = "Keys that match"
        return div("wb-line", span("wb-soft", label), *chips, role="group", aria_label=label)


def _matches(step: Step, left: Sample, right: Sample | None, lost: Sample) -> Iterator[Html]:
    whose = "the sample's " * bool(left.basis) + counted(len(left), "record")
    words = f"{percent(1 - len(lost) / len(left))} of {whose} have a match"
    if lost and right is not None and right.basis:
        among = span("wb-grow", f"{words} among the other side's first {OTHER_SAMPLE:,}.")
        yield div("wb-line", among, button(("whole", step.identity), "Look through all of it"))
        return
    words += "."
    if not lost:
        yield div("", html.badge("matched", "good"), words)
        return
    drops = step.arguments.get("how", "inner") in ("inner", "right", "semi")
    fate = "that this join drops" if drops else "that an inner join would drop"
    keep = button(("keep", step.identity), "Keep them: left join")
    is_inner = step.arguments.get("how", "inner") == "inner"
    yield div(
        "wb-line", html.badge(f"{len(lost):,} unmatched", "warn"), words, keep if is_inner else ""
    )
    texts = [str(one) for one in leaves(Step(step.name, {"on": step.arguments["on"]}))]
    columns = sorted(
        lost.columns, key=lambda c: not any(mentions(t, c.name) or repr(c.name) in t for t in texts)
    )
    table = sheet(
        columns, lost.rows[:ROWS], lambda _, c: span("wb-name", c.name), label="Unmatched"
    )
    yield element("details", element("summary", f"The records {fate}"), table)
