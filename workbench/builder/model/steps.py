"""Steps as data, which can be edited whether or not they make a chain."""

from __future__ import annotations

import inspect
import re
import symtable
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from operator import is_
from typing import Any, TypeAlias

import workbench
from workbench.core.calls import STEPS, Call
from workbench.core.errors import UsageError
from workbench.core.redaction import redacted
from workbench.export.script import call_of

for _package in (workbench, workbench.agg):  # a step is declared when its module is loaded
    for _name in _package.__all__:
        if _name not in ("Workbench", "testing"):
            getattr(_package, _name)

FLOWS = ("wb.iterate", "wb.map_reduce")
"""Functions whose first argument is a chain. In the builder they follow it, as methods do."""


@dataclass(frozen=True)
class Code:
    """An argument typed as Python. It is evaluated among the notebook's variables."""

    text: str

    @property
    def is_definition(self) -> bool:
        return bool(re.match(r"\s*(@.*\n)*def ", self.text))

    @property
    def names(self) -> set[str]:
        """The variables that it reads; none while it is half typed."""
        try:
            tables = [symtable.symtable(self.text.strip(), "<builder>", "exec")]
        except (SyntaxError, ValueError):
            return set()
        for table in tables:
            tables += table.get_children()
        symbols = (symbol for table in tables for symbol in table.get_symbols())
        read = {one.get_name() for one in symbols if one.is_global() and one.is_referenced()}
        return read - {"wb", "agg"}


@dataclass(frozen=True, eq=False)
class Joined:
    """An opened chain that is a step's argument, and whose own steps read variables."""

    pipe: Any
    steps: Steps


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    """Its key in `STEPS`."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """By parameter. `*keys` is a tuple, `**named` a tuple of pairs, and an aggregator a `Step`."""
    enabled: bool = True
    captured: Mapping[str, Any] = field(default_factory=dict)
    """The variables of an opened step that are not the notebook's, with their values."""
    made: Any = None
    """What an opened step gave, until it is edited."""
    made_from: Mapping[str, Hashable] = field(default_factory=dict)
    """The versions of the notebook's variables for which `made` holds."""
    identity: int = field(default_factory=count(1).__next__)
    """Stays through edits and moves, so that a click on a page that is behind finds its step."""

    @property
    def function(self) -> Callable[..., Any]:
        return STEPS[self.name]

    @property
    def method(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_source(self) -> bool:
        return is_source(self.name)

    @property
    def takes_groups(self) -> bool:
        return self.name.startswith("Grouped.")

    @property
    def gives_groups(self) -> bool:
        return str(self.function.__annotations__.get("return")).startswith("Grouped")

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return parameters_of(self.name)

    @property
    def key_names(self) -> list[Any]:
        """A grouping's keys, each by its name if it was given one."""
        return [*self.arguments.get("keys", ()), *dict(self.arguments.get("named", ()))]

    def scope(self, variables: Mapping[str, Any]) -> Mapping[str, Any]:
        """The variables that its arguments can name."""
        return ChainMap[str, Any](self.captured, variables)  # type: ignore[arg-type]

    def with_argument(self, name: str, value: Any) -> Step:
        """This step with one argument changed; `None` leaves it out."""
        arguments = {**self.arguments, name: value}
        if value is None:
            del arguments[name]
        return replace(self, arguments=arguments, made=None)

    def without_secrets(self) -> Step:
        """A reader's step as it may be shown or saved: with no password or token."""
        if not self.name.startswith("wb.read"):
            return self
        arguments = dict(self.arguments)
        if "path" in arguments:
            arguments["path"] = redacted(arguments["path"])
        if "storage_options" in arguments:
            arguments["storage_options"] = Code("...")
        return replace(self, arguments=arguments)

    def spread(self) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the keyword arguments, as a person would pass them."""
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        in_order = True
        for name, parameter in self.parameters.items():
            if name not in self.arguments:
                in_order = in_order and parameter.kind is parameter.VAR_POSITIONAL
            elif parameter.kind is parameter.VAR_POSITIONAL:
                args += self.arguments[name]
            elif parameter.kind is parameter.VAR_KEYWORD:
                for key, value in self.arguments[name]:
                    if key in kwargs:
                        raise UsageError(f"The name {key!r} is used twice. Change one of them.")
                    kwargs[key] = value
            elif parameter.kind is parameter.POSITIONAL_ONLY or (
                parameter.kind is parameter.POSITIONAL_OR_KEYWORD
                and in_order
                and not args
                and (parameter.default is parameter.empty or not self.is_source)
            ):
                args.append(self.arguments[name])
            else:
                kwargs[name] = self.arguments[name]
        return args, kwargs


Steps: TypeAlias = tuple[Step, ...]


def is_source(name: str) -> bool:
    return name.startswith("wb.") and name not in FLOWS


@cache
def parameters_of(name: str) -> Mapping[str, inspect.Parameter]:
    """Without the one that takes the chain so far."""
    parameters = list(inspect.signature(STEPS[name]).parameters.items())
    follows = name.startswith(("Pipe.", "Grouped.", *FLOWS))
    return dict(parameters[follows:])


def make(name: str, /, *args: Any, **kwargs: Any) -> Step:
    """The step that a call with these arguments would be.

    >>> make("Pipe.sort_by", "delay", descending=True).arguments
    {'keys': ('delay',), 'descending': True}
    """
    parameters = parameters_of(name)
    bound = inspect.Signature(list(parameters.values())).bind_partial(*args, **kwargs).arguments
    for key, value in bound.items():
        if parameters[key].kind is inspect.Parameter.VAR_KEYWORD:
            bound[key] = tuple(value.items())
    return Step(name, bound)


def input_of(call: Call) -> Any:
    """What a call follows; `None` for a source."""
    if f"{call.owner}.{call.name}" not in FLOWS:
        return call.receiver
    return call.args[0] if call.args else call.kwargs[_first_parameter(call)]


def _first_parameter(call: Call) -> str:
    return next(iter(inspect.signature(call.function).parameters))


def steps_of(made: Any) -> Steps:
    """The steps of a chain, each remembering what it gave."""
    steps = []
    while call := call_of(made):
        steps.append(_opened(call, made))
        made = input_of(call)
    if made is not None:  # map_reduce takes plain records too
        steps.append(make("wb.from_records", made))
    return tuple(reversed(steps))


def _opened(call: Call, made: Any) -> Step:
    def argument(value: Any) -> Any:
        inner = call_of(value)
        return _opened(inner, value) if inner and inner.owner == "agg" else value

    name, args = f"{call.owner}.{call.name}", call.args
    kwargs = {key: argument(value) for key, value in call.kwargs.items()}
    if name in FLOWS:
        args = args[1:]
        kwargs.pop(_first_parameter(call), None)
    step = make(name, *map(argument, args), **kwargs)
    return replace(step, captured=call.captured, made=made)


def leaves(step: Step) -> Iterator[Any]:
    """Every argument of a step and of its aggregators."""
    for name in step.arguments:
        for part in _parts(step, name):
            yield from leaves(part) if isinstance(part, Step) else [part]


def aggregators_in(step: Step) -> Iterator[Step]:
    for part in (part for name in step.arguments for part in _parts(step, name)):
        if isinstance(part, Step):
            yield part
            yield from aggregators_in(part)


def _parts(step: Step, name: str) -> list[Any]:
    value, kind = step.arguments[name], step.parameters[name].kind
    if kind is inspect.Parameter.VAR_KEYWORD:
        return [part for _, part in value]
    return list(value) if kind is inspect.Parameter.VAR_POSITIONAL else [value]


def with_leaves(
    step: Step, edit: Callable[[Any], Any], only: Callable[[str], bool] = lambda _name: True
) -> Step:
    """`step` with `edit` applied to each argument, an aggregator as one; itself if none changes."""
    for name in filter(only, step.arguments):
        old, kind = _parts(step, name), step.parameters[name].kind
        new = list(map(edit, old))
        if all(map(is_, old, new)):
            continue
        if kind is inspect.Parameter.VAR_KEYWORD:
            new = [(key, part) for (key, _), part in zip(step.arguments[name], new, strict=True)]
        is_starred = kind in (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
        step = step.with_argument(name, tuple(new) if is_starred else new[0])
    return step
