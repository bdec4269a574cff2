"""The inputs of a form. Each holds one argument, which is `None` while it is blank."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import ipywidgets as widgets

from workbench.builder.model.catalog import LOGS, Entry
from workbench.builder.model.fields import Field, with_headings
from workbench.builder.model.holes import Names, constant
from workbench.builder.model.spelling import log_name, spelled
from workbench.builder.model.steps import Code
from workbench.builder.model.templates import BLANK
from workbench.builder.widgets import checkbox, classed, control, place, row, show_if
from workbench.core.redaction import redacted

_PARTITIONERS = [f"wb.partitioners.{name}()" for name in ("Hash", "Balanced", "Range")]
_OTHER = "another file or chain…"
_BY_NAME = {
    "of": "the record",
    "right_on": "the same",
    "value": "the record",
    "types": '{"zip": str}',
    "names": '["id", "price"]',
    "missing": '["NA", -1]',
    "bins": "[0, 10, 100]",
    "zero": "lambda: 0",
    "q": "0.9",
    "size": "7, or 7d",
    "sep": "such as a comma",
    "mapper": "[(word, 1) for word in words(_)]",
    "reducer": "sum(values)",
    "combiner": "optional: sum(values)",
    "step": 'lambda chain: chain.map("_ * 2")',
    "until": "optional: lambda chain: chain.count() < 10",
    "regex": r"(?P<name>\w+)=(?P<count>\d+)",
    **dict.fromkeys(("delimiter", "skip", "encoding", "sheet", "partitions"), "automatic"),
}
_WIDTHS = {"step": "wb-wide", "until": "wb-grow", "combiner": "wb-wide", "partitioner": "wb-grow"}
_HINTS = {
    "expression": "a field, or Python over fields; _ is the record",
    "reduction": "a + b",
    "path": "a file, a folder or a pattern like logs/*.csv",
}


@dataclass
class Context:
    """What the controls of one form share."""

    changed: Callable[[object], None]
    """Takes the control's widget, so that typing in one box is undone as one."""
    chains: Callable[[], Sequence[str]]
    """The code of each chain that a join can take."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    has_windows: bool = False
    """Whether an aggregator may be a window function."""
    # The lists change in place, since rows hold copies of this context.
    fields: list[Field] = field(default_factory=list)
    listed: list[tuple[Field, Any]] = field(default_factory=list)
    """The field whose values are on offer, with the widget that takes them."""
    _followers: list[tuple[Any, Callable[[], None]]] = field(default_factory=list)
    owner: tuple[int, str] = (0, "")
    """The identity of the step, and the name of the parameter."""

    def watch(self, widget: Any, first: Callable[[], None] = lambda: None) -> None:
        def observed(_change: object) -> None:
            first()
            self.changed(widget)

        place(widget, *self.owner)
        widget.observe(observed, "value")

    @property
    def names(self) -> Names:
        return Names(self.fields, self.variables)

    def on_fields(self, widget: Any, act: Callable[[], None]) -> None:
        """Call `act` when more is known of the fields, for as long as `widget` is open."""
        self._followers.append((widget, act))

    def offer(self, fields: Sequence[Field]) -> None:
        self.fields[:] = fields
        self._followers[:] = [pair for pair in self._followers if pair[0].comm]
        for _, act in list(self._followers):
            act()


class Control:
    widget: Any

    def value(self) -> Any:
        raise NotImplementedError


class Rows(Control):
    """A list that always ends in a blank row, so that it needs no Add button."""

    def __init__(
        self, values: Sequence[Any], make: Callable[[Any, int, Context], Control], context: Context
    ) -> None:
        self._row, self._outer = make, context
        self._context = replace(context, changed=self._changed)
        self.rows = [make(value, i, self._context) for i, value in enumerate([*values, None])]
        self.widget = row(*(one.widget for one in self.rows), css="wb-wide wb-growing")

    def _changed(self, widget: object) -> None:
        if self.rows[-1].value() is not None:
            self.rows.append(self._row(None, len(self.rows), self._context))
            self.widget.children += (self.rows[-1].widget,)
        self._outer.changed(widget)

    def value(self) -> Any:
        return tuple(value for row in self.rows if (value := row.value()) is not None) or None


class Box(Control):
    """Typed text. An argument that is not text is shown as code, and kept until that changes."""

    def __init__(self, entry: Entry, value: Any, context: Context, css: str = "") -> None:
        self._entry, self._given, self._context = entry, value, context
        self._shown = _as_typed(entry, value, context.fields)
        hint = _HINTS.get(entry.kind, "") if entry.required else "" if css else "optional"
        hint = _BY_NAME.get(entry.name, hint)
        width = _WIDTHS.get(entry.name, "wb-wide" if _is_wide(entry) else "wb-short")
        is_definition = isinstance(value, Code) and value.is_definition
        self.widget = control(
            widgets.Textarea if is_definition else widgets.Combobox,
            entry.label,
            f"wb-typed {'wb-wide' if is_definition else css or width}",
            value=self._shown,
            placeholder=hint if entry.default in (None, ()) else str(entry.default),
        )
        if is_definition or entry.kind in ("path", "python"):  # half of one is not worth acting on
            classed(self.widget, "wb-on-enter")
        if entry.name == "partitioner":
            self.widget.options = _PARTITIONERS
        elif entry.name == "regex":
            self.widget.options = tuple(LOGS)
        elif entry.name.startswith("right_"):
            classed(self.widget, "wb-takes-right")
        elif entry.names_fields and not is_definition:
            classed(self.widget, "wb-takes-fields" + " wb-formula" * _is_wide(entry))
            context.on_fields(self.widget, self._offer_fields)
            self._offer_fields()
        context.watch(self.widget)

    def _offer_fields(self) -> None:
        self.widget.options = tuple(field.name for field in self._context.fields)

    def value(self) -> Any:
        text: str = self.widget.value
        kind, bare = self._entry.kind, text.strip()
        if text == self._shown:
            return self._given
        was_text = isinstance(self._given, str | os.PathLike | None)
        if kind == "text" and text and was_text:
            return (
                LOGS.get(text, text) if self._entry.name == "regex" else text.replace(r"\t", "\t")
            )
        if not bare:
            return None
        if kind == "constant" and isinstance(self._given, str | int | float | None):
            return constant(bare)
        if bare.startswith(("lambda ", "lambda:")) or Code(text).is_definition:
            return Code(text)
        if kind in ("expression", "reduction") and not was_text:  # a function gives way to either
            was_text = not callable(self._context.variables.get(bare))
        if not was_text or kind not in ("expression", "reduction", "field", "path"):
            return Code(text)
        takes_fields = "wb-takes-fields" in self.widget._dom_classes
        return with_headings(bare, self._context.fields) if takes_fields else bare


def _as_typed(entry: Entry, value: Any, fields: Sequence[Field]) -> str:
    """An argument as its box shows it, which is without any password."""
    if value is None or value is BLANK:
        return ""
    if entry.name == "storage_options":
        return value.text if isinstance(value, Code) and value.text.isidentifier() else "…"
    if entry.kind == "path":
        value = redacted(os.fspath(value) if isinstance(value, os.PathLike) else value)
    if not isinstance(value, str) or entry.kind in ("python", "number", "flag", "choice"):
        return spelled(value)
    if entry.kind == "text":
        return log_name(value).replace("\t", r"\t")
    headings = (f.name for f in fields if f.argument == value != "_" and not _is_wide(entry))
    return next(headings, value)


def _is_wide(entry: Entry) -> bool:
    roomy = entry.kind in ("expression", "reduction", "path", "text")
    return roomy and entry.required and entry.shape == "one" and entry.name not in ("sep", "column")


class Choice(Control):
    def __init__(self, entry: Entry, value: Any, context: Context) -> None:
        self._default = entry.default
        words = {True: "yes", False: "no"}
        options = [(words.get(choice, str(choice)), choice) for choice in entry.choices]
        if entry.default is None:
            options.insert(0, ("automatic", None))
        chosen = entry.default if value is None else value
        self.widget = control(widgets.Dropdown, entry.label, "wb-short", options=options)
        self.widget.index = [choice for _, choice in options].index(chosen)
        context.watch(self.widget)

    def value(self) -> Any:
        return None if self.widget.value == self._default else self.widget.value


class Flag(Control):
    def __init__(self, entry: Entry, value: Any, context: Context) -> None:
        self._default = entry.default
        checked = bool(entry.default if value is None else value)
        self.widget = checkbox(entry.label, checked)
        context.watch(self.widget)

    def value(self) -> Any:
        return None if self.widget.value == self._default else self.widget.value


class OtherChain(Control):
    """The second input of a join: picked from a list, or typed as a path or as code."""

    def __init__(self, entry: Entry, value: Any, context: Context) -> None:
        self._given, self._shown = value, "" if value is None else spelled(value)
        codes = dict.fromkeys([*context.chains(), self._shown])
        options = [(_chain_name(code), code) for code in codes if code]
        self._list = control(
            widgets.Dropdown,
            entry.label,
            "wb-short",
            options=[("choose…", ""), *options, (_OTHER, _OTHER)],
            value=self._shown,
        )
        self._typed = control(
            widgets.Text,
            "File or Python",
            "wb-typed wb-grow wb-hidden wb-on-enter",
            placeholder="prices.csv, or wb.read_csv(…).filter(…)",
        )
        self.widget = row(self._list, self._typed)
        context.watch(self._list, lambda: show_if(self._typed, self._list.value == _OTHER))
        context.watch(self._typed)

    def value(self) -> Any:
        code: str = self._list.value
        if code == _OTHER:
            code = self._typed.value.strip()
            if code and (os.path.exists(code) or not ("(" in code or code.isidentifier())):
                code = f"wb.read({code!r})"
        return self._given if code == self._shown else Code(code) if code else None


def _chain_name(code: str) -> str:
    for start, end in (("wb.datasets.", "()"), ("wb.read('", "')"), ("wb.from_records(", ")")):
        inner = code.removeprefix(start).removesuffix(end)
        if code == start + inner + end and "(" not in inner:
            return inner
    return code


def single(entry: Entry, value: Any, context: Context, css: str = "") -> Control:
    """The control for one value. A value that its usual control cannot show is edited as code."""
    if entry.kind == "flag" and isinstance(value, bool | None):
        return Flag(entry, value, context)
    if entry.kind == "choice" and (value is None or value in entry.choices):
        return Choice(entry, value, context)
    if entry.kind == "chain":
        return OtherChain(entry, value, context)
    return Box(entry, value, context, css)
