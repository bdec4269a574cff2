"""The tabs that show a run's shuffles, and their skew with what to do about it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

from workbench.builder.model.runner import Outcome
from workbench.builder.model.steps import steps_of
from workbench.builder.panel import button, div, span
from workbench.builder.session import Session
from workbench.builder.tabs.slow import Slow
from workbench.builder.widgets import stack
from workbench.core.wording import bare, counted, percent
from workbench.diagnose.skew.remedies import Remedy
from workbench.display import html
from workbench.display.axis_values import is_number
from workbench.display.html import Html
from workbench.display.load_bars import KeyColours, segments
from workbench.display.shuffle import Shuffle
from workbench.engine.measurements import ReducerLoad

LISTED_KEYS = 100
MAX_BARS = 500
_BAR_PIXELS = 128
_NO_SHUFFLE = "This chain has no shuffle: every record stays in its own partition."


class _OneShuffle:
    """A tab about one shuffle at a time: at first, the most telling."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._outcome: Outcome | None = None
        self._index = 0
        self._reducer: int | None = None

    def _choose(self, index: int) -> None:
        self._index, self._reducer = index, None

    def _shuffle(self, outcome: Outcome) -> Shuffle | None:
        shuffles = outcome.run.shuffles
        if outcome is not self._outcome or self._index >= len(shuffles):
            self._outcome = outcome
            self._choose(next((i for i, s in enumerate(shuffles) if s.skew.cause), 0))
        return shuffles[self._index] if shuffles else None

    def _chooser(self, outcome: Outcome) -> Html:
        chips = (
            button(
                ("shuffle", index),
                f"{index + 1}. {shuffle.title}",
                css="wb-chip",
                title=shuffle.title,
                aria_pressed=index == self._index or "false",
            )
            for index, shuffle in enumerate(outcome.run.shuffles)
        )
        return div("wb-line wb-chips wb-shuffles", span("wb-soft", "Shuffle"), *chips)


class ShuffleTab(_OneShuffle):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._head = session.panel(shuffle=self._choose)
        self._picture = Slow(session)
        self._foot = session.panel(lose=lambda: session.run(lose_worker=True))
        self.widget = stack(self._head, self._picture.widget, self._foot)

    def draw(self, outcome: Outcome) -> None:
        shuffle, run = self._shuffle(outcome), outcome.run
        joins = (html.text("Join: ", join.sentence) for join in run.joins[:6])
        if shuffle:
            self._head.show(self._chooser(outcome), html.text(shuffle.summary), *joins)
            self._picture.show(shuffle, lambda _: html.image(shuffle.plot_matrix()))
        else:
            self._head.show(html.text(_NO_SHUFFLE), *joins)
            self._picture.clear()
        self._foot.show(
            *(html.text(html.badge("redone", "good"), words) for words in run.recoveries[:3]),
            button(("lose",), "Run again and lose a worker"),
        )


class SkewTab(_OneShuffle):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._extra: str | None = None
        self._offered: tuple[Outcome | None, dict[str, Remedy]] = None, {}
        self._loads = session.panel(shuffle=self._choose, reducer=self._pick)
        self._advice = Slow(session, session.panel(remedy=self._apply))
        self._change = Slow(session)
        self._extras = session.panel(extra=self._show_extra)
        self._more = Slow(session)
        self.widget = stack(
            self._change.widget, self._loads, self._advice.widget, self._extras, self._more.widget
        )

    def _pick(self, reducer: int) -> None:
        self._reducer = None if reducer == self._reducer else reducer

    def _show_extra(self, name: str) -> None:
        self._extra = None if name == self._extra else name

    def _apply(self, change: str) -> None:
        """Put the remedy in the chain and run it. Steps that are switched off stay."""
        session, (outcome, offered) = self._session, self._offered
        if outcome and outcome is session.runner.current(session.state.built) and change in offered:
            session.state.adopt(steps_of(offered[change].pipe))
            session.run(before=outcome.run)

    def draw(self, outcome: Outcome) -> None:
        shuffle, run = self._shuffle(outcome), outcome.run
        if outcome.before is None:
            self._change.clear()
        else:
            self._change.show(outcome, lambda _: _before_and_after(outcome))
        if shuffle is None:
            self._loads.show(html.text(_NO_SHUFFLE))
            self._extras.show()
            self._advice.clear()
            return self._more.clear()
        self._loads.show(self._chooser(outcome), shuffle.verdict(), *self._picture(shuffle))
        self._advice.show(shuffle, partial(self._remedies, outcome, self._index), waiting="")
        extras = {
            "Keys by rank": lambda _: html.image(shuffle.plot_keys()),
            "Input chunks": lambda _: html.image(shuffle.plot_chunks()),
            "Timeline of tasks": lambda _: html.image(run.plot_timeline()),
            "With more machines": lambda _: run.scale().html(),
        }
        chips = (
            button(
                ("extra", name), name, css="wb-chip", aria_pressed=name == self._extra or "false"
            )
            for name in extras
        )
        self._extras.show(div("wb-line", span("wb-soft", "Also see"), *chips))
        if self._extra:
            self._more.show((shuffle, self._extra), extras[self._extra])
        else:
            self._more.clear()

    def _picture(self, shuffle: Shuffle) -> Iterator[Html]:
        loads = shuffle.log.reducers
        busiest = sorted(range(len(loads)), key=lambda i: -loads[i].records)[:MAX_BARS]
        tallest = max(shuffle.largest_load, 1)
        which = f"the busiest {MAX_BARS}" if len(loads) > MAX_BARS else "each"
        yield div("wb-caps", f"Records received by {which} reducer")
        bars = (
            _bar(
                i, loads[i], shuffle.colours, tallest, i == self._reducer, labelled=len(loads) <= 16
            )
            for i in sorted(busiest)
        )
        yield div("wb-loads", *bars, role="group", aria_label="Load of each reducer")
        if self._reducer is None or self._reducer >= len(loads):
            yield div("wb-soft", "Pick a reducer to list its keys.")
        else:
            yield _keys(self._reducer, loads[self._reducer])

    def _remedies(self, outcome: Outcome, index: int, cancel: threading.Event) -> Html:
        if not outcome.run.shuffles[index].skew.cause:
            return Html()
        advice = outcome.run.advise()
        offered = [remedy for remedy in advice if remedy.shuffle == index]
        if not cancel.is_set():
            self._offered = outcome, {remedy.change: remedy for remedy in offered}
        rows = (
            div(
                "wb-remedy",
                button(("remedy", remedy.change), "Apply", aria_label=f"Apply: {remedy.title}"),
                div(
                    "",
                    div("", span("wb-name", remedy.title), " ", html.code(remedy.change)),
                    div("wb-soft", remedy.sentence),
                ),
            )
            for remedy in offered
        )
        title = div("wb-caps", "What would help" if offered else "No change of setting would help")
        return html.join([title, *rows, *map(html.note, advice.notes)])


def _before_and_after(outcome: Outcome) -> Html:
    assert outcome.before
    verdict = html.text(html.badge("same answer", "good"), "The answer held.")
    if change := outcome.change_of_answer():
        sides = (
            html.join([html.heading(title), html.table(records[:5], total=len(records))])
            for title, records in (("Before", change.left), ("After", change.right))
        )
        words = (
            "The answer changed. A remedy only moves records, so this chain depends on how they "
            "are split. Compare shows at which step; Undo takes the remedy back."
        )
        verdict = div("wb-notice wb-error", div("", words), html.columns(*sides), role="alert")
    heading = div("wb-caps", "Before and after the remedy")
    return html.join([heading, verdict, outcome.before.beside(outcome.run).html()])


def _key_name(key: Any) -> str:
    """A number alone would be read as a count."""
    return "key " * is_number(key) + bare(key, 30)


def _bar(
    index: int, load: ReducerLoad, colours: KeyColours, tallest: int, picked: bool, labelled: bool
) -> Html:
    """A reducer's load as a button, split by its largest keys."""
    scale = _BAR_PIXELS / tallest
    whole = segments(load, colours, thinnest=14 / scale)
    others = counted(load.keys - len(whole) + 1, "other") if load.keys else ""
    parts = [(_key_name(key.key) if key else others, count, shade) for key, count, shade in whole]
    stacked = (
        span(
            "wb-piece",
            name if labelled and count * scale >= 14 else "",
            title=f"{name}: {count:,}" if name else None,
            style=f"height:{max(count * scale, 1):.1f}px;background:{shade}",
        )
        for name, count, shade in reversed(parts)
        if count > 0
    )
    return button(
        ("reducer", index),
        span("", f"{load.records:,}" if labelled else ""),
        *stacked,
        span("wb-soft wb-index", index if labelled or index % 10 == 0 else ""),
        css="wb-load",
        aria_label=f"Reducer {index}: {counted(load.records, 'record')}",
        aria_pressed=picked or "false",
    )


def _keys(reducer: int, load: ReducerLoad) -> Html:
    listed = sorted(load.top_keys, key=lambda key: -key.records_sent)[:LISTED_KEYS]
    rows = [
        (
            key.key,
            *(html.Figures(f"{count:,}") for count in (key.records_in, key.records_sent)),
            html.Figures(percent(key.records_sent / load.records)),
        )
        for key in listed
    ]
    words = f"Reducer {reducer}: {counted(load.records, 'record')}"
    words += f" with {counted(load.keys, 'key')}." if load.keys else "."
    words += f" These are the largest {len(listed)}." * (0 < len(listed) < load.keys)
    table = html.grid(("key", "records in", "sent", "share"), rows) if rows else ""
    return div("wb-keys", html.text(words), div("wb-limited", table), aria_label="Keys")
