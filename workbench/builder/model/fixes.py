"""The one-click edits that answer an error."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import is_
from typing import Any, NamedTuple

from workbench.api.pipe import Pipe
from workbench.builder.model.building import Problem
from workbench.builder.model.catalog import form_of
from workbench.builder.model.columns import quoted
from workbench.builder.model.state import State
from workbench.builder.model.steps import FLOWS, Step, leaves, make
from workbench.core.errors import Fix, RecordError, UnknownFieldError, WorkbenchError
from workbench.plan.nodes import Read


class Offer(NamedTuple):
    title: str
    apply: Callable[[], None]
    reason: str = ""


def fixes(state: State, problem: Problem) -> list[Offer]:
    """The error's own fixes, then the general ones for its kind."""
    index, error = problem
    own = (_offer(state, index, fix) for fix in getattr(error, "fixes", ()))
    offers = [] if _is_in_joined_chain(state, problem) else list(filter(None, own))
    titles = {offer.title for offer in offers}
    return offers + [o for o in _general(state, problem, bool(offers)) if o.title not in titles]


def _is_in_joined_chain(state: State, problem: Problem) -> bool:
    """Such an error shows at the join, but its fixes are for steps that the builder lacks."""
    link, label = state.built.links.get(problem.at), getattr(problem.error, "step", None)
    if link is None or link.result.call.label == label:
        return False
    call = link.result.call
    others = (value for value in (*call.args, *call.kwargs.values()) if isinstance(value, Pipe))
    return any(step.label == label for other in others for step in other.call.chain())


def _offer(state: State, index: int, fix: Fix, reason: str = "") -> Offer | None:
    """`fix` as an edit of the chain; `None` if no step has what it would change."""
    if fix.position is None:  # a grouping's error may be about its keys or its aggregators
        targets = [i for i in state.block(index) if i <= index]
    else:
        targets = [i for i, position in _positions(state, index) if position == fix.position]
    steps = list(state.steps)
    for i in targets:
        steps[i] = _with_texts(steps[i], lambda text: fix.replace.get(text, text))
    if fix.options:
        takers = [i for i in targets if fix.options.keys() <= steps[i].parameters.keys()]
        if not takers:
            return None
        link = state.built.links.get(i := takers[-1])
        for name, value in fix.options.items():
            old = (link.result.call.kwargs if link else steps[i].arguments).get(name)
            both_dicts = isinstance(old, dict) and isinstance(value, dict)
            steps[i] = steps[i].with_argument(
                name, {**(old or {}), **value} if both_dicts else value
            )
    if steps == list(state.steps):
        return None
    return Offer(fix.label, partial(state.change, steps, index), reason)


def _positions(state: State, last: int) -> Iterator[tuple[int, int]]:
    """The index and the place in its chain of each step that is on. A whole job starts anew."""
    position = -1
    for index, step in enumerate(state.steps[: last + 1]):
        if step.enabled:
            position = 0 if step.name in FLOWS else position + 1
            yield index, position


def _general(state: State, problem: Problem, answered: bool) -> Iterator[Offer]:
    index, error = problem
    step, start = state.steps[index], state.block(index).start
    if isinstance(error, UnknownFieldError) and error.suggestion and not answered:
        rename = partial(in_expression, old=error.name, new=error.suggestion)
        steps = [
            _with_texts(each, rename, only_fields=True) if start <= i <= index else each
            for i, each in enumerate(state.steps)
        ]
        yield Offer(f"Use {error.suggestion}", partial(state.change, steps, index))
    if isinstance(error, RecordError):
        if error.missing_fields and start:
            drop = make("Pipe.drop_missing", *error.missing_fields)
            title = f"Drop the records missing {' or '.join(error.missing_fields)}"
            yield Offer(title, lambda: state.insert(start, drop, select=index + 1))
        if index and not answered:
            yield from filter(None, _as_numbers(state, index))
        if "on_error" in step.parameters:
            trapping = step.with_argument("on_error", "trap")
            yield Offer("Trap bad records", partial(state.put, index, trapping))


def _as_numbers(state: State, index: int) -> Iterator[Offer | None]:
    """One stray word makes a file's column text, and then a step fails on a blameless record."""
    node, schema = state.built.links[0].result.node, None
    with suppress(WorkbenchError, OSError):  # the file may have gone since
        schema = node.source.schema() if isinstance(node, Read) else None
    texts = [value for value in leaves(state.steps[index]) if isinstance(value, str)]
    for name, known in (schema or {}).items():
        stray = known.stray
        if stray and stray.others in (int, float) and any(name in text for text in texts):
            fix = Fix(f"Read {name} as numbers", options={"types": {name: float}}, position=0)
            yield _offer(state, index, fix, f"{name} was read as text, because of {stray.cell!r}.")


def _with_texts(step: Step, edit: Callable[[str], str], only_fields: bool = False) -> Step:
    """`step` with `edit` applied to its texts and its aggregators'; itself if none changes."""

    def edited(value: Any) -> Any:
        if isinstance(value, Step):
            return _with_texts(value, edit, only_fields)
        if type(value) in (list, tuple):
            parts = list(map(edited, value))
            return value if all(map(is_, parts, value)) else type(value)(parts)
        if isinstance(value, dict):
            keys = list(map(edited, value))
            return value if keys == list(value) else dict(zip(keys, value.values(), strict=True))
        return edit(value) if isinstance(value, str) and edit(value) != value else value

    changes = {}
    for entry in form_of(step.name).entries:
        if entry.name not in step.arguments or (only_fields and not entry.names_fields):
            continue
        old = step.arguments[entry.name]
        values = [part for _, part in old] if entry.shape == "named" else old
        if (new := edited(values)) is not values:
            named = entry.shape == "named"
            changes[entry.name] = (
                tuple(zip((k for k, _ in old), new, strict=True)) if named else new
            )
    return replace(step, arguments={**step.arguments, **changes}, made=None) if changes else step


_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|(?<![.@\w])\w+""")


def in_expression(text: str, old: str, new: str) -> str:
    """`text` with the field `old` changed to `new`, but not inside strings.

    >>> in_expression("dely > 1 and note != 'dely'", "dely", "dep delay")
    "`dep delay` > 1 and note != 'dely'"
    """
    if text == old:
        return new
    return _TOKEN.sub(lambda token: quoted(new) if token[0].strip("`") == old else token[0], text)
