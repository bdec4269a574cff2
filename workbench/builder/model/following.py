"""Ties an opened chain to the notebook, so that it follows its variables as a typed one does."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any

from workbench.api.pipe import Pipe
from workbench.builder.model.steps import Code, Joined, Step, Steps, leaves, steps_of, with_leaves
from workbench.builder.model.versions import Versions
from workbench.core.user_code import is_library_file, outer_variables


def following(steps: Steps, variables: Mapping[str, Any]) -> Steps:
    """Each value that is now the notebook's variable becomes its name. Others stay as they are."""
    versions = Versions()
    return tuple(_following(step, variables, versions) for step in steps)


def name_of(value: Any, variables: Mapping[str, Any]) -> str | None:
    """The notebook's name for this very object; for a function, its own if it can be."""
    names = [name for name, held in list(variables.items()) if held is value and name[0] != "_"]
    return min(names, key=lambda name: name != getattr(value, "__name__", ""), default=None)


def _following(step: Step, variables: Mapping[str, Any], versions: Versions) -> Step:
    names: set[str] = set()
    inner: list[Step] = []

    def is_todays(name: str, value: Any) -> bool:
        return name in variables and (
            variables[name] is value
            or versions.of_value(variables[name]) == versions.of_value(value)
        )

    def tied(value: Any) -> Any:
        if isinstance(value, Code) and isinstance(step.captured.get(value.text), Pipe):
            value = step.captured[value.text]  # a chain that saved code defined
        if isinstance(value, Step):
            inner.append(_following(value, variables, versions))
            names.update(inner[-1].made_from)
            return inner[-1]
        if (callable(value) or isinstance(value, Pipe)) and (name := name_of(value, variables)):
            names.add(name)
            return Code(name)
        if isinstance(value, Pipe):
            steps = following(steps_of(value), variables)
            read = [name for one in steps for name in one.made_from]
            names.update(read)
            return Joined(value, steps) if read else value
        return value

    arguments = with_leaves(step, tied).arguments
    names |= {name for name, value in step.captured.items() if is_todays(name, value)}
    # A closure's variables are kept too, so that its text can be edited.
    held = {**outer_values(step), **step.captured}
    held |= {k: v for one in inner for k, v in one.captured.items()}
    kept = {name: value for name, value in held.items() if not is_todays(name, value)}
    made_from = {name: versions.of_value(variables[name]) for name in names}
    return replace(step, arguments=arguments, captured=kept, made_from=made_from)


def kept_apart(step: Step, variables: Mapping[str, Any], versions: Versions) -> list[str]:
    """The `@names` for which the step has one value and the notebook another."""
    texts = " ".join(value for value in leaves(step) if isinstance(value, str))
    return [
        name
        for name, value in step.captured.items()
        if name in variables
        and f"@{name}" in texts
        and versions.of_value(value) != versions.of_value(variables[name])
    ]


def followed(step: Step, name: str) -> Step:
    """`step` with the notebook's value of a variable in place of its own."""
    step = with_leaves(step, lambda v: followed(v, name) if isinstance(v, Step) else v)
    return replace(step, captured={k: v for k, v in step.captured.items() if k != name}, made=None)


def definitions(step: Step, variables: Mapping[str, Any]) -> dict[str, str]:
    """The source of each `def` that a step names."""
    functions = (_function(value, step.scope(variables)) for value in leaves(step))
    return {one.__name__: source for one in functions if one and (source := _source(one))}


def editable(step: Step, name: str, variables: Mapping[str, Any]) -> Step:
    """`step` with the source of a `def` in its place. The notebook's function stays as it is."""
    kept = dict(step.captured)

    def opened(value: Any) -> Any:
        if isinstance(value, Step):
            return editable(value, name, step.scope(variables))
        function = _function(value, step.scope(variables))
        if not function or function.__name__ != name or not (source := _source(function)):
            return value
        kept.update(
            (k, v) for k, v in outer_variables(function).items() if variables.get(k) is not v
        )
        return Code(source)

    edited = with_leaves(step, opened)
    return step if edited is step else replace(edited, captured=kept)


def _function(argument: Any, variables: Mapping[str, Any]) -> FunctionType | None:
    value = variables.get(argument.text) if isinstance(argument, Code) else argument
    if isinstance(value, FunctionType) and _is_typed(value) and value.__name__ != "<lambda>":
        return value
    return None


def _source(function: FunctionType) -> str:
    with suppress(OSError):
        return textwrap.dedent(inspect.getsource(function)).rstrip()
    return ""


def _is_typed(function: FunctionType) -> bool:
    return not is_library_file(function.__code__.co_filename)


def outer_values(step: Step) -> dict[str, Any]:
    """The variables that a step's Python functions read."""
    return read_by(leaves(step))


def read_by(values: Iterable[Any]) -> dict[str, Any]:
    """The variables that the user's own functions among these read."""
    functions = (v for v in values if isinstance(v, FunctionType) and _is_typed(v))
    return {name: value for one in functions for name, value in outer_variables(one).items()}
