"""The selected step's form, its help, and its error with the ways out."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ipywidgets as widgets

from workbench.api.pipe import Pipe
from workbench.builder.forms.controls import Context, Control
from workbench.builder.forms.lists import control_for
from workbench.builder.model import catalog, inputs
from workbench.builder.model.building import Unfinished, evaluated
from workbench.builder.model.catalog import Entry, form_of
from workbench.builder.model.columns import quoted
from workbench.builder.model.fixes import fixes
from workbench.builder.model.spelling import spelled
from workbench.builder.model.steps import Code, Step, leaves, parameters_of
from workbench.builder.panel import button, div, element, span
from workbench.builder.session import Session, worded
from workbench.builder.widgets import replace_children, row, show_if, stack
from workbench.core.errors import RecordError, UnknownFieldError
from workbench.display import html
from workbench.display.html import Html

MAX_CHIPS = 200


class Editor:
    def __init__(self, session: Session) -> None:
        self._session = session
        swap = session.on_step(self._swap)
        self._head = session.panel(sources=lambda: session.show("sources"), swap=swap)
        self._chips = session.panel()
        self._foot = session.panel(
            more=self._toggle_more,
            swap=swap,
            fix=self._fix,
            select=session.on_step(session.show_step),
        )
        self._main, self._more = row(css="wb-form"), row()
        self.widget = stack(
            self._head, self._main, self._chips, self._more, self._foot, css="wb-editor"
        )
        self._context = Context(lambda _widget: None, list)
        self._controls: dict[str, Control] = {}
        self._shown: tuple[int, Step] | None = None
        self._more_open = False
        self._right: tuple[Any, tuple[str, ...]] | None = None

    def draw(self) -> None:
        state = self._session.state
        if not state.steps:
            return
        if self._shown != (state.selected, state.step):
            self._fill()
        fields = self._fields()
        if fields != self._context.fields:
            self._context.offer(fields)
        self._offer_right_fields()
        self._head.show(*self._heading())
        self._chips.show(self._field_chips(fields))
        self._foot.show(div("wb-stack wb-column", *self._footing()))

    def _entries(self, advanced: bool) -> list[Entry]:
        step = self._session.state.step
        # A bare aggregator is the terse spelling of a named one, so it shows only where given.
        # The source's partitions are in the toolbar.
        return [
            entry
            for entry in form_of(step.name).entries
            if entry.advanced == advanced
            and (entry.name != "aggregator" or entry.name in step.arguments)
            and not (entry.name == "partitions" and step.is_source)
        ]

    def _fill(self) -> None:
        state = self._session.state
        self._shown, self._controls = (state.selected, state.step), {}
        self._context = Context(
            self._session.action(self._changed), lambda: inputs.chains(state.variables)
        )
        self._context.offer(self._fields())
        self._add_controls(self._main, self._entries(advanced=False))
        self._more_open = any(
            entry.name in state.step.arguments and entry.name != "partitions"
            for entry in self._entries(advanced=True)
        )
        self._add_controls(self._more, self._entries(advanced=True) * self._more_open)

    def _add_controls(self, box: Any, entries: list[Entry]) -> None:
        step, made = self._session.state.step, list[Control]()
        for entry in entries:
            context = replace(self._context, owner=(step.identity, entry.name))
            made.append(control_for(entry, step.arguments.get(entry.name), context, made))
            self._controls[entry.name] = made[-1]
        replace_children(box, [control.widget for control in made])
        show_if(box, made)

    def _toggle_more(self) -> None:
        self._more_open = not self._more_open
        for entry in self._entries(advanced=True):
            self._controls.pop(entry.name, None)
        self._add_controls(self._more, self._entries(advanced=True) * self._more_open)

    def _changed(self, widget: object) -> None:
        state = self._session.state
        values = {name: control.value() for name, control in self._controls.items()}
        arguments = {k: v for k, v in {**state.step.arguments, **values}.items() if v is not None}
        step = replace(state.step, arguments=arguments, made=None)
        self._shown = state.selected, step
        if "other" in values and "on" in values and values["on"] is None:
            shared = [name for name in self._right_fields(step) if name in self._context.fields]
            if len(shared) == 1 and values["other"] != state.step.arguments.get("other"):
                step = step.with_argument("on", shared[0])
        typing = isinstance(widget, widgets.Text)
        state.put(state.selected, step, gesture=id(widget) if typing else None)

    def _swap(self, _index: int, name: str) -> None:
        """Read the file another way, or make something else of each group."""
        state = self._session.state
        if state.step.is_source:
            given, (first, *options) = state.step.arguments, parameters_of(name)
            kept = {option: given[option] for option in options if option in given}
            if (data := given.get(next(iter(state.step.parameters)))) is not None:
                kept[first] = data
            state.put(0, Step(name, kept, identity=state.step.identity))
        elif (same := self._ending()) is not None and state.steps[same].name == name:
            state.select(same)
        else:
            state.add(Step(name))
        self._session.show_step(focus=not state.step.is_source)

    def _ending(self) -> int | None:
        """The step that finishes the selected grouping."""
        state = self._session.state
        last = state.block(state.selected)[-1]
        return None if state.steps[last].gives_groups else last

    def _fields(self) -> list[str]:
        """The names that the step can use: as declared, or else as found in the sample."""
        state = self._session.state
        link = state.built.up_to(state.selected - 1)
        if link and not link.gives_pipe:
            if known := link.result.fields:
                return [name for name in known if isinstance(name, str)]
            if link.result.grouping.on_pairs:
                return ["_"]
            link = link.input
        if link and link.result.fields:
            return [name for name in link.result.fields if isinstance(name, str)]
        sample = self._session.previews.sample(link)
        return [
            column.key if isinstance(column.key, str) else column.expression
            for column in (sample.columns if sample else ())
        ]

    def _right_fields(self, step: Step) -> list[str]:
        other = step.arguments.get("other")
        with suppress(Exception):  # the step's own error will say what is wrong
            if isinstance(other, Code):
                other = evaluated(other, self._session.state.variables)
            if isinstance(other, Pipe):
                return [name for name in other.fields or () if isinstance(name, str)]
        return []

    def _offer_right_fields(self) -> None:
        step, control = self._session.state.step, self._controls.get("right_on")
        if control is None:
            return
        if self._right is None or self._right[0] is not step.arguments.get("other"):
            self._right = step.arguments.get("other"), tuple(self._right_fields(step))
        for box in control.widget.children:
            box.options = self._right[1]

    def _heading(self) -> Iterator[Html]:
        step = self._session.state.step
        form = form_of(step.name)
        yield div(
            "wb-line",
            span("wb-title", form.title, role="heading", aria_level=3),
            "" if step.enabled else html.badge("switched off"),
            span("wb-grow"),
            button(("sources",), "Change source") if step.is_source else "",
        )
        yield div("wb-help", *_with_code(form.help))
        if step.name in (*catalog.READERS, "wb.read"):
            yield self._alternatives("Read as", dict(catalog.READERS), step.name)
        elif step.name in catalog.IN_MEMORY:
            yield self._alternatives("It holds", dict(catalog.IN_MEMORY), step.name)

    def _alternatives(self, label: str, titles: dict[str, str], current: str) -> Html:
        swap = "swap", self._session.state.step.identity
        chips = (
            button((*swap, name), title, css="wb-chip", aria_pressed=name == current or "false")
            for name, title in titles.items()
        )
        return div("wb-line", span("wb-soft", label), *chips, role="group", aria_label=label)

    def _field_chips(self, fields: list[str]) -> Html:
        if not any(entry.names_fields for entry in self._entries(advanced=False)):
            return Html()
        groups: list[tuple[str, list[str], str | None]] = [("Fields", fields, None)]
        if "right_on" in self._controls and self._right:
            groups.append(("Its fields", list(self._right[1]), "right"))
            if "on" not in self._session.state.step.arguments:
                groups.insert(0, ("In both", [f for f in fields if f in self._right[1]], None))
        return html.join(
            div(
                "wb-line wb-chips",
                span("wb-soft", label),
                *(_chip(name, side) for name in names[:MAX_CHIPS]),
                role="group",
                aria_label=label,
            )
            for label, names, side in groups
            if names
        )

    def _footing(self) -> Iterator[Html]:
        state = self._session.state
        step, form = state.step, form_of(state.step.name)
        if step.gives_groups or step.takes_groups:
            ending = self._ending()
            titles = {f.name: f.title for f in catalog.sections()["For each group"]}
            current = "" if ending is None else state.steps[ending].name
            yield self._alternatives("For each group", titles, current)
        yield from map(html.code_block, _sources_of(step))
        more = button(
            ("more",),
            "Fewer options" if self._more_open else "More options",
            css="wb-plain wb-link",
            aria_expanded=self._more_open or "false",
        )
        example = element("details", element("summary", "Example"), html.code_block(form.example))
        yield div(
            "wb-extras",
            more if self._entries(advanced=True) else "",
            example if form.example else "",
        )
        yield from self._trouble()

    def _trouble(self) -> Iterator[Html]:
        session = self._session
        problem, state = session.problem, session.state
        if problem is None or problem.at > state.selected:
            return
        if problem.at < state.selected:
            title = form_of(state.steps[problem.at].name).title
            go = button(("select", state.steps[problem.at].identity), f"Go to {title}")
            yield div(
                "wb-notice wb-caution",
                div("wb-line", span("wb-grow", f"The chain stops earlier, at {title}."), go),
            )
        elif not isinstance(problem.error, Unfinished):
            offered = list(fixes(state, problem))
            reasons = (div("", fix.reason) for fix in offered if fix.reason)
            ways = div("wb-line", *(button(("fix", fix.title), fix.title) for fix in offered))
            parts = *_explained(problem.error), *reasons, ways if offered else ""
            yield div("wb-notice wb-error", *parts, role="alert")

    def _fix(self, title: str) -> None:
        session, problem = self._session, self._session.problem
        offered = {fix.title: fix for fix in fixes(session.state, problem)} if problem else {}
        if title in offered:
            from_run = session.runner.problem(session.state.built)
            offered[title].apply()
            if from_run:
                session.run()


def _chip(name: str, side: str | None) -> Html:
    in_formula = name if name == "_" or name.startswith("_[") else quoted(name)
    data = {"data_field": name, "data_formula": in_formula, "data_side": side}
    return element("button", name, css="wb-chip", type="button", title=f"Insert {name}", **data)


def _with_code(text: str) -> Iterator[object]:
    return (html.code(part) if i % 2 else part for i, part in enumerate(text.split("`")))


def _explained(error: Exception) -> Iterator[Html]:
    """The error without the step's name, which its place already gives."""
    message = worded(error).removeprefix(f"{getattr(error, 'step', '')}: ")
    if isinstance(error, UnknownFieldError) and error.choices:
        yield div("", f"No record has a field named {error.name!r}.")
    elif isinstance(error, RecordError) and error.__cause__ is not None:
        yield div("wb-name", _sentence(worded(error.__cause__)))
        missing = " and ".join(error.missing_fields)
        where = f" ({error.location})" if error.location else ""
        yield div("", f"On this record{where}" + f", which has no {missing}" * bool(missing) + ":")
        record = error.record
        if isinstance(record, dict):
            record = dict.fromkeys(error.missing_fields) | record
        yield html.table([record])
    else:
        yield div("", _sentence(message))


def _sentence(message: str) -> str:
    """The product's own messages go on from a step's name; a file's name keeps its case."""
    return (
        message[0].upper() + message[1:] if message.startswith(("no ", "it ", "the ")) else message
    )


def _sources_of(step: Step) -> Iterator[str]:
    """The definitions of the Python functions that a step names."""
    for value in leaves(step):
        if inspect.isfunction(value) and not spelled(value).startswith(("lambda", "wb.")):
            with suppress(OSError):
                yield inspect.cleandoc("\n" + inspect.getsource(value))
