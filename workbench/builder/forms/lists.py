"""Controls made of other controls: several keys, their directions, and renames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.builder.forms.computed import Bare, Named
from workbench.builder.forms.controls import Box, Context, Control, Rows, single
from workbench.builder.forms.guided import Guided
from workbench.builder.model.catalog import Entry
from workbench.builder.model.holes import constant
from workbench.builder.widgets import checkbox, classed, row


class Several(Rows):
    """Keys or fields."""

    def __init__(self, entry: Entry, value: Any, context: Context) -> None:
        self._starred = entry.starred

        def box(part: Any, index: int, inner: Context) -> Control:
            label = f"{entry.label} {index + 1}" if index else entry.label
            return single(replace(entry, label=label, required=False), part, inner, "wb-short")

        values = () if value is None else value if isinstance(value, list | tuple) else [value]
        super().__init__(values, box, context)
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
        self.widget = row(css="wb-wide")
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
        self.widget = row(*(box.widget for box in self._boxes), css="wb-wide")

    def value(self) -> Any:
        old, new = (box.value() for box in self._boxes)
        return None if old is None else (old, new or old)


class Renames(Rows):
    def __init__(self, entry: Entry, value: Any, context: Context) -> None:
        pairs = list((value or {}).items())
        super().__init__(pairs, lambda pair, i, inner: _Rename(entry, pair, i, inner), context)

    def value(self) -> Any:
        return dict(super().value() or ()) or None


class _Filling(Control):
    """A field, and a value of its type."""

    def __init__(self, entry: Entry, pair: Any, index: int, context: Context) -> None:
        name, given = pair or (None, None)
        self._given: Any = given
        self._fields = context.fields
        number = f" {index + 1}" if index else ""
        self._shown = "" if self._given is None else str(self._given)
        self._field = Box(
            replace(entry, kind="field", label=f"Field{number}"), name, context, "wb-short"
        )
        self._value = Box(
            replace(entry, kind="text", label=f"Value{number}"),
            self._shown or None,
            context,
            "wb-short",
        )
        self.widget = row(self._field.widget, self._value.widget, css="wb-wide")

    def value(self) -> Any:
        name, text = self._field.value(), self._value.value()
        if name is None or (text is None and self._given != ""):
            return None
        kind = next((field.kind for field in self._fields if field.name == name), "")
        return name, self._given if (text or "") == self._shown else constant(text, kind)


def control_for(entry: Entry, value: Any, context: Context, made: Sequence[Control]) -> Control:
    """The control of one entry. `made` has those of the entries before it."""
    if entry.shape == "named":
        each = _Filling if entry.kind == "constant" else Named
        return Rows(value or (), partial(each, entry), context)
    if entry.shape == "several":
        return Several(entry, value, context)
    if entry.kind == "renames" and isinstance(value, dict | None):
        return Renames(entry, value, context)
    if entry.kind == "aggregator":
        return Bare(entry, value, "", context)
    if entry.label == "Condition":
        guided = Guided(entry, value, None, context)
        classed(guided.text_box, "wb-first")  # for those who type
        return guided
    if entry.name == "descending" and made and isinstance(made[0], Rows):
        return Directions(value, made[0], context)
    return single(entry, value, context)
