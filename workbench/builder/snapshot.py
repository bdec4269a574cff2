"""The builder's static form, which is what a notebook shows when it is opened with no kernel."""

from __future__ import annotations

import threading
from typing import Any

from workbench.builder.model.building import Built
from workbench.builder.model.runner import Outcome
from workbench.builder.model.saving import saved
from workbench.builder.model.steps import Steps
from workbench.builder.session import Session
from workbench.display import html

SETTLE_SECONDS = 0.7
"""It waits for a pause, so that its pictures never delay what is on screen."""
MAX_CODE = 10_000
"""Longer code is mostly data, which does not belong in a notebook's outputs."""

_KEPT = "The builder needs a running kernel. Running this cell starts it afresh. Its chain was:"
# In place of the widget above, a notebook with no kernel would say "model not found".
_STYLE = html.Html(
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child .wb-snapshot)"
    ":not(:has(.wb-builder)){display:none}</style>"
)


class Snapshot:
    """An ordinary output under the widget. The live builder's styles hide it."""

    def __init__(self, session: Session) -> None:
        self._session, self._lane = session, session.lane()
        self._handles: list[Any] = []
        self._drawn: object = None
        self._pictures: tuple[Outcome, html.Html] | None = None

    def _now(self) -> tuple[Steps, Built, Outcome | None]:
        state = self._session.state
        return state.steps, state.built, self._session.runner.current(state.built)

    def display(self) -> None:
        from IPython.display import display

        steps, built, _ = self._now()
        # nbval compares this first form, so it has the chain's repr, which holds no paths.
        outline = repr(built.longest.result) if built.longest else ""
        bundle = self._bundle(outline, None)
        if handle := display(bundle, raw=True, display_id=True):  # type: ignore[no-untyped-call]
            self._handles.append(handle)
        self._drawn = steps, built, None
        self.draw()

    def draw(self) -> None:
        now = self._now()
        if not self._handles or now == self._drawn:
            return
        steps, built, outcome = self._drawn = now

        def update(cancel: threading.Event) -> None:
            if not cancel.wait(SETTLE_SECONDS):
                code = saved(steps, built, self._session.state.variables).text if steps else ""
                if len(code) > MAX_CODE and built.longest:
                    code = repr(built.longest.result)
                bundle = self._bundle(code, outcome)
                for handle in self._handles:
                    handle.update(bundle, raw=True)

        self._lane.start(update)

    def _bundle(self, code: str, outcome: Outcome | None) -> dict[str, str]:
        parts = [_STYLE, html.note(_KEPT if code else "Run this cell to use the builder.")]
        if code:
            parts.append(html.code_block(code))
        if outcome:
            if not self._pictures or self._pictures[0] is not outcome:
                self._pictures = outcome, outcome.run.html()
            parts.append(self._pictures[1])
        markup = html.tag("div", html.block(*parts), css="wb-snapshot")
        return {"text/html": str(markup), "text/plain": code or "An empty chain."}
