"""The tabs that compare a chain with one machine, trace it, and show it as code."""

from __future__ import annotations

import ast
import threading
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from workbench.api.pipe import Pipe
from workbench.builder.model.building import Built, value_of
from workbench.builder.model.messages import worded
from workbench.builder.model.preview import SAMPLE
from workbench.builder.model.runner import Outcome
from workbench.builder.model.saving import Saved, opened, saved
from workbench.builder.model.steps import Code
from workbench.builder.panel import button, div, element, span
from workbench.builder.session import Session
from workbench.builder.tabs.slow import Slow
from workbench.builder.widgets import control, push_button, replace_children, row, stack
from workbench.core.errors import UsageError
from workbench.core.wording import listed
from workbench.display import html
from workbench.display.html import Html
from workbench.engine.options import Options


class CompareTab:
    """Compares when it is first looked at, since one machine may take a while."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._stopped: object = None
        self._view = Slow(session, session.panel(stop=self._stop, again=self._again))
        self._expected = control(
            widgets.Text,
            "Or compare with your own result",
            "wb-typed wb-grow wb-on-enter",
            placeholder="a variable of the notebook: a list, a dict or a DataFrame",
        )
        self._expected.observe(session.action(lambda _change: self._again()), "value")
        self.widget = stack(self._view.widget, row(self._expected))

    def _stop(self) -> None:
        self._stopped = self._session.runner.outcome
        self._view.clear(div("wb-line", "Stopped.", button(("again",), "Compare")))

    def _again(self) -> None:
        self._stopped = None
        self._session.state.refresh()
        self._view.clear()

    def draw(self, outcome: Outcome) -> None:
        state, expected = self._session.state, Code(self._expected.value.strip())
        if outcome is not self._session.runner.current(state.built):
            # It would compare other data than the run had.
            return self._view.clear()
        if self._stopped is outcome:
            return
        waiting = div(
            "wb-line",
            element("progress", aria_label="Comparing"),
            "Running it on the workers and on one machine…",
            button(("stop",), "Stop"),
        )
        versions = {
            name: state.versions.of_value(state.variables.get(name)) for name in expected.names
        }
        compare = partial(self._compare, outcome.run.pipe, expected)
        self._view.show((outcome, expected, versions), compare, waiting)

    def _compare(self, pipe: Pipe[Any], expected: Code, cancel: threading.Event) -> Html:
        from workbench.display.comparison import NOT_GIVEN, compare

        own = value_of(expected, self._session.state.variables) if expected.text else NOT_GIVEN
        verdict = Html(compare(pipe, own, Options(cancel=cancel)).html())
        self._session.refresh()  # a file may have changed meanwhile
        return html.join([verdict, button(("again",), "Compare again")])


class TraceTab:
    """Follows the chain as it is now, with no run needed."""

    def __init__(self, session: Session) -> None:
        self._session, self._lane = session, session.lane()
        self._key = control(
            widgets.Text,
            "Follow one key",
            "wb-typed wb-inline wb-key wb-on-enter",
            placeholder="optional",
        )
        self._key.observe(session.action(lambda _change: None), "value")
        self._note, self._holder = (
            session.panel(stop=self._stop, again=self._again),
            stack(css="wb-trace"),
        )
        self.widget = stack(row(self._key), self._note, self._holder)
        self._drawn: object = None

    def _stop(self) -> None:
        if self._lane.busy:
            self._lane.cancel()
            self._note.show(div("wb-line", "Stopped.", button(("again",), "Trace")))

    def _again(self) -> None:
        self._drawn = None

    def draw(self) -> None:
        built, key = self._session.state.built, self._key.value.strip()
        link = built.longest
        drawn, self._drawn = self._drawn, (link, key)
        if drawn == self._drawn:
            return
        replace_children(self._holder, [])
        waiting = div("wb-line wb-late", "Tracing…", button(("stop",), "Stop"))
        self._note.show(waiting if link else "")
        if link:
            head = None if key else self._session.previews.on_sample(built)
            note = (
                f"Traced within the first {SAMPLE:,} records. Name a key to follow it through all."
            )
            pipe = link.result if head is None else head
            self._lane.start(partial(self._trace, pipe, key, "" if head is None else note))

    def _trace(self, pipe: Pipe[Any], key: str, note: str, cancel: threading.Event) -> None:
        from workbench.display.trace import NOT_GIVEN, trace

        try:
            wanted = _literal(key) if key else NOT_GIVEN
            traced = trace(pipe, wanted, options=Options(cancel=cancel))
            with self._session.lock:
                if not cancel.is_set():
                    replace_children(self._holder, [traced.widget()])
                    self._note.show(div("wb-soft", note))
        except Exception as error:
            if not cancel.is_set():
                self._note.show(div("wb-notice wb-error", worded(error), role="alert"))


def _literal(text: str) -> Any:
    """`UA` is text; `7`, `'7'` and `('UA', 7)` mean what they do in Python."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


class CodeTab:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._code = session.panel()
        self._name = control(widgets.Text, "Chain file", "wb-typed wb-short", value="chain.py")
        self._said = session.panel(replace=lambda name: self._save(Path(name), replace=True))
        save = push_button("Save chain", session.action(lambda: self._save(self._path())))
        reopen = push_button("Open chain", session.action(self._open))
        self.widget = stack(self._code, row(self._name, save, reopen), self._said)
        self._drawn: Built | None = None
        self._written: dict[Path, str] = {}
        """What was last saved to each file. Anything else is replaced only on request."""

    def _saved(self) -> Saved:
        state = self._session.state
        return saved(state.steps, state.built, state.variables)

    def draw(self) -> None:
        drawn, self._drawn = self._drawn, self._session.state.built
        if drawn is self._drawn:
            return
        copy = element("button", "Copy", css="wb-button wb-copy", type="button", data_copy="pre")
        text, lacking = self._saved()
        caution = (
            f"{listed(lacking, 10)} cannot be written out. Define "
            f"{'them' if len(lacking) > 1 else 'it'} before running or opening this code."
        )
        self._code.show(
            div("wb-notice wb-caution", caution) if lacking else "",
            div("wb-listing", highlighted(text), copy),
        )

    def _path(self) -> Path:
        if not (name := self._name.value.strip()):
            raise UsageError("Give the file a name.")
        return Path(name.removesuffix(".py") + ".py").expanduser()

    def _save(self, path: Path, replace: bool = False) -> None:
        text = self._saved().text
        ours = self._written.get(path.resolve(), text).encode()
        if path.exists() and not replace and path.read_bytes() != ours:
            ask = (
                span("wb-grow", f"{path} holds something else."),
                button(("replace", str(path)), "Replace it"),
            )
            return self._said.show(div("wb-notice wb-caution", div("wb-line", *ask), role="alert"))
        draft = path.with_name(f".{path.name}.partial")
        draft.write_bytes(text.encode())
        draft.replace(path)
        self._written[path.resolve()] = text
        self._said.show(div("", html.badge("saved", "good"), str(path), role="status"))

    def _open(self) -> None:
        path, state = self._path(), self._session.state
        text = path.read_bytes().decode()
        state.open(opened(text, state.variables))
        self._said.show(div("", html.badge("opened", "good"), str(path), role="status"))


def highlighted(code: str) -> Html:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers.python import PythonLexer

    if len(code) > 50_000:  # mostly data, which would take seconds to colour
        return html.tag("pre", code, css="wb-code wb-source-code")
    spans = highlight(code, PythonLexer(), HtmlFormatter(nowrap=True))
    return html.tag("pre", Html(spans), css="wb-code wb-source-code")
