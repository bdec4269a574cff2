"""Under a form: the step's error, and the edits that mend it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from functools import partial

from workbench.builder.model import fixes
from workbench.builder.model.building import Problem, Unfinished
from workbench.builder.model.catalog import form_of
from workbench.builder.model.messages import worded
from workbench.builder.model.state import State
from workbench.builder.panel import button, div, span
from workbench.builder.session import Session
from workbench.core.errors import RecordError, UnknownFieldError
from workbench.display import html
from workbench.display.html import Html


class Trouble:
    def __init__(self, session: Session) -> None:
        self._session, self._lane = session, session.lane()
        self.widget = session.panel(fix=self._fix, select=session.on_step(session.show_step))
        self._asked: object = None
        self._offers: dict[str, fixes.Offer] = {}
        """Those that have been tried on the sample, and work."""

    def draw(self) -> None:
        problem, state = self._session.problem, self._session.state
        is_own = problem and problem.at == state.selected
        failed = (
            problem if problem and is_own and not isinstance(problem.error, Unfinished) else None
        )
        if (failed, state.steps) != self._asked:
            self._asked, self._offers = (failed, state.steps), {}
            self._lane.cancel()
            if failed:
                self._lane.start(partial(self._try, state.trying(state.steps), failed))
        if failed:
            ways = div("wb-line", *(button(("fix", title), title) for title in self._offers))
            parts = *_explained(state, failed), ways if self._offers else ""
            self.widget.show(div("wb-notice wb-error", *parts, role="alert"))
        elif problem and problem.at < state.selected:
            title = form_of(state.steps[problem.at].name).title
            go = button(("select", state.steps[problem.at].identity), f"Go to {title}")
            words = span("wb-grow", f"The chain stops earlier, at {title}.")
            self.widget.show(div("wb-notice wb-caution", div("wb-line", words, go)))
        elif problem and problem.at > state.selected and isinstance(problem.error, Unfinished):
            step = state.steps[problem.at]
            label = f"Next: fill in {form_of(step.name).title}"
            self.widget.show(
                div("", button(("select", step.identity), label, css="wb-button wb-primary"))
            )
        else:
            self.widget.show()

    def _try(self, state: State, problem: Problem, cancel: threading.Event) -> None:
        offers = fixes.working(state, problem, self._session.previews, cancel)
        with self._session.lock:
            if offers and not cancel.is_set():
                self._offers = {offer.title: offer for offer in offers}
                self.draw()

    def _fix(self, title: str) -> None:
        session = self._session
        if offer := self._offers.get(title):
            from_run = session.runner.problem(session.state.built)
            session.state.change(offer.steps, offer.at)
            if from_run:
                session.run()


def _explained(state: State, problem: Problem) -> Iterator[Html]:
    """The error without the step's name, which its place already gives."""
    index, error = problem
    if isinstance(error, UnknownFieldError) and error.choices:
        side = fixes.lacking_side(state, index, error)
        whose = {
            "left": "The records so far have no field",
            "right": "The other side has no field",
            None: "No record has a field",
        }[side]
        pairing = "Pick its key under “Right on”." * (side == "right")
        story = pairing or fixes.fate(state, index, str(error.name))[0]
        yield div("", f"{whose} named {error.name!r}. {story}")
    elif isinstance(error, RecordError) and error.__cause__ is not None:
        yield div("wb-name", _sentence(worded(error.__cause__)))
        blank = fixes.missing_fields(state.steps[index], error)
        missing = " and ".join(blank)
        where = f" ({error.location})" if error.location else ""
        yield div("", f"On this record{where}" + f", which has no {missing}" * bool(missing) + ":")
        record = error.record
        if isinstance(record, dict):
            record = dict.fromkeys(blank) | record
        yield html.table([record])
    else:
        yield div("", _sentence(worded(error).removeprefix(f"{getattr(error, 'step', '')}: ")))


def _sentence(message: str) -> str:
    """The product's own messages go on from a step's name; a file's name keeps its case."""
    is_prose = message.startswith(("no ", "it ", "the ", "in ", "a "))
    return message[0].upper() + message[1:] if is_prose else message
