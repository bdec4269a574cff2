"""Boxes and lists that write an expression, which follow it in turn when it is edited as text."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as widgets

from workbench.builder.forms.controls import Box, Context, Control, Rows
from workbench.builder.model import conditions, formulas
from workbench.builder.model.catalog import Entry
from workbench.builder.model.conditions import TESTS, Condition, Row
from workbench.builder.model.fields import Field
from workbench.builder.model.holes import items
from workbench.builder.model.templates import BLANK, Hole, Kind, Template
from workbench.builder.widgets import caption, control, replace_children, row, show_if

_DAY = re.compile(r"(\d{4}-\d\d-\d\d)?")
_HINTS = {"term": "field or number", "operand": "value or field"}


class _Listed(Control):
    """Code picked from a list. `None` while nothing is."""

    def __init__(self, label: str, codes: dict[str, Any], code: Any, context: Context) -> None:
        self.widget = control(widgets.Dropdown, label, "wb-fitted", options=list(codes))
        self.widget.index = list(codes.values()).index(code)
        self._codes = codes
        context.watch(self.widget)

    def value(self) -> Any:
        return self._codes[self.widget.value]


def _field_list(label: str, code: str, fields: Sequence[Field], context: Context) -> _Listed:
    codes = {"choose…": None, **{field.name: field.expression for field in fields}}
    if code != BLANK and code not in codes.values():
        codes[code] = code
    return _Listed(label, codes, None if code == BLANK else code, context)


class _Typed(Control):
    """A value, typed or picked among those of the field that it is compared with."""

    def __init__(
        self, label: str, code: str, kind: Kind, beside: Field | None, context: Context
    ) -> None:
        self._kind, self._names = kind, context.names
        text = self._names.typed(code, kind) or ""
        named = [] if kind == "text" else [field.name for field in context.fields]
        is_day = beside and beside.kind in ("date", "time") and _DAY.fullmatch(text)
        self.widget = control(
            widgets.Text if is_day else widgets.Combobox,
            label,
            "wb-short " + ("wb-date" if is_day else "" if beside else "wb-typed"),
            value=text,
            placeholder="" if beside else _HINTS.get(kind, ""),
        )
        if not is_day:
            self.widget.options = beside.values if beside else named
        context.watch(self.widget)

    def follow(self, code: str) -> None:
        if isinstance(self.widget, widgets.Combobox):  # a date box cannot show every text
            self.widget.value = self._names.typed(code, self._kind) or ""

    def value(self) -> Any:
        code = self._names.code(self.widget.value, self._kind)
        return None if code == BLANK else code


class _Values(Rows):
    def __init__(self, typed: Callable[..., _Typed], label: str, code: str, context: Context):
        def one(item: str | None, index: int, inner: Context) -> Control:
            return typed(
                f"{label}, or {index + 1}" if index else label, item or BLANK, context=inner
            )

        super().__init__(items(code) or (), one, context)
        self.widget.remove_class("wb-wide")

    def value(self) -> Any:
        codes = super().value()
        return codes and f"[{', '.join(codes)}]"


class _Row(Control):
    """A field, a test that suits its type, and the values that the test takes."""

    def __init__(self, given: Row | None, number: str, context: Context) -> None:
        self._number, self._context = number, context
        code = given.parts[0] if given else BLANK
        on_field = replace(context, changed=self._picked)
        self._field = _field_list(f"Field{number}", code, context.fields, on_field)
        self._test: _Listed | None = None
        self._values: list[Control] = []
        self.widget = row(css="wb-wide")
        self._fill(given and given.test, given.parts[1:] if given else [])

    @property
    def field(self) -> Field | None:
        return self._context.names.field(self._field.value())

    def _picked(self, widget: object) -> None:
        """Values stay for another test of the same field."""
        same_field = widget is not self._field.widget
        test = self._test.value() if self._test and same_field else None
        codes = [box.value() or BLANK for box in self._values] if same_field else []
        if test and (codes := [one for code in codes for one in items(code) or [code]]):
            is_list = test.holes[-1].kind == "values" and codes != [BLANK]
            codes = [f"[{', '.join(codes)}]"] if is_list else codes
        self._fill(test, codes, self._test if same_field else None)
        self._context.changed(widget)

    def _fill(
        self, test: Template | None, codes: Sequence[str], kept: _Listed | None = None
    ) -> None:
        field, self._test, self._values = self.field, kept, []
        if (subject := self._field.value()) is not None:
            tests = {one.title: one for one in TESTS[field.kind if field else ""]}
            test = test or next(iter(tests.values()))
            on_test = replace(self._context, changed=self._picked)
            tests[test.title + " " * (tests.get(test.title, test) is not test)] = test
            self._test = kept or _Listed(f"Test{self._number}", tests, test, on_test)
            for hole, code in zip(test.holes[1:], [*codes, BLANK, BLANK], strict=False):
                kind = "text" if hole.kind == "text" else self._context.names.kind_beside(subject)
                typed = partial(_Typed, kind=kind, beside=field)
                make = partial(_Values, typed) if hole.kind == "values" else typed
                self._values.append(make(hole.label + self._number, code, context=self._context))
        parts = filter(None, (self._field, self._test, *self._values))
        replace_children(self.widget, [part.widget for part in parts])
        if field and field.kind == "text" and self._values:
            for _, earlier in self._context.listed:
                earlier.remove_class("wb-listed")
            self._context.listed[:] = [(field, self._values[0].widget.add_class("wb-listed"))]

    def follow(self, given: Row) -> None:
        for box, code in zip(self._values, given.parts[1:], strict=False):
            if isinstance(box, _Typed):
                box.follow(code)

    def value(self) -> Any:
        if self._test is None:
            return None
        codes = (part.value() or BLANK for part in (self._field, *self._values))
        return Row(self._test.value(), list(codes))


class _Tests(Control):
    """Rows that must all hold, or any of which must. `number` is that of the row around them."""

    def __init__(self, given: Condition, number: str | None, context: Context) -> None:
        def one(part: Row | None, index: int, inner: Context) -> Control:
            within = " " if number is None else f"{number or ' 1'}."
            return _Row(part, f"{within}{index + 1}" if index else number or "", inner)

        self._rows = Rows(given.rows, one, context)
        joiners = {"all of these": "and", "any of these": "or"}
        self._joiner = _Listed(f"Match{number or ''}", joiners, given.joiner, context)
        self.widget = row(self._rows.widget, self._joiner.widget, css="wb-wide wb-tests")
        self.value()

    def follows(self, given: Condition) -> bool:
        """Put its values in the boxes, which is quicker than new rows, and tell if that was all."""
        for own, part in zip(self._rows.rows, given.rows, strict=False):
            if isinstance(own, _Row):
                own.follow(part)
        return bool(self.value() == given.code)

    def value(self) -> Any:
        rows = self._rows.value() or ()
        show_if(self._joiner.widget, len(rows) > 1)
        return Condition(rows, self._joiner.value()).code or None


class _Holes(Control):
    """The boxes of a formula."""

    def __init__(self, formula: Template, codes: Sequence[str], number: str, context: Context):
        def box(hole: Hole, code: str) -> Control:
            label = hole.label + number
            if hole.kind == "test":
                tests = _Tests(conditions.read(code, context.names) or Condition(), number, context)
                tests.widget.children = (
                    caption(label),
                    *tests.widget.children,
                )
                return tests
            if hole.kind == "choice":
                return _Listed(label, dict(hole.choices), code, context)
            if hole.kind == "field":
                suited = [f for f in context.fields if f.kind in ("", *hole.suits)]
                return _field_list(label, code, suited, context)
            return _Typed(label, code, hole.kind, None, context)

        self._formula, self._boxes = formula, list(map(box, formula.holes, codes))
        self.widget = row(*(one.widget for one in self._boxes), css="wb-wide")

    def value(self) -> Any:
        codes = (box.value() for box in self._boxes)
        return self._formula.filled([BLANK if code is None else code for code in codes])


class Guided(Control):
    """An expression's text, under the boxes of a formula or else the rows of a condition."""

    def __init__(
        self,
        entry: Entry,
        value: Any,
        number: str | None,
        context: Context,
        formula: Template | None = None,
    ) -> None:
        self._formula, self._number, self._context = formula, number, context
        self._writing = False
        self._guide: Control | None = None
        typing = replace(context, changed=self._typed)
        self._text = Box(replace(entry, required=True), value, typing, "wb-grow")
        self.text_box = self._text.widget
        self._holder = row(css="wb-wide")
        as_text = caption("Edit as text")
        self.widget = row(self._holder, as_text, self._text.widget, css="wb-wide wb-guided")
        self._read()
        context.on_fields(self.widget, self._read)

    def _read(self) -> None:
        """Text that the boxes cannot show leaves them as they were, and faded."""
        text, names = self._text.value() or "", self._context.names
        picking = replace(self._context, changed=self._picked)
        guide: Control | None = None
        if isinstance(text, str) and self._formula:
            if codes := formulas.read(self._formula, text, names) if text else self._formula.blanks:
                guide = _Holes(self._formula, codes, self._number or "", picking)
        elif isinstance(text, str) and (condition := conditions.read(text, names)):
            guide = _Tests(condition, self._number, picking)
        (self._holder.remove_class if guide else self._holder.add_class)("wb-apart")
        if guide:
            self._guide = guide
            replace_children(self._holder, [guide.widget])

    def _typed(self, widget: object) -> None:
        if not self._writing:
            if not self._follows():
                self._read()
            self._context.changed(widget)

    def _follows(self) -> bool:
        text = self._text.value()
        if not isinstance(self._guide, _Tests) or not isinstance(text, str):
            return False
        condition = conditions.read(text, self._context.names)
        self._writing = True
        follows = bool(condition and self._guide.follows(condition))
        self._writing = False
        if follows:
            self._holder.remove_class("wb-apart")
        return follows

    def _picked(self, widget: object) -> None:
        assert self._guide
        if self._writing:
            return
        self._writing = True
        self._text.widget.value = self._guide.value() or ""
        self._writing = False
        self._holder.remove_class("wb-apart")
        self._context.changed(widget)

    def value(self) -> Any:
        return self._text.value()
