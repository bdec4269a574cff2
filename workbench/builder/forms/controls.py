"""The inputs of a form. Each holds one argument, which is `None` while it is blank."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import ipywidgets as widgets

from workbench.builder.model.catalog import Entry
from workbench.builder.model.spelling import spelled
from workbench.builder.model.steps import Code
from workbench.builder.widgets import checkbox, classed, control, place, show_if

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
    fields: list[str] = field(default_factory=list)
    boxes: list[Any] = field(default_factory=list)
    """The boxes that offer `fields`."""
    owner: tuple[int, str] = (0, "")
    """The identity of the step, and the name of the parameter."""

    def watch(self, widget: Any, first: Callable[[], None] = lambda: None) -> None:
        def observed(_change: object) -> None:
            first()
            self.changed(widget)

        place(widget, *self.owner)
        widget.observe(observed, "value")

    def offer(self, fields: Sequence[str]) -> None:
        self.fields[:] = fields  # in place, since rows hold copies of this context
        self.boxes[:] = [box for box in self.boxes if box.comm]
        for box in self.boxes:
            box.options = tuple(fields)


class Control:
    widget: Any

    def value(self) -> Any:
        raise NotImplementedError


class Box(Control):
    """Typed text. An argument that is not text is shown as code, and kept until that changes."""

    def __init__(self, entry: Entry, value: Any, context: Context, css: str = "") -> None:
        self._kind, self._given = entry.kind, value
        self._as_text = entry.kind in ("expression", "reduction", "field", "text", "path")
        if entry.kind == "path" and isinstance(value, os.PathLike):
            value = os.fspath(value)
        plain = isinstance(value, str) and self._as_text
        self._shown = "" if value is None else value if plain else spelled(value)
        if entry.kind == "text" and plain:
            self._shown = value.replace("\t", r"\t")
        self._stays_code = value is not None and not plain and not callable(value)
        self._stays_code &= not self._shown.startswith("lambda")
        self._escapes = entry.kind == "text" and entry.name != "regex"
        hint = _HINTS.get(entry.kind, "") if entry.required else "" if css else "optional"
        hint = _BY_NAME.get(entry.name, hint)
        width = _WIDTHS.get(entry.name, "wb-wide" if _is_wide(entry) else "wb-short")
        self.widget = control(
            widgets.Combobox,
            entry.label,
            f"wb-typed {css or width}",
            value=self._shown,
            placeholder=hint if entry.default in (None, ()) else str(entry.default),
            options=_PARTITIONERS if entry.name == "partitioner" else (),
        )
        if entry.kind in ("path", "python"):  # half of one is not worth acting on
            classed(self.widget, "wb-on-enter")
        if entry.name == "right_on":
            classed(self.widget, "wb-takes-right")
        elif entry.names_fields:
            classed(self.widget, "wb-takes-fields" + " wb-formula" * _is_wide(entry))
            self.widget.options = tuple(context.fields)
            context.boxes.append(self.widget)
        context.watch(self.widget)

    def value(self) -> Any:
        text: str = self.widget.value
        if text == self._shown:
            return self._given
        if self._kind == "text" and text and not self._stays_code:
            return text.replace(r"\t", "\t") if self._escapes else text
        if not text.strip():
            return None
        is_lambda = text.lstrip().startswith(("lambda ", "lambda:"))
        return text.strip() if self._as_text and not (is_lambda or self._stays_code) else Code(text)


def _is_wide(entry: Entry) -> bool:
    roomy = entry.kind in ("expression", "reduction", "path", "text")
    return roomy and entry.required and entry.shape == "one"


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
        self.widget = classed(widgets.Box([self._list, self._typed]), "wb-row")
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
