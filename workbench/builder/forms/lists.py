"""Controls made of other controls: several keys, renames, aggregators and named fields."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ipywidgets as widgets

from workbench.builder.forms.controls import Box, Context, Control, single
from workbench.builder.model.catalog import Entry, aggregators, form_of
from workbench.builder.model.steps import Step
from workbench.builder.widgets import checkbox, classed, control, replace_children, show_if

_EXPRESSION = "an expression"


class Rows(Control):
    """A list that always ends in a blank row, so that it needs no Add button."""

    def __init__(
        self, values: Sequence[Any], row: Callable[[Any, int, Context], Control], context: Context
    ) -> None:
        self._row, self._outer = row, context
        self._context = replace(context, changed=self._changed)
        self.rows = [row(value, i, self._context) for i, value in enumerate([*values, None])]
        boxes = [row.widget for row in self.rows]
        self.widget = classed(widgets.Box(boxes), "wb-row wb-wide wb-growing")

    def _changed(self, widget: object) -> None:
        if self.rows[-1].value() is not None:
            self.rows.append(self._row(None, len(self.rows), self._context))
            self.widget.children += (self.rows[-1].widget,)
        self._outer.changed(widget)

    def value(self) -> Any:
        return tuple(value for row in self.rows if (value := row.value()) is not None) or None


class Several(Rows):
    """Keys or fields."""

    def __init__(self, entry: Entry, value: Any, context: Context) -> None:
        self._starred = entry.starred

        def row(part: Any, index: int, inner: Context) -> Control:
            label = f"{entry.label} {index + 1}" if index else entry.label
            return Box(replace(entry, label=label, required=False), part, inner, "wb-short")

        values = () if value is None else value if isinstance(value, list | tuple) else [value]
        super().__init__(values, row, context)
        if not entry.starred:
            self.widget.remove_class("wb-wide")

    def value(self) -> Any:
        parts = super().value()
        if self._starred or parts is None:
            return parts
        return parts[0] if len(parts) == 1 else list(parts)


class Directions(Control):
    """A `descending` box for each key."""

    def __init__(self, value: Any, keys: Rows, context: Context) -> None:
        self._keys, self._context = keys, context
        one_each = isinstance(value, list | tuple)
        self._flags = list(value) if one_each else [value] * max(len(keys.rows) - 1, 1)
        self.widget = classed(widgets.Box(), "wb-row wb-wide")
        self.value()

    def value(self) -> Any:
        while (index := len(self.widget.children)) < max(len(self._keys.rows) - 1, 1):
            checked = self._flags[index] if index < len(self._flags) else False
            label = f"Key {index + 1} descending" if index else "Descending"
            box = checkbox(label, bool(checked))
            self._context.watch(box)
            self.widget.children += (box,)
        pairs = list(zip(self._keys.rows, self.widget.children, strict=False))
        flags = [box.value for row, box in pairs if row.value() is not None] or [pairs[0][1].value]
        return True if all(flags) else flags if any(flags) else None


class _Rename(Control):
    def __init__(self, entry: Entry, pair: Any, index: int, context: Context) -> None:
        old, new = pair or (None, None)
        number = f" {index + 1}" if index else ""
        plain = replace(entry, required=False)
        self._boxes = [
            Box(replace(plain, kind="field", label=f"Field{number}"), old, context, "wb-short"),
            Box(replace(plain, kind="text", label=f"New name{number}"), new, context, "wb-short"),
        ]
        self.widget = classed(widgets.Box([box.widget for box in self._boxes]), "wb-row wb-wide")

    def value(self) -> Any:
        old, new = (box.value() for box in self._boxes)
        return None if old is None else (old, new or old)


class Renames(Rows):
    def __init__(self, entry: Entry, value: Any, context: Context) -> None:
        pairs = list((value or {}).items())
        super().__init__(pairs, lambda pair, i, inner: _Rename(entry, pair, i, inner), context)

    def value(self) -> Any:
        return dict(super().value() or ()) or None


class Computed(Control):
    """An aggregator picked from a list, with its own arguments; or else an expression."""

    def __init__(self, entry: Entry, value: Any, number: str, context: Context) -> None:
        self._entry, self._number, self._context = entry, number, context
        options: list[tuple[str, str | None]]
        options = [(form.name.removeprefix("agg."), form.name) for form in aggregators()]
        own = value is not None and not isinstance(value, Step)
        if entry.kind != "aggregator" or own:
            options.insert(0, (_EXPRESSION if entry.kind != "aggregator" else "your own", ""))
        else:
            options.insert(0, ("choose…", None))
        label = "Aggregator" if entry.kind == "aggregator" else "Compute"
        self._list = control(widgets.Dropdown, label + number, "wb-short", options=options)
        # By index, since ipywidgets takes a value of None for no choice, and shows a blank.
        names = [name for _, name in options]
        self._list.index = names.index(value.name) if isinstance(value, Step) else 0
        self._inputs = classed(widgets.Box(), "wb-row wb-grow")
        pickable = entry.kind in ("aggregator", "computed")
        self.widget = classed(widgets.Box([self._list, self._inputs]), "wb-row wb-grow")
        if not pickable:
            self._list.add_class("wb-hidden")
        self._given = value
        self._controls: dict[str, Control] = {}
        self._fill(value.arguments if isinstance(value, Step) else {"": value})
        self._opened_as = self._list.value, self._arguments()
        context.watch(self._list, lambda: self._fill(self._carried()))

    def _carried(self) -> dict[str, Any]:
        """What is aggregated stays when the aggregator changes."""
        arguments = self._arguments()
        of = arguments.get("of", arguments.get(""))
        return {"of": of, "": of} if isinstance(of, str) else {}

    def _fill(self, arguments: Any) -> None:
        name = self._list.value
        entries = list(form_of(name).entries) if name else []
        if name == "":
            kind: Any = "expression" if self._entry.names_fields else "python"
            kind = "python" if self._entry.kind == "aggregator" else kind
            entries = [Entry("", "Expression", kind, "one", None, True, False)]
        self._controls = {
            entry.name: single(
                replace(entry, label=entry.label + self._number),
                arguments.get(entry.name),
                self._context,
                "wb-grow" if index == 0 else "wb-narrow",
            )
            for index, entry in enumerate(entries)
            if entry.shape == "one"
        }
        self._list.tooltip = form_of(name).help if name else None
        replace_children(self._inputs, [each.widget for each in self._controls.values()])

    def _arguments(self) -> dict[str, Any]:
        values = {name: each.value() for name, each in self._controls.items()}
        return {name: value for name, value in values.items() if value is not None}

    def value(self) -> Any:
        name, arguments = self._list.value, self._arguments()
        if (name, arguments) == self._opened_as:
            return self._given
        return Step(name, arguments) if name else arguments.get("")


class _Named(Control):
    def __init__(self, entry: Entry, pair: Any, index: int, context: Context) -> None:
        name, value = pair or ("", None)
        number = f" {index + 1}" if index else ""
        self._computed = Computed(entry, value, number, context)
        self._unnamed = f"new{number.replace(' ', '_')}"
        shown = "" if name == (_default_name(value) or self._unnamed) else name
        self._name = control(widgets.Text, f"Name{number}", "wb-typed wb-short", value=shown)
        self._picks_first = entry.kind == "aggregator"
        parts = [self._computed.widget, self._name]
        self.widget = classed(
            widgets.Box(parts if self._picks_first else parts[::-1]), "wb-row wb-wide"
        )
        context.watch(self._name)
        self.value()

    def value(self) -> Any:
        value = self._computed.value()
        self._name.placeholder = _default_name(value) or self._unnamed
        show_if(self._name, value is not None or not self._picks_first)
        name = self._name.value.strip() or self._name.placeholder
        return None if value is None else (name, value)


def _default_name(value: Any) -> str:
    """`mean_delay` for the mean of `delay`."""
    if not isinstance(value, Step):
        return ""
    of = value.arguments.get("of")
    named = isinstance(of, str) and re.fullmatch(r"[\w ()%$€£.]+", of) and of != "_"
    return "_".join([value.method, *re.findall(r"\w+", str(of) if named else "")])


def control_for(entry: Entry, value: Any, context: Context, made: Sequence[Control]) -> Control:
    """The control of one entry. `made` has those of the entries before it."""
    if entry.shape == "named":
        return Rows(value or (), lambda pair, i, inner: _Named(entry, pair, i, inner), context)
    if entry.shape == "several":
        return Several(entry, value, context)
    if entry.kind == "renames" and isinstance(value, dict | None):
        return Renames(entry, value, context)
    if entry.kind == "aggregator":
        return Computed(entry, value, "", context)
    if entry.name == "descending" and made and isinstance(made[0], Rows):
        return Directions(value, made[0], context)
    return single(entry, value, context)
