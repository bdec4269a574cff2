"""The builder's steps as Python, and back. Steps that are no part of the chain are comments."""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import workbench
from workbench.builder.model.building import Built
from workbench.builder.model.catalog import IN_MEMORY
from workbench.builder.model.steps import (
    Code,
    Joined,
    Step,
    Steps,
    leaves,
    make,
    parameters_of,
    steps_of,
    with_leaves,
)
from workbench.core.calls import STEPS
from workbench.core.errors import UsageError
from workbench.core.redaction import redacted
from workbench.core.wording import clip
from workbench.export.code import chain_in, run_code, whole_text, written
from workbench.export.layout import is_name
from workbench.export.script import Script

VERSION = 1
"""Of the saved form. A file with no mark is of version 1."""

_MARK = "# Workbench chain, version "
_HEADING = "# Left out here, and put back when the builder opens this code:"
_CELLS_RECORDS = Code("the_records_of_the_cell")
_LEFT_OUT = re.compile(r"^# step (\d+), (off|not reached): (.*)", re.MULTILINE)
_VARIABLE = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![.\w])(@?)([^\W\d]\w*)""")


class Saved(NamedTuple):
    text: str
    needs: list[str]
    """The inputs that the text cannot hold."""


def draft(steps: Steps, first: Steps, variables: Mapping[str, Any]) -> str:
    """For the notebook to keep: it names its variables and the cell's records, and holds neither.

    `first` are the steps that the cell opens.
    """
    records = _cells_records(first)
    source = with_leaves(steps[0], lambda value: _CELLS_RECORDS if value is records else value)
    script = Script()
    script.values |= {name: value for name, value in list(variables.items()) if name[0] != "_"}
    comments = _comments((source, *steps[1:]), -1, script, variables)
    return whole_text(script, comments, f"{_MARK}{VERSION}\n")


def legible(text: str) -> str:
    """A `draft` without the comments that hold its steps."""
    text = text.replace(f"{_MARK}{VERSION}\n", "").replace(f"{_HEADING}\n", "")
    return _LEFT_OUT.sub(lambda step: step[3] + "  # off" * (step[2] == "off"), text).strip()


def restored(text: str, variables: Mapping[str, Any], first: Steps) -> Steps:
    """The steps of a `draft`, with the cell's records and passwords, which it lacks."""
    source, *others = opened(text, variables)
    if (records := _cells_records(first)) is not None:
        source = with_leaves(source, lambda value: records if value == _CELLS_RECORDS else value)
    given = first[0].arguments if first else {}
    if "path" in given and source.arguments.get("path") == redacted(given["path"]):
        secret = {name: given[name] for name in ("path", "storage_options") if name in given}
        source = replace(source, arguments={**source.arguments, **secret})
    return (source, *others)


def _cells_records(first: Steps) -> Any:
    return (
        next(leaves(first[0])) if first and first[0].name in (*IN_MEMORY, "wb.from_bag") else None
    )


def saved(steps: Steps, built: Built, variables: Mapping[str, Any]) -> Saved:
    """The chain, and the definitions that it or a step that is left out needs."""
    link = built.longest
    reached = max((i for i, other in built.links.items() if other is link), default=-1)
    script, assignment = written(link.result.call) if link else (Script(), "")
    left_out = _comments(steps, reached, script, variables)
    ending = "\n\n".join(filter(None, (assignment, left_out)))
    return Saved(whole_text(script, ending, f"{_MARK}{VERSION}\n"), [*script.unwritable])


def _comments(steps: Steps, reached: int, script: Script, variables: Mapping[str, Any]) -> str:
    """The steps that are off, or come after the one `reached`."""
    comments = [
        f"# step {index}, {'not reached' if step.enabled else 'off'}: "
        + _step_code(step, script, variables)
        for index, step in enumerate(steps)
        if index > reached or not step.enabled
    ]
    return "\n".join([_HEADING, *comments]) if comments else ""


def _step_code(step: Step, script: Script, variables: Mapping[str, Any]) -> str:
    step = step.without_secrets()
    scope = step.scope(variables)

    def defined(text: str, mark: str, names: Container[str]) -> str:
        """`text`, once the script defines its variables, which may take other names there."""

        def bound(word: re.Match[str]) -> str:
            is_variable = word[1] == mark and word[2] in names
            return mark + script.bind(word[2], scope[word[2]]) if is_variable else word[0]

        return _VARIABLE.sub(bound, text)

    def code(value: Any) -> str:
        if isinstance(value, Step):
            return _step_code(value, script, scope)
        if isinstance(value, str):
            return str(script.code(defined(value, "@", scope)))
        if isinstance(value, Code):
            text = defined(value.text.strip(), "", {name for name in value.names if name in scope})
        else:
            text = str(script.input(value.pipe if isinstance(value, Joined) else value, "value"))
        return text if _is_one_argument(text) else f"typed({text!r})"

    star = next((k for k, p in step.parameters.items() if p.kind is p.VAR_KEYWORD), "")
    args, kwargs = replace(
        step, arguments={k: v for k, v in step.arguments.items() if k != star}
    ).spread()
    named = (
        f"{key}={code(value)}"
        if is_name(key) and key not in step.parameters
        else f"**{{{key!r}: {code(value)}}}"
        for key, value in step.arguments.get(star, ())
    )
    parts = [*map(code, args), *(f"{key}={code(value)}" for key, value in kwargs.items()), *named]
    return f"{step.name}({', '.join(parts)})"


def _is_one_argument(text: str) -> bool:
    """Whether it fits in a call on one line. What is half typed does not."""
    with suppress(SyntaxError, ValueError):
        return text.isprintable() and ast.dump(ast.parse(f"f({text}, 0)")) == ast.dump(
            ast.parse(f"f(({text}), 0)")
        )
    return False


def opened(text: str, variables: Mapping[str, Any]) -> Steps:
    """Run a saved chain, and give its steps with those that were left out in their places."""
    mark = re.search(rf"^\ufeff?{_MARK}(.*)", text, re.MULTILINE)
    if mark and mark[1].strip() not in map(str, range(1, VERSION + 1)):
        raise UsageError(
            f"This chain was saved in version {clip(mark[1].strip(), 20)} of the format, and this "
            f"workbench reads up to version {VERSION}, so it was not run. Upgrade the workbench."
        )
    has_chain = re.search(r"^pipe\s*[=:]", text, re.MULTILINE)
    left_out = _LEFT_OUT.findall(text.rpartition(_HEADING)[2]) if _HEADING in text else []
    if not has_chain and not (left_out and left_out[0][0] == "0"):
        raise UsageError("That is not a saved chain, so it was not run. It has no line pipe = …")
    given = {"wb": workbench, "agg": workbench.agg, **variables}
    namespace = run_code(text, given)
    steps = list(steps_of(chain_in(namespace)) if has_chain else ())
    for index, status, line in left_out:
        line = line.strip()
        try:
            step = _parsed(ast.parse(line, mode="eval").body, line)
        except (SyntaxError, ValueError, TypeError, KeyError, AttributeError):
            raise UsageError(f"The comment on step {index} is not a step: {line}") from None
        names = set(re.findall(r"\w+", line)) & namespace.keys()
        own = {name: namespace[name] for name in names if namespace[name] is not given.get(name)}
        steps.insert(int(index), replace(step, enabled=status != "off", captured=own))
    return tuple(steps)


def _parsed(call: Any, line: str) -> Step:
    name = ast.unparse(call.func)

    def value(node: ast.expr) -> Any:
        with suppress(ValueError, TypeError):
            return ast.literal_eval(node)
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func)
            if called == "typed":
                return Code(ast.literal_eval(node.args[0]))
            if called.startswith("agg.") and called in STEPS:
                return _parsed(node, line)
        return Code(ast.get_source_segment(line, node) or "")

    def named() -> Iterator[tuple[str, Any]]:
        for keyword in call.keywords:
            if keyword.arg is None:
                yield ast.literal_eval(keyword.value.keys[0]), value(keyword.value.values[0])
            elif keyword.arg not in parameters:
                yield keyword.arg, value(keyword.value)

    parameters = parameters_of(name)
    options = {k.arg: value(k.value) for k in call.keywords if k.arg in parameters}
    step = make(name, *map(value, call.args), **options)
    if pairs := tuple(named()):
        (star,) = (key for key, each in parameters.items() if each.kind is each.VAR_KEYWORD)
        return step.with_argument(star, pairs)
    return step
