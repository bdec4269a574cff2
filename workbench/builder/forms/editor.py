"""The selected step's form, with its help and the fields that it can use."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import ipywidgets as widgets

from workbench.builder.forms.controls import Context, Control
from workbench.builder.forms.join_guide import JoinGuide
from workbench.builder.forms.lists import control_for
from workbench.builder.forms.trouble import Trouble
from workbench.builder.model import catalog, inputs
from workbench.builder.model.catalog import Entry, form_of
from workbench.builder.model.columns import Column, quoted
from workbench.builder.model.fields import Field, fields_of
from workbench.builder.model.following import definitions, editable, followed, kept_apart
from workbench.builder.model.steps import Step
from workbench.builder.panel import button, div, element, span
from workbench.builder.session import Message, Session
from workbench.builder.widgets import controls_in, replace_children, row, show_if, stack
from workbench.core.redaction import redacted
from workbench.display import html
from workbench.display.html import Html

MAX_CHIPS = 200
MAX_VALUE_CHIPS = 40


class Editor:
    def __init__(self, session: Session) -> None:
        self._session = session
        swap = session.on_step(self._swap)
        self._head = session.panel(sources=lambda: session.show("sources"), swap=swap)
        self._chips = session.panel(values=self._list_values)
        self._listing = session.lane()
        self._foot = session.panel(
            more=self._toggle_more,
            swap=swap,
            edit=session.on_step(self._edit_function),
            follow=session.on_step(self._follow),
        )
        self._main, self._more = row(css="wb-form"), row()
        self._joins, self._trouble = JoinGuide(session), Trouble(session)
        self.widget = stack(
            *(self._head, self._main, self._chips, self._more),
            *(self._joins.widget, self._foot, self._trouble.widget),
            css="wb-editor",
        )
        self._context = Context(lambda _widget: None, list)
        self._controls: dict[str, Control] = {}
        self._shown: tuple[int, Step] | None = None
        self._more_open = False

    def draw(self) -> None:
        state = self._session.state
        if not state.steps:
            return
        fields = self._fields()
        if self._shown != (state.selected, state.step):
            self._fill(fields)
        elif fields != self._context.fields:
            self._context.offer(fields)
        right = self._joins.fields() if "right_on" in self._controls else []
        for box in controls_in(self._main):
            if "wb-takes-right" in box._dom_classes:
                box.options = tuple(right)
        self._head.show(*self._heading())
        self._chips.show(*self._chip_lines(right))
        self._foot.show(div("wb-stack wb-column", *self._footing()))
        self._joins.draw(self._context.fields)
        self._trouble.draw()

    def _entries(self, advanced: bool) -> list[Entry]:
        step = self._session.state.step
        # The source's partitions are in the toolbar.
        return [
            entry
            for entry in form_of(step.name).entries
            if entry.advanced == advanced
            and (not entry.is_alias or entry.name in step.arguments)
            and not (entry.name == "partitions" and step.is_source)
        ]

    def _fill(self, fields: list[Field]) -> None:
        state = self._session.state
        self._shown, self._controls = (state.selected, state.step), {}
        self._context = Context(
            self._session.action(self._changed),
            lambda: inputs.chains(state.variables),
            state.step.scope(state.variables),
            has_windows=state.step.method == "assign",
            fields=fields,
        )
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
        old, self._shown = state.step, (state.selected, step)
        gesture: object = id(widget) if isinstance(widget, widgets.Text) else None
        if step.name == "Pipe.join":
            is_new = arguments.get("other") != old.arguments.get("other")
            self._joins.picks_keys = "on" not in arguments and (is_new or self._joins.picks_keys)
            gesture = "other" if is_new else gesture
        if step.name in catalog.READERS:
            step = inputs.with_reader_for_path(step, old)
            if _has_new_secret(step, old):
                step = replace(step)  # so that the form is filled again, without the password
        state.put(state.selected, step, gesture)

    def _swap(self, index: int, name: str) -> None:
        """Read the file another way, or make something else of each group."""
        state = self._session.state
        ending = None if state.step.is_source else state.ending()
        if state.step.is_source:
            state.put(index, inputs.read_as(state.step, name))
        elif ending is not None and state.steps[ending].name == name:
            state.select(ending)
        elif Step(name).gives_groups or ending is None:
            state.add(Step(name))
        else:
            old = state.steps[ending]
            state.finish(Step(name))
            if old.arguments:
                words = f"{form_of(name).title} has replaced {form_of(old.name).title}."
                self._session.message = Message(f"{words} Undo brings it back.")
        self._session.show_step(focus=not state.step.is_source)

    def _list_values(self) -> None:
        context = self._context

        def find(cancel: threading.Event) -> None:
            for field, _ in context.listed:
                field.find_all_values(cancel)
            with self._session.lock:
                context.offer(context.fields)
                self._session.redraw()

        self._listing.start(find)

    def _edit_function(self, index: int, name: str) -> None:
        state = self._session.state
        state.put(index, editable(state.step, name, state.variables))

    def _follow(self, index: int, name: str) -> None:
        state = self._session.state
        state.put(index, followed(state.step, name))

    def _fields(self) -> list[Field]:
        state = self._session.state
        link = state.built.up_to(state.selected - 1)
        if link and not link.gives_pipe:
            if link.result.grouping.on_pairs:
                return [Field(Column("_", "record"))]
            link = link.input
        given = fields_of(link.result.node, self._session.previews.sample(link)) if link else []
        rows = state.step.arguments.get("computed", ()) if state.step.method == "assign" else ()
        made = dict(rows[:-1]).keys() - {field.name for field in given}  # for the rows after them
        return [*given, *(Field(Column(name, "field", name)) for name in sorted(made))]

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

    def _chip_lines(self, right: list[str]) -> Iterator[Html]:
        entries = self._entries(advanced=False)
        if not any(entry.names_fields or entry.shape == "named" for entry in entries):
            return
        for field, box in self._context.listed:
            if box.comm and len(field.values) <= MAX_VALUE_CHIPS:
                yield _chips(f"Values of {field.name}", field.values, "listed")
            if box.comm and not field.has_all_values:
                words = f"List the values of {field.name} in all records"
                yield button(("values",), words, css="wb-plain wb-link")
        yield _chips("Fields", [field.name for field in self._context.fields], None)
        yield _chips("Its fields", right, "takes-right")

    def _footing(self) -> Iterator[Html]:
        state = self._session.state
        step, form = state.step, form_of(state.step.name)
        if step.gives_groups or step.takes_groups:
            ending = state.ending()
            titles = {f.name: f.title for f in catalog.sections()["For each group"]}
            current = "" if ending is None else state.steps[ending].name
            yield self._alternatives("For each group", titles, current)
        for name, source in definitions(step, state.variables).items():
            edit = button(
                ("edit", step.identity, name), f"Edit {name} here", css="wb-plain wb-link"
            )
            yield div("", html.code_block(source), edit)
        for name in kept_apart(step, state.variables, state.versions):
            words = span("wb-soft", f"This step keeps the {name} that it was built with.")
            yield div(
                "wb-line", words, button(("follow", step.identity, name), f"Use today's {name}")
            )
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


def _has_new_secret(step: Step, old: Step) -> bool:
    path, options = (step.arguments.get(name) for name in ("path", "storage_options"))
    return redacted(path) != path or options is not old.arguments.get("storage_options")


def _chips(label: str, names: list[str], side: str | None) -> Html:
    """Each writes its name in a box that takes fields, or else that has the class `wb-{side}`."""

    def chip(name: str) -> Html:
        in_formula = name if name == "_" else quoted(name)
        data = {"data_field": name, "data_formula": in_formula, "data_side": side}
        return element("button", name, css="wb-chip", type="button", title=f"Insert {name}", **data)

    chips = map(chip, names[:MAX_CHIPS])
    line = div("wb-line wb-chips", span("wb-soft", label), *chips, role="group", aria_label=label)
    return line if names else Html()


def _with_code(text: str) -> Iterator[object]:
    return (html.code(part) if i % 2 else part for i, part in enumerate(text.split("`")))
