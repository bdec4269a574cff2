"""The builder's static form, which is what a notebook shows when it is opened with no kernel.

nbval compares its text with what the cell gives when it runs again. So until the chain is edited,
that text depends on the cell alone, and whatever Run adds is stored as pictures.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from IPython.core.getipython import get_ipython

from workbench.builder.keeper import PAUSE_SECONDS, Cell
from workbench.builder.model.building import Built
from workbench.builder.model.runner import Outcome
from workbench.builder.model.saving import saved
from workbench.builder.model.steps import Steps
from workbench.builder.session import Session
from workbench.core.errors import WorkbenchError
from workbench.diagnose.compare.steps import calls_python
from workbench.display import html
from workbench.display.run import answer
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.plan import nodes

SETTLE_SECONDS = 0.7
"""It waits for a pause, so that its pictures never delay what is on screen."""
MAX_CODE = 10_000
"""Longer code is mostly data, which does not belong in a notebook's outputs."""
UNASKED_BYTES, UNASKED_BYTES_WITH_PYTHON = 64 << 20, 64 << 10
"""The most input whose answer is computed before Run is pressed. A function may be slow."""

_KEPT = "The builder needs a running kernel: run this cell. Its chain was:"
# With no kernel, the widget above would be a dead copy, or say "model not found".
_STYLE = (
    ".jp-OutputArea-child:has(+ .jp-OutputArea-child .wb-snapshot)"
    ":not(:has(.wb-builder:not(.jupyter-widgets-disconnected))){display:none}"
)


class Snapshot:
    """Ordinary outputs under the widget. The live builder's styles hide them."""

    def __init__(self, session: Session, cell: Cell) -> None:
        self._session, self._cell, self._lane = session, cell, session.lane()
        self._opened, self._as_opened = session.state.steps, session.state.built
        self._first_answer: html.Html | None = None
        """What the cell itself gives, whatever has become of its variables and files since."""
        self._outputs: list[list[Any]] = []
        """Each time that it was displayed: the handles of its text and of two pictures."""
        self._drawn: object = None

    def _now(self) -> tuple[Steps, Built, Outcome | None]:
        state = self._session.state
        return state.steps, state.built, self._session.runner.current(state.built)

    def display(self) -> None:
        from IPython.display import display

        _, built, _ = now = self._now()
        # nbval and nbconvert see no later update, so for them the answer is computed at once.
        headless = _is_headless()
        if headless:
            self._first_answer = _answer(built, None, threading.Event())
        bundles = [_bundle(_outline(built), self._first_answer), {}, {}]
        self._cell.outputs = []
        handles = [display(one, raw=True, display_id=True) for one in bundles]  # type: ignore[no-untyped-call]
        html.show_style(_STYLE)
        if all(handles):
            self._outputs.append(handles)
        self._drawn = now if headless else None
        self.draw()

    def draw(self) -> None:
        if self._outputs and (now := self._now()) != self._drawn:
            self._drawn = now
            self._lane.start(partial(self._update, *now))

    def _update(
        self, steps: Steps, built: Built, outcome: Outcome | None, cancel: threading.Event
    ) -> None:
        if cancel.wait(PAUSE_SECONDS):
            return
        code = _outline(self._as_opened)
        if edited := steps != self._opened:
            code = saved(steps, built, self._session.state.variables).text if steps else ""
            code = _outline(built) if len(code) > MAX_CODE else code
        self._publish(_bundle(code, None if edited else self._first_answer), [], cancel)
        if cancel.wait(SETTLE_SECONDS):
            return
        as_opened = not edited and not built.changed_since(self._as_opened)
        if as_opened and self._first_answer is None:
            self._first_answer = _answer(built, outcome, cancel)
        shown = None if edited else self._first_answer
        figures: list[Callable[[], Any]] = []
        if outcome:
            run = outcome.run
            if edited:
                shown = html.Html(run._repr_html_())
            elif shown is None or not as_opened:
                figures.append(run.plot_answer)
            figures += [*(s.plot for s in run.skewed or run.shuffles), run.plot_timeline]
        self._publish(_bundle(code, shown), figures[:2], cancel)

    def _publish(
        self, text: dict[str, str], figures: list[Callable[[], Any]], cancel: threading.Event
    ) -> None:
        # Without its text/plain, nothing of a picture is compared.
        pictures = [html.figure_output(draw()) for draw in figures]
        outputs = [({"image/png": data["image/png"]}, size) for data, size in pictures]
        outputs = [(text, {}), *outputs, ({}, {}), ({}, {})][:3]
        if cancel.is_set() or outputs == self._cell.outputs:
            return
        self._cell.outputs = list(outputs)
        for handles in self._outputs:  # for front ends other than JupyterLab
            for handle, (data, metadata) in zip(handles, outputs, strict=True):
                handle.update(data, metadata=metadata, raw=True)


def _is_headless() -> bool:
    """Whether a program runs the notebook. Unlike JupyterLab, it can answer no `input()`."""
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is not None and not kernel.get_parent().get("content", {}).get("allow_stdin")


def _outline(built: Built) -> str:
    """The chain's repr, which holds no paths."""
    return repr(built.longest.result) if built.longest else ""


def _answer(built: Built, outcome: Outcome | None, cancel: threading.Event) -> html.Html | None:
    """The first records and the fingerprint of them all, for a chain that is quick to run."""
    if built.problem or built.longest is None:
        return None
    end = built.longest.result.node
    plan = nodes.upstream(end)
    limit = UNASKED_BYTES_WITH_PYTHON if any(map(calls_python, plan)) else UNASKED_BYTES
    with suppress(WorkbenchError):  # the preview or a run reports it
        if sum(node.source.size() for node in plan if isinstance(node, nodes.Read)) <= limit:
            options = Options(measure=True, cancel=cancel)
            result = outcome.run.result if outcome else evaluate(end, options=options)[0][0]
            return answer(result, end)
    return None


def _bundle(code: str, shown: html.Html | None) -> dict[str, str]:
    parts = [html.note(_KEPT if code else "An empty chain.")]
    parts += [html.code_block(code)] * bool(code)
    markup = html.tag("div", html.block(*parts, shown or ""), css="wb-snapshot")
    return {"text/html": str(markup), "text/plain": code or "An empty chain."}
