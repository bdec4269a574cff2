"""The control for a new field or a result: an expression, a formula or an aggregator, named."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import ipywidgets as widgets

from workbench.builder.forms.controls import Box, Context, Control, single
from workbench.builder.forms.guided import Guided
from workbench.builder.model import conditions, formulas
from workbench.builder.model.catalog import Entry, aggregators, form_of
from workbench.builder.model.steps import Step
from workbench.builder.model.templates import BLANK, Template
from workbench.builder.widgets import checkbox, control, replace_children, row, show_if

_SHARE = "the share where"
_CONDITION = Entry("", "Condition", "expression", "one", None, True, False)


class _Aggregator(Control):
    """The arguments of one aggregator. `where` has the widgets that limit it to some records."""

    def __init__(self, step: Step, number: str, context: Context) -> None:
        self._step, self._number, self._context = step, number, context
        self._controls: dict[str, Control] = {}
        entries = [entry for entry in form_of(step.name).entries if entry.shape == "one"]
        for index, entry in enumerate(e for e in entries if e.name != "where"):
            given, own = step.arguments.get(entry.name), replace(entry, label=entry.label + number)
            self._controls[entry.name] = (
                Computed(replace(entry, label="Running"), given, number, context)
                if entry.kind == "aggregator"
                else single(own, given, context, "wb-narrow" if index else "wb-grow")
            )
        self.widget = row(*(each.widget for each in self._controls.values()), css="wb-contents")
        inner = (one.below for one in self._controls.values() if isinstance(one, Computed))
        self.where = next(inner, None) or row(css="wb-contents")
        if "where" in step.parameters:
            self._limits = checkbox(f"Only where{number}", "where" in step.arguments)
            context.watch(self._limits, self._limit)
            self._limit()

    def _limit(self) -> None:
        shown = [self._limits]
        self._controls.pop("where", None)
        if self._limits.value:
            entry = replace(_CONDITION, label=f"Condition{self._number}")
            given = self._step.arguments.get("where")
            self._controls["where"] = Guided(entry, given, self._number, self._context)
            shown.append(self._controls["where"].widget)
        replace_children(self.where, shown)

    def value(self) -> Any:
        values = {name: each.value() for name, each in self._controls.items()}
        arguments = {name: value for name, value in values.items() if value is not None}
        old = self._step.arguments
        same = arguments.keys() == old.keys() and all(arguments[k] is old[k] for k in old)
        return self._step if same else replace(self._step, arguments=arguments, made=None)


class Computed(Control):
    """What to compute, picked from a list, with its own boxes."""

    def __init__(self, entry: Entry, value: Any, number: str, context: Context) -> None:
        self._entry, self._number, self._context = entry, number, context
        self._ways = _ways(entry, value, context)
        label = entry.label if entry.label == "Running" else "Aggregator"
        label = label if entry.kind == "aggregator" else "Compute"
        self._list = control(widgets.Dropdown, label + number, "wb-fitted", options=[*self._ways])
        self._list.index = list(self._ways.values()).index(self._way_of(value))
        self._inputs = row(css="wb-contents")
        self.below = row(css="wb-contents")
        """What goes after its name."""
        self.widget = row(self._list, self._inputs, css="wb-contents")
        self._control: Control | None = None
        self._fill(value)
        context.watch(self._list, lambda: self._fill(self._carried()))

    @property
    def way(self) -> Any:
        return self._ways[self._list.value]

    def _way_of(self, value: Any) -> Any:
        names = self._context.names
        if isinstance(value, Step):
            return _SHARE if is_share(value) and _SHARE in self._ways else value.name
        if isinstance(value, str) and "an expression" in self._ways:
            return formulas.formula_of(value, names) or ""
        return next(iter(self._ways.values()))

    def _carried(self) -> Any:
        """What is aggregated stays when the aggregator changes, and a formula stays as text."""
        old, way = self._control and self._control.value(), self.way
        arguments = old.arguments if isinstance(old, Step) else {"of": old}
        kept = {k: v for k, v in arguments.items() if k in ("of", "where") and isinstance(v, str)}
        if isinstance(way, Template):
            return way.filled(way.blanks)
        if way in ("", None, _SHARE):
            return kept.get("of") if way == "" else None
        takes = Step(way).parameters
        return Step(way, {k: v for k, v in kept.items() if k in takes and BLANK not in v})

    def _fill(self, value: Any) -> None:
        way, number, context = self.way, self._number, self._context
        kind: Any = "python" if self._list.value == "your own" else "expression"
        expression = Entry("", f"Expression{number}", kind, "one", None, True, False)
        inputs, below, self._control = [], [], None
        if isinstance(way, Template):
            self._control = Guided(expression, value, number, context, way)
            below = [self._control.widget]
        elif way == _SHARE:
            entry = replace(_CONDITION, label=f"Condition{number}")
            self._control = Guided(entry, value and value.arguments["of"], number, context)
            below = [self._control.widget]
        elif way:
            self._control = _Aggregator(value, number, context)
            inputs, below = [self._control.widget], [self._control.where]
            self._list.tooltip = form_of(way).help
        elif way == "":
            self._control = Box(expression, value, context, "wb-grow")
            inputs = [self._control.widget]
        replace_children(self._inputs, inputs)
        replace_children(self.below, below)

    def value(self) -> Any:
        value = self._control and self._control.value()
        return Step("agg.mean", {"of": value or BLANK}) if self.way == _SHARE else value


def _ways(entry: Entry, value: Any, context: Context) -> dict[str, Any]:
    """By their words: `""` for typing, a formula, or an aggregator's name."""
    typed = {"an expression": "", **{formula.title: formula for formula in formulas.FORMULAS}}
    if entry.kind not in ("aggregator", "computed"):
        return typed
    windows = context.has_windows and entry.shape == "named"
    names = [form.name for form in aggregators(windows)]
    names += [value.name] if isinstance(value, Step) else []
    listed = [(name.removeprefix("agg."), name) for name in names]
    picked = dict([*listed[:3], (_SHARE, _SHARE), *listed[3:]])
    if entry.kind == "computed":
        return typed | picked
    is_own = not isinstance(value, Step | str | None)
    return ({"your own": ""} if is_own else {"choose…": None}) | picked | (typed if windows else {})


def is_share(value: Any) -> bool:
    """Whether it is the mean of a condition."""
    is_mean = isinstance(value, Step) and value.name == "agg.mean" and [*value.arguments] == ["of"]
    return is_mean and isinstance(of := value.arguments["of"], str) and conditions.is_test(of)


class Bare(Computed):
    """An aggregator with no name of its own."""

    def __init__(self, entry: Entry, value: Any, number: str, context: Context) -> None:
        super().__init__(entry, value, number, context)
        self.widget = row(self.widget, self.below, css="wb-contents")


class Named(Control):
    def __init__(self, entry: Entry, pair: Any, index: int, context: Context) -> None:
        name, value = pair or ("", None)
        number = f" {index + 1}" if index else ""
        self._computed = Computed(entry, value, number, context)
        self._unnamed = f"new{number.replace(' ', '_')}"
        shown = "" if name == (_default_name(value) or self._unnamed) else name
        self._name = control(widgets.Text, entry.label + number, "wb-typed wb-short", value=shown)
        self._picks_first = entry.kind == "aggregator"
        parts = [self._computed.widget, self._name][:: 1 if self._picks_first else -1]
        self.widget = row(*parts, self._computed.below, css="wb-wide")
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
    if isinstance(value, str):
        return formulas.name_for(value)
    if not isinstance(value, Step):
        return ""
    if is_share(value):
        return "share"
    if isinstance(inner := next(iter(value.arguments.values()), None), Step):
        return f"{value.method}_{_default_name(inner)}"
    of = value.arguments.get("of")
    named = isinstance(of, str) and re.fullmatch(r"[\w ()%$€£.]+", of) and of != "_"
    return "_".join([value.method, *re.findall(r"\w+", str(of) if named else "")])
