"""The edits that plainly answer an error."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from workbench.builder.model.building import Problem
from workbench.builder.model.catalog import form_of
from workbench.builder.model.columns import quoted
from workbench.builder.model.state import State
from workbench.builder.model.steps import Step, leaves, make
from workbench.core.errors import RecordError, UnknownFieldError, WorkbenchError
from workbench.plan.nodes import Read


class Fix(NamedTuple):
    title: str
    apply: Callable[[], None]
    reason: str = ""


def fixes(state: State, problem: Problem) -> Iterator[Fix]:
    index, error = problem
    step, start = state.steps[index], state.block(index).start
    if isinstance(error, UnknownFieldError) and error.suggestion:
        old, new = error.name, error.suggestion
        steps = [
            _renaming(each, old, new) if start <= i <= index else each
            for i, each in enumerate(state.steps)
        ]
        yield Fix(f"Use {new}", lambda: state.change(steps, index))
    if isinstance(error, RecordError):
        if error.missing_fields and start:
            drop = make("Pipe.drop_missing", *error.missing_fields)
            title = f"Drop the records missing {' or '.join(error.missing_fields)}"
            yield Fix(title, lambda: state.insert(start, drop, select=index + 1))
        if index:
            yield from _as_numbers(state, step, error.record)
        if "on_error" in step.parameters:
            trapping = step.with_argument("on_error", "trap")
            yield Fix("Trap bad records", lambda: state.put(index, trapping))


def _as_numbers(state: State, step: Step, record: object) -> Iterator[Fix]:
    """One stray word makes a file's column text, and then a step fails on a blameless record."""
    link = state.built.links[0]
    source, node = link.step, link.result.node
    if not (isinstance(record, dict) and isinstance(node, Read) and "types" in source.parameters):
        return
    types, decided = link.result.call.kwargs.get("types") or {}, {}
    with suppress(WorkbenchError, OSError):  # the file may have gone since
        decided = dict(node.source.decisions())
    texts = [value for value in leaves(step) if isinstance(value, str)]
    for name, value in record.items():
        why = decided.get(f"column {name}", "").partition(" (see ")[0]
        numeric = isinstance(value, str) and re.fullmatch(r"[-+]?[\d., ]+", value)
        if numeric and why.startswith("text, because") and any(name in text for text in texts):
            typed = source.with_argument("types", {**types, name: float})
            reason = f"{name} was read as {why}."
            yield Fix(f"Read {name} as numbers", partial(state.put, 0, typed), reason)


def _renaming(step: Step, old: str, new: str) -> Step:
    def renamed(value: Any) -> Any:
        if isinstance(value, Step):
            return _renaming(value, old, new)
        if isinstance(value, list | tuple):
            return type(value)(map(renamed, value))
        if isinstance(value, dict):
            return {new if key == old else key: part for key, part in value.items()}
        return in_expression(value, old, new) if isinstance(value, str) else value

    arguments = dict(step.arguments)
    for entry in form_of(step.name).entries:
        if entry.names_fields and entry.name in arguments:
            value = arguments[entry.name]
            named = entry.shape == "named"
            arguments[entry.name] = (
                tuple((key, renamed(part)) for key, part in value) if named else renamed(value)
            )
    return replace(step, arguments=arguments, made=None)


_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|(?<![.@\w])\w+""")


def in_expression(text: str, old: str, new: str) -> str:
    """`text` with the field `old` changed to `new`, but not inside strings.

    >>> in_expression("dely > 1 and note != 'dely'", "dely", "dep delay")
    "`dep delay` > 1 and note != 'dely'"
    """
    if text == old:
        return new
    return _TOKEN.sub(lambda token: quoted(new) if token[0].strip("`") == old else token[0], text)
